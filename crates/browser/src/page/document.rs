//! Installs and calls the reader script in one frame's document, and gives it what only CDP can
//! find.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use futures_util::future::join_all;
use glovebox_api::page::{CallError, Error, quote};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::tabs::AttachedTab;
use super::{PagesGuard, invisible, logs, secrets};
use crate::bounded::text;
use crate::scripts;

/// The reader's modules, each after those that it needs.
const MODULES: &[&str] = &[
    include_str!("../../scripts/dom.js"),
    include_str!("../../scripts/sheets.js"),
    include_str!("../../scripts/styles.js"),
    include_str!("../../scripts/marks.js"),
    include_str!("../../scripts/colours.js"),
    include_str!("../../scripts/backdrop.js"),
    include_str!("../../scripts/placement.js"),
    include_str!("../../scripts/unseen.js"),
    include_str!("../../scripts/editors.js"),
    include_str!("../../scripts/roles.js"),
    include_str!("../../scripts/states.js"),
    include_str!("../../scripts/rows.js"),
    include_str!("../../scripts/flow.js"),
    include_str!("../../scripts/names.js"),
    include_str!("../../scripts/refs.js"),
    include_str!("../../scripts/flat.js"),
    include_str!("../../scripts/areas.js"),
    include_str!("../../scripts/markers.js"),
    include_str!("../../scripts/visibility.js"),
    include_str!("../../scripts/operable.js"),
    include_str!("../../scripts/tables.js"),
    include_str!("../../scripts/describe.js"),
    include_str!("../../scripts/tree.js"),
    include_str!("../../scripts/modal.js"),
    include_str!("../../scripts/identity.js"),
    include_str!("../../scripts/aim.js"),
    include_str!("../../scripts/arrival.js"),
    include_str!("../../scripts/lines.js"),
    include_str!("../../scripts/fields.js"),
    include_str!("../../scripts/scrolling.js"),
    include_str!("../../scripts/pictures.js"),
    include_str!("../../scripts/settle.js"),
    include_str!("../../scripts/reader.js"),
];

/// The modules as one expression, whose value is the reader.
static SOURCE: LazyLock<String> = LazyLock::new(|| {
    format!("(() => {{ \"use strict\";\n{}\nreturn reader; }})()", scripts::join(MODULES))
});

/// Listeners for these make an element operable.
const POINTER_EVENTS: [&str; 10] = [
    "drop",
    "mouseenter",
    "click",
    "contextmenu",
    "dblclick",
    "dragstart",
    "mousedown",
    "mouseup",
    "pointerdown",
    "pointerup",
];

/// The most nodes that a reader is told of at a time. The next reading goes on with the rest.
const MAX_MARKED: usize = 20_000;

const MAX_COPIED_SHEETS: usize = 100;

/// The group of remote objects that live only until the next reading.
const TEMPORARY_GROUP: &str = "glovebox-passing";

pub struct Document {
    pub tab: String,
    pub session: String,
    /// The id of the document's own frame.
    pub frame: String,
    /// The frame that holds the document, unless it is the top one.
    pub parent: Option<ParentFrame>,
    context: Value,
    /// Unlike a context's id, an object's is never reused by a later document.
    reader: Value,
    /// The document in the page's own world. Asking for the listeners of the reader's view of it
    /// corrupts that view, and crashes the page.
    node: Value,
    marked: Mutex<HashSet<i64>>,
    /// Whether the latest reading had more new nodes than its reader could be told of.
    has_unmarked_nodes: AtomicBool,
}

/// The frame element that holds a document.
#[derive(Clone)]
pub struct ParentFrame {
    pub document: Arc<Document>,
    pub reference: u64,
}

impl Document {
    pub fn has_unmarked_nodes(&self) -> bool {
        self.has_unmarked_nodes.load(Relaxed)
    }
}

