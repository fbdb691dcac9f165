//! The settings that an input can choose.

use std::time::Duration;

use arbitrary::Arbitrary;
use http::request::Parts;
use redial_core::auth::{Challenges, Credentials, Tokens};
use redial_core::call::{Engine, Options, OptionsBuilder, Plan, RequestBody, ResponseBody};
use redial_core::protect::{Breaker, Budget, Hedge, Pause, Protection, RateLimit};
use redial_core::redirect::Redirects;
use redial_core::retry::{Backoff, Policy, Trial, Verdict};

/// Calls start at the first, which is the only one that may see a secret.
pub const URLS: [&str; 3] = ["https://a.test/", "https://b.test/", "http://a.test/"];
pub const KEY: &str = "key";
pub const SECRET: &str = "hunter2";
pub const HOPS: u32 = 3;
/// The classifier vouches that this status means the server did not act.
pub const VOUCHED: u16 = 418;

const SECOND: Duration = Duration::from_secs(1);

/// What all calls share.
#[derive(Debug, Arbitrary)]
pub struct Shared {
    seed: u8,
    budget: Option<bool>,
    breaker: bool,
    fails_fast: Option<bool>,
    cap: Option<bool>,
    pause: bool,
    credentials: Option<Auth>,
    /// Whether the calls that are left at the end are dropped, or run out.
    pub drops_all: bool,
}

#[derive(Debug, Clone, Copy, Arbitrary)]
enum Auth {
    Fixed,
    Provided,
    Stored,
    Challenged,
}

impl Shared {
    pub fn cap(&self) -> Option<u32> {
        self.cap.map(|two| 1 + u32::from(two))
    }

    pub fn engine(&self) -> Engine {
        let budget = |tight| if tight { Budget::new().reserve(1) } else { Budget::new() };
        let mut protection = Protection::new().budget(self.budget.map(budget));
        if self.breaker {
            protection =
                protection.breaker(Breaker::new().consecutive_failures(2).open_for(SECOND));
        }
        if let Some(fails_fast) = self.fails_fast {
            let limit = RateLimit::per_second(5.0).burst(2);
            protection = protection.rate_limit(if fails_fast { limit.fail_fast() } else { limit });
        }
        if let Some(cap) = self.cap() {
            protection = protection.max_in_flight(cap);
        }
        if self.pause {
            protection = protection.shared_pause(Pause::new());
        }
        Engine::new(protection, self.seed.into()).unwrap()
    }

    pub fn credentials(&self) -> Option<Credentials> {
        let provided = Credentials::builder(URLS[0]).provider().timeout(SECOND);
        let credentials = match self.credentials? {
            Auth::Fixed => Credentials::bearer(URLS[0], SECRET),
            Auth::Provided => provided.tokens(Tokens::new(SECRET)).build(),
            Auth::Stored => provided.id("me").store("store").build(),
            Auth::Challenged => {
                Credentials::challenges(Challenges::new().password(URLS[0], "me", SECRET))
            }
        };
        Some(credentials.unwrap())
    }
}

/// One call's settings.
#[derive(Debug, Arbitrary)]
pub struct Request {
    pub post: bool,
    keyed: bool,
    pub marked: Option<bool>,
    request_body: u8,
    response_body: u8,
    attempts: u8,
    backoff: Option<bool>,
    deadline: Deadline,
    attempt_timeout: bool,
    hedges: Option<bool>,
    pub classifies: bool,
    pub under_key: bool,
    pub can_hedge: bool,
    pub can_peek: bool,
    pub can_fetch: bool,
    pub has_waker: bool,
    short_history: bool,
}

#[derive(Debug, Clone, Copy, Arbitrary)]
enum Deadline {
    Default,
    None,
    Short,
    Long,
}

impl Request {
    pub fn head(&self) -> Parts {
        let mut head = http::Request::builder()
            .method(if self.post { "POST" } else { "GET" })
            .uri(format!("{}?token={SECRET}", URLS[0]))
            .header("cookie", SECRET);
        if self.keyed {
            head = head.header("idempotency-key", "k");
        }
        head.body(()).unwrap().into_parts().0
    }

    pub fn request_body(&self) -> RequestBody {
        use RequestBody::*;
        [InMemory, Reopenable, OneShot][usize::from(self.request_body % 3)]
    }

    pub fn response_body(&self) -> ResponseBody {
        use ResponseBody::*;
        [Unread, Buffered, Streamed, Downloaded][usize::from(self.response_body % 4)]
    }

    pub fn streams(&self) -> bool {
        matches!(self.response_body(), ResponseBody::Streamed | ResponseBody::Downloaded)
    }

    pub fn most_hedges(&self) -> u32 {
        self.hedges.map_or(0, |two| 1 + u32::from(two))
    }

    pub fn plan(&self) -> Plan {
        let plan =
            Plan::new().request_body(self.request_body()).response_body(self.response_body());
        let plan = if let Some(marked) = self.marked { plan.idempotent(marked) } else { plan };
        let plan = if self.can_hedge { plan.can_hedge() } else { plan };
        let plan = if self.can_peek { plan.can_read_prefix() } else { plan };
        if self.can_fetch { plan.can_fetch_tokens() } else { plan }
    }

    pub fn options(&self) -> OptionsBuilder {
        let backoff = |pause| Backoff::constant(SECOND / 10 * u32::from(pause));
        let mut policy = Policy::builder()
            .attempts(1 + u32::from(self.attempts % 5))
            .backoff(self.backoff.map_or_else(Backoff::default, backoff))
            .attempt_timeout(self.attempt_timeout.then_some(SECOND));
        policy = match self.deadline {
            Deadline::Default => policy,
            Deadline::None => policy.deadline(None),
            Deadline::Short => policy.deadline(2 * SECOND),
            Deadline::Long => policy.deadline(40 * SECOND),
        };
        if self.classifies {
            policy = policy.classifier(classify);
        }
        let options = Options::builder()
            .policy(policy.build().unwrap())
            .redirects(Redirects::any_host().allow_downgrade(true).max_hops(HOPS))
            .hedge(self.hedges.map(|_| Hedge::after(SECOND / 20).per_call(self.most_hedges())))
            .max_history(if self.short_history { 1 } else { 32 });
        if self.under_key { options.protection_key(KEY) } else { options }
    }
}

fn classify(trial: &Trial<'_>) -> Verdict {
    match (trial.status().map(|status| status.as_u16()), trial.body()) {
        (Some(200 | 206 | 429 | 500), None) => Verdict::ReadBody(4),
        (Some(VOUCHED), _) => Verdict::Declined,
        (Some(404), _) | (_, Some(b"busy")) => Verdict::Retry,
        (Some(500), _) => Verdict::Veto,
        _ => Verdict::Abstain,
    }
}
