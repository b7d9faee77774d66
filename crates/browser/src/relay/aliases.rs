//! Keeps the ids that clients were shown for the first tab before Chromium had given it any.
//!
//! Each id is replaced in every message on the pipe, so the rest of the relay knows only the shown one.

use memchr::memmem::Finder;

use super::envelope::CdpId;

#[derive(Default)]
pub struct Aliases(Vec<Alias>);

struct Alias {
    real: Finder<'static>,
    shown: Finder<'static>,
}

impl Aliases {
    pub fn add(&mut self, real: CdpId, shown: CdpId) {
        let finder = |id: CdpId| Finder::new(id.as_str()).into_owned();
        self.0.push(Alias { real: finder(real), shown: finder(shown) });
    }

    /// Rewrites a message that has come from the browser.
    pub fn to_shown(&self, message: &mut [u8]) {
        self.0.iter().for_each(|alias| replace(message, &alias.real, alias.shown.needle()));
    }

    /// Rewrites commands that are going to the browser.
    pub fn to_real(&self, commands: &mut [u8]) {
        self.0.iter().for_each(|alias| replace(commands, &alias.shown, alias.real.needle()));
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