impl PagesGuard<'_> {
    /// Returns the reader of a frame's present document, told of its listeners and closed shadow
    /// roots.
    pub async fn reader(
        &mut self,
        tab: &AttachedTab,
        frame: &str,
        parent: Option<ParentFrame>,
    ) -> Result<Arc<Document>, Error> {
        if let Some(known) = self.agent.documents.get(frame).cloned() {
            match self.mark_hidden_nodes(&known).await {
                Err(error) if error.is_refusal() => {}
                outcome => return outcome.map(|()| known),
            }
        }
        let document = Arc::new(self.install(tab, frame, parent).await?);
        self.agent.documents.insert(frame.into(), Arc::clone(&document));
        self.mark_hidden_nodes(&document).await.map(|()| document)
    }

    /// Returns the reader of a tab's top document, for a call that reads nothing.
    pub async fn top(&mut self, tab: &AttachedTab) -> Result<Arc<Document>, Error> {
        if let Some(known) = self.agent.documents.get(&tab.id).cloned()
            && self.call_reader(&known, "learn", json!([])).await.is_ok()
        {
            return Ok(known);
        }
        let document = Arc::new(self.install(tab, &tab.id, None).await?);
        self.agent.documents.insert(tab.id.clone(), Arc::clone(&document));
        Ok(document)
    }

    /// Calls one of the reader's methods, and returns its value.
    pub async fn call_reader(
        &self,
        document: &Document,
        method: &str,
        arguments: Value,
    ) -> Result<Value, Error> {
        let mut object = self.invoke(document, method, by_value(arguments), true).await?;
        let mut value = object.get_mut("value").map(Value::take).unwrap_or_default();
        // Invisible characters inside a secret would have kept it from being masked.
        if invisible::remove_from(&mut value) {
            secrets::mask_value(&*self.pages.typed_secrets, &mut value);
        }
        Ok(value)
    }

    /// Calls a method that returns a node, and describes that node. `None` means a stale ref.
    pub async fn node(
        &self,
        document: &Document,
        method: &str,
        argument: u64,
    ) -> Result<Option<Value>, Error> {
        let object = self.invoke(document, method, by_value(json!([argument])), false).await?;
        if object["subtype"] != "node" {
            return Ok(None);
        }
        let described = self.call(
            &document.session,
            "DOM.describeNode",
            json!({"objectId": object["objectId"]}),
        );
        Ok(described.await?.get_mut("node").map(Value::take))
    }

    async fn invoke(
        &self,
        document: &Document,
        method: &str,
        arguments: Value,
        by_value: bool,
    ) -> Result<Value, Error> {
        let params = json!({
            "objectId": document.reader,
            "functionDeclaration": format!("function (...all) {{ return this.{method}(...all) }}"),
            "arguments": arguments,
            "returnByValue": by_value,
            "awaitPromise": true,
            "objectGroup": TEMPORARY_GROUP,
        });
        result_of(self.call(&document.session, "Runtime.callFunctionOn", params).await?)
    }

    async fn install(
        &self,
        tab: &AttachedTab,
        frame: &str,
        parent: Option<ParentFrame>,
    ) -> Result<Document, Error> {
        let world = async |session: &str| {
            // A node has one object in each world, with the prototypes of the frame that first asked
            // for it. A parent is told of its frames' listeners too, so frames must not share a world.
            let params = json!({"frameId": frame, "worldName": format!("glovebox-{frame}")});
            Ok::<_, Error>(
                self.call(session, "Page.createIsolatedWorld", params).await?["executionContextId"]
                    .clone(),
            )
        };
        let mut session =
            parent.as_ref().map_or(&tab.session, |frame| &frame.document.session).clone();
        let mut context = world(&session).await;
        if context.is_err() && parent.is_some() {
            // The frame has a process of its own, which an earlier document may have had too.
            let earlier = self.agent.documents.get(frame).map(|earlier| earlier.session.clone());
            session = match earlier
                .filter(|known| self.pages.state.borrow().frame_sessions.contains_key(known))
            {
                Some(known) if known != session => known,
                _ => self.attach(&tab.id, frame).await?,
            };
            context = world(&session).await;
        }
        let context = context?;
        let object = async |expression: &str| {
            let params = json!({"expression": expression, "contextId": context});
            Ok::<_, Error>(
                result_of(self.call(&session, "Runtime.evaluate", params).await?)?["objectId"]
                    .clone(),
            )
        };
        let (reader, own) = tokio::try_join!(object(&SOURCE), object("document"))?;
        let described = self.call(&session, "DOM.describeNode", json!({"objectId": own})).await?;
        let in_main_world = json!({"backendNodeId": described["node"]["backendNodeId"]});
        let node =
            self.call(&session, "DOM.resolveNode", in_main_world).await?["object"]["objectId"]
                .clone();
        Ok(Document {
            tab: tab.id.clone(),
            session,
            frame: frame.into(),
            parent,
            context,
            reader,
            node,
            marked: Mutex::default(),
            has_unmarked_nodes: AtomicBool::new(false),
        })
    }

    /// Returns whether a document's window or any of its nodes listens for the end of a transition.
    pub async fn awaits_transitions(&self, document: &Document) -> Result<bool, Error> {
        let (of_nodes, of_window) =
            tokio::try_join!(self.listeners(document), self.window_listeners(document))?;
        let is_for_end = |listener: &Value| {
            text(&listener["type"], 32).to_ascii_lowercase().ends_with("transitionend")
        };
        Ok(list(&of_nodes["listeners"]).iter().chain(list(&of_window["listeners"])).any(is_for_end))
    }

    async fn window_listeners(&self, document: &Document) -> Result<Value, Error> {
        let Document { session, node, .. } = document;
        let params = json!({"objectId": node, "functionDeclaration": "() => window", "objectGroup": TEMPORARY_GROUP});
        let window = result_of(self.call(session, "Runtime.callFunctionOn", params).await?)?;
        let params = json!({"objectId": window["objectId"]});
        self.call(session, "DOMDebugger.getEventListeners", params).await
    }

    async fn listeners(&self, document: &Document) -> Result<Value, Error> {
        let everywhere = json!({"objectId": document.node, "depth": -1, "pierce": true});
        self.call(&document.session, "DOMDebugger.getEventListeners", everywhere).await
    }

    async fn mark_hidden_nodes(&self, document: &Document) -> Result<(), Error> {
        let Document { session, node, .. } = document;
        document.has_unmarked_nodes.store(false, Relaxed);
        self.pages
            .cdp
            .notify(session, "Runtime.releaseObjectGroup", json!({"objectGroup": TEMPORARY_GROUP}))
            .await;
        let (listeners, markup, ()) = tokio::try_join!(
            self.listeners(document),
            self.call(
                session,
                "DOM.getOuterHTML",
                json!({"objectId": node, "includeShadowDOM": true})
            ),
            self.copy_style_sheets(document),
        )?;
        let operates =
            |listener: &&Value| POINTER_EVENTS.iter().any(|kind| listener["type"] == *kind);
        let listened = list(&listeners["listeners"]).iter().filter(operates);
        self.mark_nodes(
            document,
            "learn",
            listened.filter_map(|l| l["backendNodeId"].as_i64()).collect(),
        )
        .await?;

        // Finding closed shadow roots is slow, and the markup tells cheaply whether there are any.
        if markup["outerHTML"]
            .as_str()
            .is_some_and(|html| html.contains("shadowrootmode=\"closed\""))
        {
            let all = self
                .call(session, "DOMSnapshot.captureSnapshot", json!({"computedStyles": []}))
                .await?;
            self.mark_nodes(document, "learnRoots", first_in_closed_roots(&all)).await?;
        }
        Ok(())
    }

    /// Gives the reader the style sheets from other origins, which no script may read.
    async fn copy_style_sheets(&self, document: &Document) -> Result<(), Error> {
        let urls = self.call_reader(document, "unreadSheets", json!([])).await?;
        for url in list(&urls).iter().take(MAX_COPIED_SHEETS) {
            let params = json!({"frameId": document.frame, "url": url});
            // Without a copy, the reader examines every element instead.
            let content =
                match self.call(&document.session, "Page.getResourceContent", params).await {
                    Ok(mut sheet) if sheet["base64Encoded"] == false => sheet["content"].take(),
                    Err(_) if self.has_failed_to_load(url) => json!(""),
                    _ => continue,
                };
            self.call_reader(document, "learnSheet", json!([url, content])).await?;
        }
        Ok(())
    }

    fn has_failed_to_load(&self, url: &Value) -> bool {
        let state = self.pages.state.borrow();
        let latest = state.traffic.requests().rfind(|request| *url == request.summary.url);
        latest.is_some_and(|request| request.summary.error.is_some())
    }

    /// Passes the reader those of `nodes` that it has not had yet.
    async fn mark_nodes(
        &self,
        document: &Document,
        method: &str,
        nodes: Vec<i64>,
    ) -> Result<(), Error> {
        let marked = || document.marked.lock();
        // One node can be both listened to and first in a root.
        let key = |id: i64| if method == "learn" { id } else { !id };
        let mut seen = HashSet::new();
        let is_new = |id: &i64| !marked().contains(&key(*id)) && seen.insert(*id);
        let mut new: Vec<_> = nodes.into_iter().filter(is_new).collect();
        if new.len() > MAX_MARKED {
            new.truncate(MAX_MARKED);
            document.has_unmarked_nodes.store(true, Relaxed);
        }
        if new.is_empty() {
            return Ok(());
        }
        let resolve = |id| {
            let params = json!({"backendNodeId": id, "executionContextId": document.context, "objectGroup": TEMPORARY_GROUP});
            self.call(&document.session, "DOM.resolveNode", params)
        };
        let found = join_all(new.iter().map(resolve)).await.into_iter().flatten();
        let ids = found
            .filter_map(|found| Some(json!({"objectId": found["object"]["objectId"].as_str()?})));
        self.invoke(document, method, ids.collect(), true).await?;
        let mut marked = marked();
        if marked.len() > 50 * MAX_MARKED {
            marked.clear();
        }
        marked.extend(new.into_iter().map(key));
        Ok(())
    }
}

