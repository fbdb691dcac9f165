//! Many calls on one engine, under a driver that has only a timer or one that also has wakers.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};
use std::time::Duration;

use redial_core::call::{AttemptId, Engine, Outcome, Step};
use redial_core::retry::PolicyBuilder;
use redial_core::time::Time;

use crate::driver::{Reply, Run};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Driver {
    Timer,
    Waker,
}

pub(crate) const DRIVERS: [Driver; 2] = [Driver::Timer, Driver::Waker];

/// One request as the server saw it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Arrival {
    pub(crate) caller: usize,
    /// Its place among its call's requests, from 1.
    pub(crate) number: u32,
    pub(crate) at: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub(crate) arrivals: Vec<Arrival>,
    pub(crate) outcomes: Vec<Outcome>,
    pub(crate) most_in_flight: usize,
}

impl Tally {
    pub(crate) fn successes(&self) -> usize {
        self.outcomes.iter().filter(|outcome| outcome.is_success()).count()
    }

    pub(crate) fn longest(&self) -> Duration {
        self.outcomes.iter().map(Outcome::elapsed).max().unwrap()
    }
}

struct Bell(usize, Arc<Mutex<Vec<usize>>>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.1.lock().unwrap().push(self.0);
    }
}

/// Starts `callers` GETs at once. The server gives each request's latency and reply.
pub(crate) fn run(
    engine: &Engine,
    policy: &PolicyBuilder,
    callers: usize,
    driver: Driver,
    mut server: impl FnMut(Arrival) -> (Duration, Reply),
) -> Tally {
    let rung = Arc::new(Mutex::new(Vec::new()));
    let mut runs: Vec<_> = (0..callers)
        .map(|caller| {
            let mut run = Run::on(engine, policy.clone(), Duration::ZERO);
            let bell = Arc::new(Bell(caller, rung.clone()));
            run.waker = (driver == Driver::Waker).then(|| Waker::from(bell));
            run
        })
        .collect();
    let mut flights: Vec<Option<(AttemptId, Reply)>> = vec![None; callers];
    let mut due = vec![Time::ZERO; callers];
    let mut agenda: BTreeSet<_> = (0..callers).map(|caller| (Time::ZERO, caller)).collect();
    let mut tally = Tally::default();

    while let Some((now, caller)) = agenda.pop_first() {
        let run = &mut runs[caller];
        run.now = now;
        if let Some((id, reply)) = flights[caller].take() {
            run.reply(id, reply);
        }
        let next = match run.step() {
            Step::Send(attempt) => {
                let (id, at) = (attempt.id(), now.since(Time::ZERO));
                let arrival = Arrival { caller, number: id.number(), at };
                let (latency, reply) = server(arrival);
                flights[caller] = Some((id, reply));
                tally.arrivals.push(arrival);
                tally.most_in_flight = tally.most_in_flight.max(flights.iter().flatten().count());
                Some(now + latency)
            }
            Step::Wait(wait) => Some(wait.until()),
            Step::Done(outcome) => {
                tally.outcomes.push(outcome);
                None
            }
            other => panic!("unexpected {other:?}"),
        };
        if let Some(next) = next {
            due[caller] = next;
            agenda.insert((next, caller));
        }
        for woken in rung.lock().unwrap().drain(..) {
            if flights[woken].is_none() && agenda.remove(&(due[woken], woken)) {
                due[woken] = now;
                agenda.insert((now, woken));
            }
        }
    }
    tally
}
