//! Validators are checked, sent back as they came, and kept up to date.

use http::{HeaderMap, HeaderValue, StatusCode};
use proptest::prelude::*;
use redial_core::transfer::{Freshness, Validators};

const DATE: &str = "Wed, 21 Oct 2026 07:28:00 GMT";

fn headers(lines: &[(&str, &[u8])]) -> HeaderMap {
    let value = |bytes| HeaderValue::from_bytes(bytes).unwrap();
    lines.iter().map(|&(name, bytes)| (name.parse().unwrap(), value(bytes))).collect()
}

fn validators(etag: &str, last_modified: &str) -> Validators {
    Validators::new(Some(etag), Some(last_modified)).unwrap()
}

#[test]
fn applying_replaces_both_conditions() {
    let mut request = headers(&[("if-none-match", b"old"), ("if-modified-since", b"old")]);
    validators("W/\"1\"\n", "").apply(&mut request);
    assert_eq!(request, headers(&[("if-none-match", b"W/\"1\"")]));
}

#[test]
fn a_bad_stored_validator_is_an_error_that_names_it() {
    assert!(Validators::new(Some(&"x".repeat(1024)), None).is_ok());
    for bad in ["a\r\nb: c", "\x7f", "*", &"x".repeat(1024 + 1)] {
        assert_eq!(Validators::new(Some(bad), None).unwrap_err().name(), "ETag");
        assert_eq!(Validators::new(None, Some(bad)).unwrap_err().name(), "Last-Modified");
    }
}

#[test]
fn an_unusable_received_validator_is_left_out() {
    for bad in [&b"*"[..], b"", b"\xff", &[b'x'; 1024 + 1]] {
        let response = headers(&[("etag", bad), ("last-modified", DATE.as_bytes())]);
        assert_eq!(Validators::from_headers(&response), validators("", DATE));
    }
    assert!(Validators::from_headers(&headers(&[("etag", b"1"), ("etag", b"2")])).is_empty());
}

#[test]
fn a_304_updates_the_validators_and_a_200_replaces_them() {
    let (old, response) = (validators("1", DATE), headers(&[("etag", b"2")]));
    let updated = Freshness::NotModified(validators("2", DATE));
    assert_eq!(old.judge(StatusCode::NOT_MODIFIED, &response), updated);
    assert_eq!(old.judge(StatusCode::OK, &response), Freshness::Modified(validators("2", "")));
}

#[test]
fn an_unasked_304_and_any_other_status_are_unexpected() {
    let response = headers(&[("etag", b"2")]);
    let unasked = Validators::default().judge(StatusCode::NOT_MODIFIED, &response);
    assert_eq!(unasked, Freshness::Unexpected);
    for status in [StatusCode::NO_CONTENT, StatusCode::PARTIAL_CONTENT, StatusCode::NOT_FOUND] {
        assert_eq!(validators("1", "").judge(status, &response), Freshness::Unexpected);
    }
}

proptest! {
    #[test]
    fn whatever_is_received_can_be_stored_and_restored(etag in "[\t -~é]{0,20}", date in "[ -~]{0,30}") {
        let response = headers(&[("etag", etag.as_bytes()), ("last-modified", date.as_bytes())]);
        let received = Validators::from_headers(&response);
        let restored = Validators::new(received.etag(), received.last_modified());
        prop_assert_eq!(restored, Ok(received));
    }
}
