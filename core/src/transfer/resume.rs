//! Continuing a body that was cut, without ever splicing two different ones.

use std::time::{Duration, SystemTime};

use http::header::{
    ACCEPT_RANGES, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, DATE, ETAG, IF_RANGE,
    LAST_MODIFIED, RANGE, TRANSFER_ENCODING,
};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};

use super::ContentRange;
use super::range::number;
use crate::time::Now;

/// One streamed body, across the responses that carry it.
#[derive(Debug)]
pub(crate) struct Resume {
    /// Whether the bytes handed over can be taken back, as a download's can.
    restartable: bool,
    started: bool,
    /// Whether the request now carries a `Range` of ours.
    asking: bool,
    /// Whether the current response starts the body again, and so earns no new attempts.
    restarted: bool,
    validator: Option<(HeaderName, HeaderValue)>,
    offset: u64,
    highest: u64,
    /// Where the current response must end, and where the whole body does.
    end: Option<u64>,
    total: Option<u64>,
}

/// How a response relates to the bytes that have been handed over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Continuation {
    /// Its body belongs at the current offset, which may have gone back to zero.
    Proceed,
    /// It confirms that nothing is missing.
    Complete,
    /// It offers bytes that do not fit.
    Mismatch,
    /// It is not the body at all, but an error.
    Other,
}

impl Resume {
    pub(crate) fn new(restartable: bool) -> Self {
        Self {
            restartable,
            started: false,
            asking: false,
            restarted: false,
            validator: None,
            offset: 0,
            highest: 0,
            end: None,
            total: None,
        }
    }

    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    pub(crate) fn total(&self) -> Option<u64> {
        self.total
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.asking
    }

    /// Whether the caller holds part of a body, so that no other response can be handed over.
    pub(crate) fn is_committed(&self) -> bool {
        self.started && !self.restartable
    }

    pub(crate) fn on_head(
        &mut self,
        request: &Parts,
        status: StatusCode,
        headers: &HeaderMap,
        now: Now,
    ) -> Continuation {
        let range = text(headers, &CONTENT_RANGE).and_then(ContentRange::parse);
        match status {
            StatusCode::PARTIAL_CONTENT if self.asking => {
                self.on_rest(range, headers).unwrap_or(Continuation::Mismatch)
            }
            StatusCode::RANGE_NOT_SATISFIABLE if self.asking => {
                let complete =
                    self.is_whole() && range.and_then(ContentRange::total) == Some(self.offset);
                if complete { Continuation::Complete } else { Continuation::Mismatch }
            }
            // The request was good without its `Range` and `If-Range`, so these refuse only those.
            StatusCode::BAD_REQUEST
            | StatusCode::PRECONDITION_FAILED
            | StatusCode::NOT_IMPLEMENTED
                if self.asking =>
            {
                Continuation::Mismatch
            }
            _ if !status.is_success() => Continuation::Other,
            _ if self.is_committed() => Continuation::Mismatch,
            // A 204 is no new version of a body that was being downloaded.
            _ if self.asking && status != StatusCode::OK => Continuation::Mismatch,
            StatusCode::PARTIAL_CONTENT
                if !request.headers.contains_key(RANGE) && !is_whole(range) =>
            {
                Continuation::Mismatch
            }
            _ => {
                let has_body = request.method != Method::HEAD && status != StatusCode::NO_CONTENT;
                let length = text(headers, &CONTENT_LENGTH).and_then(number).filter(|_| has_body);
                let whole_get = request.method == Method::GET
                    && status == StatusCode::OK
                    && (self.asking || !request.headers.contains_key(RANGE));
                self.validator = strong_validator(headers, now).filter(|_| whole_get);
                (self.restarted, self.started) = (self.started, true);
                // An encoded body's declared length says nothing about its decoded bytes, and
                // chunks overrule one (RFC 9112, 6.3).
                let length = length
                    .filter(|_| is_identity(headers) && !headers.contains_key(TRANSFER_ENCODING));
                (self.offset, self.end, self.total) = (0, length, length);
                Continuation::Proceed
            }
        }
    }

