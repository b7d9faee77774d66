//! Reads a running browser's storage and tabs.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::model::{nothing, origin_of};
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
struct OfOrigin {
    stored: Stored,
    /// How many records have a value that cannot be copied.
    skipped: u32,
}

#[derive(Deserialize)]
struct OfTab {
    origin: String,
    session: Box<RawValue>,
    scroll: (f64, f64),
}

impl Jar {
    /// Reads everything. An origin that no tab shows is visited in a tab of the jar's own.
    pub async fn read(&self) -> Result<Reading, Error> {
        self.within(PATIENCE, async {
            let (mut reading, mut origins) = (Reading::default(), BTreeMap::new());
            self.read_tabs(&mut reading, &mut origins).await?;
            self.read_others(&mut reading.left_out, &mut origins).await?;
            for given in self.given().iter() {
                origins.entry(given.origin.clone()).or_insert_with(|| given.clone());
            }
            let origins = origins
                .into_values()
                .filter(|stored| !stored.is_empty())
                .take(MAX_ORIGINS)
                .collect();
            Ok(Reading { storage: Storage { cookies: self.cookies().await?, origins }, ..reading })
        })
        .await
    }

    async fn read_tabs(
        &self,
        Reading { tabs, left_out, .. }: &mut Reading,
        origins: &mut BTreeMap<String, Stored>,
    ) -> Result<(), Error> {
        let others = self.link.call("", "Target.getBrowserContexts", json!({})).await?;
        let is_default = |tab: &Open| {
            others["browserContextIds"]
                .as_array()
                .is_none_or(|ids| ids.iter().all(|id| *id != tab.context))
        };
        let (mut open, elsewhere): (Vec<_>, Vec<_>) =
            self.seen.borrow().tabs.iter().cloned().partition(is_default);
        if !elsewhere.is_empty() {
            left_out.push("the contexts that a CDP client has made; use the default one".into());
        }
        if open.len() > MAX_TABS {
            left_out.push(format!("all tabs but the first {MAX_TABS}"));
            open.truncate(MAX_TABS);
        }
        let driven = self.driven.borrow().clone();
        for Open { id, url, .. } in open {
            let mut tab =
                Tab { url, is_current: id == driven, session: nothing(), scroll: (0.0, 0.0) };
            if let Some(origin) = origin_of(&tab.url) {
                let read = self.read_tab(&id, &mut tab, origins, left_out).await;
                excuse(read, &format!("the sessionStorage of a tab at {origin}"), left_out)?;
            }
            tabs.push(tab);
            check_size(
                tabs.iter()
                    .map(|tab| tab.session.get().len())
                    .chain(origins.values().map(Stored::size)),
            )?;
        }
        Ok(())
    }

    async fn read_tab(
        &self,
        id: &str,
        tab: &mut Tab,
        origins: &mut BTreeMap<String, Stored>,
        left_out: &mut Vec<String>,
    ) -> Result<(), Error> {
        let visit = self.attach(id).await?;
        let frames = self
            .within(PAGE_PATIENCE, async { Ok(visit.call("Page.getFrameTree", json!({})).await?) })
            .await?;
        self.note_frames(&frames["frameTree"]);
        let OfTab { origin, session, scroll } =
            self.within(ORIGIN_PATIENCE, visit.ask("readTab", "null")).await?;
        // A page that failed to load has another origin than its address.
        if origin_of(&tab.url).as_ref() == Some(&origin) {
            (tab.session, tab.scroll) = (session, scroll);
            if !origins.contains_key(&origin) {
                keep(
                    self.within(ORIGIN_PATIENCE, visit.ask("readOrigin", "null")).await?,
                    origins,
                    left_out,
                );
            }
        }
        Ok(())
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

    async fn read_others(
        &self,
        left_out: &mut Vec<String>,
        origins: &mut BTreeMap<String, Stored>,
    ) -> Result<(), Error> {
        let unread: Vec<_> = self
            .seen
            .borrow()
            .origins
            .iter()
            .filter(|origin| !origins.contains_key(*origin))
            .cloned()
            .collect();
        if self.seen.borrow().has_missed_some {
            left_out.push(format!("all origins but the first {MAX_ORIGINS}"));
        }
        if unread.is_empty() {
            return Ok(());
        }
        let visit = self.own_tab().await?;
        for origin in unread {
            let read = self.within(ORIGIN_PATIENCE, async {
                visit.enter(&origin).await?;
                visit.ask("readOrigin", "null").await
            });
            if let Some(read) = excuse(read.await, &origin, left_out)? {
                keep(read, origins, left_out);
            }
            check_size(origins.values().map(Stored::size))?;
        }
        visit.close().await;
        Ok(())
    }
}

fn keep(
    OfOrigin { stored, skipped }: OfOrigin,
    origins: &mut BTreeMap<String, Stored>,
    left_out: &mut Vec<String>,
) {
    let Some(origin) = origin_of(&stored.origin) else { return };
    if skipped > 0 {
        left_out.push(format!("{origin}: {skipped} IndexedDB records that cannot be copied, such as keys that are not extractable"));
    }
    origins.insert(origin.clone(), Stored { origin, ..stored });
}

fn check_size(parts: impl Iterator<Item = usize>) -> Result<(), Error> {
    if parts.sum::<usize>() > MAX_BYTES { Err(Error::TooLarge) } else { Ok(()) }
}
