//! What a scripted `Retry-After` asks for, read apart from the machine's own parser.

use std::time::{Duration, UNIX_EPOCH};

use http::header::{DATE, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};

use super::WALL_CLOCK;
use crate::time::Time;

/// A number this large may be a Unix time, so only the script's author knows what it means.
const AMBIGUOUS: f64 = 1e9;

/// The longest wait among the headers of a response that came `at` that time.
pub(super) fn asked(headers: &HeaderMap, at: Time) -> Option<Duration> {
    let until = |value| {
        let then = date(value)?;
        let now = headers.get(DATE).and_then(date).unwrap_or(WALL_CLOCK + at.since(Time::ZERO));
        Some(then.saturating_sub(now))
    };
    let values = headers.get_all(RETRY_AFTER).iter();
    values.filter_map(|value| seconds(value).or_else(|| until(value))).max()
}

fn seconds(value: &HeaderValue) -> Option<Duration> {
    let text = value.to_str().ok()?.trim();
    let is_plain = text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let seconds = text.parse().ok().filter(|seconds| is_plain && *seconds < AMBIGUOUS)?;
    Some(Duration::from_secs_f64(seconds))
}

/// As the time since the Unix epoch.
fn date(value: &HeaderValue) -> Option<Duration> {
    httpdate::parse_http_date(value.to_str().ok()?).ok()?.duration_since(UNIX_EPOCH).ok()
}
