//! Lengths of time, read exactly: a float would round down, and overflow would lose the hint.

use std::time::Duration;

use super::split_while;

pub(super) const MILLISECOND: u128 = 1_000_000;
pub(super) const SECOND: u128 = 1000 * MILLISECOND;

const UNITS: [(&[&str], u128); 7] = [
    (&["ns"], 1),
    (&["us"], 1000),
    (&["ms", "msec", "millis", "millisecond", "milliseconds"], MILLISECOND),
    (&["s", "sec", "secs", "second", "seconds"], SECOND),
    (&["m", "min", "mins", "minute", "minutes"], 60 * SECOND),
    (&["h", "hr", "hrs", "hour", "hours"], 3600 * SECOND),
    (&["d", "day", "days"], 86_400 * SECOND),
];

/// One decimal in units of `bare_unit` nanoseconds, or a run of decimals that name their units.
pub(super) fn parse(text: &str, bare_unit: u128) -> Option<Duration> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (mut rest, mut nanos) = (text, 0u128);
    loop {
        let (number, after) = split_while(rest, |c| c.is_ascii_digit() || c == '.');
        let (name, after) = split_while(after.trim_start(), |c| c.is_ascii_alphabetic());
        let unit = if number == text {
            bare_unit
        } else {
            UNITS.iter().find(|(names, _)| names.iter().any(|n| n.eq_ignore_ascii_case(name)))?.1
        };
        nanos = nanos.saturating_add(scaled(number, unit)?);
        rest = after.trim_start();
        if rest.is_empty() {
            let secs = u64::try_from(nanos / SECOND);
            return Some(secs.map_or(Duration::MAX, |s| Duration::new(s, (nanos % SECOND) as u32)));
        }
    }
}

/// A decimal times `unit`, rounded up.
fn scaled(number: &str, unit: u128) -> Option<u128> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    let digit = |byte: u8| u128::from(byte - b'0');
    let whole = whole.bytes().fold(0u128, |n, b| n.saturating_mul(10).saturating_add(digit(b)));
    let fraction = fraction.bytes().rev().fold(0, |n, b| (n + digit(b) * unit).div_ceil(10));
    Some(whole.saturating_mul(unit).saturating_add(fraction))
}
