//! Reports: from what an attempt met to what the call does about it.

use std::sync::Arc;
use std::time::Duration;

use http::header::AUTHORIZATION;
use http::{HeaderMap, Response, StatusCode};

use super::outcome::{Ending, Obstacle};
use super::{AttemptId, Call, EventKind, Phase, Purpose, Wait, WaitReason};
use crate::failure::{Delivery, Failure, FailureKind};
use crate::protect::{Pause, Report};
use crate::redirect::{Hop, Judgement, Trail};
use crate::retry::{Class, Decision, Mark, Observation, StopReason, Trial, declines};
use crate::time::Now;

impl Call {
    /// Reports the head of an attempt's response. Keep the response until a step says what becomes of it.
    #[inline]
    pub fn on_response<B>(&mut self, id: AttemptId, response: &Response<B>, now: Now) {
        self.on_head(id, response.status(), response.headers(), now);
    }

    /// As [`on_response`](Self::on_response), for a response that is not an [`http::Response`].
    pub fn on_head(&mut self, id: AttemptId, status: StatusCode, headers: &HeaderMap, now: Now) {
        if self.phase != Phase::Flying || !self.focus(id) {
            return;
        }
        let now = self.tick(now);
        let Some(flight) = &mut self.flight else { return };
        (flight.status, flight.declined) = (Some(status), declines(status));
        let began = flight.began;
        if self.is_observed() && self.now.since(began) > self.options.0.slow_after {
            self.emit(EventKind::SlowResponse(self.now.since(began)));
        }
        self.judge(status, headers, None, now);
    }

    /// Reports that an attempt got no response, or that its body failed. It needs no discarding.
    pub fn on_failure(&mut self, id: AttemptId, failure: Failure, now: Now) {
        if !self.focus(id) {
            return;
        }
        let now = self.tick(now);
        let phase = self.phase;
        self.end_stream();
        let failure = self.interpret(failure);
        let (kind, met) = (failure.kind(), Observation::of_failure(&failure));
        let class = self.classify(met, false, now);
        let ends_call =
            matches!(kind, FailureKind::Cancelled | FailureKind::Deadline | FailureKind::Aborted);
        if ends_call {
            self.drop_rival();
        }
        self.flight.iter_mut().for_each(|flight| flight.declined |= class == Class::Declined);
        let report = Report {
            succeeded: (!kind.is_local()
                && (class.could_pass() || kind.is_retryable() || kind.is_timeout()))
            .then_some(false),
            proof: (!kind.is_local()).then(|| self.gate.is_failure(&met).then_some(met)),
        };
        self.land(Some(failure.clone()), report);
        if self.has_rival() {
            return self.promote_rival();
        }
        self.ending = Ending::Failure(failure.clone());
        let stop = match (kind, phase) {
            (FailureKind::Cancelled, _) => Err(StopReason::Cancelled),
            (FailureKind::Deadline, _) => Err(StopReason::Deadline),
            // The response was final for a reason that a failed body does not change.
            (_, Phase::Reading(reason)) if reason != StopReason::Answered => Err(reason),
            _ => {
                self.hint = None;
                self.try_again(class, met)
            }
        };
        if let Err(reason) = stop {
            self.finish(reason);
        }
    }

    /// Reports one run of an [operation](super::Engine::operation) that is not HTTP.
    pub fn on_result(&mut self, id: AttemptId, mark: Mark, now: Now) {
        if self.origin().is_some() || !self.focus(id) {
            return;
        }
        self.tick(now);
        let met = Observation::of_operation();
        let transient = !matches!(mark, Mark::Done | Mark::Permanent);
        let failed = transient && self.gate.is_failure(&met);
        self.flight.iter_mut().for_each(|flight| flight.verdict = Some((!transient, failed)));
        (self.ending, self.hint) = (Ending::Result, mark.hint());
        if let Some(hint) = self.hint {
            self.gate.pause(hint, self.now);
        }
        self.land_answered();
        let stop = match mark {
            Mark::Done => Err(StopReason::Answered),
            Mark::Permanent => Err(StopReason::Permanent),
            _ => self.try_again(Class::Transient, met),
        };
        if let Err(reason) = stop {
            self.finish(reason);
        }
    }

    /// Adds what the call knows to what the driver reported.
    fn interpret(&self, mut failure: Failure) -> Failure {
        if self.flight.as_ref().is_some_and(|flight| flight.status.is_some()) {
            failure = failure.with_delivery(Delivery::MaybeSent);
        }
        let interrupts = self.origin().is_some() || !self.retry.policy().has_default_deadline();
        if failure.kind().is_timeout() && self.is_past_deadline() && interrupts {
            failure = failure.with_kind(FailureKind::Deadline);
        }
        failure.redacted(self.options.redactor())
    }

