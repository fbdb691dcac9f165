//! `Retry-After` and vendor hints, as servers really write them.

use std::time::{Duration, UNIX_EPOCH};

use http::{HeaderMap, HeaderValue, StatusCode};
use proptest::prelude::*;
use redial_core::retry::hint::{Hints, VendorHint, VendorHint::*, retry_after};
use redial_core::time::{Now, Time};

type Lines<'a> = &'a [(&'static str, &'a str)];

/// Wed, 21 Oct 2026 07:28:00 GMT.
const WALL: u64 = 1_792_567_680;

fn now() -> Now {
    Now::new(Time::ZERO).with_wall(Duration::from_secs(WALL))
}

fn headers(lines: Lines) -> HeaderMap {
    let value = |text: &str| HeaderValue::from_bytes(text.as_bytes()).unwrap();
    lines.iter().map(|(name, text)| (name.parse().unwrap(), value(text))).collect()
}

fn hint(text: &str) -> Option<Duration> {
    retry_after(&headers(&[("retry-after", text)]), now())
}

fn delay(hint: VendorHint, status: u16, lines: Lines) -> Option<Duration> {
    Hints::from_iter([hint]).delay(StatusCode::from_u16(status).unwrap(), &headers(lines), now())
}

fn ms(millis: u64) -> Option<Duration> {
    Some(Duration::from_millis(millis))
}

#[test]
fn seconds_are_read_in_every_spelling() {
    for text in
        ["30", " 030 ", "+30", "30.", "30.0", "\"30\"", "30s", "30 Seconds", ".5m", "30000ms"]
    {
        assert_eq!(hint(text), ms(30_000), "{text}");
    }
    assert_eq!(hint("0"), ms(0));
    assert_eq!(hint("2 days"), ms(172_800_000));
    assert_eq!(hint("1h2m3.5s"), ms(3_723_500));
}

#[test]
fn decimals_are_never_rounded_down() {
    assert_eq!(hint("0.503"), ms(503));
    assert_eq!(hint("292.052427053"), Some(Duration::new(292, 52_427_053)));
    assert_eq!(hint(&format!("1.{}1", "0".repeat(60))), Some(Duration::new(1, 1)));
}

#[test]
fn nonsense_is_no_hint() {
    for text in
        ["", "-1", "NaN", "inf", "1e999", ".", "1.2.3", "s", "1m30", "5 weeks", "٣٠", ",", "1:30"]
    {
        assert_eq!(hint(text), None, "{text}");
        assert_eq!(delay(RetryAfterMs, 429, &[("retry-after-ms", text)]), None, "{text}");
    }
}

#[test]
fn a_huge_value_is_too_long_rather_than_absent() {
    assert_eq!(hint("9999999999"), ms(9_999_999_999_000));
    assert_eq!(hint(&"9".repeat(40)), Some(Duration::MAX));
    assert_eq!(hint(&format!("{0}d{0}d", "9".repeat(400))), Some(Duration::MAX));
}

#[test]
fn the_longest_of_several_values_wins() {
    for text in ["30,120", "0,120", "120, junk", "Wed, 21 Oct 2026 07:28:30 GMT, 120"] {
        assert_eq!(hint(text), ms(120_000), "{text}");
    }
    assert_eq!(hint("5, Wed, 21 Oct 2026 07:28:30 GMT"), ms(30_000));
    let lines = headers(&[("retry-after", "9"), ("retry-after", "é"), ("retry-after", "3")]);
    assert_eq!(retry_after(&lines, now()), ms(9000));
}

#[test]
fn dates_are_read_in_every_spelling() {
    for text in [
        "Wed, 21 Oct 2026 07:28:30 GMT",
        "Wednesday, 21-Oct-26 07:28:30 GMT",
        "Wed Oct 21 07:28:30 2026",
        "Mon, 21 Oct 2026 07:28:30 GMT",
        "wed, 21 october 2026 7:28:30 utc",
        "Wed, 21-Oct-2026 07:28:30 GMT",
        "Wed, 21 Oct 2026 09:28:30 +0200",
        "Wed Oct 21 07:28:30 UTC 2026",
        "Wed Oct 21 2026 03:28:30 GMT-0400 (Eastern Daylight Time)",
        "2026-10-21T07:28:30Z",
        "2026-10-21T12:58:30.000+05:30",
        "2026-10-21 09:28:30 +0200 CEST",
        "2026-10-21 07:28:30",
    ] {
        assert_eq!(hint(text), ms(30_000), "{text}");
    }
}

