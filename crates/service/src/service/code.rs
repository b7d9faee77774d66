//! The use cases of runs, kernels and tools.

use std::time::Duration;

use glovebox_exec::Mode;
use glovebox_exec::tools::{Audit, Declaration, Tool};
use glovebox_policy::review::{self, Finding, Language, Response};
use glovebox_policy::tiers::Level;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::fs::File;
use tokio::io::AsyncRead;

use super::Service;
use crate::code::{BROWSER, LiveRun, Order, Terms, Wishes};
use crate::files::Place;
use crate::model::FileEntry;
use crate::model::code::{Called, ErrorType, Kernel, NewRun, Run};
use crate::{Error, FilePath, KeyHolder, RequestId, RunHandle};

/// Longer code is reviewed on a blocking thread.
const INLINE_REVIEW: usize = 2 << 10;

/// Proof that the caller may use the files of a run or a kernel.
pub struct Folder(String);

impl Service {
    /// Reviews code, and starts it.
    pub async fn exec(
        &self,
        who: &KeyHolder,
        request: NewRun,
        request_id: RequestId,
    ) -> Result<RunHandle, Error> {
        let workshop = &self.0.workshop;
        let kernel =
            request.kernel_id.as_ref().map(|id| workshop.kernel(&who.tenant, id)).transpose()?;
        let language =
            request.language.or(kernel.as_ref().map(|kernel| kernel.terms.recipe.language));
        let language = language
            .ok_or_else(|| Error::Invalid("language must be python, javascript or bash".into()))?;
        let code = plain(&request.code, language)?;
        let review = reviewed(language, &code).await?;
        let mut response =
            if review.is_empty() { Response::Note } else { workshop.settings.review };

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
                kernel.terms.clone()
            }
            None => workshop.terms(language, &wishes)?,
        };
        let (mut timeout, mut network) =
            (terms.timeout(request.timeout_s)?, terms.network(request.network)?);
        let terms = match response {
            Response::Raise if kernel.is_none() => {
                let strictest = workshop.settings.tiers[Level::High as usize];
                timeout = timeout.min(Duration::from_secs(strictest.max_timeout_s.into()));
                network = network.filter(|_| strictest.network_mb > 0);
                (wishes.level, wishes.memory_mb) =
                    (Some(Level::High), Some(terms.recipe.memory_mb.min(strictest.memory_mb)));
                workshop.terms(language, &wishes)?
            }
            _ => terms,
        };

        let session = request.session_id.map(|id| who.session(&id));
        if let Some(session) = &session {
            self.catch_up(session).await?;
        }
        for name in &request.tools {
            let problem = match name.as_str() {
                BROWSER if session.is_none() => "browser needs a session_id".into(),
                BROWSER => continue,
                _ if workshop.tools.get(&who.tenant, name).is_ok() => continue,
                _ => format!("there is no tool {name:.64}"),
            };
            return Err(Error::Invalid(format!("tools: {problem}")));
        }
        let files =
            request.files.into_iter().map(|(path, text)| Ok((FilePath::parse(&path)?, text)));
        let order = Order {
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
        };
        if response == Response::Refuse {
            Ok(self.refuse(order).await)
        } else {
            self.begin(order).await
        }
    }

    /// A run, once it has ended or `wait_s` has.
    pub async fn run(&self, who: &KeyHolder, id: &str, wait_s: Option<u32>) -> Result<Run, Error> {
        let patience = LiveRun::patience(wait_s.or(Some(0)))?;
        Ok(self.0.workshop.run(&who.tenant, id)?.after(patience).await)
    }

    /// Stops a run if it goes on, and returns it once it has ended.
    pub async fn cancel_run(&self, who: &KeyHolder, id: &str) -> Result<Run, Error> {
        let run = self.0.workshop.run(&who.tenant, id)?;
        run.cancel();
        Ok(run.after(Duration::MAX).await)
    }

    /// One kernel, running or lately ended.
    pub fn kernel(&self, who: &KeyHolder, id: &str) -> Result<Kernel, Error> {
        Ok(self.0.workshop.kernel(&who.tenant, id)?.describe())
    }

    /// The kernels that run, oldest first.
    pub fn kernels(&self, who: &KeyHolder) -> Vec<Kernel> {
        let all = self.0.workshop.kernels(&who.tenant).into_iter().map(|kernel| kernel.describe());
        let mut running: Vec<_> =
            all.filter(|kernel| kernel.state == crate::model::State::Running).collect();
        running.sort_by_key(|kernel| kernel.created_at);
        running
    }

    /// Interrupts what a kernel is running, if anything.
    pub fn interrupt_kernel(&self, who: &KeyHolder, id: &str) -> Result<(), Error> {
        self.0.workshop.kernel(&who.tenant, id).map(|kernel| kernel.interrupt())
    }

    /// Ends a kernel, and waits until it is reclaimed.
    pub async fn end_kernel(&self, who: &KeyHolder, id: &str) -> Result<(), Error> {
        self.0.workshop.kernel(&who.tenant, id)?.end().await;
        Ok(())
    }

    /// The folder of a run that had neither a session nor a kernel.
    pub fn run_folder(&self, who: &KeyHolder, id: &str) -> Result<Folder, Error> {
        Ok(Folder(self.0.workshop.run(&who.tenant, id)?.id.clone()))
    }

    /// The folder of a kernel.
    pub fn kernel_folder(&self, who: &KeyHolder, id: &str) -> Result<Folder, Error> {
        Ok(Folder(self.0.workshop.kernel(&who.tenant, id)?.id.clone()))
    }

    /// The files of a folder.
    pub async fn files_in(&self, folder: &Folder) -> Result<Vec<FileEntry>, Error> {
        self.0.files.list(&folder.0).await
    }

    /// One of them, and its size.
    pub async fn read_from(&self, folder: &Folder, path: &FilePath) -> Result<(File, u64), Error> {
        self.0.files.read(&folder.0, path).await.map(|(file, found)| (file, found.len()))
    }

    /// Stores a file. `size` is what the sender has promised.
    pub async fn write_into(
        &self,
        folder: &Folder,
        path: &FilePath,
        size: Option<u64>,
        content: impl AsyncRead + Unpin,
    ) -> Result<FileEntry, Error> {
        self.0.files.write(&folder.0, Place::Exactly(path), size, content).await
    }

    /// Deletes a file, if there is one.
    pub async fn remove_from(&self, folder: &Folder, path: &FilePath) -> Result<(), Error> {
        self.0.files.remove(&folder.0, path).await
    }

    /// The tools, by name.
    pub fn tools(&self, who: &KeyHolder) -> Vec<Declaration> {
        self.0.workshop.tools.list(&who.tenant)
    }

    /// One tool.
    pub fn tool(&self, who: &KeyHolder, name: &str) -> Result<Declaration, Error> {
        Ok(self.0.workshop.tools.get(&who.tenant, name)?.0.declaration.clone())
    }

    /// Declares a tool, instead of any of that name, if it could be called.
    pub async fn put_tool(&self, who: &KeyHolder, declaration: Declaration) -> Result<(), Error> {
        let tool = tokio::task::spawn_blocking(|| Tool::new(declaration))
            .await
            .map_err(Error::internal)?;
        let tool = tool.map_err(Error::Invalid)?;
        self.order_for(who, &tool.declaration, false, RequestId::random())?;
        self.0.workshop.tools.put(&who.tenant, tool).await
    }

    /// Deletes a tool, if there is one.
    pub async fn remove_tool(&self, who: &KeyHolder, name: &str) -> Result<(), Error> {
        self.0.workshop.tools.remove(&who.tenant, name).await
    }

    /// Checks the arguments, and runs a tool's handler in its tier.
    pub async fn call_tool(
        &self,
        who: &KeyHolder,
        name: &str,
        arguments: Value,
        request_id: RequestId,
    ) -> Result<Called, Error> {
        let (tool, is_operators) = self.0.workshop.tools.get(&who.tenant, name)?;
        let order = self.order_for(who, &tool.declaration, is_operators, request_id.clone())?;
        let (audit, language) = (tool.declaration.audit, tool.declaration.handler.language);
        let check = move || tool.check(&arguments).map(|()| arguments.to_string());
        let stdin = tokio::task::spawn_blocking(check)
            .await
            .map_err(Error::internal)?
            .map_err(Error::Invalid)?;
        let (arguments_sha256, arguments) = (
            hex::encode(Sha256::digest(&stdin)),
            (audit == Audit::Arguments).then(|| stdin.clone()),
        );

        let mut run = self.begin(Order { stdin, ..order }).await?.finish().await;
        let result = match language {
            _ if !run.outcome.success => Some(Value::Null),
            Language::Bash => serde_json::from_str(&run.stdout).ok(),
            _ if run.cut.results > 0 => None,
            _ => run.results.pop().and_then(|mut last| last.remove("application/json")),
        };
        if result.is_none() {
            (run.outcome.success, run.outcome.error_type) =
                (false, Some(ErrorType::ExecutionError));
            run.outcome.detail = Some("its handler gave no JSON, or too much".into());
        }
        let success = run.outcome.success;
        tracing::info!(%request_id, tool = name, run = run.id, success, arguments_sha256, arguments, "tool called");
        Ok(Called { result: result.unwrap_or_default(), run })
    }

    fn order_for(
        &self,
        who: &KeyHolder,
        tool: &Declaration,
        is_operators: bool,
        request_id: RequestId,
    ) -> Result<Order, Error> {
        let wishes =
            Wishes { level: tool.tier.or(Some(Level::High)), is_operators, ..Wishes::default() };
        let terms = self.0.workshop.terms(tool.handler.language, &wishes)?;
        let (stdin, review, kernel, session, files, tools, patience) = Default::default();
        Ok(Order {
            who: who.clone(),
            mode: Mode::Tool,
            code: plain(&tool.handler.code, tool.handler.language)?,
            timeout: terms.timeout(tool.timeout_s)?,
            network: terms.network(tool.network.clone())?,
            terms,
            stdin,
            review,
            kernel,
            session,
            files,
            tools,
            patience,
            request_id,
        })
    }
}

impl Called {
    /// Why the call failed, if it did.
    pub fn failure(&self) -> Option<String> {
        let Run { outcome, error, .. } = &self.run;
        let thrown = error.as_ref().map(|error| format!("{}: {:.2000}", error.name, error.value));
        let words: Vec<_> =
            [outcome.detail.clone(), outcome.rule.clone(), thrown].into_iter().flatten().collect();
        (!outcome.success).then(|| words.join("; "))
    }
}

/// The code as it would be had it been saved on Linux.
fn plain(code: &str, language: Language) -> Result<String, Error> {
    match code.strip_prefix('\u{feff}').unwrap_or(code) {
        code if code.contains('\0') => {
            Err(Error::Invalid("code must not hold a NUL character".into()))
        }
        // The other two read either kind of line end by themselves.
        code if language == Language::Bash => Ok(code.replace("\r\n", "\n")),
        code => Ok(code.into()),
    }
}

async fn reviewed(language: Language, code: &str) -> Result<Vec<Finding>, Error> {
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
