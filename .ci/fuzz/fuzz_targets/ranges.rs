//! A `Content-Range` is accepted exactly when it agrees with itself.
#![no_main]

use arbitrary::Arbitrary;
use libfuzzer_sys::fuzz_target;
use redial_core::transfer::ContentRange;

#[derive(Debug, Arbitrary)]
enum Input<'a> {
    Text(&'a str),
    Numbers { first: u64, last: u64, total: Option<u64> },
}

fuzz_target!(|input: Input<'_>| match input {
    Input::Text(text) => {
        let Some(range) = ContentRange::parse(text) else { return };
        let (span, total) = (range.span().map(|span| (span.start, span.end - 1)), range.total());
        assert!(span.map_or(total.is_some(), |(first, last)| is_sound(first, last, total)));
        assert_eq!(ContentRange::parse(&write(span, total)), Some(range));
        // Every number was in the text, and the text had no other.
        let written = text.split(|c: char| !c.is_ascii_digit()).filter(|run| !run.is_empty());
        let read = span.into_iter().flat_map(<[u64; 2]>::from).chain(total);
        assert!(written.map(|run| run.parse::<u64>().unwrap()).eq(read));
    }
    Input::Numbers { first, last, total } => {
        let range = ContentRange::parse(&write(Some((first, last)), total));
        let expected = is_sound(first, last, total).then(|| (Some(first..last + 1), total));
        assert_eq!(range.map(|range| (range.span(), range.total())), expected);
    }
});

fn is_sound(first: u64, last: u64, total: Option<u64>) -> bool {
    first <= last && last < total.unwrap_or(u64::MAX)
}

fn write(span: Option<(u64, u64)>, total: Option<u64>) -> String {
    let span = span.map_or("*".into(), |(first, last)| format!("{first}-{last}"));
    format!("bytes {span}/{}", total.map_or("*".into(), |total| total.to_string()))
}
