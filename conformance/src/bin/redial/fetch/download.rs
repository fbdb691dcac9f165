//! `-o FILE`.

use std::path::Path;

use indicatif::HumanBytes;
use redial_kit::{Cancel, ErrorKind, RequestBuilder, StopReason, redact};

use super::report::Report;
use crate::adapter::{Runner, finish};
use crate::usage::Usage;

/// Says whether the file arrived.
pub(super) fn run<M: Runner>(
    request: RequestBuilder<M>,
    path: &Path,
    max_body: Option<usize>,
    report: &Report,
) -> Result<bool, Usage> {
    // The client's cap is for bodies held in memory, so a download keeps to `--max-body` by cancelling.
    let cap = max_body.map_or(u64::MAX, |bytes| bytes as u64);
    let (cancel, mut draw) = (Cancel::new(), report.progress());
    let request = request.cancel_with(&cancel).on_progress(move |progress| {
        draw(progress);
        if progress.total().unwrap_or(progress.bytes()) > cap {
            cancel.cancel();
        }
    });
    let result = finish::<M, _>(M::download(request, path.into()));
    report.end_progress();
    match result {
        Ok(Ok(response)) => {
            let name = redact::text(&path.to_string_lossy());
            report.line(format_args!("saved {} to {name}", HumanBytes(response.into_body())));
            return Ok(true);
        }
        Ok(Err(error))
            if matches!(error.kind(), ErrorKind::Invalid | ErrorKind::File)
                && error.outcome().is_none() =>
        {
            return Err(error.into());
        }
        Ok(Err(error)) if error.stop_reason() == Some(StopReason::Cancelled) => {
            report.line(format_args!("error: the body is over --max-body, {cap} bytes"));
        }
        Ok(Err(error)) => report.error(&error),
        Err(error) => report.error(&error),
    }
    Ok(false)
}
