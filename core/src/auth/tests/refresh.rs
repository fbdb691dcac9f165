use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Wake, Waker};

use super::*;

fn setup() -> (World, Credentials) {
    (World::new(), rotating().tokens(seed()).build().unwrap())
}

fn provided() -> Credentials {
    Credentials::builder(API).provider().build().unwrap()
}

#[test]
fn fifty_401s_and_a_late_one_cause_one_refresh() {
    let (mut world, credentials) = setup();
    let mut callers: Vec<_> = (0..51).map(|_| Caller::new(&credentials)).collect();
    callers.iter_mut().for_each(|caller| assert_eq!(caller.sends(&world), "Bearer access-0"));
    let mut late = callers.pop().unwrap();
    assert!(callers.iter_mut().all(|caller| caller.unauthorized(&world)));
    let job = callers[0].job(&world);
    callers.iter_mut().for_each(|caller| caller.waits(&world));
    world.run(job, "a").unwrap();

    assert!(late.unauthorized(&world));
    callers.push(late);
    callers.iter_mut().for_each(|caller| assert_eq!(caller.sends(&world), "Bearer access-1"));
    assert_eq!(world.requests.len(), 1);
    assert_eq!(credentials.tokens().unwrap().refresh_token(), Some("refresh-1"));
}

#[test]
fn a_refresh_outlives_its_caller() {
    let (mut world, credentials) = setup();
    let job = Caller::refused(&credentials, &world).job(&world);
    world.run(job, "a").unwrap();
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer access-1");
}

#[test]
fn a_second_401_is_returned_and_condemns_nothing() {
    let (mut world, credentials) = setup();
    let mut caller = Caller::refused(&credentials, &world);
    caller.fetch(&mut world).unwrap();
    caller.sends(&world);
    assert!(!caller.unauthorized(&world));
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer access-1");
}

#[test]
fn another_origin_gets_no_token_and_its_401_no_refresh() {
    let (world, credentials) = setup();
    let mut caller = Caller::new(&credentials);
    caller.sends(&world);
    caller.redirect("https://other.test/");
    assert_eq!(caller.sends(&world), "");
    assert!(!caller.unauthorized(&world));
}

#[test]
fn waiters_wake_only_after_the_application_is_told() {
    struct Count(AtomicU32);
    impl Wake for Count {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, Ordering::SeqCst);
        }
    }
    let (mut world, credentials) = setup();
    let count = Arc::new(Count(AtomicU32::new(0)));
    let mut job = Caller::refused(&credentials, &world).job(&world);
    let mut callers = vec![Caller::new(&credentials), Caller::new(&credentials)];
    for Caller { auth, origin, request } in &mut callers {
        for _ in 0..3 {
            let waker = Waker::from(count.clone());
            auth.prepare(origin, request, world.now(), true, Some(&waker));
        }
    }
    callers.pop();
    assert_eq!(Arc::strong_count(&count), 2, "one waker for each live call");

    world.run_through(&mut job, "a", "send");
    assert!(matches!(job.poll(world.now()), TokenStep::Notify(_)));
    callers[0].waits(&world);
    assert_eq!(count.0.load(Ordering::SeqCst), 0);
    job.on_done();
    world.run(job, "a").unwrap();
    assert_eq!(count.0.load(Ordering::SeqCst), 1);
}

