//! Tokens come only from a success, are never printed, and survive a token store.
#![no_main]

use std::time::Duration;

use http::{HeaderValue, Response};
use libfuzzer_sys::fuzz_target;
use redial_core::auth::{CookiePolicy, ReplyFormat, TokenError, TokenRecord, Tokens};
use redial_core::failure::causes;
use redial_core::time::{Now, Time};
use serde_json::Value;

/// Stands in for each `$` of the input, so that it is known when a reply's words are printed.
const MARK: &str = "zqxj";

// A body, and then a `Set-Cookie` on each further line.
fuzz_target!(|input: (bool, &[u8])| {
    let (accepted, input) = input;
    let input = input.split(|&byte| byte == b'$').collect::<Vec<_>>().join(MARK.as_bytes());
    let mut lines = input.split(|&byte| byte == b'\n');
    let body = lines.next().unwrap();
    let bare = Response::builder().status(if accepted { 200 } else { 400 }).body(body).unwrap();
    let mut reply = bare.clone();
    for cookie in lines.filter_map(|line| HeaderValue::from_bytes(line).ok()) {
        reply.headers_mut().append("set-cookie", cookie);
    }

    for policy in [CookiePolicy::OriginalServer, CookiePolicy::Any] {
        match read(&reply, policy) {
            Ok(tokens) => {
                assert!(accepted, "a refusal gave tokens");
                let found = [tokens.access_token(), tokens.refresh_token()];
                assert!(found != [None, None] && found[1] != Some(""), "{found:?}");
                assert!(!format!("{tokens:?}").contains(MARK));
                survives_a_store(&TokenRecord::new(1, tokens));
            }
            Err(error) => {
                for cause in causes(&error) {
                    assert!(!format!("{cause} {cause:?}").contains(MARK), "{cause:?}");
                }
            }
        }
    }

    let from_body = read(&bare, CookiePolicy::Any).ok();
    assert_eq!(read(&reply, CookiePolicy::Ignore).ok(), from_body);
    if let Ok(json) = serde_json::from_slice::<Value>(body) {
        // A rotated refresh token that is lost signs the user out.
        let sent = json["refresh_token"].as_str().map(str::trim_ascii);
        let sent = sent.filter(|token| accepted && !token.is_empty());
        assert_eq!(from_body.as_ref().and_then(Tokens::refresh_token), sent);
    }
    for cookie in reply.headers_mut().values_mut() {
        let foreign = [cookie.as_bytes(), b"; Domain=d.a.test"].concat();
        *cookie = HeaderValue::from_bytes(&foreign).unwrap();
    }
    assert_eq!(read(&reply, CookiePolicy::OriginalServer).ok(), from_body);

    match TokenRecord::from_json(body) {
        Ok(record) => survives_a_store(&record),
        Err(error) => assert!(!error.to_string().contains(MARK), "{error}"),
    }
});

fn read(reply: &Response<&[u8]>, policy: CookiePolicy) -> Result<Tokens, TokenError> {
    let now = Now::new(Time::ZERO).with_wall(Duration::from_secs(1_892_567_680));
    let url = "https://id.a.test/token".parse().unwrap();
    ReplyFormat::default().cookie_policy(policy).read(&url, reply, now)
}

fn survives_a_store(record: &TokenRecord) {
    let json = record.to_json();
    let stored = TokenRecord::from_json(json.as_bytes()).unwrap();
    assert_eq!(stored.tokens().access_token(), record.tokens().access_token());
    assert_eq!(stored.tokens().refresh_token(), record.tokens().refresh_token());
    assert_eq!((stored.revision(), stored.to_json()), (record.revision(), json));
}
