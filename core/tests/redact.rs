//! Secrets stay out of URLs, texts and source chains.

use std::error::Error;
use std::io;

use http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use proptest::prelude::*;
use redial_core::failure::{Delivery, Failure, FailureKind, causes};
use redial_core::redact::{self, MAX_TEXT_BYTES, Redactor, Secret};

fn hiding(secret: &str) -> Redactor {
    Redactor::default().with_secret(secret)
}

#[test]
fn every_secret_part_of_a_url_is_hidden_and_the_rest_kept() {
    for (url, shown) in [
        ("https://a.test:8443/p", "https://a.test:8443/p"),
        ("https://tok@a.test/", "https://_@a.test/"),
        ("https://:p@ss@a.test/", "https://_@a.test/"),
        ("redis://:pw@a.test/0", "redis://_@a.test/0"),
        ("http://[::1]/?b=1&a=x=y&b=2", "http://[::1]/?b=_&a=_&b=_"),
        ("http://a.test/?tok", "http://a.test/?_"),
        ("http://a.test/?dG9r==&k=v", "http://a.test/?_&k=_"),
        ("http://a.test/#access_token=t", "http://a.test/#_"),
        ("/cb?code=t#f", "/cb?code=_#_"),
        ("../a#f?x", "../a#_"),
        ("?tok", "?_"),
        ("//me:pw@a.test:443/p?k=v", "//_@a.test:443/p?k=_"),
        (" /\t/me:pw@a.test/", "//_@a.test/"),
    ] {
        assert_eq!(redact::url(url), shown.replace('_', "REDACTED"), "{url}");
    }
}

#[test]
fn a_url_whose_parts_cannot_be_told_apart_shows_nothing() {
    for url in ["me:pw@a.test/", "tok@a.test/", "http://me:p/w@a.test", "http//me:pw@a", "data:,x"]
    {
        assert_eq!(redact::url(url), "[invalid URL]", "{url}");
    }
}

#[test]
fn paths_are_hidden_on_request() {
    let redactor = Redactor::default().hide_paths(true);
    assert_eq!(redactor.url("http://a.test/x/y?k=v"), "http://a.test/REDACTED?k=REDACTED");
    assert_eq!(redactor.url("x/y"), "/REDACTED");
    assert_eq!(redactor.url("http://a.test"), "http://a.test/");
}

#[test]
fn a_secret_is_hidden_however_the_url_parser_rewrites_it() {
    assert_eq!(hiding("Tok3N").url("http://Tok3N.a.test/"), "http://REDACTED.a.test/");
    assert_eq!(hiding("a%41 é\\b").url("http://a.test/a%41 é\\b"), "http://a.test/REDACTED");
    assert_eq!(hiding("a b/c").text("q=a+b%2fc."), "q=REDACTED.");
}

#[test]
fn overlapping_secrets_leave_no_part_showing() {
    assert_eq!(hiding("abcd").with_secret("cdef").text("<abcdef>"), "<REDACTED>");
    assert_eq!(hiding("aba").text("<ababa>"), "<REDACTED>");
}

#[test]
fn an_empty_secret_hides_nothing() {
    assert_eq!(hiding("").text("plain"), "plain");
}

#[test]
fn a_secret_across_the_cut_does_not_show_its_start() {
    for secret in ["zzzzzzzzzz".to_owned(), "%7A".repeat(10)] {
        for lead in MAX_TEXT_BYTES - 40..MAX_TEXT_BYTES + 2 {
            let text = format!("{}{secret}{}", "-".repeat(lead), "-".repeat(99));
            let shown = hiding("zzzzzzzzzz").text(&text);
            assert!(!shown.contains(['z', '%']) && shown.ends_with("..."), "{lead}");
        }
    }
}

#[test]
fn text_cannot_start_a_line_or_steer_a_terminal() {
    assert_eq!(
        redact::text("é\r\n\0\x7f\u{9b}\u{2028}\u{202e}\u{2066}日"),
        r"é\r\n\u{0}\u{7f}\u{9b}\u{2028}\u{202e}\u{2066}日"
    );
}

