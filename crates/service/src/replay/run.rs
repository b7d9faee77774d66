//! Replays a run. A kernel's cell comes after the cells before it, in a new kernel.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use glovebox_exec::Mode;
use glovebox_store::audit::{RecordRow, Search};
use serde_json::{Value, json};

use super::{Rerun, field};
use crate::code::{BROWSER, Call, LiveKernel, Order, Precedent};
use crate::model::code::{NewKernel, NewRun};
use crate::{Error, FilePath};

/// Ends a kernel when dropped.
struct Borrowed(Arc<LiveKernel>);

impl Drop for Borrowed {
    fn drop(&mut self) {
        self.0.mark_ended();
    }
}

impl Rerun<'_> {
    pub(super) async fn run(&mut self, id: &str) -> Result<(), Error> {
        let found = self.records("run_started", &of_run(id)).await?.pop();
        let (row, fields) = found.ok_or(Error::Unknown("run or session in the audit log"))?;
        if fields["basis"].is_null() {
            return Err(Error::NotReplayable("its review refused it, so it never ran".into()));
        }
        self.announce(json!({"run_id": id})).await?;
        let Some(kernel_id) = fields["kernel_id"].as_str() else {
            self.check_ran_out(&fields).await?;
            return self.cell(&row, &fields, None).await;
        };

        let of_kernel = Search { kernel_id: Some(kernel_id.into()), ..Search::default() };
        if self.records("kernel_started", &of_kernel).await?.is_empty() {
            return Err(Error::NotReplayable("the start of its kernel has expired".into()));
        }
        let mut cells = self.records("run_started", &of_kernel).await?;
        cells.retain(|(earlier, fields)| earlier.id <= row.id && !fields["basis"].is_null());
        for (_, fields) in &cells {
            self.check_ran_out(fields).await?;
        }
        let request = NewKernel {
            session_id: None,
            language: field(&fields["language"])?,
            tier: field(&fields["tier"])?,
            memory_mb: self.memory_mb(&fields)?,
            min_isolation: None,
            idle_timeout_s: None,
            pause_after_s: None,
        };
        let new = self.service.create_kernel(self.who, request, self.request_id.clone()).await?;
        let kernel = Borrowed(self.service.0.workshop.kernel(&self.who.key.tenant.name, &new.id)?);
        for (cell, fields) in &cells {
            self.cell(cell, fields, Some(new.id.clone())).await?;
        }
        kernel.0.end().await;
        Ok(())
    }

    /// A run that someone stopped would now go on, and do what they had kept it from doing.
    async fn check_ran_out(&mut self, started: &Value) -> Result<(), Error> {
        let id = started["run_id"].as_str().unwrap_or_default();
        let ended = self.records("run_ended", &of_run(id)).await?.pop();
        let problem = format!("{id} was stopped before its end, and a replay goes on to that");
        match ended {
            Some((_, fields)) if fields["stopped"] != true => {}
            _ if self.force => self.note(problem),
            _ => return Err(Error::NotReplayable(format!("{problem}; force it to go ahead"))),
        }
        Ok(())
    }

    /// What was recorded, or as much of it as the tier now has.
    fn memory_mb(&self, fields: &Value) -> Result<Option<u32>, Error> {
        let level: glovebox_policy::tiers::Level = field(&fields["tier"])?;
        let recorded: u32 = field(&fields["basis"]["limits"]["memory_mb"])?;
        Ok(Some(recorded.min(self.who.rules().tiers[level as usize].memory_mb)))
    }

    async fn cell(
        &mut self,
        row: &RecordRow,
        fields: &Value,
        kernel_id: Option<String>,
    ) -> Result<(), Error> {
        let (id, payload): (String, _) =
            (field(&fields["run_id"])?, self.service.recall(row).await?);
        let before = self.observed(&id).await?;
        let mut tools: Vec<String> = field(&payload["tools"])?;
        if tools.extract_if(.., |name| name == BROWSER).count() > 0 {
            self.note("it could use its session's browser, which the replay cannot");
        }
        if fields["basis"]["image"].is_null() {
            self.note("it ran on the host's own programs, which no image pins");
        }
        let request = NewRun {
            language: field(&fields["language"])?,
            tier: field(&fields["tier"])?,
            memory_mb: self.memory_mb(fields)?,
            min_isolation: if self.force { None } else { field(&fields["basis"]["isolation"])? },
            secrets: field(&fields["secrets"])?,
            code: field(&payload["code"])?,
            stdin: field(&payload["stdin"])?,
            timeout_s: field(&payload["timeout_s"])?,
            network: field(&payload["network"])?,
            kernel_id,
            tools,
            ..NewRun::default()
        };
        let (files, tool): (_, Option<String>) = (self.inputs(&payload)?, field(&fields["tool"])?);
        let precedent =
            || Precedent { id: id.clone(), basis: fields["basis"].clone(), force: self.force };
        let amend = |order: Order| Order {
            mode: if tool.is_some() { Mode::Tool } else { order.mode },
            call: tool.map(|tool| Call { tool, is_kept: true }),
            precedent: Some(precedent()),
            files,
            ..order
        };
        let handle = self.service.exec_with(self.who, request, self.request_id.clone(), amend);
        let (run, precedent) = (Box::pin(handle).await?.finish().await, precedent());

        for (_, now) in self.records("run_started", &of_run(&run.id)).await? {
            precedent.compare(&now["basis"])?.into_iter().for_each(|change| self.note(change));
        }
        let now = self.observed(&run.id).await?;
        (self.report.id, self.report.steps) = (run.id, self.report.steps + 1);
        match (before, now) {
            (Some(before), Some(now)) => self.compare(&id, &before, &now),
            _ => self
                .note(format!("the end of {id} is not on record, so there is nothing to compare")),
        }
        Ok(())
    }

    async fn observed(&self, id: &str) -> Result<Option<Value>, Error> {
        let Some((row, _)) = self.records("run_ended", &of_run(id)).await?.pop() else {
            return Ok(None);
        };
        Ok(Some(self.service.recall(&row).await?["observed"].take()))
    }

    fn inputs(&mut self, payload: &Value) -> Result<Vec<(FilePath, Vec<u8>)>, Error> {
        let mut files = Vec::new();
        for (path, kept) in field::<BTreeMap<String, Value>>(&payload["files"])? {
            let missing = format!("the file {path:?} was too large to keep");
            match kept.as_str() {
                Some(text) => files.push((
                    FilePath::parse(&path)?,
                    BASE64_STANDARD.decode(text).map_err(Error::internal)?,
                )),
                None if self.force => self.note(missing),
                None => {
                    return Err(Error::NotReplayable(format!("{missing}; force it to go ahead")));
                }
            }
        }
        Ok(files)
    }
}

fn of_run(id: &str) -> Search {
    Search { run_id: Some(id.into()), ..Search::default() }
}
