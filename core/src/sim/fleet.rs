//! Many calls that share one engine, on one virtual clock.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};
use std::time::Duration;

use fastrand::Rng;

use super::driver::{Driver, Outside};
use super::tokens::{self, Issuer};
use super::world::Replies;
use super::{FleetTrace, Request, Server, Simulator, World};
use crate::Invalid;
use crate::call::Engine;
use crate::invalid::require;
use crate::time::Time;

/// Every request is remembered, so these keep a run within a few gigabytes.
const MOST_CALLERS: usize = 1_000_000;
const MOST_REQUESTS: usize = 4_000_000;

/// Callers who each make one call through the same engine, and so share its guards and tokens.
///
/// ```
/// use redial_core::retry::Policy;
/// use redial_core::sim::{Fleet, Server, Simulator};
/// use std::time::Duration;
///
/// let server = Server::new(500).outage(Duration::ZERO, Duration::from_secs(3));
/// let run = Simulator::new(Policy::default()).run_fleet(&Fleet::new(200, server))?;
/// assert!(run.success_share() > 0.95 && run.load() < 2.2, "{run:?}");
/// # Ok::<(), redial_core::Invalid>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Fleet {
    callers: usize,
    meets: Meets,
    request: Request,
    arrival: Duration,
    seed: u64,
}

#[derive(Clone)]
enum Meets {
    Server(Server),
    Worlds(Arc<dyn Fn(usize) -> World + Send + Sync>),
}

impl Fleet {
    /// Up to a million callers, who all send a GET to this server at once.
    pub fn new(callers: usize, server: Server) -> Self {
        Self::meeting(callers, Meets::Server(server))
    }

    /// Callers who each meet the replies of their own world, given their number from 0. Tokens come
    /// from the first caller's world, and jitter from the fleet's seed.
    pub fn in_worlds(
        callers: usize,
        world: impl Fn(usize) -> World + Send + Sync + 'static,
    ) -> Self {
        Self::meeting(callers, Meets::Worlds(Arc::new(world)))
    }

    fn meeting(callers: usize, meets: Meets) -> Self {
        Self { callers, meets, request: Request::get(), arrival: Duration::ZERO, seed: 0 }
    }

    /// The request that each caller makes.
    pub fn request(self, request: Request) -> Self {
        Self { request, ..self }
    }

    /// Spreads the callers' arrivals evenly over this time, each at a random point of its own share.
    pub fn arriving_over(self, arrival: Duration) -> Self {
        Self { arrival, ..self }
    }

    /// The seed of the arrivals and of every call's jitter. The default is 0.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// When each caller arrives, in order.
    fn arrivals(&self) -> impl Iterator<Item = Time> {
        let mut rng = Rng::with_seed(self.seed);
        let share = crate::time::nanos(self.arrival) / self.callers as u64;
        (0..self.callers as u64)
            .map(move |caller| Time::ZERO.plus_nanos(caller * share + rng.u64(..share.max(1))))
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet")
            .field("callers", &self.callers)
            .field("request", &self.request)
            .field("arrival", &self.arrival)
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

/// A caller whose call is under way.
struct Caller {
    driver: Driver,
    replies: Replies,
    waker: Waker,
    /// Its one live entry in the agenda. A wake leaves the entry before it behind, stale.
    due: Time,
}

/// The callers that have been woken, and not yet seen to.
#[derive(Default)]
struct Woken(Mutex<Vec<usize>>);

impl Woken {
    fn callers(&self) -> MutexGuard<'_, Vec<usize>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Alarm(usize, Arc<Woken>);

impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.1.callers().push(self.0);
    }
}

impl Simulator {
    /// Runs every call of a fleet to its end, in time that grows as n log n in the callers.
    ///
    /// It fails on a setting, request or reply that is not valid, or after 4 million requests.
    pub fn run_fleet(&self, fleet: &Fleet) -> Result<FleetTrace, Invalid> {
        let in_range = (1..=MOST_CALLERS).contains(&fleet.callers);
        require(in_range, "callers", "there must be from 1 to 1,000,000")?;
        let engine = Engine::new(self.protection.clone(), fleet.seed)?;
        let options = tokens::options_for(&self.options, &fleet.request)?;
        let (mut shared, world) = match &fleet.meets {
            Meets::Server(server) => (Some(server.start()?), None),
            Meets::Worlds(world) => (None, Some(world)),
        };
        let world_of = |caller| world.map_or_else(World::default, |world| world(caller));
        let token_replies = world_of(0).token_replies;
        let mut issuer = Issuer::new(&token_replies);

        let mut arrivals = fleet.arrivals();
        let mut agenda = BinaryHeap::from_iter(arrivals.next().map(|at| Reverse((at, 0))));
        let (mut callers, mut traces) = (Vec::new(), Vec::with_capacity(fleet.callers));
        let (woken, mut requests) = (Arc::new(Woken::default()), 0);
        while let Some(Reverse((now, index))) = agenda.pop() {
            if index == callers.len() {
                callers.push(Some(Box::new(Caller {
                    driver: Driver::new(&engine, &options, &fleet.request, now)?,
                    replies: world_of(index).replies,
                    waker: Arc::new(Alarm(index, woken.clone())).into(),
                    due: now,
                })));
                traces.push(None);
                agenda.extend(arrivals.next().map(|at| Reverse((at, index + 1))));
            }
            let Some(caller) = callers[index].as_mut().filter(|caller| caller.due == now) else {
                continue;
            };
            let server = &mut |_: &_, number, now| {
                requests += 1;
                shared.as_mut().map_or_else(|| caller.replies.nth(number), |serve| serve(now))
            };
            let outside = &mut Outside { server, issuer: &mut issuer };
            match caller.driver.advance(now, outside, Some(&caller.waker))? {
                Some(next) => {
                    caller.due = next;
                    agenda.push(Reverse((next, index)));
                }
                None => traces[index] = callers[index].take().map(|done| done.driver.into_trace()),
            }
            require(requests <= MOST_REQUESTS, "fleet", "it makes over 4 million requests")?;
            for index in woken.callers().drain(..) {
                if let Some(caller) = callers[index].as_mut().filter(|caller| caller.due > now) {
                    caller.due = now;
                    agenda.push(Reverse((now, index)));
                }
            }
        }
        // Every call has ended. Unlike `flatten`, this reuses the memory.
        Ok(FleetTrace::new(traces.into_iter().map_while(|trace| trace).collect()))
    }
}