    #[inline]
    fn classify(&self, observation: Observation<'_>, can_read_body: bool, now: Now) -> Class {
        let policy = self.retry.policy();
        if observation.status().is_none() && self.origin().is_none() {
            let passes = observation.failure().is_some_and(Failure::is_retryable);
            return if passes { Class::Transient } else { Class::Final };
        }
        let earlier_effect = self.history.any_effect() || self.has_rival();
        let (request, attempt) = (&self.request, self.attempts);
        policy.classify(&Trial {
            request,
            observation,
            now,
            attempt,
            earlier_effect,
            can_read_body,
        })
    }

    /// Decides about the response in `self.flight`, with the start of its body if that was asked for.
    #[inline]
    pub(super) fn judge(
        &mut self,
        status: StatusCode,
        headers: &HeaderMap,
        body: Option<&[u8]>,
        now: Now,
    ) {
        let met = match body {
            None => Observation::of_response(status, headers),
            Some(body) => Observation::of_response_with_body(status, headers, body),
        };
        // The start of a resumed response is the middle of the body, and would mislead.
        let mid_body = status == StatusCode::PARTIAL_CONTENT
            && self.resume().is_some_and(|resume| resume.is_asking());
        let class = self.classify(met, self.plan.reads_prefix && body.is_none() && !mid_body, now);
        if let Class::NeedsBody(most) = class {
            self.drop_rival();
            self.phase = Phase::Peeking(most);
            return;
        }
        let succeeded =
            !class.could_pass() && status.as_u16() < 500 && status != StatusCode::TOO_MANY_REQUESTS;
        let failed = self.gate.is_failure(&met);
        let Some(flight) = &mut self.flight else { return };
        flight.verdict = Some((succeeded, failed));
        flight.declined |= class == Class::Declined;
        let number = flight.number;

        if status.is_success() && !class.could_pass() {
            self.hint = None;
            self.drop_rival();
            return self.accept(number, status, headers, StopReason::Answered, now);
        }
        self.judge_unsuccessful(number, status, met, class, headers, now);
    }

    fn judge_unsuccessful(
        &mut self,
        number: u32,
        status: StatusCode,
        met: Observation<'_>,
        class: Class,
        headers: &HeaderMap,
        now: Now,
    ) {
        let hints = self.retry.policy().hints();
        self.hint = hints.delay(status, headers, now);
        if let Some(hint) =
            self.hint.filter(|_| Pause::heeds(status) || hints.is_throttle(status, headers, now))
        {
            self.gate.pause(hint, self.now);
        }
        if self.has_rival() && (class.could_pass() || status.is_server_error()) {
            self.extras().not_before = self.hint.map(|hint| self.now + hint);
            self.queue_discard(number, false);
            self.land_answered();
            return self.promote_rival();
        }
        self.drop_rival();
        let next = match class {
            _ if class.could_pass() => {
                // The breaker must hear of this response before it is asked about the next request.
                self.report_head(true);
                self.try_again(class, met)
            }
            _ if status.is_redirection() => self.redirect(status, headers),
            _ if status == StatusCode::UNAUTHORIZED => self.reauthenticate(headers, now),
            Class::Vetoed => Err(StopReason::Vetoed),
            _ => Err(StopReason::Answered),
        };
        match next {
            Ok(()) if self.resume().is_some_and(|resume| resume.is_committed()) => {
                self.queue_discard(number, true)
            }
            Ok(()) => {
                self.ending = Ending::Response(self.attempt_id(number), status);
                self.queue_discard(number, true);
            }
            Err(reason) => self.accept(number, status, headers, reason, now),
        }
    }

    /// Sets up a retry, or says why there is none.
    pub(super) fn try_again(
        &mut self,
        class: Class,
        met: Observation<'_>,
    ) -> Result<(), StopReason> {
        self.retry.policy().permits(class, self.idempotent)?;
        self.require_body()?;
        let mut purpose = Purpose::Retry;
        if let Some(resume) = self.extras.as_mut().and_then(|extras| extras.resume.as_mut()) {
            if !resume.ask(&mut self.request.headers) {
                return Err(StopReason::CannotResume);
            }
            if resume.take_progress() {
                self.retry.renew();
            }
            purpose = if resume.is_asking() { Purpose::Resume } else { purpose };
        }
        let hint = self.binding_hint();
        let wait = decided(self.retry.after(&met, hint, self.now))?;
        if let Some(open) = self.gate.closed_at(self.now + wait, self.now) {
            self.extras().obstacle = Some(Arc::new(Obstacle::Circuit(open)));
            return Err(StopReason::CircuitOpen);
        }
        let hinted = hint.is_some_and(|hint| !hint.is_zero()) && wait > self.retry.last_backoff();
        self.go_on(
            wait,
            purpose,
            if hinted { WaitReason::Hint } else { WaitReason::Backoff },
            met.headers(),
        );
        Ok(())
    }

