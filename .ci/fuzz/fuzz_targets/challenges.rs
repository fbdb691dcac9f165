//! What is parsed means the same when it is written out again, on one line or on many.
#![no_main]

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, HeaderValue};
use libfuzzer_sys::fuzz_target;
use redial_core::auth::Challenge;

fuzz_target!(|input: &[u8]| {
    let lines: Vec<_> = input.split(|&byte| byte == b'\n').collect();
    let lenient = from_lines(&lines);
    survives_writing(&lenient);
    match Challenge::parse(lines[0]) {
        Ok(first) => {
            survives_writing(&first);
            if HeaderValue::from_bytes(lines[0]).is_ok() {
                assert_eq!(from_lines(&lines[..1]), first);
                let kept = first.iter().map(Challenge::scheme);
                let found = lenient.iter().map(Challenge::scheme).take(first.len());
                assert!(kept.eq(found), "a later line took a sound challenge away");
            }
        }
        Err(error) => {
            let (_, offset) = error.reason().rsplit_once("at byte ").unwrap();
            assert!(offset.parse::<usize>().unwrap() <= lines[0].len(), "{error}");
        }
    }
});

fn from_lines(lines: &[impl AsRef<[u8]>]) -> Vec<Challenge> {
    let values = lines.iter().filter_map(|line| HeaderValue::from_bytes(line.as_ref()).ok());
    Challenge::from_headers(&values.map(|value| (WWW_AUTHENTICATE, value)).collect::<HeaderMap>())
}

fn survives_writing(challenges: &[Challenge]) {
    assert!(challenges.len() <= 64);
    let elements: Vec<_> = challenges.iter().flat_map(elements).collect();
    assert_eq!(Challenge::parse(elements.join(", ")).unwrap(), challenges);
    assert_eq!(from_lines(&elements), challenges);
}

/// The challenge in the strict grammar, split at its commas.
fn elements(challenge: &Challenge) -> Vec<String> {
    let quote = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"");
    let params = challenge.params().map(|(name, value)| format!("{name}=\"{}\"", quote(value)));
    let mut elements: Vec<_> = params.collect();
    assert!(elements.len() <= 64);
    if elements.is_empty() {
        elements.push(challenge.token68().unwrap_or_default().into());
    }
    elements[0] = format!("{} {}", challenge.scheme(), elements[0]);
    elements
}
