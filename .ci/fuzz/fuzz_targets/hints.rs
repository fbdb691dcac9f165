//! A hint is read exactly, and nothing beside it makes the wait shorter.
#![no_main]

use std::time::{Duration, UNIX_EPOCH};

use arbitrary::Arbitrary;
use http::{HeaderMap, HeaderValue, StatusCode};
use libfuzzer_sys::fuzz_target;
use redial_core::retry::hint::{Hints, VendorHint, retry_after};
use redial_core::retry::{Decision, Mark, Policy, Retry};
use redial_core::time::{Now, Time};

const NAMES: [&str; 8] = [
    "retry-after",
    "date",
    "retry-after-ms",
    "x-should-retry",
    "x-ratelimit-remaining",
    "x-ratelimit-reset",
    "ratelimit",
    "x-ratelimit-reset-tokens",
];

#[derive(Debug, Arbitrary)]
enum Input<'a> {
    /// Each line's first byte chooses its header.
    Lines(&'a [u8]),
    Date {
        unix: u32,
        zone_minutes: i16,
    },
    Span {
        seconds: u32,
        millis: u16,
    },
}

fuzz_target!(|input: Input<'_>| match input {
    Input::Lines(lines) => any_lines(lines),
    Input::Date { unix, zone_minutes } => date(unix, i64::from(zone_minutes % 1440)),
    Input::Span { seconds, millis } => span(seconds % 1_000_000_000, millis % 1000),
});

fn wall(seconds: u64) -> Now {
    Now::new(Time::ZERO).with_wall(Duration::from_secs(seconds))
}

fn any_lines(lines: &[u8]) {
    let (mut headers, now) = (HeaderMap::new(), wall(1_792_567_680));
    for (name, value) in lines.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first) {
        let Ok(value) = HeaderValue::from_bytes(value) else { continue };
        let (name, before) = (NAMES[usize::from(*name) % NAMES.len()], retry_after(&headers, now));
        headers.append(name, value);
        let after = retry_after(&headers, now);
        match name {
            "retry-after" => assert!(after >= before, "a further line shortened the wait"),
            "date" => {}
            _ => assert_eq!(after, before, "a vendor's header was read unasked"),
        }
    }

    let standard = retry_after(&headers, now);
    let all: Hints = VendorHint::ALL.iter().copied().collect();
    for status in [StatusCode::FORBIDDEN, StatusCode::TOO_MANY_REQUESTS, StatusCode::BAD_GATEWAY] {
        assert_eq!(Hints::default().delay(status, &headers, now), standard);
        let delay = all.delay(status, &headers, now);
        if let Some(standard) = standard {
            // A finer hint may undo the rounding up to a second, and no more.
            assert!(standard.saturating_sub(delay.unwrap()) < Duration::from_secs(1));
        }
        let Some(delay) = delay else { continue };
        let policy = Policy::default();
        match Retry::new(&policy, 7, Time::ZERO).next(Mark::RetryAfter(delay), Time::ZERO) {
            Decision::Wait(wait) => assert!(delay <= wait && wait <= policy.longest_hinted_wait()),
            Decision::Stop(_) => assert!(delay > policy.hint_limit()),
        }
    }

    headers.insert("date", HeaderValue::from_static("Wed, 21 Oct 2026 07:28:00 GMT"));
    let clockless = retry_after(&headers, Time::ZERO.into());
    assert_eq!(retry_after(&headers, wall(5)), clockless, "the local clock overruled `Date`");
}

fn read(text: &str, now: Now) -> Option<Duration> {
    retry_after(&HeaderMap::from_iter([(http::header::RETRY_AFTER, text.parse().unwrap())]), now)
}

/// `httpdate` supplies the calendar, so that ours is checked against another.
fn date(unix: u32, zone: i64) {
    let unix = u64::from(unix) + 86_400;
    let local = UNIX_EPOCH + Duration::from_secs(unix.strict_add_signed(zone * 60));
    let local = httpdate::fmt_http_date(local);
    let [weekday, day, month, year, time, _] = local.split(' ').collect::<Vec<_>>()[..] else {
        panic!("{local} is not an HTTP date");
    };
    let number = "JanFebMarAprMayJunJulAugSepOctNovDec".find(month).unwrap() / 3 + 1;
    let (sign, hours, minutes) =
        (if zone < 0 { '-' } else { '+' }, zone.abs() / 60, zone.abs() % 60);
    for text in [
        format!("{year}-{number:02}-{day}T{time}{sign}{hours:02}:{minutes:02}"),
        format!("{weekday} {day} {month} {year} {time} {sign}{hours:02}{minutes:02}"),
        format!("{month} {day} {year} {time} GMT{sign}{hours:02}{minutes:02} (Local Time)"),
    ] {
        assert_eq!(read(&text, wall(1)), Some(Duration::from_secs(unix - 1)), "{text}");
        assert_eq!(read(&text, wall(unix + 1)), Some(Duration::ZERO), "{text}");
    }
}

fn span(seconds: u32, millis: u16) {
    let span = Duration::new(seconds.into(), u32::from(millis) * 1_000_000);
    for text in [
        format!("{seconds}.{millis:03}"),
        format!("{}ms", span.as_millis()),
        format!("{}h{}m{}.{millis:03}s", seconds / 3600, seconds / 60 % 60, seconds % 60),
        format!("0, {seconds}.{millis:03}, soon"),
    ] {
        assert_eq!(read(&text, wall(1_792_567_680)), Some(span), "{text}");
    }
}
