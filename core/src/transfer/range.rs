//! The `Content-Range` header.

use std::ops::Range;

/// A `Content-Range` in bytes: which part of a body a response holds, and how long the whole is.
///
/// ```
/// # use redial_core::transfer::ContentRange;
/// let range = ContentRange::parse("bytes 10-19/50").unwrap();
/// assert_eq!((range.span(), range.total()), (Some(10..20), Some(50)));
/// assert_eq!(ContentRange::parse("bytes 10-60/50"), None);
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ContentRange {
    span: Option<(u64, u64)>,
    total: Option<u64>,
}

impl ContentRange {
    /// Reads a header's value, or gives `None` if it is malformed or contradicts itself.
    pub fn parse(value: &str) -> Option<Self> {
        // Some servers echo the request's `bytes=` form.
        let (unit, rest) = value.trim().split_once([' ', '='])?;
        let (span, total) = rest.split_once('/').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
        let total = match total.trim() {
            "*" => None,
            total => Some(number(total)?),
        };
        if span.trim() == "*" {
            return total.map(|_| Self { span: None, total });
        }
        let (first, last) = span.split_once('-')?;
        let (start, end) = (number(first)?, number(last)?.checked_add(1)?);
        (start < end && total.is_none_or(|total| end <= total))
            .then_some(Self { span: Some((start, end)), total })
    }

    /// The bytes that the response holds. A 416 has none.
    pub fn span(self) -> Option<Range<u64>> {
        self.span.map(|(start, end)| start..end)
    }

    /// The length of the whole body, if the server knows it.
    pub fn total(self) -> Option<u64> {
        self.total
    }
}

pub(super) fn number(text: &str) -> Option<u64> {
    let digits = text.trim();
    digits.bytes().all(|byte| byte.is_ascii_digit()).then(|| digits.parse().ok())?
}
