//! The use cases of runs and kernels.

use std::time::Duration;

use glovebox_exec::Mode;
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::{self, Finding, Language, Response};
use glovebox_policy::tiers::Level;
use serde_json::json;

use super::Service;
use crate::code::{BROWSER, LiveRun, Order, Terms, Wishes};
use crate::model::code::{Kernel, NewRun, Run};
use crate::model::security::KeyScope;
use crate::{Error, FilePath, KeyHolder, RequestId, RunHandle};

/// Longer code is reviewed on a blocking thread.
const INLINE_REVIEW: usize = 2 << 10;

impl Service {
    /// Reviews code, and starts it.
    pub async fn exec(
        &self,
        who: &KeyHolder,
        request: NewRun,
        request_id: RequestId,
    ) -> Result<RunHandle, Error> {
        self.exec_with(who, request, request_id, |order| order).await
    }

    /// `amend` has the last word on what is ordered.
    pub(crate) async fn exec_with(
        &self,
        who: &KeyHolder,
        request: NewRun,
        request_id: RequestId,
        amend: impl FnOnce(Order) -> Order,
    ) -> Result<RunHandle, Error> {
        let (workshop, tenant, rules) =
            (&self.0.workshop, who.tenant_for(KeyScope::Exec)?, who.rules());
        let kernel =
            request.kernel_id.as_ref().map(|id| workshop.kernel(tenant, id)).transpose()?;
        let language =
            request.language.or(kernel.as_ref().map(|kernel| kernel.terms.recipe.language));
        let language = language
            .ok_or_else(|| Error::Invalid("language must be python, javascript or bash".into()))?;
        let code = plain(&request.code, language)?;
        let review = reviewed(language, &code).await?;
        let mut response = if review.is_empty() { Response::Note } else { rules.review };

        let mut wishes = Wishes {
            level: request.tier,
            memory_mb: request.memory_mb,
            min_isolation: request.min_isolation,
            is_operators: false,
        };
        let terms = match &kernel {
            Some(kernel) => {
                check_fits(&kernel.terms, language, &wishes)?;
                // A kernel's tier cannot change.
                if response == Response::Raise && kernel.terms.level < Level::High {
                    response = Response::Refuse;
                }
                kernel.terms.under(&rules)?
            }
            None => workshop.terms(&rules, language, &wishes)?,
        };
        let (mut timeout, mut network) = (
            terms.timeout(request.timeout_s)?,
            self.network_for(who, &terms, request.network, &request.secrets)?,
        );
        let terms = match response {
            Response::Raise if kernel.is_none() => {
                let strictest = rules.tiers[Level::High as usize];
                timeout = timeout.min(Duration::from_secs(strictest.max_timeout_s.into()));
                network = network.filter(|_| strictest.network_mb > 0);
                (wishes.level, wishes.memory_mb) =
                    (Some(Level::High), Some(terms.recipe.memory_mb.min(strictest.memory_mb)));
                workshop.terms(&rules, language, &wishes)?
            }
            _ => terms,
        };

        let session = request.session_id.map(|id| who.session(&id)).transpose()?;
        if let Some(session) = &session {
            if self.owner(&session.id).is_some() {
                let advice = "the kernel is on another node than the session; create it with that session_id";
                return Err(Error::Invalid(advice.into()));
            }
            self.catch_up(session).await?;
        }
        for name in &request.tools {
            let problem = match name.as_str() {
                BROWSER if session.is_none() => "browser needs a session_id".into(),
                BROWSER => continue,
                _ if workshop.tools.get(tenant, name).is_ok() => continue,
                _ => format!("there is no tool {name:.64}"),
            };
            return Err(Error::Invalid(format!("tools: {problem}")));
        }
        let files = request
            .files
            .into_iter()
            .map(|(path, text)| Ok((FilePath::parse(&path)?, text.into())));
        let order = amend(Order {
            secrets: request.secrets,
            call: None,
            precedent: None,
            who: who.clone(),
            mode: if kernel.is_some() { Mode::Cell } else { Mode::Once },
            stdin: request.stdin.unwrap_or_default(),
            files: files.collect::<Result<_, Error>>()?,
            tools: request.tools,
            patience: LiveRun::patience(request.wait_s)?,
            terms,
            code,
            timeout,
            network,
            review,
            kernel,
            session,
            request_id,
        });
        if response == Response::Refuse {
            self.refuse(order).await
        } else {
            self.begin(order).await
        }
    }

    /// Code that lists secrets and no network may reach their hosts.
    pub(super) fn network_for(
        &self,
        who: &KeyHolder,
        terms: &Terms,
        asked: Option<SessionRules>,
        secrets: &[String],
    ) -> Result<Option<SessionRules>, Error> {
        let allow = self.0.safe.check(&who.key.tenant, secrets, false)?;
        terms.network(asked.or(Some(SessionRules { allow, deny: Vec::new() })))
    }

