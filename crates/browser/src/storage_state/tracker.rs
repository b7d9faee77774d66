//! Follows a browser's events, to know its tabs, its frames and the origins that they visit.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;

use super::context::ContextState;
use super::{Cookie, DEFAULT_CONTEXT, MAX_BYTES, MAX_TABS};
use crate::bounded::text;
use crate::cdp::Event;

/// The most tabs, and the most frames in processes of their own, that are tracked.
const MAX_TARGETS: usize = 10 * MAX_TABS;

const MAX_URL: usize = 64 << 10;

/// The most bytes that are held for all contexts together. What they share counts once.
const MAX_TOTAL_BYTES: usize = 4 * MAX_BYTES;

pub struct Tracker {
    /// The tabs of every context, oldest first.
    pub tabs: Vec<Target>,
    /// The frames that are targets of their own, because they are of another site than their page.
    pub frames: Vec<Target>,
    /// The default context, and those that storage was loaded into. Others are not tracked.
    pub contexts: HashMap<String, ContextState>,
    /// Chromium's id of the default context.
    pub default_id: Option<String>,
    /// The ids of the other contexts that existed when tracking began.
    pub earlier_ids: HashSet<String>,
    clock: u64,
}

#[derive(Clone)]
pub struct Target {
    pub id: String,
    pub url: String,
    pub context: String,
    /// The CDP session in which the target is read. It stays attached, to receive changes to
    /// IndexedDB.
    pub session: Arc<OnceCell<String>>,
}

impl Tracker {
    pub fn new() -> Self {
        Self {
            tabs: Vec::new(),
            frames: Vec::new(),
            contexts: HashMap::from([(DEFAULT_CONTEXT.into(), ContextState::default())]),
            default_id: None,
            earlier_ids: HashSet::new(),
            clock: 0,
        }
    }

    /// Returns a moment that is later than all before it.
    pub fn now(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    pub fn on_event(&mut self, Event { method, params, session }: &Event) {
        match method.as_str() {
            "Target.targetCreated" => {
                self.add_target(&params["targetInfo"]);
                self.update_target(&params["targetInfo"]);
            }
            "Target.targetInfoChanged" => self.update_target(&params["targetInfo"]),
            "Target.targetDestroyed" => {
                self.tabs.retain(|tab| params["targetId"] != tab.id);
                self.frames.retain(|frame| params["targetId"] != frame.id);
            }
            // Chromium sends this after every transaction that has written something.
            "Storage.indexedDBListUpdated" => {
                self.record_database_change(&text(&params["origin"], 300), session);
            }
            _ => {}
        }
    }

    /// Records that a frame in the target with this id shows `url`.
    pub fn record_frame(&mut self, target: &str, url: &str) {
        let now = self.now();
        let target = self.tabs.iter().chain(&self.frames).find(|other| other.id == target);
        if let Some(context) = target.and_then(|target| self.contexts.get_mut(&target.context)) {
            context.record_visit(url, now);
        }
    }

    /// Forgets the cookies that a client has cleared: those of the `context` that its command
    /// named, or else of the context of its `target`, or else of the default context.
    pub fn clear_cookies(&mut self, context: Option<&str>, target: Option<&str>) {
        let now = self.now();
        let target = self.tabs.iter().chain(&self.frames).find(|one| Some(&*one.id) == target);
        let context = match context {
            Some(id) if self.default_id.as_deref() != Some(id) => id,
            Some(_) => DEFAULT_CONTEXT,
            None => target.map_or(DEFAULT_CONTEXT, |target| &target.context),
        };
        if let Some(state) = self.contexts.get_mut(context) {
            state.cookies.clear();
            state.cookies_read_at = now;
            state.revision += 1;
        }
    }

    /// Returns whether `more` bytes can be held beside what all contexts hold now.
    pub fn has_room_for(&self, more: usize) -> bool {
        let mut lists = HashMap::new();
        let mut total = more;
        for context in self.contexts.values() {
            total += context.cookies.all().map(Cookie::size).sum::<usize>();
            let all = context.origins.values().flat_map(|one| [&one.local, &one.databases]);
            lists.extend(all.map(|list| (list.get().as_ptr(), list.get().len())));
        }
        total + lists.values().sum::<usize>() <= MAX_TOTAL_BYTES
    }

    fn add_target(&mut self, info: &Value) {
        let context = self.context_of(info);
        let list = match info["type"].as_str() {
            Some("page") => &mut self.tabs,
            Some("iframe") => &mut self.frames,
            _ => return,
        };
        let id = text(&info["targetId"], 128);
        if list.len() < MAX_TARGETS && list.iter().all(|other| other.id != id) {
            list.push(Target { id, url: String::new(), context, session: Arc::default() });
        }
    }

    fn update_target(&mut self, info: &Value) {
        let url = text(&info["url"], MAX_URL);
        let context = self.context_of(info);
        let now = self.now();
        if let Some(context) = self.contexts.get_mut(&context) {
            context.record_visit(&url, now);
        }
        let mut targets = self.tabs.iter_mut().chain(&mut self.frames);
        if let Some(target) = targets.find(|target| info["targetId"] == target.id) {
            target.url = url;
        }
    }

    /// An older Chromium does not name its default context, which is then that of its first tab.
    fn context_of(&mut self, info: &Value) -> String {
        let id = text(&info["browserContextId"], 128);
        if self.default_id.is_none() && info["type"] == "page" && !self.earlier_ids.contains(&id) {
            self.default_id = Some(id.clone());
        }
        if self.default_id.as_ref() == Some(&id) { DEFAULT_CONTEXT.into() } else { id }
    }

    fn record_database_change(&mut self, origin: &str, session: &str) {
        let now = self.now();
        let visits = self.contexts.values_mut().filter_map(|one| one.visited.get_mut(origin));
        for visited in visits.filter(|visited| visited.watcher.as_deref() == Some(session)) {
            visited.databases_changed_at = now;
        }
    }
}
