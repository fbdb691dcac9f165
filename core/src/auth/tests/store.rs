use proptest::prelude::*;

use super::*;

fn process() -> Credentials {
    rotating().tokens(seed()).id("alice").store("shelf").build().unwrap()
}

fn stored(world: &mut World) -> Option<String> {
    Some(world.table.load("alice")?.tokens().refresh_token()?.into())
}

#[test]
fn tokens_are_read_under_the_lease_and_stored_before_they_are_announced() {
    let (mut world, a) = (World::new(), process());
    Caller::refused(&a, &world).fetch(&mut world).unwrap();
    assert_eq!(world.steps, ["load", "lease", "load", "send", "swap", "notify", "release"]);
    assert_eq!(Caller::new(&a).sends(&world), "Bearer access-1");

    world.steps.clear();
    let mut other = Caller::refused(&process(), &world);
    other.fetch(&mut world).unwrap();
    assert_eq!(world.steps, ["load", "notify"]);
    assert_eq!(other.sends(&world), "Bearer access-1");
}

#[test]
fn an_expired_record_is_refreshed_with_its_own_refresh_token() {
    let mut world = World { lifetime: Some(300), ..World::new() };
    Caller::refused(&process(), &world).fetch(&mut world).unwrap();
    world.elapsed += secs(300);
    let mut caller = Caller::new(&rotating().id("alice").store("shelf").build().unwrap());
    caller.fetch(&mut world).unwrap();
    assert_eq!((caller.sends(&world).as_str(), world.reuses), ("Bearer access-2", 0));
}

#[test]
fn the_lease_of_a_dead_process_runs_out() {
    let mut world = World::new();
    let mut dead = Caller::refused(&process(), &world).job(&world);
    world.run_through(&mut dead, "dead", "lease");
    Caller::refused(&process(), &world).fetch(&mut world).unwrap();
    assert_eq!(world.elapsed, secs(34));

    // If it was only stalled, it must not act on the lease that it once had.
    world.run(dead, "dead").unwrap();
    assert_eq!(world.requests.len(), 1);
}

#[test]
fn a_lease_that_could_end_during_the_request_is_renewed_first() {
    let mut world = World::new();
    let mut job = Caller::refused(&process(), &world).job(&world);
    world.run_through(&mut job, "a", "lease");
    world.elapsed += secs(3);
    world.run_through(&mut job, "a", "send");
    assert_eq!(world.steps, ["load", "lease", "load", "send"]);
}

#[test]
fn the_wait_for_a_lease_ends() {
    let mut world = World::new();
    world.table.lease("alice", "hog", secs(10_000), Time::ZERO).unwrap();
    let error = Caller::refused(&process(), &world).fetch(&mut world).unwrap_err();
    assert_eq!(error.to_string(), "the lease in token store shelf was not free in time");
    assert_eq!(world.elapsed, secs(68));
}

#[test]
fn with_the_store_down_no_token_is_spent_and_valid_ones_work() {
    let (mut world, a) = (World { store_up: false, ..World::new() }, process());
    let mut caller = Caller::refused(&a, &world);
    caller.fetch(&mut world).unwrap_err();
    assert_eq!(caller.fails(&world).to_string(), "token store shelf failed");
    assert_eq!(Caller::new(&a).sends(&world), "Bearer access-0");
    assert!(world.requests.is_empty());
}

#[test]
fn tokens_that_could_not_be_stored_are_used_and_written_later() {
    let (mut world, a) = (World::new(), process());
    let mut caller = Caller::refused(&a, &world);
    let mut job = caller.job(&world);
    world.run_through(&mut job, "process", "send");
    world.store_up = false;
    world.run(job, "process").unwrap_err();
    assert_eq!(world.steps[4..], ["swap", "swap", "swap", "notify"]);
    assert_eq!(world.notices[0].store_error().unwrap().kind(), TokenErrorKind::Store);
    assert_eq!(caller.sends(&world), "Bearer access-1");

    world.store_up = true;
    world.elapsed += secs(5);
    let before = world.elapsed;
    Caller::new(&a).fetch(&mut world).unwrap();
    assert_eq!((stored(&mut world).unwrap().as_str(), world.elapsed), ("refresh-1", before));
    assert_eq!(Caller::new(&a).sends(&world), "Bearer access-1");
}

