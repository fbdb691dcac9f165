//! Policies read from a configuration file.

use http::Method;
use redial_core::retry::hint::VendorHint;
use redial_core::retry::{Backoff, Jitter, KeyedConflict, Policy, PolicyBuilder};

use crate::driver::{ms, secs};

/// A policy's `Debug` shows every setting.
#[track_caller]
fn assert_reads(file: &str, expected: PolicyBuilder) {
    let read: Policy = toml::from_str(file).unwrap_or_else(|error| panic!("{error}"));
    assert_eq!(format!("{read:?}"), format!("{:?}", expected.build().unwrap()), "{file}");
}

#[test]
fn format_version_1_keeps_its_meaning() {
    let backoff = Backoff::exponential(ms(250), 1.5).floor(ms(100)).ceiling(secs(60));
    let policy = Policy::builder()
        .attempts(7)
        .deadline(secs(600))
        .statuses([408, 429, 502, 503, 504].into_iter().chain(600..700))
        .idempotent_methods([Method::GET, Method::PATCH])
        .retry_declined(false)
        .retry_timeouts(false)
        .retry_missing_names(true)
        .trust_idempotency_key(false)
        .keyed_conflict(KeyedConflict::Always)
        .backoff(backoff.jitter(Jitter::Proportional(0.25)))
        .hint_limit(secs(300))
        .clamp_hints(true)
        .vendor_hint(VendorHint::RetryAfterMs)
        .vendor_hint(VendorHint::ShouldRetry)
        .vendor_hint(VendorHint::RateLimitReset)
        .vendor_hint(VendorHint::Throttled403)
        .connect_timeout(secs(3))
        .stall_timeout(None)
        .response_timeout(ms(1500))
        .attempt_timeout(secs(45));
    assert_reads(include_str!("../fixtures/policy-v1.toml"), policy);
}

#[test]
fn absent_keys_keep_their_defaults() {
    assert_reads("", Policy::builder());
    assert_reads("[backoff]\n[hints]\n[timeouts]", Policy::builder());
    assert_reads("rate_limits_only = true", Policy::builder().rate_limits_only(true));
    assert_reads("backoff.base = '20ms'", Policy::builder().base_delay(ms(20)));
}

#[test]
fn every_kind_of_backoff_and_jitter_has_a_word() {
    for (table, backoff) in [
        ("kind = 'constant'", Backoff::constant(ms(500))),
        ("kind = 'linear'", Backoff::linear(ms(500))),
        ("kind = 'Fibonacci'", Backoff::fibonacci(ms(500))),
        ("kind = 'decorrelated'", Backoff::decorrelated(ms(500))),
        ("multiplier = 3", Backoff::exponential(ms(500), 3.0)),
        ("jitter = 'none'", Backoff::default().jitter(Jitter::None)),
        ("jitter = 'FULL'", Backoff::default().jitter(Jitter::Full)),
        ("jitter = 'equal'", Backoff::default()),
        ("jitter = '20 %'", Backoff::default().jitter(Jitter::Proportional(0.2))),
        ("jitter = 1", Backoff::default().jitter(Jitter::Proportional(1.0))),
    ] {
        assert_reads(&format!("[backoff]\n{table}"), Policy::builder().backoff(backoff));
    }
}

#[test]
fn a_file_as_people_write_it_reads_like_a_clean_one() {
    let new = Policy::builder;
    for deadline in ["90s", "90 s", " 1m30s ", "1m 30s", "1.5M", "90 seconds", "90000MS"] {
        assert_reads(&format!("deadline = '{deadline}'"), new().deadline(secs(90)));
    }
    assert_reads(
        "\u{feff}attempts = 5 # five\r\ndeadline = 'Off'\r\n",
        new().attempts(5).deadline(None),
    );
    assert_reads("statuses = ['5XX', 503, '500 - 502']", new().statuses(500..600));
    assert_reads("idempotent_methods = ['get']", new().idempotent_methods([Method::GET]));
    assert_reads("idempotent_methods = 'All'", new().all_methods_idempotent());
    assert_reads("keyed_conflict = 'after-own-attempt'", new());
    assert_reads("keyed_conflict = 'never'", new().keyed_conflict(KeyedConflict::Never));
    assert_reads("hints.vendor = ['Retry-After-Ms']", new().vendor_hint(VendorHint::RetryAfterMs));
    assert_reads("backoff.base = 0", new().base_delay(ms(0)));
}

#[test]
fn json_reads_like_toml() {
    let json = r#"{"attempts": 2, "statuses": [503], "backoff": {"jitter": 0.5}}"#;
    let read: Policy = serde_json::from_str(json).unwrap();
    let jittered = Backoff::default().jitter(Jitter::Proportional(0.5));
    let expected = Policy::builder().attempts(2).statuses([503]).backoff(jittered);
    assert_eq!(format!("{read:?}"), format!("{:?}", expected.build().unwrap()));
}

#[test]
fn a_bad_file_gets_an_error_that_names_the_cause() {
    for (file, cause) in [
        ("atempts = 3", "unknown field `atempts`"),
        ("backoff.cap = '1s'", "unknown field `cap`"),
        ("hints.max = '1s'", "unknown field `max`"),
        ("timeouts.read = '1s'", "unknown field `read`"),
        ("version = 2", "this release reads 1, not 2"),
        ("attempts = 0", "invalid attempts"),
        ("deadline = 30", "a duration with its unit"),
        ("deadline = true", "a duration with its unit"),
        ("deadline = '-1s'", "found `-1s`"),
        ("deadline = '0s'", "invalid deadline"),
        ("backoff = 'linear'", "a table with kind"),
        ("backoff.kind = 'cubic'", "found `cubic`"),
        ("backoff.base = 'none'", "found `none`"),
        ("backoff.jitter = 20", "from 0 to 1"),
        ("backoff = { kind = 'linear', multiplier = 2 }", "only exponential"),
        ("statuses = ['504-500']", "found `504-500`"),
        ("statuses = [1000]", "found `1000`"),
        ("statuses = ['1xx']", "100 is not a final HTTP status"),
        ("idempotent_methods = 'GET'", "a list of methods"),
        ("idempotent_methods = ['all']", "found `all`"),
        ("idempotent_methods = ['*']", "found `*`"),
        ("idempotent_methods = ['GET, PUT']", "one HTTP method"),
        ("hints.vendor = ['github']", "found `github`"),
    ] {
        let error = toml::from_str::<Policy>(file).unwrap_err();
        assert!(error.message().contains(cause), "{file}: {error}");
    }
}

#[test]
fn a_number_or_a_switch_may_be_quoted() {
    let read = |text| format!("{:?}", toml::from_str::<Policy>(text).unwrap());
    assert_eq!(
        read("version = '1'\nattempts = '4'\nretry_timeouts = 'False'\nbackoff.multiplier = '1.5'"),
        read("attempts = 4\nretry_timeouts = false\nbackoff.multiplier = 1.5")
    );
}

#[test]
fn null_for_a_limit_is_refused_since_it_could_mean_the_default_or_none() {
    for text in [r#"{"deadline": null}"#, r#"{"timeouts": {"connect": null}}"#] {
        let error = serde_json::from_str::<Policy>(text).unwrap_err().to_string();
        assert!(error.contains("null") && error.contains("\"none\""), "{error}");
    }
}
