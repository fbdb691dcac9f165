//! Growth, jitter, floor and ceiling.

use std::time::Duration;

use proptest::prelude::*;
use redial_core::failure::FailureKind;
use redial_core::retry::{Backoff, Jitter, Policy};

use crate::driver::*;

fn first(backoff: Backoff, count: usize) -> Vec<u128> {
    backoff.without_jitter().delays(0).take(count).map(|delay| delay.as_millis()).collect()
}

/// The delay before one retry, in milliseconds and in order, for a thousand seeds.
fn draws(backoff: &Backoff, retry: usize) -> Vec<u128> {
    let draw = |seed| backoff.delays(seed).nth(retry - 1).unwrap().as_millis();
    let mut draws: Vec<_> = (0..1000).map(draw).collect();
    draws.sort_unstable();
    draws
}

/// Checks that the draws fill `low..=high` evenly.
#[track_caller]
fn assert_spread(draws: &[u128], low: u128, high: u128) {
    assert!(low <= draws[0] && draws[999] <= high, "{}..{}", draws[0], draws[999]);
    for tenth in 0..=10 {
        let (found, even) = (draws[tenth * 999 / 10], low + (high - low) * tenth as u128 / 10);
        assert!(found.abs_diff(even) <= (high - low) / 16, "{found} is far from {even}");
    }
}

#[test]
fn each_growth_gives_its_sequence() {
    assert_eq!(first(Backoff::constant(ms(10)), 3), [10, 10, 10]);
    assert_eq!(first(Backoff::linear(ms(10)), 4), [10, 20, 30, 40]);
    assert_eq!(first(Backoff::exponential(ms(16), 1.5), 4), [16, 24, 36, 54]);
    assert_eq!(first(Backoff::fibonacci(ms(10)), 6), [10, 10, 20, 30, 50, 80]);
    assert_eq!(first(Backoff::decorrelated(secs(2)), 4), [6000, 18_000, 30_000, 30_000]);
    assert_eq!(first(Backoff::decorrelated(secs(20)), 2), [30_000, 30_000]);
}

#[test]
fn the_default_doubles_from_half_a_second_to_thirty_with_equal_jitter() {
    let backoff = Policy::default().backoff().clone();
    assert_eq!(backoff.range(1), ms(250)..=ms(500));
    assert_eq!(first(backoff, 8), [500, 1000, 2000, 4000, 8000, 16_000, 30_000, 30_000]);
}

#[test]
fn each_jitter_fills_its_range() {
    let second = |jitter| draws(&Backoff::constant(secs(1)).jitter(jitter), 1);
    assert_spread(&second(Jitter::None), 1000, 1000);
    assert_spread(&second(Jitter::Full), 0, 1000);
    assert_spread(&second(Jitter::Equal), 500, 1000);
    assert_spread(&second(Jitter::Proportional(0.2)), 800, 1200);
    assert_spread(&draws(&Backoff::decorrelated(secs(1)), 1), 1000, 3000);
}

#[test]
fn delays_at_the_ceiling_stay_spread_and_never_pass_it() {
    let capped = |jitter| draws(&Backoff::default().ceiling(secs(60)).jitter(jitter), 20);
    assert_spread(&capped(Jitter::Full), 0, 60_000);
    assert_spread(&capped(Jitter::Equal), 30_000, 60_000);
    assert_spread(&capped(Jitter::Proportional(0.5)), 30_000, 60_000);
}

#[test]
fn delays_do_not_pile_up_on_the_floor() {
    let backoff = Backoff::constant(secs(1)).jitter(Jitter::Full).floor(ms(600));
    assert_spread(&draws(&backoff, 1), 600, 1000);
    assert_eq!(first(Backoff::linear(ms(10)).floor(ms(25)), 3), [25, 25, 30]);
}

#[test]
fn a_base_or_floor_over_the_default_ceiling_raises_it() {
    assert_eq!(first(Backoff::linear(secs(45)), 2), [45_000; 2]);
    assert_eq!(first(Backoff::linear(secs(1)).floor(secs(45)), 2), [45_000; 2]);
}

