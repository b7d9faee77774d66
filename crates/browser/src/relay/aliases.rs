//! Keeps the ids that clients were shown for the first tab before Chromium had given it any.
//!
//! Each id is replaced in every message on the pipe, so the rest of the relay knows only the shown one.

use memchr::memmem::Finder;
use serde::{Deserialize, Serialize};

use super::envelope::CdpId;

#[derive(Default)]
pub struct Aliases(Vec<Entry>);

/// Chromium's id for a target or a session, and the one that clients know it by.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Alias {
    pub real: CdpId,
    pub shown: CdpId,
}

/// An alias with its searchers, which are built once because every message is searched.
struct Entry {
    alias: Alias,
    real: Finder<'static>,
    shown: Finder<'static>,
}

impl Aliases {
    pub fn add(&mut self, alias: Alias) {
        let finder = |id: CdpId| Finder::new(id.as_str()).into_owned();
        self.0.push(Entry { alias, real: finder(alias.real), shown: finder(alias.shown) });
    }

    pub fn list(&self) -> Vec<Alias> {
        self.0.iter().map(|entry| entry.alias).collect()
    }

    /// Rewrites a message that has come from the browser.
    pub fn to_shown(&self, message: &mut [u8]) {
        self.0.iter().for_each(|entry| replace(message, &entry.real, entry.shown.needle()));
    }

    /// Rewrites commands that are going to the browser.
    pub fn to_real(&self, commands: &mut [u8]) {
        self.0.iter().for_each(|entry| replace(commands, &entry.shown, entry.real.needle()));
    }
}

/// All ids have the same length, so nothing moves.
fn replace(mut bytes: &mut [u8], old: &Finder, new: &[u8]) {
    while let Some(start) = old.find(bytes) {
        let (id, rest) = bytes[start..].split_at_mut(new.len());
        id.copy_from_slice(new);
        bytes = rest;
    }
}
