//! Sets one tab up for a person's input, and undoes that when they no longer have control.

use std::collections::VecDeque;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_api::page::CallError;
use serde_json::{Value, json};

use super::login::Login;
use super::model::{Field, FittedViewport};
use super::{ScreenClient, SessionPurpose};

/// The name of the isolated world that `assist.js` runs in.
pub const WORLD: &str = "glovebox-viewer";

const ASSIST: &str = include_str!("../../scripts/assist.js");

/// The expression under which a world keeps `assist.js`. A plain name could be taken by an
/// element's id.
const HELPER: &str = "self[Symbol.for('assist')]";

/// The most worlds, and the most frame sessions, that are remembered. The newest come first.
const MAX_FRAMES: usize = 256;

/// How long pages get to stop `assist.js`. A blocked page keeps it, to little effect.
const DETACH_TIMEOUT: Duration = Duration::from_millis(500);

/// An execution context or a DOM node, and the session that knows it.
#[derive(Clone, PartialEq)]
pub struct RemoteRef {
    pub session: String,
    pub id: i64,
}

/// A tab that the person has seen during their turn.
#[derive(Default)]
pub struct ControlledTab {
    pub session: String,
    /// The sessions of the tab's frames that have a process of their own.
    frame_sessions: VecDeque<String>,
    worlds: VecDeque<RemoteRef>,
    /// The world that has the open drop-down list, picker or list of suggestions.
    pub prompt: Option<RemoteRef>,
    /// The input that has opened a file chooser.
    pub chooser: Option<RemoteRef>,
    pub field: Option<Field>,
    /// The world that `field` is in.
    field_world: Option<RemoteRef>,
    pub login: Login,
    pub is_loading: bool,
    /// This is set if the person's own click has opened the tab.
    pub is_pop_up: bool,
    viewport: Option<FittedViewport>,
}

impl ControlledTab {
    pub async fn attach(client: &ScreenClient, tab: &str) -> Result<Self, CallError> {
        let session = client.session(tab, SessionPurpose::Input).await?;
        prepare(client, &session).await;
        // An empty script makes the person the tab's driver, whose dialogs no CDP client dismisses.
        client.notify(&session, "Runtime.evaluate", json!({"expression": ""})).await;
        Ok(Self { session, ..Self::default() })
    }

    pub fn has_session(&self, session: &str) -> bool {
        self.session == session || self.frame_sessions.iter().any(|frame| frame == session)
    }

    pub async fn add_frame(&mut self, client: &ScreenClient, session: String) {
        prepare(client, &session).await;
        self.frame_sessions.push_front(session);
        self.frame_sessions.truncate(MAX_FRAMES);
    }

    pub fn add_world(&mut self, world: RemoteRef) {
        self.worlds.push_front(world);
        self.worlds.truncate(MAX_FRAMES);
    }

    /// Notes which field has the focus. Frames report in no particular order, so the focus can leave
    /// only the world that had it.
    pub fn set_field(&mut self, world: RemoteRef, field: Option<Field>) {
        if field.as_ref().is_some_and(|field| !field.suggestions.is_empty()) {
            self.prompt = Some(world.clone());
        }
        if field.is_some() || self.field_world.as_ref() == Some(&world) {
            self.field = field;
            self.field_world = Some(world);
        }
    }

    /// Calls a method of `assist.js` in the world that has the open prompt.
    pub async fn answer_prompt(&mut self, client: &ScreenClient, method: &str, answer: Value) {
        let Some(RemoteRef { session, id }) = self.prompt.take() else { return };
        let params = json!({
            "functionDeclaration": format!("(answer) => {HELPER}.{method}(answer)"),
            "arguments": [{"value": answer}],
            "executionContextId": id,
            "userGesture": true,
        });
        client.notify(&session, "Runtime.callFunctionOn", params).await;
    }