    fn redirect(&mut self, status: StatusCode, headers: &HeaderMap) -> Result<(), StopReason> {
        let origin = self.origin().cloned().ok_or(StopReason::Answered)?;
        let extras = self.extras.get_or_insert_default();
        let trail = extras.trail.get_or_insert_with(|| Trail::new(origin.clone()));
        let hop = match self.options.redirects().judge(
            trail,
            &self.request,
            self.idempotent,
            status,
            headers,
        ) {
            Judgement::Follow(hop) => hop,
            Judgement::Deliver => return Err(StopReason::Answered),
            Judgement::WouldRepeat => return Err(StopReason::MayHaveTakenEffect),
            Judgement::Refuse(refusal) => {
                extras.obstacle = Some(Arc::new(Obstacle::Redirect(refusal)));
                return Err(StopReason::RedirectRefused);
            }
        };
        if hop.keeps_body() {
            self.require_body()?;
        }
        let wait = self.hinted_wait()?;
        self.go_on(wait, Purpose::Redirect, WaitReason::Hint, Some(headers));
        self.follow(hop);
        self.emit(EventKind::Redirect);
        Ok(())
    }

    fn follow(&mut self, hop: Hop) {
        let extras = self.extras.get_or_insert_default();
        if std::mem::take(&mut extras.authorized) {
            self.request.headers.remove(AUTHORIZATION);
            extras.credentials_dropped |=
                !self.options.credentials().is_some_and(|own| own.covers(hop.origin()));
        }
        match &mut extras.origin {
            Some(origin) => *origin = hop.origin().clone(),
            None => self.gate.move_to(self.engine.registry().for_origin(hop.origin(), self.now)),
        }
        self.has_body &= hop.keeps_body();
        if *hop.method() != self.request.method {
            // The caller's word was about a request that is no longer the one being sent.
            self.plan.idempotent = None;
        }
        if let Some(trail) = &mut extras.trail {
            extras.left_first_origin |= !trail.first().covers(hop.origin());
            hop.follow(trail, &mut self.request);
        }
        self.idempotent = self
            .plan
            .idempotent
            .unwrap_or_else(|| self.retry.policy().is_idempotent(&self.request));
    }

    fn reauthenticate(&mut self, headers: &HeaderMap, now: Now) -> Result<(), StopReason> {
        let extras = self.extras.as_deref_mut().ok_or(StopReason::Answered)?;
        let origin = self.gate.scope().origin.as_ref().or(extras.origin.as_ref());
        let (auth, origin) = extras.auth.as_mut().zip(origin).ok_or(StopReason::Answered)?;
        let returned = extras.credentials_dropped
            && self.options.credentials().is_some_and(|own| own.covers(origin));
        let callers_own = !extras.authorized && self.request.headers.contains_key(AUTHORIZATION);
        if returned
            || callers_own
            || !auth.on_unauthorized(origin, headers, now, self.plan.fetches_tokens)
        {
            return Err(StopReason::Answered);
        }
        self.require_body()?;
        let wait = self.hinted_wait()?;
        self.go_on(wait, Purpose::Reauthenticate, WaitReason::Hint, Some(headers));
        Ok(())
    }

    fn require_body(&self) -> Result<(), StopReason> {
        self.body_intact.then_some(()).ok_or(StopReason::BodyNotReplayable)
    }

    /// The latest hint, or what is left of one from the loser of a race if that is longer.
    fn binding_hint(&mut self) -> Option<Duration> {
        let losers = self.extras.as_mut().and_then(|extras| extras.not_before.take());
        self.hint = self.hint.max(losers.filter(|at| *at > self.now).map(|at| at.since(self.now)));
        self.hint
    }

    /// The wait before a request that spends no attempt, and so has no backoff.
    fn hinted_wait(&mut self) -> Result<Duration, StopReason> {
        let hint = self.binding_hint().unwrap_or_default();
        decided(self.retry.heed(hint, 0, self.now))
    }

    /// Ends the current attempt, if that has not been done, and sets the time of the next.
    fn go_on(
        &mut self,
        wait: Duration,
        purpose: Purpose,
        reason: WaitReason,
        headers: Option<&HeaderMap>,
    ) {
        self.land_answered();
        let until = self.now + wait;
        self.phase = Phase::Ready(until, purpose, reason);
        if purpose.is_retry() || !wait.is_zero() {
            self.history.last_mut().into_iter().for_each(|record| record.next_at = Some(until));
            self.announced = Some(reason);
            self.emit_with(EventKind::Wait(&Wait { from: self.now, until, reason }), headers);
        }
    }
}

fn decided(decision: Decision) -> Result<Duration, StopReason> {
    match decision {
        Decision::Wait(wait) => Ok(wait),
        Decision::Stop(reason) => Err(reason),
    }
}
