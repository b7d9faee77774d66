//! Reads a running browser's storage and tabs.

mod origins;
mod sites;
mod tabs;

use serde::Deserialize;
use serde_json::{Value, json};

use self::origins::OriginReader;
pub use self::sites::NamedSite;
use super::attached::AttachedTarget;
use super::context::OriginReading;
use super::tracker::Tracker;
use super::{
    Cookie, DEFAULT_CONTEXT, Error, JsonList, SavedTab, Storage, StorageManager, TRANSFER_TIMEOUT,
    in_context, seconds_since_epoch,
};

/// A browser's storage and tabs.
#[derive(Default)]
pub struct BrowserState {
    /// The storage of the browser's default context.
    pub storage: Storage,
    /// The tabs of that context, oldest first.
    pub tabs: Vec<SavedTab>,
    /// Descriptions of what could not be read.
    pub left_out: Vec<String>,
}

/// How much of a context is read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReadScope {
    /// Only the context's cookies are read.
    Cookies,
    /// The cookies are read, and so are the origins that may have changed since they were last
    /// read. An origin that does not answer is left for a later reading, and is not reported.
    Changes,
    /// The cookies are read, and so is every origin that the context's pages have visited.
    Everything,
}

/// A frame in which an origin's storage can be read.
pub(super) struct FrameReader<'a> {
    pub attached: &'a AttachedTarget,
    pub frame: &'a str,
}

pub(super) struct CookieReading {
    pub intact: Vec<Cookie>,
    /// The cookies whose text CDP has changed. Storing one would corrupt it.
    pub damaged: Vec<Cookie>,
}

pub(super) struct ReadAnswer {
    pub reading: OriginReading,
    /// How many records have a value that cannot be copied.
    pub skipped: u32,
}

impl FrameReader<'_> {
    pub async fn read(&self, origin: &str, with_databases: bool) -> Result<ReadAnswer, Error> {
        #[derive(Deserialize)]
        struct Answer {
            origin: String,
            local: JsonList,
            databases: Option<JsonList>,
            skipped: u32,
        }
        let options = json!({"withDatabases": with_databases}).to_string();
        let answer: Answer =
            self.attached.run_script_in_frame(self.frame, "readOrigin", &options).await?;
        if answer.origin != origin {
            return Err(Error::Script("its page has moved on".into()));
        }
        let Answer { origin, local, databases, skipped } = answer;
        Ok(ReadAnswer { reading: OriginReading { origin, local, databases }, skipped })
    }
}

impl StorageManager {
    /// Reads all of the default context, with its tabs.
    pub async fn read(&self) -> Result<BrowserState, Error> {
        self.within(2 * TRANSFER_TIMEOUT, async {
            let mut reader = OriginReader::new(self, DEFAULT_CONTEXT, ReadScope::Everything);
            // A checkpoint lists all that it lacks, even what an earlier reading has reported.
            self.with_context(DEFAULT_CONTEXT, |state| state.cookies.forget_reported())?;
            reader.left_out = self.refresh_cookies(DEFAULT_CONTEXT).await?;
            let tabs = reader.read_tabs().await?;
            let left_out = reader.read_origins().await?;
            let storage = self.storage(DEFAULT_CONTEXT).unwrap_or_default();
            Ok(BrowserState { storage, tabs, left_out })
        })
        .await
    }

    /// Brings a context's [`storage`](Self::storage) up to date. Returns descriptions of what could
    /// not be read. Cancelling keeps what has been read so far.
    pub async fn refresh(&self, context: &str, scope: ReadScope) -> Result<Vec<String>, Error> {
        self.within(2 * TRANSFER_TIMEOUT, async {
            let mut left_out = self.refresh_cookies(context).await?;
            if scope != ReadScope::Cookies {
                left_out.extend(OriginReader::new(self, context, scope).read_origins().await?);
            }
            Ok(left_out)
        })
        .await
    }

    pub(super) async fn cookies(&self, context: &str) -> Result<CookieReading, Error> {
        let params = in_context(context, json!({}));
        let mut answer = self.cdp.call("", "Storage.getCookies", params).await?;
        let all = answer.get_mut("cookies").and_then(Value::as_array_mut).map(std::mem::take);
        let (damaged, intact) = all.into_iter().flatten().partition(Cookie::is_damaged);
        let unseal = |cookie| match self.seal.get() {
            Some(seal) => seal.unseal(cookie),
            None => cookie,
        };
        let parse =
            |list: Vec<Value>| list.into_iter().filter_map(Cookie::from_cdp).map(unseal).collect();
        Ok(CookieReading { intact: parse(intact), damaged: parse(damaged) })
    }

    async fn refresh_cookies(&self, context: &str) -> Result<Vec<String>, Error> {
        let began_at = self.track(Tracker::now);
        let CookieReading { intact: cookies, damaged } = self.cookies(context).await?;
        let size: usize = cookies.iter().map(Cookie::size).sum();
        let earlier: usize =
            self.with_context(context, |state| state.cookies.all().map(Cookie::size).sum())?;
        if size > earlier && !self.tracker.borrow().has_room_for(size - earlier) {
            return Err(Error::TooLarge);
        }
        self.with_context(context, |state| {
            if began_at < state.cookies_read_at {
                return Vec::new();
            }
            state.cookies_read_at = began_at;
            let update = state.cookies.update(cookies, seconds_since_epoch());
            state.revision += u64::from(update.has_changed);
            [update.left_out, state.cookies.report_damaged(damaged)].concat()
        })
    }

    /// Stores a reading, if it fits beside `reserved` bytes. Otherwise the origin stays as it was.
    pub(super) fn store_origin(
        &self,
        context: &str,
        reading: OriginReading,
        reserved: usize,
    ) -> Result<(), Error> {
        let stored = self.with_context(context, |state| state.complete(reading))?;
        let is_same =
            self.with_context(context, |state| state.origins.get(&stored.origin) == Some(&stored))?;
        if !is_same && !stored.is_empty() && !self.tracker.borrow().has_room_for(stored.size()) {
            return Err(Error::TooLarge);
        }
        self.with_context(context, |state| state.replace(stored, reserved))?
    }
}
