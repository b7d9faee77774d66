//! Replays a session's actions in a fresh browser, which finds each element by its locator.

use std::collections::BTreeMap;
use std::time::Duration;

use glovebox_api::page::{Action, quote};
use glovebox_api::scopes::NewScope;
use glovebox_api::{Error, FilePath, NewSession, SessionSpec, Steps};
use glovebox_browser::page::Locator;
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::archive::FileContent;
use glovebox_platform::clock;
use glovebox_runs::Original;
use glovebox_sessions::{Replayed, StoredSpec};
use glovebox_store::audit::Search;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Recorded, Replayer, field};

/// How long a page that differs gets to catch up, and the most of an agent's own pause that is added.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The kinds of record that no replay repeats, and what is said of each.
const NOT_REPLAYED: [(&str, &str); 4] = [
    ("rolled_back", "its rollbacks are not replayed"),
    ("cdp_action", "what was done over CDP is not replayed"),
    ("control_taken", "what a person did is not replayed"),
    ("run_started", "its code is not run again; each run can be replayed by itself"),
];

impl Replayer<'_> {
    pub(super) async fn replay_session(&mut self, id: &str) -> Result<(), Error> {
        let started = self.start_record("session_started", of_session(id)).await?;
        let payload = self.payload(&started).await?;
        let steps = self.read_steps(id).await?;
        self.record_replay(self.caller.audit().about_session(id)).await?;
        for (kind, note) in NOT_REPLAYED {
            let search = Search { kinds: vec![kind.into()], ..of_session(id) };
            if !self.services.audit.history(self.caller, search, 1).await?.is_empty() {
                self.report.note(note);
            }
        }

        if payload["had_storage_state"] == true {
            self.report.note("the storage_state that it started with is not kept");
        }

        let request = self.request_like(id, field::<StoredSpec>(&payload["facts"])?.into()).await?;
        let (session, _guard) = self
            .services
            .sessions
            .create_guarded(self.caller, request, self.request_id.clone())
            .await?;
        self.report.replay.id = session.id().into();
        self.compare_starts(id, &started, &payload, &session).await?;
        let mut last_time: Timestamp = field(&started.fields["time"])?;
        for step in &steps {
            let payload = self.payload(step).await?;
            if step.fields["type"] == "scope_narrowed" {
                let request = NewScope { scope: field(&payload["scope"])? };
                self.services.scoping.narrow(&session, request, self.request_id.clone()).await?;
                continue;
            }
            let time = field(&step.fields["time"])?;
            let waited =
                std::mem::replace(&mut last_time, time).duration_until(time).unsigned_abs();
            self.report.replay.steps += 1;
            if step.fields["type"] == "snapshot" {
                self.look_again(&session, &payload["observed"], waited).await?;
            } else if !self.act_again(id, &session, payload).await? {
                let number = self.report.replay.steps;
                self.report
                    .note(format!("it stopped at step {number} of {}, which failed", steps.len()));
                break;
            }
        }
        self.services.sessions.end(&session, self.request_id.clone()).await
    }

    /// The records of a session's actions, snapshots and added scopes, oldest first.
    async fn read_steps(&self, id: &str) -> Result<Vec<Recorded>, Error> {
        let mut steps = self.records("action", of_session(id)).await?;
        if steps.is_empty() {
            return Err(Error::NotReplayable(
                "it has no actions; CDP commands are not replayed".into(),
            ));
        }
        if steps.iter().any(|action| !action.row.has_payload) {
            return Err(Error::NotReplayable("the payload of an action has been erased".into()));
        }
        let narrowings = self.records("scope_narrowed", of_session(id)).await?;
        if narrowings.iter().any(|narrowing| !narrowing.row.has_payload) {
            return Err(Error::NotReplayable("the payload of a scope has been erased".into()));
        }
        steps.extend(narrowings);
        let snapshots = self.records("snapshot", of_session(id)).await?;
        steps.extend(snapshots.into_iter().filter(|snapshot| snapshot.row.has_payload));
        steps.sort_by_key(|step| step.row.id);
        Ok(steps)
    }

    /// The request for a session that starts as the recorded one did, and saves nothing.
    async fn request_like(&mut self, id: &str, spec: SessionSpec) -> Result<NewSession, Error> {
        // A profile that was new then has content now, so it is left out.
        let profile = spec.profile_version.and(spec.profile);
        let mut profile_version = spec.profile_version;
        if let Some(name) = &profile {
            let kept = self.services.profiles.versions(self.caller, name).await?;
            if !kept.iter().any(|kept| Some(kept.version) == profile_version) {
                self.refuse_unless_forced(
                    "the version of its profile is no longer kept, so the latest would be used"
                        .into(),
                )?;
                profile_version = None;
            }
        }
        Ok(NewSession {
            timeout_s: Some(spec.timeout_s.min(self.caller.rules().limits.max_timeout_s)),
            viewport: Some(spec.viewport),
            browser: Some(spec.browser),
            settings: Some(spec.settings),
            network: Some(spec.network),
            inherited_scopes: spec.scopes,
            secrets: Some(spec.secrets),
            save_profile: profile.as_ref().map(|_| false),
            profile,
            profile_version,
            from_checkpoint: spec.from_checkpoint,
            metadata: Some([("replay_of".into(), id.into())].into_iter().collect()),
            ..NewSession::default()
        })
    }

    /// Checks that the new session has the image, the limits and the profile of the recorded one.
    async fn compare_starts(
        &mut self,
        id: &str,
        started: &Recorded,
        payload: &Value,
        session: &AuthorizedSession,
    ) -> Result<(), Error> {
        let new_start = self.start_record("session_started", of_session(session.id())).await?;
        let original =
            Original { id: id.into(), basis: started.fields["basis"].clone(), force: self.force };
        if let Some(change) = original.compare(&new_start.fields["basis"])? {
            self.report.note(change);
        }
        let saved_at = &payload["profile_saved_at"];
        if !saved_at.is_null() && *saved_at != self.payload(&new_start).await?["profile_saved_at"] {
            self.refuse_unless_forced("its profile has been written since it was loaded".into())?;
        }
        Ok(())
    }

    /// Returns whether to go on. After a step that fails only now, the rest would act on another page.
    async fn act_again(
        &mut self,
        original_id: &str,
        session: &AuthorizedSession,
        mut payload: Value,
    ) -> Result<bool, Error> {
        let locators: BTreeMap<String, Locator> = field(&payload["locators"])?;
        let recorded = payload["observed"].take();
        let action = describe(&payload["steps"], &locators);
        let mut steps = Steps::try_from(payload["steps"].take()).map_err(Error::NotReplayable)?;
        // Such an action had no effect then, and its element may well exist now.
        if matches!(steps, Steps::One(_))
            && matches!(recorded["error"].as_str(), Some("stale_ref" | "invalid_request"))
        {
            return Ok(true);
        }
        self.copy_uploads(original_id, session, &mut steps).await?;
        let replayed =
            self.services.browsing.replay(session, steps, &locators, self.request_id.clone());
        let Replayed { acted, observed: mut now } = replayed.await?;
        let goes_on = now["error"].is_null() || now["error"] == recorded["error"];
        match acted {
            Err(
                error @ (Error::Ended(_)
                | Error::AuditUnavailable
                | Error::AuditPending
                | Error::Internal(_)),
            ) => return Err(error),
            Err(error) if !goes_on => now["error"] = format!("{}: {error}", error.code()).into(),
            Ok(_) if now["dialog"].is_null() => {
                now["page"] = self
                    .settled_page(session, &recorded["page"], now["page"].take(), SETTLE_TIMEOUT)
                    .await?;
            }
            _ => {}
        }
        if recorded.is_null() {
            let number = self.report.replay.steps;
            self.report
                .note(format!("step {number} was cancelled, so there is nothing to compare"));
        } else {
            self.report.compare(&action, &recorded, &now);
        }
        Ok(goes_on)
    }

    /// A page gets as long to become what the agent saw as it had then.
    async fn look_again(
        &mut self,
        session: &AuthorizedSession,
        recorded: &Value,
        waited: Duration,
    ) -> Result<(), Error> {
        let page = self.services.browsing.observe_page(session).await?;
        let page = self
            .settled_page(session, &recorded["page"], page, waited.min(MAX_WAIT) + SETTLE_TIMEOUT)
            .await?;
        self.report.compare("snapshot", recorded, &json!({"url": recorded["url"], "page": page}));
        Ok(())
    }

    /// Reads the page again while it differs in a new way, since it may still be loading.
    async fn settled_page(
        &self,
        session: &AuthorizedSession,
        recorded: &Value,
        mut page: Value,
        limit: Duration,
    ) -> Result<Value, Error> {
        let is_emulated = self.services.sessions.get(session).await?.spec.emulated;
        let deadline = Instant::now() + limit * clock::slowness(is_emulated);
        while recorded.is_string()
            && self.report.differs_anew(recorded, &page)
            && Instant::now() < deadline
        {
            sleep(SETTLE_TIMEOUT / 10).await;
            page = self.services.browsing.observe_page(session).await?;
        }
        Ok(page)
    }

    /// Copies what is to be uploaded, for as long as the first session's files are kept.
    async fn copy_uploads(
        &mut self,
        original_id: &str,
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
        let files = &self.services.files;
        for path in paths {
            match files.archive.read(original_id, &path).await {
                Ok(FileContent { bytes, size }) => {
                    files.write(session, &path, Some(size), bytes, self.request_id.clone()).await?;
                }
                Err(error @ (Error::BlobsUnavailable | Error::DatabaseUnavailable)) => {
                    return Err(error);
                }
                Err(_) => self.report.note(format!(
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

/// Names recorded actions, as in `click button "Save"`.
fn describe(steps: &Value, locators: &BTreeMap<String, Locator>) -> String {
    let describe_one = |step: &Value| {
        let label =
            |name: &str| locators.get(name).map_or(quote(name), |found| found.label.clone());
        let object =
            step["ref"].as_str().map(label).or(step["url"].as_str().map(quote)).unwrap_or_default();
        format!("{} {object:.200}", step["type"].as_str().unwrap_or_default()).trim_end().to_owned()
    };
    match steps.as_array() {
        Some(list) => list.iter().map(describe_one).collect::<Vec<_>>().join(", "),
        None => describe_one(steps),
    }
}