#[test]
fn an_impossible_or_ambiguous_date_is_no_hint() {
    for text in [
        "Sun, 29 Feb 2027 07:28:30 GMT",
        "Wed, 21 Oct 2026 24:28:30 GMT",
        "Wed, 21 Oct 2026 07:28:30 CST",
        "21 Oct 2026 07:28:30 PM GMT",
        "10-11-26 07:28:30",
        "2027-00-21 07:28:30",
        "2026-11-00 07:28:30",
    ] {
        assert_eq!(hint(text), None, "{text}");
    }
}

#[test]
fn a_past_date_is_a_zero_wait() {
    assert_eq!(hint("Wed, 21 Oct 2026 06:28:00 GMT"), ms(0));
    assert_eq!(hint("Mon, 01 Jan 0001 00:00:00 GMT"), ms(0));
}

#[test]
fn a_date_is_measured_by_the_servers_clock_before_ours() {
    let until = ("retry-after", "Wed, 21 Oct 2026 07:28:30 GMT");
    let dated = headers(&[until, ("date", "Wed, 21 Oct 2026 07:27:00 GMT")]);
    assert_eq!(retry_after(&dated, now()), ms(90_000));
    assert_eq!(retry_after(&dated, Time::ZERO.into()), ms(90_000));
    assert_eq!(retry_after(&headers(&[until, ("date", "junk")]), now()), ms(30_000));
    assert_eq!(retry_after(&headers(&[until]), Time::ZERO.into()), None);
}

#[test]
fn unix_time_near_the_present_is_an_instant() {
    assert_eq!(hint(&(WALL + 7).to_string()), ms(7000));
    assert_eq!(hint(&(WALL * 1000 + 7250).to_string()), ms(7250));
    assert_eq!(hint(&(WALL - 7).to_string()), ms(0));
    assert_eq!(hint(&(WALL - 365 * 86_400).to_string()), ms(0));
    assert_eq!(hint("1000000000"), ms(1_000_000_000_000));
}

#[test]
fn a_wall_clock_near_the_epoch_does_not_turn_seconds_into_an_instant() {
    let now = Now::new(Time::ZERO).with_wall(Duration::from_secs(20));
    assert_eq!(retry_after(&headers(&[("retry-after", "30")]), now), ms(30_000));
}

#[test]
fn vendor_headers_mean_nothing_by_default() {
    let all = headers(&[
        ("retry-after-ms", "5"),
        ("x-should-retry", "true"),
        ("x-ratelimit-remaining", "0"),
        ("x-ratelimit-reset", "5"),
    ]);
    for status in [StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS] {
        assert_eq!(Hints::default().delay(status, &all, now()), None);
    }
    assert_eq!(Hints::default().should_retry(&all), None);
    assert!(!Hints::default().is_throttle(StatusCode::FORBIDDEN, &all, now()));
}

#[test]
fn milliseconds_refine_retry_after_but_do_not_undercut_it() {
    assert_eq!(delay(RetryAfterMs, 503, &[("x-amz-retry-after", "1500")]), ms(1500));
    for (seconds, expected) in [("1", 1500), ("2", 1500), ("3", 3000), ("1.7", 1700)] {
        let lines = [("retry-after", seconds), ("retry-after-ms", "1500")];
        assert_eq!(delay(RetryAfterMs, 429, &lines), ms(expected), "{seconds}");
    }
}