    pub async fn give_files(&mut self, client: &ScreenClient, files: Vec<String>) {
        let Some(RemoteRef { session, id }) = self.chooser.take() else { return };
        client
            .notify(&session, "DOM.setFileInputFiles", json!({"backendNodeId": id, "files": files}))
            .await;
    }

    /// Gives the tab a person's viewport, or its own again.
    pub async fn fit(&mut self, client: &ScreenClient, viewport: Option<FittedViewport>) {
        if std::mem::replace(&mut self.viewport, viewport) == viewport {
            return;
        }
        let session = &self.session;
        let Some(FittedViewport { width, height, scale }) = viewport else {
            return client.notify(session, "Emulation.clearDeviceMetricsOverride", json!({})).await;
        };
        // A screencast ignores `deviceScaleFactor`, so the page is drawn enlarged in a larger view.
        let metrics = json!({
            "width": width, "height": height, "scale": scale, "deviceScaleFactor": 0, "mobile": false,
        });
        client.notify(session, "Emulation.setDeviceMetricsOverride", metrics).await;
        let scaled = |side: u16| (f32::from(side) * scale).round() as u16;
        let size = json!({"width": scaled(width), "height": scaled(height)});
        client.notify(session, "Emulation.setVisibleSize", size).await;
    }

    /// Undoes at once everything that the agent would notice. Whatever the person has left
    /// unanswered is cancelled, because no other session may be able to answer it.
    pub async fn release(&mut self, client: &ScreenClient) {
        self.login.cancel(client).await;
        self.fit(client, None).await;
        let commands = [
            ("Page.handleJavaScriptDialog", json!({"accept": false})),
            ("Page.setInterceptFileChooserDialog", json!({"enabled": false})),
            ("Page.disable", json!({})),
            ("Fetch.disable", json!({})),
        ];
        for (method, params) in commands {
            client.notify(&self.session, method, params).await;
        }
    }

    /// Stops `assist.js`, and leaves the tab's frames.
    pub async fn detach(self, client: &ScreenClient) {
        let stop = |RemoteRef { session, id }: &RemoteRef| {
            let params = json!({"expression": format!("{HELPER}?.stop()"), "contextId": id});
            let session = session.clone();
            async move { client.call(&session, "Runtime.evaluate", params).await }
        };
        let stopping: Vec<_> = self.worlds.iter().map(stop).collect();
        let _ = tokio::time::timeout(DETACH_TIMEOUT, join_all(stopping)).await;
        let commands = [
            ("Target.setAutoAttach", json!({"autoAttach": false, "waitForDebuggerOnStart": false})),
            ("Runtime.removeBinding", json!({"name": "report"})),
            ("Runtime.disable", json!({})),
        ];
        for (method, params) in commands {
            client.notify(&self.session, method, params).await;
        }
    }
}

/// Readies a tab, or a frame of it that has a process of its own.
async fn prepare(client: &ScreenClient, session: &str) {
    let assist = ASSIST.replace("export default ", "");
    let source = format!("{HELPER}?.stop(); {HELPER} = ({assist})((json) => report(json))");
    let frames = json!([{"type": "iframe"}]);
    // Only a request that is intercepted reports its login challenge. Intercepting more than
    // documents would copy every upload through the server.
    let documents = json!([{"resourceType": "Document"}]);
    let commands = [
        ("Page.enable", json!({})),
        ("Runtime.enable", json!({})),
        ("Runtime.addBinding", json!({"name": "report", "executionContextName": WORLD})),
        (
            "Page.addScriptToEvaluateOnNewDocument",
            json!({"source": source, "worldName": WORLD, "runImmediately": true}),
        ),
        ("Page.setInterceptFileChooserDialog", json!({"enabled": true})),
        ("Fetch.enable", json!({"patterns": documents, "handleAuthRequests": true})),
        (
            "Target.setAutoAttach",
            json!({"autoAttach": true, "waitForDebuggerOnStart": false, "flatten": true, "filter": frames}),
        ),
    ];
    for (method, params) in commands {
        client.notify(session, method, params).await;
    }
}
