//! Replays a session's actions in a fresh browser, which finds each element by its locator.

use std::collections::BTreeMap;
use std::time::Duration;

use glovebox_browser::page::model::Action;
use glovebox_browser::page::{self, Locator};
use glovebox_store::audit::Search;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Rerun, field};
use crate::code::Precedent;
use crate::model::security::AuditQuery;
use crate::model::{Facts, NewSession};
use crate::service::observed;
use crate::session::Live;
use crate::{AuthorizedSession, Error, FilePath, Steps};

/// How long a page that differs gets to catch up, and the most of an agent's own pause that is added.
const SETTLE: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The records of what no replay repeats, and what is said of each.
const UNREPEATED: [(&str, &str); 4] = [
    ("rolled_back", "its rollbacks are not replayed"),
    ("cdp_action", "what was done over CDP is not replayed"),
    ("control_taken", "what a person did is not replayed"),
    ("run_started", "its code is not run again; each run can be replayed by itself"),
];

impl Rerun<'_> {
    pub(super) async fn session(&mut self, id: &str) -> Result<(), Error> {
        let found = self.records("session_started", &of_session(id)).await?.pop();
        let (row, started) = found.ok_or(Error::Unknown("run or session in the audit log"))?;
        let facts: Facts = field(&self.service.recall(&row).await?["facts"])?;
        let mut actions = self.records("action", &of_session(id)).await?;
        if actions.is_empty() {
            return Err(Error::NotReplayable(
                "it has no actions; CDP commands are not replayed".into(),
            ));
        } else if actions.iter().any(|(row, _)| !row.has_payload) {
            return Err(Error::NotReplayable("the payload of an action has been erased".into()));
        }
        self.announce(json!({"session_id": id})).await?;
        for (kind, note) in UNREPEATED {
            let query = AuditQuery {
                session_id: Some(id.into()),
                r#type: Some(kind.into()),
                ..AuditQuery::default()
            };
            if self.service.has_record(self.who, query).await? {
                self.note(note);
            }
        }

        let longest = self.who.rules().limits.max_timeout_s;
        let request = NewSession {
            timeout_s: Some(facts.timeout_s.min(longest)),
            viewport: Some(facts.viewport),
            browser: Some(facts.browser),
            settings: Some(facts.settings),
            network: Some(facts.network),
            secrets: Some(facts.secrets),
            // A profile that was new then has content now.
            profile: facts.profile_version.and(facts.profile),
            profile_version: facts.profile_version,
            save_profile: facts.profile_version.map(|_| false),
            from_checkpoint: facts.from_checkpoint,
            metadata: Some([("replay_of".into(), id.into())].into_iter().collect()),
            ..NewSession::default()
        };
        let (new, _, _leash) =
            self.service.0.create(self.who, request, self.request_id.clone()).await?;
        let precedent =
            Precedent { id: id.into(), basis: started["basis"].clone(), force: self.force };
        for (_, now) in self.records("session_started", &of_session(&new.id)).await? {
            precedent.compare(&now["basis"])?.into_iter().for_each(|change| self.note(change));
        }
        let snapshots = self.records("snapshot", &of_session(id)).await?;
        actions.extend(snapshots.into_iter().filter(|(row, _)| row.has_payload));
        actions.sort_by_key(|(row, _)| row.id);
        let mut last: Timestamp = field(&started["time"])?;
        let (session, total) = (self.who.session(&new.id)?, actions.len());
        self.report.id = new.id;
        for (row, fields) in actions {
            let (payload, time) = (self.service.recall(&row).await?, field(&fields["time"])?);
            let waited = std::mem::replace(&mut last, time).duration_until(time).unsigned_abs();
            self.report.steps += 1;
            if fields["type"] == "snapshot" {
                self.look(&session, &payload["observed"], waited).await?;
            } else if !self.step(id, &session, payload).await? {
                self.note(format!(
                    "it stopped at step {} of {total}, which failed",
                    self.report.steps
                ));
                break;
            }
        }
        self.service.end(&session, self.request_id.clone()).await
    }

    /// Answers whether to go on. After a step that fails only now, the rest would act on another page.
    async fn step(
        &mut self,
        original: &str,
        session: &AuthorizedSession,
        mut payload: Value,
    ) -> Result<bool, Error> {
        let (locators, before): (BTreeMap<String, Locator>, _) =
            (field(&payload["locators"])?, payload["observed"].take());
        let action = describe(&payload["steps"], &locators);
        let mut steps = Steps::try_from(payload["steps"].take()).map_err(Error::NotReplayable)?;
        // It had no effect then, and its element may well exist now.
        if matches!(steps, Steps::One(_))
            && matches!(before["error"].as_str(), Some("stale_ref" | "invalid_request"))
        {
            return Ok(true);
        }
        self.bring_files(original, session, &mut steps).await?;
        let live = self.service.0.running(session).await?;
        let pages = live.pages().await?;
        let acted = match live.explain(pages.relocate(steps.actions(), &locators).await).await {
            Ok(()) => self.service.act(session, steps, self.request_id.clone()).await,
            Err(error) => Err(error),
        };
        let mut now = observed(&acted, pages).await;
        let goes_on = now["error"].is_null() || now["error"] == before["error"];
        match acted {
            Err(error @ (Error::Ended(_) | Error::AuditUnavailable | Error::Internal(_))) => {
                return Err(error);
            }
            Err(error) if !goes_on => now["error"] = format!("{}: {error}", error.code()).into(),
            Ok(_) if now["dialog"].is_null() => {
                now["page"] = self.settled(&live, &before["page"], now["page"].take(), SETTLE).await
            }
            _ => {}
        }
        match before.is_null() {
            true => self.note(format!(
                "step {} was cancelled, so there is nothing to compare",
                self.report.steps
            )),
            false => self.compare(&action, &before, &now),
        }
        Ok(goes_on)
    }

    /// A page gets as long to become what the agent saw as it had then.
    async fn look(
        &mut self,
        session: &AuthorizedSession,
        before: &Value,
        waited: Duration,
    ) -> Result<(), Error> {
        let live = self.service.0.running(session).await?;
        let page = self
            .settled(&live, &before["page"], read(&live).await, waited.min(MAX_WAIT) + SETTLE)
            .await;
        self.compare("snapshot", before, &json!({"url": before["url"], "page": page}));
        Ok(())
    }

    /// Reads the page again while it differs in a new way, since it may still be loading.
    async fn settled(
        &self,
        live: &Live,
        before: &Value,
        mut now: Value,
        patience: Duration,
    ) -> Value {
        let deadline = Instant::now() + patience * live.slowness;
        while before.is_string() && self.is_news(before, &now) && Instant::now() < deadline {
            sleep(SETTLE / 10).await;
            now = read(live).await;
        }
        now
    }

    /// Copies what is to be uploaded, for as long as the first session's files are kept.
    async fn bring_files(
        &mut self,
        original: &str,
        session: &AuthorizedSession,
        steps: &mut Steps,
    ) -> Result<(), Error> {
        let uploaded = |action: &mut Action| match action {
            Action::Upload { paths, .. } => paths.clone(),
            _ => Vec::new(),
        };
        let paths: Vec<_> = steps
            .actions()
            .flat_map(uploaded)
            .filter_map(|path| FilePath::parse(&path).ok())
            .collect();
        for path in paths {
            match self.service.0.file_of(original, &path).await {
                Ok((file, size)) => {
                    let request_id = self.request_id.clone();
                    self.service.write_file(session, &path, Some(size), file, request_id).await?;
                }
                Err(error @ (Error::BlobsUnavailable | Error::DatabaseUnavailable)) => {
                    return Err(error);
                }
                Err(_) => self.note(format!(
                    "the file {:?} is no longer kept (files.retention_s)",
                    path.as_str()
                )),
            }
        }
        Ok(())
    }
}

fn of_session(id: &str) -> Search {
    Search { session_id: Some(id.into()), ..Search::default() }
}

/// Such as `click button "Save"`.
fn describe(steps: &Value, locators: &BTreeMap<String, Locator>) -> String {
    let one = |step: &Value| {
        let element = step["ref"]
            .as_str()
            .map(|name| locators.get(name).map_or(page::quote(name), |found| found.label.clone()));
        let object = element.or(step["url"].as_str().map(page::quote)).unwrap_or_default();
        format!("{} {object:.200}", step["type"].as_str().unwrap_or_default()).trim_end().to_owned()
    };
    steps
        .as_array()
        .map_or_else(|| one(steps), |all| all.iter().map(one).collect::<Vec<_>>().join(", "))
}

async fn read(live: &Live) -> Value {
    let Ok(pages) = live.pages().await else { return Value::Null };
    let _ = pages.snapshot(Default::default()).await;
    json!(pages.last_seen().await)
}