/// Returns the nodes of a `DOMSnapshot` that are inside a closed shadow root and come first in
/// their parent.
fn first_in_closed_roots(snapshot: &Value) -> Vec<i64> {
    let closed =
        list(&snapshot["strings"]).iter().position(|string| string == "closed").map(Value::from);
    let mut found = Vec::new();
    for nodes in list(&snapshot["documents"]).iter().map(|document| &document["nodes"]) {
        let kinds = &nodes["shadowRootType"];
        let mut parents = HashSet::new();
        let inside = list(&kinds["index"]).iter().zip(list(&kinds["value"]));
        for index in inside
            .filter(|(_, kind)| Some(*kind) == closed.as_ref())
            .filter_map(|(at, _)| at.as_u64())
        {
            let index = index as usize;
            let is_pseudo = nodes["nodeName"][index]
                .as_u64()
                .is_some_and(|name| text(&snapshot["strings"][name as usize], 2).starts_with(':'));
            if !is_pseudo && parents.insert(nodes["parentIndex"][index].as_i64()) {
                found.extend(nodes["backendNodeId"][index].as_i64());
            }
        }
    }
    found
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn by_value(arguments: Value) -> Value {
    list(&arguments).iter().map(|value| json!({"value": value})).collect()
}

fn result_of(mut answer: Value) -> Result<Value, Error> {
    match answer.get("exceptionDetails") {
        Some(thrown) => Err(CallError::Refused(quote(&logs::show(&thrown["exception"]))).into()),
        None => Ok(answer.get_mut("result").map(Value::take).unwrap_or_default()),
    }
}
