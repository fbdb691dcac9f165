//! Running one test again in a process of its own.

use std::env;
use std::process::Command;

use crate::programs::daemon::{program, run};

const MARK: &str = "REDIAL_INTEROP_CHILD";

/// Runs `body` in a new process, so that the memory measured is its own. `module` and `test` name the calling test.
pub(crate) fn in_own_process(module: &str, test: &str, body: impl FnOnce()) {
    rerun(Command::new(env::current_exe().unwrap()), module, test, body);
}

/// Runs `body` in a new process with its own mounts, and a network that has nothing but loopback.
pub(crate) fn in_own_network(module: &str, test: &str, body: impl FnOnce()) {
    let mut command = program("unshare");
    command.args(["--map-root-user", "--mount", "--net"]).arg(env::current_exe().unwrap());
    for variable in ["RES_OPTIONS", "LOCALDOMAIN", "HOSTALIASES"] {
        command.env_remove(variable);
    }
    rerun(command, module, test, body);
}

fn rerun(mut command: Command, module: &str, test: &str, body: impl FnOnce()) {
    let (_target, module) = module.split_once("::").unwrap();
    let name = format!("{module}::{test}");
    if env::var(MARK).is_ok_and(|mark| mark == name) {
        return body();
    }
    let output = run(command.args(["--exact", &name, "--nocapture"]).env(MARK, &name));
    assert!(output.contains(" 1 passed"), "no test is named {name}:\n{output}");
    print!("{output}");
}