#[test]
fn a_decorrelated_delay_is_at_most_three_times_the_last() {
    let backoff = Backoff::decorrelated(ms(10));
    assert_eq!(backoff.range(2), ms(10)..=ms(90));
    let delays: Vec<_> = backoff.delays(3).take(500).collect();
    assert!(delays.windows(2).all(|pair| pair[1] <= pair[0] * 3));
    assert!(delays.iter().any(|delay| *delay > secs(1)));
}

#[test]
fn no_growth_overflows_at_any_retry() {
    let growths = [Backoff::linear, Backoff::fibonacci, |base| Backoff::exponential(base, 2.0)];
    for growth in growths {
        for retry in [35, 64, 65, 100, 1025, 1 << 31, u32::MAX] {
            assert_eq!(growth(secs(1)).ceiling(ms(10)).range(retry), ms(5)..=ms(10));
            assert!(*growth(Duration::MAX).range(retry).start() > secs(1 << 32));
            assert_eq!(*growth(Duration::ZERO).range(retry).end(), Duration::ZERO);
        }
    }
}

#[test]
fn a_custom_backoff_sees_the_last_outcome_and_keeps_to_its_bounds() {
    let backoff = Backoff::custom(|context| match (context.retry(), context.last().status()) {
        (1, Some(status)) => ms(status.as_u16().into()),
        (2, None) => context.previous() * 2,
        (3, _) => Duration::MAX,
        _ => Duration::ZERO,
    });
    let backoff = backoff.floor(ms(50)).ceiling(secs(2));
    assert_eq!(backoff.range(1), ms(50)..=secs(2));

    let mut run = Run::new(get(), with(exact().attempts(5).backoff(backoff)));
    run.play(&[status(503), not_sent(FailureKind::Refused)]);
    let waits: Vec<_> = run.waits.iter().map(|wait| wait.duration()).collect();
    assert_eq!(waits, [503, 1006, 2000, 50].map(ms));
}

#[test]
fn a_custom_backoff_has_no_ceiling_unless_it_is_given_one() {
    let backoff = Backoff::custom(|_| secs(90));
    assert_eq!(first(backoff.clone(), 2), [90_000; 2]);
    assert_eq!(backoff.to_string(), "custom");
}

#[test]
fn a_backoff_describes_itself() {
    let default = "exponential (x2) from 500ms, ceiling 30s, equal jitter";
    assert_eq!(Backoff::default().to_string(), default);
    let backoff = Backoff::constant(secs(1)).floor(ms(900)).jitter(Jitter::Proportional(0.2));
    assert_eq!(format!("{backoff:?}"), "constant 1s, floor 900ms, ceiling 30s, jitter ±0.2");
}

#[test]
fn both_ends_of_a_range_are_drawn() {
    let backoff = Backoff::constant(Duration::from_nanos(1)).jitter(Jitter::Full);
    let drawn: Vec<_> = backoff.delays(0).take(64).map(|delay| delay.as_nanos()).collect();
    assert!(drawn.contains(&0) && drawn.contains(&1));
}

proptest! {
    #[test]
    fn every_delay_lies_in_its_stated_range_between_floor_and_ceiling(
        (growth, jitter) in (0..5usize, 0..4usize),
        (base, a, b) in (0..100_000u64, 0..100_000u64, 0..100_000u64),
        (by, fraction, seed) in (0.1..10.0, 0.0..=1.0, any::<u64>()),
    ) {
        let (base, floor, ceiling) = (ms(base), ms(a.min(b)), ms(a.max(b)));
        let jitter = [Jitter::None, Jitter::Full, Jitter::Equal, Jitter::Proportional(fraction)][jitter];
        let backoff = match growth {
            0 => Backoff::constant(base).jitter(jitter),
            1 => Backoff::linear(base).jitter(jitter),
            2 => Backoff::exponential(base, by).jitter(jitter),
            3 => Backoff::fibonacci(base).jitter(jitter),
            _ => Backoff::decorrelated(base),
        };
        let backoff = backoff.floor(floor).ceiling(ceiling);
        for (retry, delay) in (1..70).zip(backoff.delays(seed)) {
            prop_assert!(backoff.range(retry).contains(&delay), "{backoff} gave {delay:?}");
            prop_assert!((floor..=ceiling).contains(&delay), "{backoff} gave {delay:?}");
        }
    }
}
