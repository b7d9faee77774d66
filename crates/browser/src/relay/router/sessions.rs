//! Keeps one CDP session's end from changing the browser for the others.

use std::collections::HashSet;

use serde_json::json;

use super::Router;
use crate::relay::command::Command;
use crate::relay::envelope::CdpId;
use crate::relay::overrides::{Override, OverrideKey, Setting};

impl Router {
    /// Remembers a command that changes `setting`, so that it can be sent again.
    pub(super) fn record_override(
        &mut self,
        setting: Setting,
        session: CdpId,
        command: &Command,
    ) -> Result<(), &'static str> {
        let scope = match setting {
            // A command may name the default context by its id, or leave it out.
            Setting::Downloads | Setting::Permissions => {
                command.context().filter(|context| self.contexts.contains(*context))
            }
            // A client that is connected to one page has no record of that page's id.
            _ => Some(self.routes[&session].target.unwrap_or(session)),
        };
        self.overrides.record(Override {
            key: OverrideKey { setting, scope },
            session,
            method: command.method().into(),
            origin: command.param("origin"),
            params: command.params().into(),
        })
    }

    /// Cleans up after sessions that have ended, or whose detach is already queued.
    pub(super) fn sessions_ended(&mut self, sessions: &HashSet<CdpId>) {
        self.release_contexts(sessions);
        self.release_placeholder();
        let reset = self.overrides.end_sessions(sessions);
        for key in reset.iter().filter(|key| key.setting == Setting::Downloads) {
            self.allow_downloads(key.scope);
        }
        self.restore_overrides(&reset);
    }

    /// Repeats the commands that have set `keys`, which Chromium has reset.
    pub(super) fn restore_overrides(&mut self, keys: &HashSet<OverrideKey>) {
        for Override { key, session, method, params, .. } in self.overrides.restoring(keys) {
            if let Some((method, params)) = key.setting.clearing_command() {
                self.send_and_forget(Some(session), method, params);
            }
            self.send_and_forget(Some(session), &method, &params);
        }
    }

    /// Sends a context's downloads to the download folder. The command goes in the pipe's own
    /// session, which never ends.
    pub(super) fn allow_downloads(&mut self, context: Option<CdpId>) {
        // Parsing the command fills in the behaviour and the folder.
        let params = match context {
            Some(context) => json!({"browserContextId": context.as_str()}),
            None => json!({}),
        };
        self.send_and_forget(None, "Browser.setDownloadBehavior", &params.to_string());
    }
}
