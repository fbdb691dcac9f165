//! Instructions and allocations for the small pieces of work, by callgrind.

use std::process::Command;

use crate::work::ROUNDS;
use crate::{Result, output, verdict};

pub(crate) fn report() -> Result {
    let (retrying, bare) = (measure("reqwest-retry")?, measure("reqwest-bare")?);
    let reqwest_retry = (retrying.0 - bare.0, retrying.1 - bare.1);
    let rows = [
        (
            "Any operation, first try, blocking",
            "redial-blocking",
            "backon",
            measure("backon-blocking")?,
            0.5,
        ),
        (
            "Any operation, first try, async",
            "redial-async",
            "backon",
            measure("backon-async")?,
            0.5,
        ),
        (
            "Fail, fail, succeed, blocking",
            "redial-blocking-fails",
            "backon",
            measure("backon-blocking-fails")?,
            0.8,
        ),
        (
            "Fail, fail, succeed, async",
            "redial-async-fails",
            "backon",
            measure("backon-async-fails")?,
            0.8,
        ),
        ("The core's part of an HTTP call", "redial-http", "reqwest-retry", reqwest_retry, 0.25),
        (
            "The same, with breaker and limiter",
            "redial-guarded",
            "tower, failsafe, governor",
            measure("guard-stack")?,
            0.8,
        ),
    ];
    println!(
        "| Work | redial: instructions, allocations | Peer | Peer's | Ratio | Target |\n|---|---|---|---|---|---|"
    );
    for (work, name, peer, theirs, target) in rows {
        let ours = measure(name)?;
        let ratio = ours.0 / theirs.0;
        let holds = verdict(ratio <= target && ours.1 == 0.0);
        println!(
            "| {work} | {:.0}, {} | {peer} | {:.0}, {} | {ratio:.2} | {target}: {holds} |",
            ours.0, ours.1, theirs.0, theirs.1
        );
    }
    Ok(())
}

/// The instructions and the allocations of one round. The profile stays for `callgrind_annotate`.
fn measure(name: &str) -> Result<(f64, f64)> {
    let profile = format!("{}/callgrind.{name}", env!("CARGO_TARGET_TMPDIR"));
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--tool=callgrind", "--toggle-collect=*counted_work*", "--compress-strings=no"]);
    output(
        valgrind
            .arg(format!("--callgrind-out-file={profile}"))
            .arg(std::env::current_exe()?)
            .args(["--work", name]),
    )?;

    let profile = std::fs::read_to_string(profile)?;
    let lines: Vec<_> = profile.lines().collect();
    let number = |line: &str, prefix| {
        line.strip_prefix(prefix)?.split_whitespace().next()?.parse::<f64>().ok()
    };
    let instructions =
        lines.iter().find_map(|line| number(line, "totals:")).filter(|total| *total > 0.0);
    let to_allocator = lines
        .windows(2)
        .filter(|pair| matches!(pair[0], "cfn=malloc" | "cfn=calloc" | "cfn=realloc"));
    let allocations = to_allocator
        .filter_map(|pair| number(pair[1], "calls="))
        .fold(0.0, |sum, calls| sum + calls);
    let rounds = ROUNDS as f64;
    Ok((
        instructions.ok_or("callgrind counted nothing")? / rounds,
        (allocations / rounds * 100.0).round() / 100.0,
    ))
}
