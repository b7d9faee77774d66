//! Replays a session's actions in a fresh browser, which finds each element by its locator.

use std::collections::BTreeMap;

use glovebox_browser::page::model::Action;
use glovebox_browser::page::{self, Locator};
use glovebox_store::audit::Search;
use serde_json::{Value, json};

use super::{Rerun, field};
use crate::code::Precedent;
use crate::model::security::AuditQuery;
use crate::model::{Facts, NewSession};
use crate::service::observed;
use crate::{AuthorizedSession, Error, FilePath, Steps};

/// The records of what no replay repeats, and what is said of each.
const UNREPEATED: [(&str, &str); 3] = [
    ("cdp_action", "what was done over CDP is not replayed"),
    ("control_taken", "what a person did is not replayed"),
    ("run_started", "its code is not run again; each run can be replayed by itself"),
];

impl Rerun<'_> {
    pub(super) async fn session(&mut self, id: &str) -> Result<(), Error> {
        let found = self.records("session_started", &of_session(id)).await?.pop();
        let (row, started) = found.ok_or(Error::Unknown("run or session in the audit log"))?;
        let facts: Facts = field(&self.service.recall(&row).await?["facts"])?;
        let actions = self.records("action", &of_session(id)).await?;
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
            network: Some(facts.network),
            secrets: Some(facts.secrets),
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
        let (session, total) = (self.who.session(&new.id)?, actions.len());
        self.report.id = new.id;
        for (row, _) in actions {
            if !self.step(id, &session, self.service.recall(&row).await?).await? {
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
        self.report.steps += 1;
        // It had no effect then, and its element may well exist now.
        if matches!(steps, Steps::One(_))
            && matches!(before["error"].as_str(), Some("stale_ref" | "invalid_request"))
        {
            return Ok(true);
        }
        self.bring_files(original, session, &mut steps).await?;
        let live = self.service.0.running(session).await?;
        let acted = match live
            .explain(live.pages().await?.relocate(steps.actions(), &locators).await)
            .await
        {
            Ok(()) => self.service.act(session, steps, self.request_id.clone()).await,
            Err(error) => Err(error),
        };
        let mut now = observed(&acted);
        let goes_on = now["error"].is_null() || now["error"] == before["error"];
        match acted {
            Err(error @ (Error::Ended(_) | Error::AuditUnavailable | Error::Internal(_))) => {
                return Err(error);
            }
            Err(error) if !goes_on => now["error"] = format!("{}: {error}", error.code()).into(),
            _ => {}
        }
        match before.is_null() {
            true => self.note(format!(
                "step {} was cancelled, so there is nothing to compare",
                self.report.steps
            )),
            false => self.compare(&action, &without_refs(before), &without_refs(now)),
        }
        Ok(goes_on)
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
            match self.service.0.files.read(original, &path).await {
                Ok((file, found)) => {
                    drop(self.service.write_file(session, &path, Some(found.len()), file).await?)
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

/// Refs are numbered as elements are met, so one more element would make every later line differ.
fn without_refs(mut observed: Value) -> Value {
    if let Some(Value::String(changes)) = observed.get_mut("changes") {
        let mut parts = changes.split(" [ref=e");
        let first = parts.next().unwrap_or_default();
        let rest = parts.map(|part| {
            part.trim_start_matches(|c: char| c.is_ascii_digit()).strip_prefix(']').unwrap_or(part)
        });
        *changes = std::iter::once(first).chain(rest).collect();
    }
    observed
}