    /// A run, once it has ended or `wait_s` has.
    pub async fn run(
        &self,
        who: &KeyHolder,
        id: &str,
        wait_s: Option<u32>,
        request_id: RequestId,
    ) -> Result<Run, Error> {
        let patience = LiveRun::patience(wait_s.or(Some(0)))?;
        let run = self.0.workshop.run(who.tenant_for(KeyScope::Exec)?, id)?.after(patience).await;
        let scribe = who.key.scribe(&self.0.audit, json!({"run_id": id}));
        // A job must stay visible while the log is failing. It holds its own result back meanwhile.
        scribe.draft("run_read", &request_id, json!({})).keep_or_queue().await;
        Ok(run)
    }

    /// Stops a run if it goes on, and returns it once it has ended.
    pub async fn cancel_run(
        &self,
        who: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<Run, Error> {
        let run = self.0.workshop.run(who.tenant_for(KeyScope::Exec)?, id)?;
        run.cancel();
        let scribe = who.key.scribe(&self.0.audit, json!({"run_id": id}));
        scribe.draft("run_cancelled", &request_id, json!({})).keep_or_queue().await;
        Ok(run.after(Duration::MAX).await)
    }

    /// One kernel, running or lately ended.
    pub fn kernel(&self, who: &KeyHolder, id: &str) -> Result<Kernel, Error> {
        Ok(self.0.workshop.kernel(who.tenant_for(KeyScope::Exec)?, id)?.describe())
    }

    /// The kernels that have not ended, oldest first.
    pub async fn kernels(&self, who: &KeyHolder) -> Result<Vec<Kernel>, Error> {
        let mut running = self.own_kernels(who)?;
        if let Some(fleet) = &self.0.fleet {
            running.extend(fleet.kernels(who).await);
        }
        running.sort_by_key(|kernel| kernel.created_at);
        Ok(running)
    }

    pub(crate) fn own_kernels(&self, who: &KeyHolder) -> Result<Vec<Kernel>, Error> {
        let all = self
            .0
            .workshop
            .kernels(who.tenant_for(KeyScope::Exec)?)
            .into_iter()
            .map(|kernel| kernel.describe());
        Ok(all.filter(|kernel| kernel.state != crate::model::State::Ended).collect())
    }

    /// Interrupts what a kernel is running, if anything.
    pub async fn interrupt_kernel(
        &self,
        who: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        self.0.workshop.kernel(who.tenant_for(KeyScope::Exec)?, id)?.interrupt();
        let scribe = who.key.scribe(&self.0.audit, json!({"kernel_id": id}));
        scribe.draft("kernel_interrupted", &request_id, json!({})).keep_or_queue().await;
        Ok(())
    }

    /// Ends a kernel, and waits until it is reclaimed.
    pub async fn end_kernel(
        &self,
        who: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        let kernel = self.0.workshop.kernel(who.tenant_for(KeyScope::Exec)?, id)?;
        let scribe = who.key.scribe(&self.0.audit, json!({"kernel_id": id}));
        scribe.draft("kernel_deleted", &request_id, json!({})).keep_or_queue().await;
        kernel.end().await;
        Ok(())
    }
}

/// The code as it would be had it been saved on Linux.
pub(super) fn plain(code: &str, language: Language) -> Result<String, Error> {
    match code.strip_prefix('\u{feff}').unwrap_or(code) {
        code if code.contains('\0') => {
            Err(Error::Invalid("code must not hold a NUL character".into()))
        }
        // The other two read either kind of line end by themselves.
        code if language == Language::Bash => Ok(code.replace("\r\n", "\n")),
        code => Ok(code.into()),
    }
}

pub(super) async fn reviewed(language: Language, code: &str) -> Result<Vec<Finding>, Error> {
    if code.len() <= INLINE_REVIEW {
        return Ok(review::review(language, code));
    }
    let code = code.to_owned();
    tokio::task::spawn_blocking(move || review::review(language, &code))
        .await
        .map_err(Error::internal)
}

fn check_fits(kernel: &Terms, language: Language, wishes: &Wishes) -> Result<(), Error> {
    let (recipe, have) = (&kernel.recipe, kernel.recipe.backend.describe().isolation);
    let faults = [
        (language != recipe.language, "language"),
        (wishes.level.is_some_and(|level| level != kernel.level), "tier"),
        (wishes.memory_mb.is_some_and(|megabytes| megabytes != recipe.memory_mb), "memory_mb"),
    ];
    if let Some((_, name)) = faults.iter().find(|(is_at_fault, _)| *is_at_fault) {
        return Err(Error::Invalid(format!(
            "{name} is not the kernel's, which was fixed when it was created"
        )));
    }
    wishes
        .min_isolation
        .filter(|&wanted| wanted > have)
        .map_or(Ok(()), |wanted| Err(Error::IsolationUnavailable { wanted, have }))
}
