use proptest::prelude::*;

use super::*;

fn read(format: &ReplyFormat, cookies: &[&str], body: &str) -> Result<Tokens, TokenError> {
    let mut response = json(200, body);
    for cookie in cookies {
        response.headers_mut().append("set-cookie", cookie.parse().unwrap());
    }
    format.read(&"https://eu.id.test/token".parse().unwrap(), &response, World::new().now())
}

fn plain(cookies: &[&str], body: &str) -> Result<Tokens, TokenError> {
    read(&ReplyFormat::default(), cookies, body)
}

#[test]
fn a_reply_as_servers_really_write_it_reads_as_a_clean_one() {
    let clean = Tokens::new("opaque").with_expires_in(secs(300));
    for body in [
        r#"{"access_token":"opaque","expires_in":300}"#,
        r#"{"access_token":"opaque","expires_in":"300","refresh_token":null}"#,
        r#"{"access_token":"Bearer opaque","expires_in":300.0,"refresh_token":"","token_type":"bot"}"#,
        "\u{feff}{\"access_token\":\"opaque\",\"expires_in\":3e2}\r\n",
    ] {
        assert_eq!(plain(&[], body).unwrap(), clean, "{body}");
    }
}

#[test]
fn a_stated_lifetime_wins_over_a_jwts_date() {
    let token = jwt(5);
    assert_eq!(Tokens::new(&token).expires_at(), Some(std::time::UNIX_EPOCH + secs(5)));
    let tokens = plain(&[], &format!(r#"{{"access_token":"{token}","expires_in":9}}"#)).unwrap();
    assert_eq!(tokens.remaining(World::new().now()), Some(secs(9)));
}

#[test]
fn a_reply_with_no_token_says_why_without_quoting_itself() {
    let huge = format!(r#"{{"access_token":"{}"}}"#, "a".repeat(256 * 1024));
    for (body, reason) in [
        ("<html>CANARY", "is not JSON"),
        (r#"{"access_token":["CANARY"]}"#, "has no access token"),
        (r#"{"error":"invalid_client"}"#, "answered 200 OK (invalid_client)"),
        (&"[".repeat(100_000), "recursion limit"),
        (&huge, "over 256 KiB"),
    ] {
        let text = printed(&plain(&[], body).unwrap_err());
        assert!(text.contains(reason) && !text.contains("CANARY"), "{text}");
    }
}

#[test]
fn cookies_come_before_json_token_by_token() {
    let body = r#"{"access_token":"json-a","refresh_token":"json-r"}"#;
    let both = ["JWT=old", "JWT=a; Path=/; HttpOnly", "JWT_REFRESH_TOKEN=\"r==\""];
    assert_eq!(plain(&both, "ok").unwrap(), Tokens::new("a").with_refresh_token("r=="));
    let one = plain(&["JWT=a; max-age=60"], body).unwrap();
    assert_eq!(one, Tokens::new("a").with_refresh_token("json-r").with_expires_in(secs(60)));
    let renamed = ReplyFormat::default().cookie_names("at", "rt");
    let tokens = read(&renamed, &["JWT=x", "rt=r"], body).unwrap();
    assert_eq!(tokens, Tokens::new("json-a").with_refresh_token("r"));
}

#[test]
fn a_deleted_cookie_is_no_token() {
    for cookie in [
        "JWT=",
        "JWT=deleted; Max-Age=0",
        "JWT=deleted; Max-Age=-1",
        "JWT=deleted; Expires=Thu, 01 Jan 1970 00:00:00 GMT",
        "JWT=deleted; expires=Thu, 01-Jan-1970 00:00:01 GMT",
    ] {
        assert_eq!(
            plain(&[cookie], r#"{"access_token":"a"}"#).unwrap(),
            Tokens::new("a"),
            "{cookie}"
        );
    }
}

#[test]
fn the_policy_chooses_which_cookies_are_believed() {
    use CookiePolicy::*;
    for (policy, cookie, believed) in [
        (Ignore, "JWT=a", false),
        (OriginalServer, "JWT=a; Domain=eu.id.test", true),
        (OriginalServer, "JWT=a; Domain=.ID.test", true),
        (OriginalServer, "JWT=a; Domain=d.test", false),
        (OriginalServer, "JWT=a; Domain=other.test", false),
        (Any, "JWT=a; Domain=other.test", true),
    ] {
        let format = ReplyFormat::default().cookie_policy(policy);
        assert_eq!(read(&format, &[cookie], "{}").is_ok(), believed, "{policy:?} {cookie}");
    }
}

proptest! {
    #[test]
    fn any_lifetime_leaves_a_usable_token(lifetime in "-?[0-9]{1,30}(e[0-9]{1,2})?|nan|inf") {
        let mut world = World::new();
        world.script.push(json(200, &format!(r#"{{"access_token":"a","expires_in":"{lifetime}"}}"#)));
        let mut caller = Caller::refused(&rotating().tokens(seed()).build().unwrap(), &world);
        caller.fetch(&mut world).unwrap();
        prop_assert_eq!(caller.sends(&world), "Bearer a");
    }
}
