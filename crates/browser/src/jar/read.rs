//! Reads a running browser's storage and tabs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::model::{nothing, origin_of};
use super::visit::Visit;
use super::{
    Error, Jar, MAX_BYTES, MAX_ORIGINS, MAX_TABS, Open, PATIENCE, Storage, Stored, Tab, excuse,
};

/// A page that takes longer to answer at all has a dialog open, or a script that does not end.
const PAGE_PATIENCE: Duration = Duration::from_secs(2);
const ORIGIN_PATIENCE: Duration = Duration::from_secs(20);

/// What a browser holds.
#[derive(Default)]
pub struct Reading {
    /// Its storage.
    pub storage: Storage,
    /// The tabs of its default context, oldest first.
    pub tabs: Vec<Tab>,
    /// What could not be read, in words.
    pub left_out: Vec<String>,
}

#[derive(Deserialize)]
pub(super) struct OfOrigin {
    pub stored: Stored,
    /// How many records have a value that cannot be copied.
    skipped: u32,
}

#[derive(Deserialize)]
struct OfTab {
    origin: String,
    session: Box<RawValue>,
    scroll: (f64, f64),
}

/// One reading. An origin that is too slow or too large stays as it was given, and costs no more.
struct Reader<'a> {
    jar: &'a Jar,
    deadline: Instant,
    /// How many more bytes fit.
    room: usize,
    origins: BTreeMap<String, Stored>,
    tried: BTreeSet<String>,
    left_out: Vec<String>,
}

impl Jar {
    /// Reads everything. An origin that no tab shows is visited in a tab of the jar's own.
    pub async fn read(&self) -> Result<Reading, Error> {
        self.within(2 * PATIENCE, async {
            let given = Storage { cookies: self.cookies().await?, origins: self.given() };
            let size = serde_json::to_vec(&given).map_or(MAX_BYTES, |json| json.len());
            let mut reader = Reader {
                jar: self,
                deadline: Instant::now() + PATIENCE * self.slowness,
                room: MAX_BYTES.saturating_sub(size),
                origins: given.origins.into_iter().map(|one| (one.origin.clone(), one)).collect(),
                tried: BTreeSet::new(),
                left_out: Vec::new(),
            };
            let tabs = reader.tabs().await?;
            reader.others().await?;
            let storage =
                Storage { cookies: given.cookies, origins: reader.origins.into_values().collect() };
            Ok(Reading { storage, tabs, left_out: reader.left_out })
        })
        .await
    }

    /// A frame of its page's own site is no target, so the browser has not told of it.
    fn note_frames(&self, tree: &Value) {
        self.seen.send_modify(|seen| seen.note(tree["frame"]["url"].as_str().unwrap_or_default()));
        tree["childFrames"]
            .as_array()
            .into_iter()
            .flatten()
            .for_each(|child| self.note_frames(child));
    }
}

impl Reader<'_> {
    async fn within<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        timeout_at(self.deadline, self.jar.within(limit, work)).await.unwrap_or(Err(Error::Slow))
    }

    async fn tabs(&mut self) -> Result<Vec<Tab>, Error> {
        let others = self.jar.link.call("", "Target.getBrowserContexts", json!({})).await?;
        let is_default = |tab: &Open| {
            others["browserContextIds"]
                .as_array()
                .is_none_or(|ids| ids.iter().all(|id| *id != tab.context))
        };
        let (mut open, elsewhere): (Vec<_>, Vec<_>) =
            self.jar.seen.borrow().tabs.iter().cloned().partition(is_default);
        if !elsewhere.is_empty() {
            self.left_out
                .push("the contexts that a CDP client has made; use the default one".into());
        }
        if open.len() > MAX_TABS {
            self.left_out.push(format!("all tabs but the first {MAX_TABS}"));
            open.truncate(MAX_TABS);
        }
        let (driven, mut tabs) = (self.jar.driven.borrow().clone(), Vec::new());
        for Open { id, url, .. } in open {
            let mut tab =
                Tab { url, is_current: id == driven, session: nothing(), scroll: (0.0, 0.0) };
            if let Some(origin) = origin_of(&tab.url) {
                let (read, what) = (
                    self.tab(&id, &mut tab).await,
                    format!("the sessionStorage of a tab at {origin}"),
                );
                excuse(read, &what, &mut self.left_out)?;
            }
            tabs.push(tab);
        }
        Ok(tabs)
    }

    async fn tab(&mut self, id: &str, tab: &mut Tab) -> Result<(), Error> {
        let visit = self.jar.attach(id).await?;
        let frames = async { Ok(visit.call("Page.getFrameTree", json!({})).await?) };
        self.jar.note_frames(&self.within(PAGE_PATIENCE, frames).await?["frameTree"]);
        let OfTab { origin, session, scroll } =
            self.within(ORIGIN_PATIENCE, visit.ask("readTab", "null")).await?;
        // A page that failed to load has another origin than its address.
        if origin_of(&tab.url).as_ref() == Some(&origin) {
            self.origin(origin, &visit, false).await?;
            self.room = self.room.checked_sub(session.get().len()).ok_or(Error::TooLarge)?;
            (tab.session, tab.scroll) = (session, scroll);
        }
        Ok(())
    }

    async fn others(&mut self) -> Result<(), Error> {
        let unread: Vec<_> =
            self.jar.seen.borrow().origins.difference(&self.tried).cloned().collect();
        if self.jar.seen.borrow().has_missed_some {
            self.left_out.push(format!("all origins but the first {MAX_ORIGINS}"));
        }
        if unread.is_empty() {
            return Ok(());
        }
        let what = "the origins that no tab shows";
        if let Some(visit) = excuse(self.jar.own_tab().await, what, &mut self.left_out)? {
            for origin in unread {
                self.origin(origin, &visit, true).await?;
            }
            visit.close().await;
        }
        Ok(())
    }

    async fn origin(
        &mut self,
        origin: String,
        visit: &Visit<'_>,
        enters: bool,
    ) -> Result<(), Error> {
        if !self.tried.insert(origin.clone()) {
            return Ok(());
        }
        let read = async {
            if enters {
                visit.enter(&origin).await?;
            }
            visit.ask("readOrigin", "null").await
        };
        let kept =
            self.within(ORIGIN_PATIENCE, read).await.and_then(|read| self.keep(&origin, read));
        excuse(kept, &origin, &mut self.left_out).map(drop)
    }

    fn keep(&mut self, origin: &str, OfOrigin { stored, skipped }: OfOrigin) -> Result<(), Error> {
        if stored.origin != origin {
            return Err(Error::Script("its page has moved on".into()));
        }
        if skipped > 0 {
            self.left_out.push(format!("{origin}: {skipped} IndexedDB records that cannot be copied, such as keys that are not extractable"));
        }
        let freed = self.origins.get(origin).map(Stored::size);
        if stored.is_empty() {
            self.room += self.origins.remove(origin).and(freed).unwrap_or(0);
        } else if freed.is_none() && self.origins.len() >= MAX_ORIGINS {
            return Err(Error::TooLarge);
        } else {
            self.room = (self.room + freed.unwrap_or(0))
                .checked_sub(stored.size())
                .ok_or(Error::TooLarge)?;
            self.origins.insert(origin.into(), stored);
        }
        Ok(())
    }
}