#[test]
fn a_failure_reaches_every_waiter_and_is_not_repeated_for_a_while() {
    let (mut world, credentials) = setup();
    world.script.push(json(400, r#"{"error":"invalid_grant"}"#));
    let mut callers = [(); 3].map(|()| Caller::new(&credentials));
    callers.iter_mut().for_each(|caller| drop(caller.sends(&world)));
    assert!(callers.iter_mut().all(|caller| caller.unauthorized(&world)));
    let job = callers[0].job(&world);
    callers.iter_mut().for_each(|caller| caller.waits(&world));
    world.run(job, "a").unwrap_err();
    assert_eq!(callers[0].fails(&world).code(), Some("invalid_grant"));
    assert_eq!(Caller::refused(&credentials, &world).fails(&world).status().unwrap(), 400);

    world.elapsed += secs(5);
    assert_eq!(callers[1].fails(&world).kind(), TokenErrorKind::Rejected, "a slow waiter too");
    Caller::new(&credentials).fetch(&mut world).unwrap();
    assert_eq!(world.requests.len(), 2);
}

#[test]
fn a_dropped_job_fails_its_waiters_but_keeps_what_it_got() {
    let (mut world, credentials) = setup();
    let mut caller = Caller::refused(&credentials, &world);
    drop(caller.job(&world));
    assert_eq!(caller.fails(&world).kind(), TokenErrorKind::Abandoned);

    world.elapsed += secs(5);
    let mut job = caller.job(&world);
    world.run_through(&mut job, "a", "send");
    drop(job);
    assert_eq!(caller.sends(&world), "Bearer access-1");
}

#[test]
fn a_reply_without_a_refresh_token_keeps_the_old_one() {
    let (mut world, credentials) = setup();
    world.script.push(json(200, r#"{"access_token":"new","refresh_token":null}"#));
    Caller::refused(&credentials, &world).fetch(&mut world).unwrap();
    assert_eq!(credentials.tokens().unwrap(), Tokens::new("new").with_refresh_token("refresh-0"));
}

#[test]
fn a_rotated_token_is_kept_even_beside_an_unusable_access_token() {
    let (mut world, credentials) = setup();
    world.script.push(json(200, r#"{"access_token":"a\r\nX: y","refresh_token":"rotated"}"#));
    let error = Caller::refused(&credentials, &world).fetch(&mut world).unwrap_err();
    assert_eq!(error.kind(), TokenErrorKind::Reply);
    assert_eq!(world.notices[0].tokens(), &seed().with_refresh_token("rotated"));
    assert_eq!(credentials.tokens().as_ref(), Some(world.notices[0].tokens()));
}

#[test]
fn a_margin_above_the_lifetime_is_held_to_half_of_it() {
    let mut world = World { lifetime: Some(300), ..World::new() };
    let credentials = rotating().tokens(seed()).margin(secs(600)).build().unwrap();
    Caller::refused(&credentials, &world).fetch(&mut world).unwrap();
    world.elapsed += secs(149);
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer access-1");
    world.elapsed += secs(1);
    Caller::new(&credentials).fetch(&mut world).unwrap();
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer access-2");
}

#[test]
fn only_the_call_that_starts_an_early_rotation_waits_and_only_briefly() {
    let token = jwt(EPOCH.as_secs() + 100);
    let tokens = Tokens::new(&token).with_refresh_token("refresh-0");
    let (mut world, credentials) = (World::new(), rotating().tokens(tokens).build().unwrap());
    assert_eq!(Caller::new(&credentials).sends(&world), format!("Bearer {token}"));
    world.elapsed += secs(40);
    let mut starter = Caller::new(&credentials);
    let _job = starter.job(&world);
    starter.waits(&world);
    assert_eq!(Caller::new(&credentials).sends(&world), format!("Bearer {token}"));
    world.elapsed += secs(2);
    assert_eq!(starter.sends(&world), format!("Bearer {token}"));
}

#[test]
fn no_call_waits_for_an_early_refresh_that_rotates_nothing() {
    let mut world = World { lifetime: Some(300), ..World::new() };
    let grant = Grant::client_credentials(TOKEN_URL);
    let credentials = Credentials::builder(API).grant(grant).build().unwrap();
    Caller::new(&credentials).fetch(&mut world).unwrap();
    assert_eq!(credentials.tokens().unwrap().refresh_token(), None);
    world.elapsed += secs(240);
    let mut caller = Caller::new(&credentials);
    let _job = caller.job(&world);
    assert_eq!(caller.sends(&world), "Bearer access-1");
}

#[test]
fn an_early_refresh_that_may_have_spent_the_token_is_not_repeated_until_expiry() {
    let tokens = seed().with_expires_at(std::time::UNIX_EPOCH + EPOCH + secs(50));
    let (mut world, credentials) = (World::new(), rotating().tokens(tokens).build().unwrap());
    world.script.push(json(502, ""));
    let mut caller = Caller::new(&credentials);
    caller.fetch(&mut world).unwrap_err();
    assert_eq!(caller.sends(&world), "Bearer access-0");
    world.elapsed += secs(49);
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer access-0");
    world.elapsed += secs(1);
    Caller::new(&credentials).fetch(&mut world).unwrap();
}

#[test]
fn a_token_that_seems_dead_on_arrival_is_used_until_a_401() {
    let expired = format!(r#"{{"access_token":"{}"}}"#, jwt(1));
    for body in [&expired, r#"{"access_token":"a","expires_in":0}"#] {
        let (mut world, credentials) = setup();
        world.script.push(json(200, body));
        Caller::refused(&credentials, &world).fetch(&mut world).unwrap();
        world.elapsed += secs(1000);
        assert!(Caller::new(&credentials).sends(&world).starts_with("Bearer "));
    }
}

#[test]
fn expiry_is_noticed_when_only_the_wall_clock_has_moved() {
    let (mut world, credentials) = setup();
    world.lifetime = Some(300);
    Caller::refused(&credentials, &world).fetch(&mut world).unwrap();
    let Caller { mut auth, origin, request } = Caller::new(&credentials);
    let woken = world.now().with_wall(EPOCH + secs(3600));
    assert!(matches!(auth.prepare(&origin, &request, woken, true, None), Prepared::Fetch(_)));
}

#[test]
fn only_a_grant_that_spends_nothing_is_idempotent() {
    let world = World::new();
    let refresh = rotating().tokens(Tokens::from_refresh_token("r"));
    let own = Credentials::builder(API).grant(Grant::client_credentials(TOKEN_URL));
    for (builder, idempotent) in [(refresh, false), (own, true)] {
        let mut job = Caller::new(&builder.build().unwrap()).job(&world);
        let TokenStep::Send(request) = job.poll(world.now()) else { panic!("no request") };
        assert_eq!(request.is_idempotent(), idempotent);
        assert!(matches!(job.poll(world.now()), TokenStep::Wait(_)), "it is given only once");
    }
}

#[test]
fn a_hung_provider_times_out_and_its_late_answer_is_kept() {
    let (mut world, credentials) = (World::new(), provided());
    let mut caller = Caller::new(&credentials);
    let mut job = caller.job(&world);
    assert!(matches!(job.poll(world.now()), TokenStep::Provide(_)));
    caller.waits(&world);
    world.elapsed += secs(31);
    assert_eq!(caller.fails(&world).kind(), TokenErrorKind::Timeout);
    job.on_provided(Ok(Tokens::new("late")), world.now());
    world.run(job, "a").unwrap();
    assert_eq!(Caller::new(&credentials).sends(&world), "Bearer late");
}

#[test]
fn a_hung_listener_does_not_make_the_next_job_reuse_a_token() {
    let (mut world, credentials) = setup();
    let mut caller = Caller::refused(&credentials, &world);
    let mut hung = caller.job(&world);
    world.run_through(&mut hung, "a", "send");
    assert!(matches!(hung.poll(world.now()), TokenStep::Notify(_)));
    world.elapsed += secs(31);
    caller.fails(&world);
    world.elapsed += secs(5);
    caller.fetch(&mut world).unwrap();
    drop(hung);
    assert_eq!((caller.sends(&world).as_str(), world.reuses), ("Bearer access-2", 0));
}

#[test]
fn tokens_that_the_application_sets_win_over_a_refresh_under_way() {
    let (mut world, credentials) = setup();
    let mut caller = Caller::refused(&credentials, &world);
    let mut job = caller.job(&world);
    world.run_through(&mut job, "a", "send");
    credentials.set_tokens(Tokens::new("signed-in").with_refresh_token("again")).unwrap();
    world.run(job, "a").unwrap();
    assert_eq!(caller.sends(&world), "Bearer signed-in");
    assert!(world.notices.is_empty());
}

#[test]
fn a_driver_that_cannot_fetch_is_given_no_job() {
    let (world, credentials) = setup();
    let mut caller = Caller::new(&credentials);
    caller.sends(&world);
    assert!(!caller.auth.on_unauthorized(&caller.origin, &HeaderMap::new(), world.now(), false));
    let Caller { mut auth, origin, request } = Caller::new(&provided());
    assert!(matches!(
        auth.prepare(&origin, &request, world.now(), false, None),
        Prepared::Failed(_)
    ));
}

#[test]
fn one_call_starts_a_bounded_number_of_jobs_and_keeps_one_for_a_401() {
    let (mut world, credentials) = setup();
    world.lifetime = Some(10);
    Caller::refused(&credentials, &world).fetch(&mut world).unwrap();
    let mut caller = Caller::new(&credentials);
    for _ in 0..3 {
        world.elapsed += secs(10);
        caller.fetch(&mut world).unwrap();
        caller.sends(&world);
    }
    world.elapsed += secs(10);
    assert_eq!(caller.sends(&world), "Bearer access-4");
    assert!(caller.unauthorized(&world));
    caller.fetch(&mut world).unwrap();
    world.elapsed += secs(10);
    assert_eq!(caller.sends(&world), "Bearer access-5");
    assert_eq!(credentials.max_fetches(), 4 * 3);
}
