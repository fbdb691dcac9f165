//! The requests that a token job makes.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response};
use redial_core::call::{Options, Plan, ResponseBody};
use redial_core::redirect::Redirects;
use redial_core::retry::Policy;

use super::Run;
use crate::Error;
use crate::body::Upload;
use crate::client::Shared;
use crate::host::Host;
use crate::observe::Span;

/// Makes calls over a client's connections, and with nothing else of that client's.
#[derive(Clone)]
pub(crate) struct Fetcher(Arc<Shared>);

impl Fetcher {
    pub(super) fn new(client: &Arc<Shared>) -> Self {
        Self(client.bare.clone().unwrap_or_else(|| client.clone()))
    }

    pub(crate) fn host(&self) -> &'static Host {
        self.0.host
    }

    pub(crate) async fn fetch(
        &self,
        request: Request<Bytes>,
        policy: Policy,
        idempotent: bool,
        max_body: usize,
    ) -> Result<Response<Bytes>, Error> {
        let client = &self.0;
        let options =
            Options::builder().policy(policy).redirects(Redirects::none()).max_body(max_body);
        let options = options.redactor(client.options.redactor().clone()).build()?;
        let (mut head, body) = request.into_parts();
        client.complete_headers(&mut head, true)?;
        let (plan, now) = (
            Plan::new().idempotent(idempotent).response_body(ResponseBody::Buffered),
            client.host.now(),
        );
        let call = client.engine.call(head, &options, plan, now)?;
        let mut run =
            Run::new(client.clone(), call, Upload::in_memory(body), None, None, Span::none(), now);
        Ok(run.buffered().await?.inner)
    }
}
