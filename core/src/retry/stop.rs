//! Why a call or an operation ended.

use std::fmt;

/// Why no further attempt was made.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StopReason {
    /// The answer is final: a success, or a status that the policy does not retry.
    Answered,
    /// The failure is one that the policy does not retry.
    Permanent,
    /// The classifier, or a should-retry header, forbade a retry.
    Vetoed,
    /// The request is not idempotent, and the server may have acted on it.
    MayHaveTakenEffect,
    /// The server declined a request that is not idempotent, and the policy is strict about those.
    NotIdempotent,
    /// The request's body cannot be sent again.
    BodyNotReplayable,
    /// Every attempt has been used.
    AttemptsExhausted,
    /// The server asked for a longer wait than the policy accepts.
    HintTooLong,
    /// The deadline passed, or would pass before the next attempt.
    Deadline,
    /// The caller cancelled.
    Cancelled,
    /// The retry queued for the budget as long as it may.
    BudgetExhausted,
    /// The circuit breaker is open.
    CircuitOpen,
    /// The rate limit or a pause refused the attempt, or would hold it past the deadline.
    LocalLimit,
    /// The redirect policy refused a hop.
    RedirectRefused,
    /// Part of a streamed body has been handed over, and the server cannot supply the rest.
    CannotResume,
}

impl StopReason {
    /// A name for logs and metrics that never changes.
    pub fn label(self) -> &'static str {
        self.words().0
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::Answered => ("answered", "the answer is final"),
            Self::Permanent => ("permanent", "this failure is not retried"),
            Self::Vetoed => ("vetoed", "a retry was vetoed"),
            Self::MayHaveTakenEffect => {
                ("may_have_taken_effect", "the request may have taken effect")
            }
            Self::NotIdempotent => ("not_idempotent", "the request is not idempotent"),
            Self::BodyNotReplayable => {
                ("body_not_replayable", "the request body cannot be sent again")
            }
            Self::AttemptsExhausted => ("attempts_exhausted", "no attempts are left"),
            Self::HintTooLong => ("hint_too_long", "the server asked for too long a wait"),
            Self::Deadline => ("deadline", "no time is left before the deadline"),
            Self::Cancelled => ("cancelled", "the call was cancelled"),
            Self::BudgetExhausted => ("budget_exhausted", "the retry budget is empty"),
            Self::CircuitOpen => ("circuit_open", "the circuit is open"),
            Self::LocalLimit => ("local_limit", "a local limit refused the attempt"),
            Self::RedirectRefused => ("redirect_refused", "the redirect was refused"),
            Self::CannotResume => ("cannot_resume", "the body cannot be resumed"),
        }
    }
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.words().1)
    }
}