#[test]
fn a_write_whose_reply_was_lost_is_recognised() {
    let mut world = World::new();
    let mut job = Caller::refused(&process(), &world).job(&world);
    world.run_through(&mut job, "a", "send");
    let TokenStep::Swap(swap) = job.poll(world.now()) else { panic!("no swap") };
    world.table.compare_and_swap("alice", None, swap.record(), Time::ZERO).unwrap();
    job.on_swapped(Err("reset".into()), world.now());
    world.run(job, "a").unwrap();
    assert_eq!(world.table.load("alice").as_ref(), Some(swap.record()));
    assert!(world.notices[0].store_error().is_none());
}

#[test]
fn a_store_that_lost_its_newest_record_does_not_roll_tokens_back() {
    let (mut world, a) = (World::new(), process());
    Caller::refused(&a, &world).fetch(&mut world).unwrap();
    let backup = world.table.load("alice").unwrap();
    Caller::refused(&a, &world).fetch(&mut world).unwrap();
    world.table.remove("alice");
    world.table.compare_and_swap("alice", None, &backup, Time::ZERO).unwrap();
    Caller::refused(&a, &world).fetch(&mut world).unwrap();
    assert_eq!((stored(&mut world).unwrap().as_str(), world.reuses), ("refresh-3", 0));
}

#[test]
fn tokens_that_the_application_sets_replace_the_record() {
    let (mut world, b) = (World::new(), process());
    Caller::refused(&process(), &world).fetch(&mut world).unwrap();
    b.set_tokens(Tokens::new("signed-in").with_refresh_token("again")).unwrap();
    Caller::new(&b).fetch(&mut world).unwrap();
    assert_eq!(stored(&mut world).unwrap(), "again");
    assert_eq!(world.requests.len(), 1);
}

#[test]
fn the_record_format_is_pinned() {
    let fixture = include_str!("record-v1.json").trim_end();
    let mut world = World { lifetime: Some(300), ..World::new() };
    Caller::refused(&process(), &world).fetch(&mut world).unwrap();
    let record = world.table.load("alice").unwrap();
    assert_eq!(record.to_json(), fixture);
    assert_eq!(TokenRecord::from_json(fixture.as_bytes()).unwrap(), record);

    let extended = fixture.replace('{', r#"{"later":true,"#);
    assert_eq!(TokenRecord::from_json(extended.as_bytes()).unwrap(), record);
    let newer = fixture.replace(r#""format":1"#, r#""format":2"#);
    let error = TokenRecord::from_json(newer.as_bytes()).unwrap_err();
    assert_eq!(error.reason(), "its format is 2, and only 1 is known");
}

#[test]
fn a_full_table_drops_a_refresh_token_only_with_a_notice() {
    let mut table = RecordTable::new(1).unwrap();
    let record = TokenRecord::new(1, seed());
    assert!(table.compare_and_swap("a", None, &record, Time::ZERO).unwrap());
    assert_eq!(table.lease("b", "me", secs(1), Time::ZERO).unwrap_err().name(), "capacity");
    table.report_evictions();
    assert!(table.lease("b", "me", secs(1), Time::ZERO).unwrap());
    let [notice] = &table.take_evictions()[..] else { panic!("not one notice") };
    assert_eq!((notice.id(), notice.tokens()), ("a", &seed()));
    assert!(table.lease("c", "me", secs(1), Time::ZERO).is_err(), "a leased entry stays");
}

proptest! {
    #[test]
    fn four_processes_refresh_once_in_any_order(
        turns in prop::collection::vec((0..4usize, 0..100u64), 0..200),
        killed in prop::option::of((0..4usize, 0..200usize)),
    ) {
        let mut world = World::new();
        let mut callers = [(); 4].map(|()| Caller::refused(&process(), &world));
        let mut jobs = callers.each_mut().map(|caller| Some(caller.job(&world)));
        let mut has_sent = [false; 4];
        // After the random turns, each has its share until all have ended.
        let fair = (0..4000).map(|turn| (turn % 4, 25));
        for (turn, (n, millis)) in turns.into_iter().chain(fair).enumerate() {
            if killed.is_some_and(|(victim, at)| victim == n && at <= turn) && !has_sent[n] {
                jobs[n] = None;
            }
            let before = world.requests.len();
            if let Some(job) = &mut jobs[n] {
                world.step(job, &n.to_string());
            }
            has_sent[n] |= world.requests.len() > before;
            world.elapsed += Duration::from_millis(millis);
        }
        prop_assert_eq!(world.requests.len(), 1);
        for (caller, _) in callers.iter_mut().zip(jobs).filter(|(_, job)| job.is_some()) {
            prop_assert_eq!(caller.sends(&world), "Bearer access-1");
        }
    }
}
