//! Child processes that end with their test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;
use std::{io, thread};

pub(crate) struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub(crate) fn start(mut command: Command) -> Self {
        let (output, writer) = io::pipe().unwrap();
        command.stdin(Stdio::piped()).stdout(writer.try_clone().unwrap()).stderr(writer);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let (sender, lines) = channel();
        thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { child, lines }
    }

    /// What follows `marker` on the next line that has it, or all the output if none comes.
    pub(crate) fn after(&self, marker: &str) -> Result<String, String> {
        let mut output = String::new();
        while let Ok(line) = self.lines.recv_timeout(Duration::from_secs(120)) {
            if let Some((_, rest)) = line.split_once(marker) {
                return Ok(rest.into());
            }
            output += &format!("{line}\n");
        }
        Err(output)
    }

    #[track_caller]
    pub(crate) fn expect(&self, marker: &str) -> String {
        self.after(marker).unwrap_or_else(|output| panic!("no `{marker}` in:\n{output}"))
    }

    pub(crate) fn send_line(&mut self) {
        writeln!(self.child.stdin.as_mut().unwrap()).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