#[test]
fn nothing_that_holds_a_secret_prints_it() {
    let secret = Secret::from("canary");
    assert!(!format!("{secret} {secret:#?} {:#?}", hiding("canary")).contains("canary"));
}

#[derive(Debug, thiserror::Error)]
#[error("outer")]
struct Outer(#[source] io::Error);

#[test]
fn a_clean_chain_can_still_be_downcast() {
    let failure = Failure::from_error(Outer(io::ErrorKind::BrokenPipe.into()));
    assert!(failure.redacted(&hiding("canary")).source().unwrap().is::<Outer>());
}

#[test]
fn a_chain_that_holds_a_secret_keeps_its_links_and_its_class() {
    let failure = Failure::from_proxy_status(StatusCode::BAD_GATEWAY)
        .with_source(Outer(io::Error::other("key canary\nforged")))
        .redacted(&hiding("canary"));
    let texts: Vec<_> = causes(&failure).skip(1).map(ToString::to_string).collect();
    assert_eq!(texts, ["outer", r"key REDACTED\nforged"]);
    assert!(!format!("{failure:#?}").contains("canary"));
    assert_eq!(failure.kind(), FailureKind::ProxyUnavailable);
    assert_eq!(failure.delivery(), Delivery::NotSent);
    assert_eq!(failure.proxy_status(), Some(StatusCode::BAD_GATEWAY));
}

#[test]
fn a_secret_that_only_debug_prints_is_removed_even_when_escaped() {
    #[derive(Debug, thiserror::Error)]
    #[error("quiet")]
    struct Quiet(&'static str);

    let failure = Failure::from_error(Quiet("can\"ary")).redacted(&hiding("can\"ary"));
    assert_eq!(format!("{:?}", failure.source().unwrap()), "quiet");
}

#[test]
fn a_chain_that_loops_is_cut() {
    #[derive(Debug)]
    struct Loop;
    impl std::fmt::Display for Loop {
        fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
            f.write_str("again")
        }
    }
    impl Error for Loop {
        fn source(&self) -> Option<&(dyn Error + 'static)> {
            Some(self)
        }
    }

    let failure = Failure::from_error(Loop).redacted(&Redactor::default());
    assert_eq!(std::iter::successors(failure.source(), |&e| e.source()).take(99).count(), 32);
}

proptest! {
    #[test]
    fn any_text_comes_out_short_and_on_one_line(text in "(?s).{0,1500}", secret in "(?s).{0,3}") {
        for shown in [hiding(&secret).text(&text), hiding(&secret).url(&text)] {
            prop_assert!(shown.len() <= MAX_TEXT_BYTES + 3);
            prop_assert!(!shown.chars().any(char::is_control));
        }
    }

    #[test]
    fn a_registered_secret_is_hidden_plain_or_encoded(secret in "Q[ -~é日]{4,20}Q") {
        let encoded = utf8_percent_encode(&secret, NON_ALPHANUMERIC);
        let shown = hiding(&secret).text(&format!("<{secret}> <{encoded}>"));
        prop_assert_eq!(shown, "<REDACTED> <REDACTED>");
    }

    #[test]
    fn userinfo_query_values_and_fragments_never_show(
        start in "(https?:)?//",
        noise in "[a-z:@%=+;é ]{0,6}",
    ) {
        let url = format!("{start}{noise}CANARY@a.test/p?k={noise}CANARY&CANARY#{noise}CANARY");
        prop_assert!(!redact::url(&url).to_uppercase().contains("CANARY"));
    }
}

#[test]
fn a_path_that_could_pass_for_a_host_is_hidden_with_other_paths() {
    let redactor = Redactor::new().hide_paths(true);
    for text in ["https:/s3cret", "https:s3cret", "HTTP:\\s3cret/a"] {
        assert_eq!(redactor.url(text), "[invalid URL]");
    }
    assert_eq!(redactor.url("https:/\\a.test/s3cret"), "https://a.test/REDACTED");
}
