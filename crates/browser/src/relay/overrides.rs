//! Remembers the commands whose effect Chromium removes for everyone when one CDP session ends.
//!
//! Download behaviour and permissions belong to a context. The emulated position, focus, viewport
//! and media belong to a page. When a session that has set one of them ends, Chromium resets it,
//! including what other sessions have set. The router then sends the commands of the remaining
//! sessions again.

use std::collections::HashSet;

use super::envelope::CdpId;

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
pub struct OverrideKey {
    pub setting: Setting,
    /// The id of the context or the page, or `None` for the default context.
    pub scope: Option<CdpId>,
}

/// A command that has changed the setting of an [`OverrideKey`].
#[derive(Clone, PartialEq)]
pub struct Override {
    pub key: OverrideKey,
    pub session: CdpId,
    pub method: String,
    /// The origin that a command about permissions applies to, if it names one.
    pub origin: Option<String>,
    pub params: String,
}

/// The overrides that are in force, oldest first.
#[derive(Default)]
pub struct Overrides(Vec<Override>);

impl Setting {
    /// Returns the setting that a CDP method changes, if any.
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

    /// Returns the method and parameters that must precede a repeated command, where Chromium would
    /// otherwise take that for no change and ignore it.
    pub fn clearing_command(self) -> Option<(&'static str, &'static str)> {
        match self {
            Self::Focus => Some(("Emulation.setFocusEmulationEnabled", r#"{"enabled":false}"#)),
            Self::Viewport => Some(("Emulation.clearDeviceMetricsOverride", "{}")),
            _ => None,
        }
    }
}

impl Override {
    /// Returns whether this command undoes all that the `earlier` one has done.
    fn replaces(&self, earlier: &Self) -> bool {
        let is_same_key = self.key == earlier.key && self.session == earlier.session;
        match self.method.as_str() {
            "Browser.setPermission" => self == earlier,
            "Browser.grantPermissions" => {
                is_same_key && self.method == earlier.method && self.origin == earlier.origin
            }
            _ => is_same_key,
        }
    }
}

impl Overrides {
    /// Remembers a command. The error is for the client, whose command must then not be sent.
    pub fn record(&mut self, new: Override) -> Result<(), &'static str> {
        if new.params.len() > MAX_PARAMS {
            return Err(TOO_MANY);
        }
        self.0.retain(|old| !new.replaces(old));
        if self.0.len() >= MAX_OVERRIDES {
            return Err(TOO_MANY);
        }
        self.0.push(new);
        Ok(())
    }

    /// Forgets the commands of sessions that have ended, and returns the keys that Chromium has
    /// reset because of that.
    pub fn end_sessions(&mut self, sessions: &HashSet<CdpId>) -> HashSet<OverrideKey> {
        let ended = self.0.extract_if(.., |old| sessions.contains(&old.session));
        ended.map(|old| old.key).collect()
    }

    /// Forgets the commands about a context that no longer exists.
    pub fn end_context(&mut self, context: CdpId) {
        self.0.retain(|old| old.key.scope != Some(context));
    }

    /// Returns the commands that restore `keys`, in the order in which they must be sent.
    pub fn restoring(&self, keys: &HashSet<OverrideKey>) -> Vec<Override> {
        self.0.iter().filter(|old| keys.contains(&old.key)).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_grant_replaces_only_the_grant_for_its_own_origin() {
        let key = OverrideKey { setting: Setting::Permissions, scope: None };
        let mut overrides = Overrides::default();
        let mut record = |method: &str, origin: Option<&str>| {
            let session = CdpId::parse(&[b'A'; 32]).unwrap();
            let origin = origin.map(String::from);
            let new = Override { key, session, method: method.into(), origin, params: "{}".into() };
            overrides.record(new).unwrap();
            overrides.restoring(&HashSet::from([key])).len()
        };
        assert_eq!(record("Browser.grantPermissions", Some("https://a.test")), 1);
        assert_eq!(record("Browser.grantPermissions", Some("https://b.test")), 2);
        assert_eq!(record("Browser.grantPermissions", Some("https://a.test")), 2);
        assert_eq!(record("Browser.resetPermissions", None), 1);
    }
}
