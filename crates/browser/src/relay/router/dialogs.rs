//! Keeps a dialog from outliving its document.
//!
//! The headless shell does not close a dialog when its frame navigates or is removed. It never says
//! that the dialog has gone, and crashes if anyone answers it then.

use serde_json::json;
use tokio::time::Instant;

use super::Router;
use crate::relay::envelope::CdpId;

impl Router {
    /// Dismisses a tab's dialog before the tab navigates, as a browser with a window does.
    pub(super) fn dismiss_dialog(&mut self, target: CdpId) {
        if let Some((session, _)) = self.dialog_in(target) {
            self.send_and_forget(
                Some(session),
                "Page.handleJavaScriptDialog",
                r#"{"accept":false}"#,
            );
        }
    }

    /// Tells each session that its dialog has closed, if that was in `frame` or in its page.
    pub(super) fn orphan_dialogs(&mut self, frame: Option<CdpId>, now: Instant) {
        let mut told = Vec::new();
        for (session, route) in self.routes.iter_mut().filter(|_| frame.is_some()) {
            let is_whole_page = route.target == frame;
            if let Some(dialog) = route.dialog.take_if(|open| is_whole_page || open.frame == frame)
            {
                route.has_orphaned_dialog = true;
                told.push((route.client, *session, dialog.frame));
            }
        }
        for (client, session, frame) in told {
            let frame = frame.as_ref().map(CdpId::as_str);
            let params = json!({"frameId": frame, "result": false, "userInput": ""});
            // A relay for a shared browser reads the method at the start, and the session at the end.
            let session = self.visible(client, session);
            let tail =
                session.map(|id| format!(r#","sessionId":"{}""#, id.as_str())).unwrap_or_default();
            let event =
                format!(r#"{{"method":"Page.javascriptDialogClosed","params":{params}{tail}}}"#);
            self.deliver(client, event.into(), now);
            self.control.dialogs.send_replace(());
        }
    }
}
