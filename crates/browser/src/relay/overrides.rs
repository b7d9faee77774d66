//! Remembers the commands whose effect Chromium removes for everyone when one CDP session ends.
//!
//! Download behaviour and permissions belong to a context. The emulated position, focus, viewport
//! and media belong to a page. When a session that has set one of them ends, Chromium resets it,
//! including what other sessions have set. The router then sends the commands of the remaining
//! sessions again.

use std::collections::HashSet;

use super::envelope::Token;

/// The most commands that are remembered for one browser.
const MAX_OVERRIDES: usize = 4096;

/// The longest parameters of one such command, in bytes.
const MAX_PARAMS: usize = 8 << 10;

const TOO_MANY: &str = "Over 4,096 permission, download and emulation overrides are in force, \
                        or this one is over 8 KiB";

/// A piece of browser state that CDP sessions share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    Downloads,
    Permissions,
    Geolocation,
    Focus,
    Viewport,
    Media,
}

/// One setting of one context or page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slot {
    pub setting: Setting,
    /// The id of the context or the page, or `None` for the default context.
    pub scope: Option<Token>,
}

/// A command that has changed a [`Slot`].
#[derive(Clone, PartialEq)]
pub struct Override {
    pub slot: Slot,
    pub session: Token,
    pub method: String,
    pub params: String,
}

/// The overrides that are in force, oldest first.
#[derive(Default)]
pub struct Overrides(Vec<Override>);

impl Setting {
    /// The setting that a CDP method changes, if any.
    pub fn changed_by(method: &str) -> Option<Self> {
        match method {
            "Browser.setDownloadBehavior" => Some(Self::Downloads),
            "Browser.grantPermissions" | "Browser.resetPermissions" | "Browser.setPermission" => {
                Some(Self::Permissions)
            }
            "Emulation.setGeolocationOverride" | "Emulation.clearGeolocationOverride" => {
                Some(Self::Geolocation)
            }
            "Emulation.setFocusEmulationEnabled" => Some(Self::Focus),
            "Emulation.setDeviceMetricsOverride" | "Emulation.clearDeviceMetricsOverride" => {
                Some(Self::Viewport)
            }
            "Emulation.setEmulatedMedia" => Some(Self::Media),
            _ => None,
        }
    }

    /// The method and parameters that must precede a repeated command, where Chromium would
    /// otherwise take that for no change and ignore it.
    pub fn clearing_command(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Focus => Some(("Emulation.setFocusEmulationEnabled", r#"{"enabled":false}"#)),
            Self::Viewport => Some(("Emulation.clearDeviceMetricsOverride", "{}")),
            _ => None,
        }
    }
}

impl Overrides {
    /// Remembers a command. The error is for the client, whose command must then not be sent.
    pub fn record(&mut self, new: Override) -> Result<(), &'static str> {
        if new.params.len() > MAX_PARAMS {
            return Err(TOO_MANY);
        }
        // Only `setPermission` adds to a session's earlier commands. The others replace them.
        let is_additive = new.method == "Browser.setPermission";
        self.0.retain(|old| match is_additive {
            true => *old != new,
            false => old.slot != new.slot || old.session != new.session,
        });
        if self.0.len() >= MAX_OVERRIDES {
            return Err(TOO_MANY);
        }
        self.0.push(new);
        Ok(())
    }

    /// Forgets the commands of sessions that have ended, and returns the slots that Chromium has
    /// reset because of that.
    pub fn end_sessions(&mut self, sessions: &HashSet<Token>) -> HashSet<Slot> {
        let ended = self.0.extract_if(.., |old| sessions.contains(&old.session));
        ended.map(|old| old.slot).collect()
    }

    /// Forgets the commands about a context that no longer exists.
    pub fn end_context(&mut self, context: Token) {
        self.0.retain(|old| old.slot.scope != Some(context));
    }

    /// The commands that restore `slots`, in the order in which they must be sent.
    pub fn restoring(&self, slots: &HashSet<Slot>) -> Vec<Override> {
        self.0.iter().filter(|old| slots.contains(&old.slot)).cloned().collect()
    }
}
