//! Dates: HTTP's three forms, and what servers get from their language's default formatter.

use std::time::{Duration, UNIX_EPOCH};

use super::{span, split_while};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";

/// The time from the Unix epoch to a date, or zero for an earlier one.
pub(super) fn parse(text: &str) -> Option<Duration> {
    match httpdate::parse_http_date(text) {
        Ok(time) => time.duration_since(UNIX_EPOCH).ok(),
        Err(_) => loose(text),
    }
}

/// Every form has one `hh:mm`, with the day before it and the zone after.
fn loose(text: &str) -> Option<Duration> {
    // JavaScript and mail software name the zone again in brackets.
    let text = text.split_once('(').map_or(text, |(text, _)| text);
    let (front, back) = text.split_once(':')?;
    let day_part = front.trim_end_matches(|c: char| c.is_ascii_digit());
    let hour = number(&front[day_part.len()..], 23)?;
    let (minute, back) = split_while(back, |c| c.is_ascii_digit());
    let minute = number(minute, 59)?;
    let (second, back) = match back.strip_prefix(':') {
        Some(back) => split_while(back, |c| c.is_ascii_digit() || c == '.'),
        None => ("0", back),
    };
    let second = span::parse(second, span::SECOND).filter(|second| second.as_secs() <= 60)?;

    let (mut offset, mut named, mut late_year) = (None, None, None);
    for word in back.split_ascii_whitespace() {
        let (name, rest) = split_while(word, |c| c.is_ascii_alphabetic());
        if name.eq_ignore_ascii_case("am") || name.eq_ignore_ascii_case("pm") {
            return None;
        }
        if !name.is_empty() {
            named = Some(name);
        }
        match rest.bytes().next() {
            None => {}
            Some(b'+' | b'-') => offset = Some(zone_offset(rest)?),
            Some(_) => late_year = Some(rest),
        }
    }
    // Other zone names are ambiguous, and a wrong guess would be hours off.
    let is_utc =
        |name: &str| ["gmt", "utc", "ut", "z"].iter().any(|n| n.eq_ignore_ascii_case(name));
    let offset = offset.or(named.is_none_or(is_utc).then_some(0))?;

    let minutes = (days(day_part, late_year)? * 24 + hour) * 60 + minute - offset;
    Some(u64::try_from(minutes * 60).map_or(Duration::ZERO, |s| Duration::from_secs(s) + second))
}

/// Days since the epoch. The weekday is skipped unchecked: it adds nothing, and is often wrong.
fn days(text: &str, late_year: Option<&str>) -> Option<i64> {
    let text = match text.as_bytes() {
        [.., b'0'..=b'9', b'T' | b't'] => &text[..text.len() - 1],
        _ => text,
    };
    let mut words = text
        .split([' ', ',', '-'])
        .filter(|word| !word.is_empty() && position(WEEKDAYS, word).is_none())
        .chain(late_year);
    let (a, b, c, None) = (words.next()?, words.next()?, words.next()?, words.next()) else {
        return None;
    };
    let (year, month, day) = match (position(MONTHS, a), position(MONTHS, b)) {
        (Some(month), _) => (c, month, b),
        (_, Some(month)) => (c, month, a),
        _ if a.len() == 4 => (a, number(b, 12).filter(|&month| month > 0)?, c),
        _ => return None,
    };
    let year = match (year.len(), number(year, 9999)?) {
        (2, year @ ..70) => year + 2000,
        (2, year) => year + 1900,
        (4, year) => year,
        _ => return None,
    };
    let first = first_day(year, month);
    let day = number(day, first_day(year, month + 1) - first).filter(|&day| day > 0)?;
    Some(first + day - 1)
}

/// Days from the epoch to the first of a month, where 13 is next January.
fn first_day(year: i64, month: i64) -> i64 {
    // Counting from March puts the leap day last, and the other months repeat 153 days in five.
    let (year, month) = if month < 3 { (year - 1, month + 9) } else { (year, month - 3) };
    365 * year + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 - 719_468
}

/// `+02:00`, `-0530` or `+02`, in minutes.
fn zone_offset(text: &str) -> Option<i64> {
    let (sign, digits) = text.split_at_checked(1)?;
    let (hours, minutes) = digits.split_once(':').or_else(|| digits.split_at_checked(2))?;
    let minutes = if minutes.is_empty() { 0 } else { number(minutes, 59)? };
    Some((number(hours, 23)? * 60 + minutes) * if sign == "-" { -1 } else { 1 })
}

/// Which of `names`, from 1, starts with this word of three letters or more.
fn position(names: &str, word: &str) -> Option<i64> {
    let starts = |name: &str| name.get(..word.len()).is_some_and(|n| n.eq_ignore_ascii_case(word));
    (1..).zip(names.split(' ')).find(|(_, name)| word.len() >= 3 && starts(name)).map(|(n, _)| n)
}

fn number(text: &str, most: i64) -> Option<i64> {
    text.parse().ok().filter(|number| (0..=most).contains(number))
}