#[test]
fn a_reset_counts_only_on_a_throttle_that_gives_no_other_wait() {
    let epoch = (WALL + 30).to_string();
    for line in [
        ("x-ratelimit-reset", "30"),
        ("x-ratelimit-reset", &epoch),
        ("x-ratelimit-reset-requests", "0m30s"),
        ("ratelimit", r#""day";r=9;t=9000, "burst";r=0;t=30"#),
        ("ratelimit", "limit=10, remaining=0, reset=30"),
    ] {
        assert_eq!(delay(RateLimitReset, 429, &[line]), ms(30_000), "{line:?}");
        assert_eq!(delay(RateLimitReset, 429, &[line, ("retry-after", "1")]), ms(1000));
        for status in [200, 403, 503] {
            assert_eq!(delay(RateLimitReset, status, &[line]), None);
        }
    }
}

#[test]
fn the_reset_of_a_quota_with_room_left_is_not_a_wait() {
    let lines = [("x-ratelimit-remaining", "4000"), ("x-ratelimit-reset", "3000")];
    assert_eq!(delay(RateLimitReset, 429, &lines), None);
}

#[test]
fn only_a_hinted_403_is_a_throttle() {
    let hints = Hints::default().with(Throttled403);
    let throttle = |lines: Lines| hints.is_throttle(StatusCode::FORBIDDEN, &headers(lines), now());
    let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "9")];
    assert!(throttle(&[("retry-after", "1")]) && throttle(&used_up));
    assert!(!throttle(&[]) && !throttle(&[("retry-after", "junk")]));
    assert!(!throttle(&[("x-ratelimit-remaining", "1"), ("x-ratelimit-reset", "9")]));
    assert_eq!(delay(Throttled403, 403, &used_up), ms(9000));
}

#[test]
fn a_no_from_the_server_beats_its_yes() {
    let says = |lines: Lines| Hints::default().with(ShouldRetry).should_retry(&headers(lines));
    assert_eq!(says(&[("x-should-retry", "True")]), Some(true));
    assert_eq!(says(&[("x-should-retry", "true"), ("stripe-should-retry", "false")]), Some(false));
    assert_eq!(says(&[("x-should-retry", "maybe")]), None);
}

#[test]
fn labels_do_not_change() {
    let all: Hints = VendorHint::ALL.iter().copied().collect();
    let labels: Vec<_> = all.iter().map(VendorHint::label).collect();
    assert_eq!(labels, ["retry_after_ms", "should_retry", "rate_limit_reset", "throttled_403"]);
}

#[test]
fn a_two_digit_year_lies_between_1970_and_2069() {
    assert_eq!(hint("21 Oct 26 07:28:30 UTC"), ms(30_000));
    let since_1970 = |text| {
        let lines = [("date", "Thu, 01 Jan 1970 00:00:00 GMT"), ("retry-after", text)];
        retry_after(&headers(&lines), now()).unwrap().as_secs()
    };
    assert_eq!(since_1970("2 Jan 70 00:00 UTC"), 86_400);
    assert_eq!(since_1970("1 Jan 69 00:00 UTC"), since_1970("2069-01-01 00:00"));
}

#[test]
fn choosing_a_hint_twice_keeps_it() {
    assert!(Hints::default().with(ShouldRetry).with(ShouldRetry).contains(ShouldRetry));
}

proptest! {
    #[test]
    fn a_loose_date_agrees_with_the_strict_one(ahead in 0..200_000_000_000u64) {
        let strict = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(WALL + ahead));
        prop_assert_eq!(hint(&strict), ms(ahead * 1000));
        prop_assert_eq!(hint(&strict[5..].replace("GMT", "+0000")), ms(ahead * 1000));
    }

    #[test]
    fn a_decimal_is_read_exactly(secs in 0..1_000_000_000u64, nanos in 0..1_000_000_000u32) {
        prop_assert_eq!(hint(&format!("{secs}.{nanos:09}")), Some(Duration::new(secs, nanos)));
    }

    #[test]
    fn junk_beside_a_hint_never_shortens_it(
        junk in "([0-9]{1,22}|[-+:., TZ(]|Oct|GMT|ms|2026-10-21T|07:28:30){0,9}",
    ) {
        let lines = headers(&[("retry-after", &junk), ("retry-after", "7"), ("date", &junk)]);
        prop_assert!(retry_after(&lines, now()) >= ms(7000));
    }
}
