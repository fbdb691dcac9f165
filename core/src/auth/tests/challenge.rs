use proptest::prelude::*;

use super::*;

type Shape = Vec<(String, Vec<(String, String)>)>;

fn shape(challenges: &[Challenge]) -> Shape {
    let params =
        |c: &Challenge| c.params().map(|(name, value)| (name.into(), value.into())).collect();
    challenges.iter().map(|challenge| (challenge.scheme().into(), params(challenge))).collect()
}

fn parsed(text: &str) -> Shape {
    shape(&Challenge::parse(text).unwrap())
}

fn lines(lines: &[&str]) -> Shape {
    let mut headers = HeaderMap::new();
    for line in lines {
        headers.append("www-authenticate", line.parse().unwrap());
    }
    shape(&Challenge::from_headers(&headers))
}

#[test]
fn empty_values_quoted_commas_and_escapes_are_read() {
    let text = r#"Basic realm="a \"basic\", /oauth/", Bearer x="",SCOPE="r:pull,push",scope=2"#;
    let [basic, bearer] = &Challenge::parse(text).unwrap()[..] else { panic!("not two") };
    assert_eq!(basic.realm(), Some(r#"a "basic", /oauth/"#));
    assert_eq!((bearer.param("x"), bearer.param("scope")), (Some(""), Some("r:pull,push")));
}

#[test]
fn token68_and_text_beyond_ascii_are_read() {
    let challenges =
        Challenge::parse(", Negotiate YWJj/+==, NTLM,, Basic realm = \"é\" ,").unwrap();
    let data: Vec<_> = challenges.iter().map(|c| (c.scheme(), c.token68(), c.realm())).collect();
    let expected =
        [("Negotiate", Some("YWJj/+=="), None), ("NTLM", None, None), ("Basic", None, Some("é"))];
    assert_eq!(data, expected);
}

#[test]
fn a_header_as_servers_really_write_it_reads_as_a_clean_one() {
    let clean = parsed(r#"Bearer error="",realm="https://id.test/t?a=b",service="s""#);
    assert_eq!(parsed("Bearer error=,realm=https://id.test/t?a=b,service=s"), clean);
    assert_eq!(parsed(r#"Bearer  error="" realm="https://id.test/t?a=b"  service="s""#), clean);
    assert_eq!(
        lines(&[r#"Bearer error="""#, r#"realm="https://id.test/t?a=b", service=s"#]),
        clean
    );
}

#[test]
fn a_malformed_line_spoils_no_other() {
    let found = lines(&["A x=1", r#"B y=2, C z="open"#, "w=3", "D"]);
    assert_eq!(found, parsed("A x=1, B y=2, D"));
}

#[test]
fn an_error_gives_the_cause_and_the_offset() {
    for (text, reason) in [
        (r#"Basic realm="a"#, "a quoted string has no end, at byte 14"),
        ("realm=a", "it has no scheme, at byte 0"),
        ("Basic a b", "a parameter or a comma was expected, at byte 6"),
        ("Negotiate abc, a=b", "a parameter follows token68 data, at byte 15"),
        (&"A,".repeat(100_000), "it has over 64 challenges, at byte 128"),
        (&format!("A {}", "a=b,".repeat(65)), "a challenge has over 64 parameters, at byte 258"),
    ] {
        assert_eq!(Challenge::parse(text).unwrap_err().reason(), reason);
    }
}

fn peer(text: &str) -> Option<Shape> {
    let challenges = http_auth::parse_challenges(text).ok()?;
    let params = |challenge: &http_auth::ChallengeRef<'_>| {
        challenge
            .params
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_unescaped()))
            .collect()
    };
    Some(challenges.iter().map(|challenge| (challenge.scheme.into(), params(challenge))).collect())
}

fn grammatical() -> impl Strategy<Value = String> {
    let token = "[a-zA-Z0-9!#$%&'*+.^_`|~-]{1,6}";
    let quoted = r#""([\t !#-\[\]-~]|\\[\t -~]|,|Basic ){0,8}""#;
    let (space, comma) = ("[ \t]?", ",[ \t]?(, ?)?");
    let param = format!("{token}{space}={space}({token}|{quoted})");
    let challenge = format!("{token}( {param}({comma}{param}){{0,3}})?");
    prop::string::string_regex(&format!("{challenge}({comma}{challenge}){{0,3}}")).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn the_grammar_reads_as_it_does_to_http_auth(text in grammatical()) {
        prop_assert_eq!(Some(parsed(&text)), peer(&text));
    }

    #[test]
    fn any_text_that_http_auth_accepts_reads_the_same(
        text in r#"(a|b|a|a=b|=|,|, | | |\t|"|"a"|\\|/){0,10}"#,
    ) {
        let ours = Challenge::parse(&text).map(|challenges| shape(&challenges));
        if let Some(theirs) = peer(&text) {
            prop_assert_eq!(ours, Ok(theirs));
        }
    }

    #[test]
    fn any_bytes_give_challenges_or_an_offset(bytes in prop::collection::vec(any::<u8>(), 0..40)) {
        match Challenge::parse([b"A b=\"", &bytes[..]].concat()) {
            Ok(challenges) => prop_assert!(challenges[0].is("a")),
            Err(error) => prop_assert!(error.reason().contains("at byte")),
        }
    }
}
