//! Replays a run. A kernel's cell comes after the cells before it, in a new kernel.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_api::code::{NewKernel, NewRun};
use glovebox_api::{Error, FilePath};
use glovebox_policy::tiers::Level;
use glovebox_runs::{BROWSER, Original, RecordedRun};
use glovebox_store::audit::Search;
use serde_json::Value;

use super::{Recorded, Replayer, field};

impl Replayer<'_> {
    pub(super) async fn replay_run(&mut self, id: &str) -> Result<(), Error> {
        let started = self.start_record("run_started", of_run(id)).await?;
        let fields = &started.fields;
        if fields["basis"].is_null() {
            return Err(Error::NotReplayable("its review refused it, so it never ran".into()));
        }
        self.record_replay(self.caller.audit().about_run(id)).await?;
        let Some(kernel_id) = fields["kernel_id"].as_str() else {
            self.check_ran_to_its_end(fields).await?;
            return self.run_again(&started, None).await;
        };

        let of_kernel = Search { kernel_id: Some(kernel_id.into()), ..Search::default() };
        if self.records("kernel_started", of_kernel.clone()).await?.is_empty() {
            return Err(Error::NotReplayable("the start of its kernel has expired".into()));
        }
        let mut cells = self.records("run_started", of_kernel).await?;
        cells.retain(|cell| cell.row.id <= started.row.id && !cell.fields["basis"].is_null());
        for cell in &cells {
            self.check_ran_to_its_end(&cell.fields).await?;
        }
        let request = NewKernel {
            session_id: None,
            language: field(&fields["language"])?,
            tier: field(&fields["tier"])?,
            memory_mb: Some(self.memory_mb(fields)?),
            min_isolation: None,
            idle_timeout_s: None,
            pause_after_s: None,
        };
        let kernel =
            self.services.kernels.create(self.caller, request, self.request_id.clone()).await?;
        let guard = self.services.kernels.guard(self.caller, &kernel.id)?;
        for cell in &cells {
            self.run_again(cell, Some(kernel.id.clone())).await?;
        }
        guard.end().await;
        Ok(())
    }

    /// A run that someone stopped would now go on, and do what they had kept it from doing.
    async fn check_ran_to_its_end(&mut self, started: &Value) -> Result<(), Error> {
        let id = started["run_id"].as_str().unwrap_or_default();
        match self.records("run_ended", of_run(id)).await?.pop() {
            Some(ended) if ended.fields["stopped"] != true => Ok(()),
            _ => self.refuse_unless_forced(format!(
                "{id} was stopped before its end, and a replay goes on to that"
            )),
        }
    }

    /// The memory that was recorded, or as much of it as the tier now has.
    fn memory_mb(&self, started: &Value) -> Result<u32, Error> {
        let level: Level = field(&started["tier"])?;
        let recorded: u32 = field(&started["basis"]["limits"]["memory_mb"])?;
        Ok(recorded.min(self.caller.rules().tiers[level as usize].memory_mb))
    }

    async fn run_again(
        &mut self,
        started: &Recorded,
        kernel_id: Option<String>,
    ) -> Result<(), Error> {
        let recorded = self.read_run(started, kernel_id).await?;
        let original = recorded.original.clone();
        let recorded_output = self.observed(&original.id).await?;
        let handle =
            Box::pin(self.services.runs.replay(self.caller, recorded, self.request_id.clone()))
                .await?;
        let run = handle.finish().await;

        for started in self.records("run_started", of_run(&run.id)).await? {
            if let Some(change) = original.compare(&started.fields["basis"])? {
                self.report.note(change);
            }
        }
        let output = self.observed(&run.id).await?;
        self.report.replay.id = run.id;
        self.report.replay.steps += 1;
        let id = &original.id;
        match recorded_output.zip(output) {
            Some((recorded, now)) => self.report.compare(id, &recorded, &now),
            None => self
                .report
                .note(format!("the end of {id} is not on record, so there is nothing to compare")),
        }
        Ok(())
    }

    async fn read_run(
        &mut self,
        started: &Recorded,
        kernel_id: Option<String>,
    ) -> Result<RecordedRun, Error> {
        let fields = &started.fields;
        let payload = self.payload(started).await?;
        let mut tools: Vec<String> = field(&payload["tools"])?;
        if tools.extract_if(.., |name| name == BROWSER).count() > 0 {
            self.report.note("it could use its session's browser, which the replay cannot");
        }
        if fields["basis"]["image"].is_null() {
            self.report.note("it ran on the host's own programs, which no image pins");
        }
        let request = NewRun {
            language: field(&fields["language"])?,
            tier: field(&fields["tier"])?,
            memory_mb: Some(self.memory_mb(fields)?),
            min_isolation: if self.force { None } else { field(&fields["basis"]["isolation"])? },
            secrets: field(&fields["secrets"])?,
            code: field(&payload["code"])?,
            stdin: field(&payload["stdin"])?,
            timeout_s: field(&payload["timeout_s"])?,
            network: field(&payload["network"])?,
            inherited_scopes: field::<Option<_>>(&payload["scopes"])?.unwrap_or_default(),
            kernel_id,
            tools,
            ..NewRun::default()
        };
        let original = Original {
            id: field(&fields["run_id"])?,
            basis: fields["basis"].clone(),
            force: self.force,
        };
        Ok(RecordedRun {
            request,
            files: self.input_files(&payload)?,
            tool: field(&fields["tool"])?,
            original,
        })
    }

    /// What a run has put out, if its end is on record.
    async fn observed(&self, id: &str) -> Result<Option<Value>, Error> {
        let Some(ended) = self.records("run_ended", of_run(id)).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(self.payload(&ended).await?["observed"].take()))
    }

    fn input_files(&mut self, payload: &Value) -> Result<Vec<(FilePath, Vec<u8>)>, Error> {
        let mut files = Vec::new();
        for (path, kept) in field::<BTreeMap<String, Value>>(&payload["files"])? {
            match kept.as_str() {
                Some(text) => files.push((
                    FilePath::parse(&path)?,
                    BASE64_STANDARD.decode(text).map_err(Error::internal)?,
                )),
                None => {
                    self.refuse_unless_forced(format!("the file {path:?} was too large to keep"))?
                }
            }
        }
        Ok(files)
    }
}

fn of_run(id: &str) -> Search {
    Search { run_id: Some(id.into()), ..Search::default() }
}
