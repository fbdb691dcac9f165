//! Finding, starting and ending a program.

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use socket2::{Domain, Socket, Type};

/// A command for an installed program. Debian leaves `sbin` off an ordinary user's path.
pub(crate) fn program(name: &str) -> Command {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    Command::new(found.unwrap_or_else(|| panic!("`{name}` is not installed: run .ci/install")))
}

/// Runs a command that must succeed, and gives its output.
pub(crate) fn run(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}:\n{stdout}{stderr}", output.status);
    stdout.into()
}

/// Polls for something that another process does.
pub(crate) fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(10));
    }
}

/// A loopback port kept for a program, even while that restarts.
///
/// Linux lets a server with `SO_REUSEADDR` listen on it, and hands it to nobody who asks for a free port.
pub(crate) struct Port {
    pub(crate) addr: SocketAddr,
    _socket: Socket,
}

impl Port {
    pub(crate) fn reserve() -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.set_reuse_address(true).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        Self { addr: socket.local_addr().unwrap().as_socket().unwrap(), _socket: socket }
    }
}

/// A running server, killed on drop.
pub(crate) struct Daemon {
    pub(crate) child: Child,
    log: PathBuf,
}

impl Daemon {
    /// Starts `command` with its output in `folder`, and waits until it listens on `addr`.
    pub(crate) fn start(command: &mut Command, folder: &Path, addr: SocketAddr) -> Self {
        let log = folder.join("output.log");
        let file = File::options().create(true).append(true).open(&log).unwrap();
        let child =
            command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file).spawn();
        let mut daemon = Self {
            child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
            log,
        };
        wait_until(&format!("{command:?} listens"), || {
            if let Some(status) = daemon.child.try_wait().unwrap() {
                panic!("{command:?} ended with {status}:\n{}", daemon.log());
            }
            TcpStream::connect(addr).is_ok()
        });
        daemon
    }

    /// What it has printed.
    pub(crate) fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
