//! A provider and a token store that answer as the input says.

use std::time::Duration;

use arbitrary::Arbitrary;
use redial_core::auth::{BoxError, TokenJob, TokenRecord, TokenStep, Tokens};
use redial_core::time::Time;

use crate::setup::SECRET;

#[derive(Debug, Clone, Copy, PartialEq, Arbitrary)]
pub enum Answer {
    Yes,
    /// A lease or a write is refused, a token is short-lived, or another process has stored one.
    But,
    Error,
    Silence,
    Abandon,
}

/// Carries out one step, and says whether the job goes on.
pub fn step(job: &mut TokenJob, answer: Answer, time: Time) -> bool {
    let (now, yes) = (time.into(), answer == Answer::Yes);
    let result: Result<(), BoxError> =
        if answer == Answer::Error { Err("down".into()) } else { Ok(()) };
    let tokens = Tokens::new(format!("{SECRET}-{}", time.since(Time::ZERO).as_millis()))
        .with_expires_in(Duration::from_secs(if yes { 3600 } else { 2 }));
    let step = job.poll(now);
    assert!(!format!("{step:?}").contains(SECRET), "{step:?}");
    match step {
        TokenStep::Done(_) => return false,
        TokenStep::Wait(until) => assert!(until > time),
        _ if matches!(answer, Answer::Silence | Answer::Abandon) => {}
        TokenStep::Provide(_) => job.on_provided(result.map(|()| tokens), now),
        TokenStep::Load => {
            job.on_loaded(result.map(|()| (!yes).then(|| TokenRecord::new(1, tokens))), now);
        }
        TokenStep::Lease(_) => job.on_leased(result.map(|()| yes), now),
        TokenStep::Swap(_) => job.on_swapped(result.map(|()| yes), now),
        TokenStep::Notify(_) | TokenStep::Release => job.on_done(),
        other => panic!("these credentials have no use for {other:?}"),
    }
    answer != Answer::Abandon
}
