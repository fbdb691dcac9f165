//! Everything outside a call: its server, its token endpoint and its luck.

use std::fmt;

use super::Reply;

/// What a call's requests meet, one after another, and the seed of its jitter.
///
/// The last reply is repeated for as long as the call goes on. With none, every request gets a 200.
#[derive(Clone, Default)]
#[must_use]
pub struct World {
    pub(super) replies: Vec<Reply>,
    pub(super) token_replies: Vec<Reply>,
    pub(super) seed: u64,
}

impl World {
    /// A world that gives these replies in turn.
    pub fn new(replies: impl IntoIterator<Item = Reply>) -> Self {
        Self { replies: replies.into_iter().collect(), ..Self::default() }
    }

    /// The seed of the call's jitter. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// What requests for a token meet, in turn. A 200 without a body issues a new token, and that
    /// is the default. A provider takes as long as its reply, and fails unless that is a 2xx.
    pub fn token_replies(self, replies: impl IntoIterator<Item = Reply>) -> Self {
        Self { token_replies: replies.into_iter().collect(), ..self }
    }
}

/// The reply to the request at `index`.
pub(super) fn nth(replies: &[Reply], index: usize) -> Reply {
    replies.get(index).or(replies.last()).cloned().unwrap_or_else(|| Reply::status(200))
}

impl fmt::Debug for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A reply has commas of its own.
        let story = |replies: &[Reply]| {
            replies.iter().map(|reply| format!("{reply:?}")).collect::<Vec<_>>().join("; then ")
        };
        write!(f, "[{}]", story(&self.replies))?;
        if !self.token_replies.is_empty() {
            write!(f, ", tokens [{}]", story(&self.token_replies))?;
        }
        write!(f, ", seed {}", self.seed)
    }
}
