//! Shortens paths, so that a listing stays the same when a private module moves, here or elsewhere.

use regex_lite::{Captures, Regex};

pub(crate) struct Shortener(Regex);

impl Shortener {
    pub(crate) fn new() -> Result<Self, regex_lite::Error> {
        // A crate, its modules, and a name in upper case.
        Regex::new(r"\b([a-z][a-z_0-9]*)::((?:[a-z_0-9]+::)*)([A-Z]\w*)").map(Self)
    }

    /// Drops the modules from each path, and the crate too if it is redial's or the standard library.
    pub(crate) fn shorten(&self, text: &str) -> String {
        let shorten = |path: &Captures<'_>| match (&path[1], &path[3]) {
            ("std" | "core", name) if path[2].starts_with("io::") => format!("io::{name}"),
            ("core", "Error") => "std::Error".into(),
            ("std" | "core" | "alloc", name) => name.into(),
            (ours, name) if ours.starts_with("redial_") => name.into(),
            (other, name) => format!("{other}::{name}"),
        };
        self.0.replace_all(text, shorten).into_owned()
    }
}
