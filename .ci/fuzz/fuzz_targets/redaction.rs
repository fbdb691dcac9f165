//! No secret gets through, whatever stands around it, and what comes out is one short line.
#![no_main]

use libfuzzer_sys::fuzz_target;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use redial_core::redact::{self, MAX_TEXT_BYTES, Redactor};
use url::Url;

/// Marks the secret. No encoding changes it, and the input is kept from spelling it.
const MARK: &str = "zqxj";

fuzz_target!(|input: (u8, &str)| {
    let (padding, text) = (input.0, input.1.replace(['q', 'Q'], "p"));
    let mut parts = text.split('|');
    let [before, after, head, tail] = [(); 4].map(|()| parts.next().unwrap_or_default());
    parts_of_a_url(&format!("{before}{MARK}{after}"));
    // The padding moves the secret across the place where a long text is cut.
    let padding =
        "-".repeat(if padding < 192 { 0 } else { MAX_TEXT_BYTES + 192 - usize::from(padding) });
    registered(&(padding + before), &format!("{head}{MARK}{tail}"), after);
});

#[track_caller]
fn is_fit_to_log(text: &str) {
    assert!(text.len() <= MAX_TEXT_BYTES + "...".len());
    assert!(!text.contains(|c: char| c.is_control() || c == '\u{202e}'), "{text:?}");
}

#[track_caller]
fn is_hidden(shown: &str, source: &str) {
    is_fit_to_log(shown);
    assert!(!shown.to_ascii_lowercase().contains(&MARK[..2]), "{source:?} gave {shown:?}");
}

/// The `url` crate says where the mark has landed.
fn parts_of_a_url(text: &str) {
    let shown = redact::url(text);
    is_fit_to_log(&shown);
    let Ok(url) = Url::parse("https://base.test/").unwrap().join(text) else { return };
    let in_value = |pair: &str| pair.split_once('=').is_some_and(|(_, value)| value.contains(MARK));
    let secret = [Some(url.username()), url.password(), url.fragment()]
        .into_iter()
        .flatten()
        .any(|part| part.contains(MARK))
        || url.query().is_some_and(|query| query.split('&').any(in_value));
    if secret {
        assert!(!shown.contains(MARK), "{text:?} gave {shown:?}");
    }
    if url.path().contains(MARK) {
        let shown = Redactor::default().hide_paths(true).url(text);
        assert!(!shown.contains(MARK), "{text:?} gave {shown:?}");
    }
}

fn registered(before: &str, secret: &str, after: &str) {
    let redactor = Redactor::default().with_secret(secret);
    let encoded = utf8_percent_encode(secret, NON_ALPHANUMERIC).to_string();
    let form = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    for form in [secret.into(), secret.to_ascii_uppercase(), format!("{secret:?}"), form, encoded] {
        let text = format!("{before}{form}{after}");
        is_hidden(&redactor.text(&text), &text);
    }
    let mut url = Url::parse("https://a.test/").unwrap();
    // Setting a path drops these three, which would leave a different text.
    if !secret.contains(['\t', '\n', '\r']) {
        url.path_segments_mut().unwrap().extend([before, secret, after]);
        is_hidden(&redactor.url(url.as_str()), url.as_str());
    }
}
