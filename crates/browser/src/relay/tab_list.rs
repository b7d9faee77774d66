//! Tracks what Chromium does not report about its tabs, such as their order and which one is current.

use memchr::memmem;
use serde::{Deserialize, Serialize};

use super::envelope::CdpId;

/// No real browser has this many tabs, so further ones are not tracked.
const MAX_TABS: usize = 1000;

/// The tabs of one browser. The viewer, the agent and checkpoints all read this one list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TabList {
    /// The open tabs, oldest first.
    tabs: Vec<OpenTab>,
    /// The tab that anyone has worked in last, which viewers show.
    active: Option<CdpId>,
    /// The tab of snapshots and actions. A CDP client that works in another tab does not change it,
    /// so that an action never lands in a tab that its agent has not seen.
    selected: Option<CdpId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct OpenTab {
    id: CdpId,
    has_failed_to_load: bool,
    size: Option<TabSize>,
}

/// The size that an agent has given a tab's viewport, in CSS pixels.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TabSize {
    pub width: u32,
    pub height: u32,
}

impl OpenTab {
    fn new(id: CdpId) -> Self {
        Self { id, has_failed_to_load: false, size: None }
    }
}

impl TabList {
    pub fn active(&self) -> Option<&str> {
        self.active.as_ref().map(CdpId::as_str)
    }

    pub fn selected(&self) -> Option<&str> {
        self.selected.as_ref().map(CdpId::as_str)
    }

    /// Returns a key that sorts tabs from the oldest to the newest.
    pub fn position(&self, id: &str) -> usize {
        self.tabs.iter().position(|tab| tab.id.as_str() == id).unwrap_or(usize::MAX)
    }

    /// Returns whether the tab shows Chromium's error page, which is blank in the headless shell.
    pub fn has_failed_to_load(&self, id: &str) -> bool {
        self.tabs.get(self.position(id)).is_some_and(|tab| tab.has_failed_to_load)
    }

    /// Returns the size that an agent has given the tab, if it has.
    pub fn size(&self, id: &str) -> Option<TabSize> {
        self.tabs.get(self.position(id))?.size
    }

    pub(super) fn set_size(&mut self, id: &str, size: TabSize) {
        if let Some(tab) = self.tabs.iter_mut().find(|tab| tab.id.as_str() == id) {
            tab.size = Some(size);
        }
    }

    /// Notes that someone works in `target`, unless that is a frame or a worker. Returns whether
    /// the list has changed.
    pub(super) fn activate(&mut self, target: CdpId) -> bool {
        let is_change = self.active != Some(target) && self.contains(target);
        if is_change {
            self.active = Some(target);
        }
        is_change
    }

    /// Makes a tab the current one for everyone. Returns whether the list has changed.
    pub(super) fn select(&mut self, tab: CdpId) -> bool {
        let was_selected = self.contains(tab) && self.selected.replace(tab) == Some(tab);
        self.activate(tab) || !was_selected
    }

    /// Takes in a `Target.targetCreated` event. Returns whether the list has changed.
    pub(super) fn add(&mut self, event: &[u8]) -> bool {
        let is_page = memmem::find(event, b"\"type\":\"page\"").is_some();
        let id = CdpId::after("\"targetId\":\"", event);
        let new = id.filter(|id| is_page && !self.contains(*id) && self.tabs.len() < MAX_TABS);
        self.tabs.extend(new.map(OpenTab::new));
        new.is_some()
    }

    /// Adds the browser's first tab, which counts as the oldest however late it was opened.
    pub(super) fn add_first(&mut self, id: CdpId) {
        self.tabs.insert(0, OpenTab::new(id));
    }

    /// Takes in a `Target.targetDestroyed` event. Returns whether the list has changed.
    pub(super) fn remove(&mut self, event: &[u8]) -> bool {
        let id = CdpId::after("\"targetId\":\"", event);
        self.tabs.extract_if(.., |tab| Some(tab.id) == id).count() > 0
    }

    /// Takes in a `Page.frameNavigated` event. Returns whether the list has changed.
    pub(super) fn navigate(&mut self, event: &[u8]) -> bool {
        // A tab's top frame has the tab's id.
        let frame = CdpId::after("\"frame\":{\"id\":\"", event);
        let Some(tab) = self.tabs.iter_mut().find(|tab| Some(tab.id) == frame) else {
            return false;
        };
        let has_failed = memmem::find(event, b"\"unreachableUrl\":").is_some();
        std::mem::replace(&mut tab.has_failed_to_load, has_failed) != has_failed
    }

    fn contains(&self, id: CdpId) -> bool {
        self.tabs.iter().any(|tab| tab.id == id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(digit: char) -> CdpId {
        CdpId::parse(digit.to_string().repeat(32).as_bytes()).unwrap()
    }

    fn created(digit: char, kind: &str) -> Vec<u8> {
        format!(r#"{{"targetId":"{}","type":"{kind}"}}"#, id(digit).as_str()).into()
    }

    #[test]
    fn work_in_a_frame_or_in_another_tab_leaves_the_selected_tab_alone() {
        let mut list = TabList::default();
        list.add(&created('B', "page"));
        list.add(&created('F', "iframe"));
        list.add(&created('A', "page"));
        list.select(id('A'));
        assert!(!list.activate(id('F')));
        assert_eq!(list.active(), Some(id('A').as_str()));
        assert!(list.activate(id('B')));
        assert_eq!(list.selected(), Some(id('A').as_str()));
        assert_eq!(list.position(id('A').as_str()), 1);
    }
}
