use super::*;

fn user(id: &str) -> Identity {
    Identity::new(id).tokens(seed())
}

fn rotate(table: &IdentityTable, id: &str) {
    let mut world = World::new();
    Caller::refused(&table.get(user(id)).unwrap().into_credentials(), &world)
        .fetch(&mut world)
        .unwrap();
}

#[test]
fn each_identity_has_its_own_tokens_and_token_url() {
    let (mut world, table) = (World::new(), rotating().build_table().unwrap());
    let bob =
        table.get(user("bob").token_url("https://eu.id.test/token")).unwrap().into_credentials();
    let alice = table.get(user("alice")).unwrap().into_credentials();
    Caller::refused(&bob, &world).fetch(&mut world).unwrap();
    assert_eq!(world.requests[0].uri(), "https://eu.id.test/token");
    assert_eq!(world.notices[0].id(), "bob");
    assert_eq!(Caller::new(&alice).sends(&world), "Bearer access-0");
    assert_eq!(table.get(user("bob").token_url(TOKEN_URL)).unwrap_err().name(), "token URL");
}

#[test]
fn a_caller_that_holds_old_tokens_gets_the_new_ones() {
    let table = rotating().build_table().unwrap();
    rotate(&table, "alice");
    let alice = table.get(user("alice")).unwrap().into_credentials();
    assert_eq!(Caller::new(&alice).sends(&World::new()), "Bearer access-1");
    assert_eq!(table.remove("alice").unwrap().refresh_token(), Some("refresh-1"));
    assert_eq!(table.get("alice".into()).unwrap_err().name(), "tokens");
}

#[test]
fn the_least_recently_used_identity_makes_room() {
    let table = rotating().capacity(2).build_table().unwrap();
    for id in ["a", "b", "a", "c"] {
        assert!(table.get(user(id)).unwrap().evicted().is_none());
    }
    assert!(table.get("a".into()).is_ok() && table.get("b".into()).is_err());
}

#[test]
fn the_only_copy_of_a_rotated_token_goes_only_with_a_notice() {
    let silent = rotating().capacity(1).build_table().unwrap();
    rotate(&silent, "alice");
    assert_eq!(silent.get(user("bob")).unwrap_err().name(), "capacity");

    let telling = rotating().capacity(1).report_evictions().build_table().unwrap();
    rotate(&telling, "alice");
    let notice = telling.get(user("bob")).unwrap().evicted().cloned().unwrap();
    assert_eq!((notice.id(), notice.tokens().refresh_token()), ("alice", Some("refresh-1")));

    let stored = rotating().capacity(1).store("shelf").build_table().unwrap();
    rotate(&stored, "alice");
    assert!(stored.get(user("bob")).unwrap().evicted().is_none());
}

#[test]
fn an_identity_whose_refresh_is_under_way_stays() {
    let (world, table) = (World::new(), rotating().capacity(1).report_evictions());
    let table = table.build_table().unwrap();
    let job =
        Caller::refused(&table.get(user("alice")).unwrap().into_credentials(), &world).job(&world);
    assert!(table.get(user("bob")).is_err());
    drop(job);
    assert!(table.get(user("bob")).is_ok());
}