    fn on_rest(
        &mut self,
        range: Option<ContentRange>,
        headers: &HeaderMap,
    ) -> Option<Continuation> {
        let (range, (name, validator)) = (range?, self.validator.as_ref()?);
        let (span, total) = (range.span()?, range.total().or(self.total)?);
        // A 206 must repeat the entity tag, but may leave out the date.
        let same_version = headers.get(name).map_or(name != ETAG, |value| value == validator);
        let fits = span.start == self.offset
            && span.end <= total
            && self.total.is_none_or(|known| known == total);
        (same_version && fits && is_identity(headers)).then(|| {
            (self.end, self.total, self.restarted) = (Some(span.end), Some(total), false);
            Continuation::Proceed
        })
    }

    /// Counts bytes that arrived, and says whether the response was entitled to them.
    pub(crate) fn on_data(&mut self, bytes: u64) -> bool {
        let offset = self.offset.saturating_add(bytes);
        let fits = self.end.is_none_or(|end| offset <= end);
        if fits {
            self.offset = offset;
        }
        fits
    }

    /// Whether a response that ends here leaves nothing missing.
    pub(crate) fn is_whole(&self) -> bool {
        self.total.is_none_or(|total| self.offset == total)
    }

    /// Whether the response that was just cut got further than any before, in a way that can be kept.
    pub(crate) fn take_progress(&mut self) -> bool {
        let further = self.offset > self.highest;
        self.highest = self.highest.max(self.offset);
        further && self.validator.is_some() && !self.restarted
    }

    /// Gives up on ranges, after a reply that did not fit.
    pub(crate) fn distrust(&mut self) {
        self.validator = None;
    }

    /// Makes `headers` ask for what is missing, or says that there is no way to get it.
    pub(crate) fn ask(&mut self, headers: &mut HeaderMap) -> bool {
        if std::mem::take(&mut self.asking) {
            headers.remove(RANGE);
            headers.remove(IF_RANGE);
        }
        if let Some((_, validator)) = &self.validator {
            let range = HeaderValue::try_from(format!("bytes={}-", self.offset));
            self.asking = range.is_ok_and(|range| {
                headers.try_insert(IF_RANGE, validator.clone()).is_ok()
                    && headers.try_insert(RANGE, range).is_ok()
            });
        }
        self.asking || !self.is_committed()
    }
}

fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn is_whole(range: Option<ContentRange>) -> bool {
    range.is_some_and(|range| {
        range.span().is_some_and(|span| span.start == 0 && Some(span.end) == range.total())
    })
}

fn is_identity(headers: &HeaderMap) -> bool {
    headers
        .get_all(CONTENT_ENCODING)
        .iter()
        .all(|value| value.as_bytes().eq_ignore_ascii_case(b"identity"))
}

/// A validator that changes whenever any byte does, which `If-Range` needs (RFC 9110, 13.1.5).
fn strong_validator(headers: &HeaderMap, now: Now) -> Option<(HeaderName, HeaderValue)> {
    let refuses =
        text(headers, &ACCEPT_RANGES).is_some_and(|units| units.eq_ignore_ascii_case("none"));
    if refuses || !is_identity(headers) {
        return None;
    }
    if let Some(tag) = headers.get(ETAG) {
        let weak = tag.is_empty()
            || tag.as_bytes().starts_with(b"W/")
            || tag.as_bytes().starts_with(b"w/");
        return (!weak).then(|| (ETAG, tag.clone()));
    }
    // A file can change twice within its last second, so a date counts only once that is over.
    let date = |name| {
        httpdate::parse_http_date(text(headers, name)?)
            .ok()?
            .duration_since(SystemTime::UNIX_EPOCH)
            .ok()
    };
    let settled = date(&DATE).or(now.wall())? >= date(&LAST_MODIFIED)? + Duration::from_secs(1);
    headers.get(LAST_MODIFIED).filter(|_| settled).map(|date| (LAST_MODIFIED, date.clone()))
}
