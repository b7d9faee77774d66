//! Turns requests into runs, and looks runs up.

mod documents;
mod review;
mod tool_calls;

use std::sync::Arc;
use std::time::Duration;

use glovebox_api::code::{NewRun, Run};
use glovebox_api::scopes::{self, ScopeRequest};
use glovebox_api::security::KeyScope;
use glovebox_api::{Error, FilePath, RequestId, SessionSpec};
use glovebox_platform::access::{AuthorizedSession, KeyHolder};
use glovebox_platform::audit::Record;
use glovebox_platform::clock;
use glovebox_platform::secrets::SecretUser;
use glovebox_policy::Isolation;
use glovebox_policy::network::{Pattern, SessionRules};
use glovebox_policy::review::ReviewAction;
use glovebox_policy::scope::Scope;
use glovebox_policy::tiers::Level;

use self::review::{find_risks, normalize};
use crate::environment::{Environment, EnvironmentRequest};
use crate::files::RunFiles;
use crate::handle::{RunHandle, RunState, check_wait};
use crate::host_calls::BROWSER;
use crate::kernels::Kernels;
use crate::scopes::RunScopes;
use crate::services::RunServices;
use crate::spec::{Original, PageUse, RunSpec, ToolCall};
use crate::tools::Tools;
use crate::{page, task};

/// Starts runs, and finds them again.
#[derive(Clone)]
pub struct Runs {
    services: Arc<RunServices>,
    kernels: Kernels,
    tools: Arc<Tools>,
}

/// A run as the audit log has it.
pub struct RecordedRun {
    /// The request that would start the same run.
    pub request: NewRun,
    /// The run's input files, which need not be text.
    pub files: Vec<(FilePath, Vec<u8>)>,
    /// The name of the tool whose handler the code was, if it was one.
    pub tool: Option<String>,
    /// What the run ran on.
    pub original: Original,
}

impl Runs {
    /// Every run's task uses `services`.
    pub fn new(services: Arc<RunServices>, kernels: Kernels, tools: Arc<Tools>) -> Self {
        Self { services, kernels, tools }
    }

    /// Reviews code, and starts it.
    pub async fn start(
        &self,
        caller: &KeyHolder,
        request: NewRun,
        request_id: RequestId,
    ) -> Result<RunHandle, Error> {
        let spec = self.resolve(caller, request, request_id).await?;
        self.apply_review(spec).await
    }

    /// Runs recorded code again, under the present policy.
    pub async fn replay(
        &self,
        caller: &KeyHolder,
        recorded: RecordedRun,
        request_id: RequestId,
    ) -> Result<RunHandle, Error> {
        let RecordedRun { request, files, tool, original } = recorded;
        let spec = self.resolve(caller, request, request_id).await?;
        let tool = tool.map(|name| ToolCall { name, keeps_payloads: true });
        self.apply_review(RunSpec { files, tool, original: Some(original), ..spec }).await
    }

    /// Has `run` work in a session, within that session's options. It gets the secrets that code can use,
    /// and reaches their hosts only where the session may.
    pub fn within_session(
        &self,
        session: &AuthorizedSession,
        spec: SessionSpec,
        min_isolation: Option<Isolation>,
        mut run: NewRun,
    ) -> NewRun {
        let mut hosts = Vec::new();
        for name in spec.secrets {
            // A typed secret is for a browser alone.
            let checked = self.services.secrets.check(
                &session.key().tenant,
                std::slice::from_ref(&name),
                SecretUser::Code,
            );
            if let Ok(own_hosts) = checked {
                hosts.extend(own_hosts);
                run.secrets.push(name);
            }
        }
        run.network = Some(spec.network.rules().restricted_to(&hosts));
        run.min_isolation = min_isolation.filter(|&level| level > Isolation::Shared);
        run.session_id = Some(session.id().into());
        run
    }

    /// Describes a run, once it has ended or `wait_s` is over.
    pub async fn get(
        &self,
        caller: &KeyHolder,
        id: &str,
        wait_s: Option<u32>,
        request_id: RequestId,
    ) -> Result<Run, Error> {
        let wait = check_wait(wait_s.or(Some(0)))?;
        let run = self.find(caller, id)?.describe_after(wait).await;
        // A job must stay visible while the log is failing. It holds its own result back meanwhile.
        caller.audit().about_run(id).record(&request_id, Record::RunRead).write_or_enqueue().await;
        Ok(run)
    }

    /// Stops a run that is in progress, and describes it once it has ended.
    pub async fn cancel(
        &self,
        caller: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<Run, Error> {
        let run = self.find(caller, id)?;
        run.cancel();
        caller
            .audit()
            .about_run(id)
            .record(&request_id, Record::RunCancelled)
            .write_or_enqueue()
            .await;
        Ok(run.describe_after(Duration::MAX).await)
    }

    /// Opens the folder of a run that had neither a session nor a kernel.
    pub fn files(&self, caller: &KeyHolder, id: &str) -> Result<RunFiles, Error> {
        Ok(RunFiles {
            folder: self.find(caller, id)?.folder.clone(),
            audit: caller.audit().about_run(id),
        })
    }

    /// Forgets the runs and kernels that ended longer ago than `retention`, which frees their folders.
    pub fn prune(&self, retention: Duration) {
        self.services.registry.prune(retention);
        self.kernels.prune(retention);
    }

    fn find(&self, caller: &KeyHolder, id: &str) -> Result<Arc<RunState>, Error> {
        self.services.registry.get(caller.tenant_for(KeyScope::Exec)?, id)
    }

    /// Checks a request against the caller's rights and the server's limits, and allocates nothing.
    async fn resolve(
        &self,
        caller: &KeyHolder,
        request: NewRun,
        request_id: RequestId,
    ) -> Result<RunSpec, Error> {
        let tenant = caller.tenant_for(KeyScope::Exec)?;
        let kernel = request.kernel_id.map(|id| self.kernels.find(caller, &id)).transpose()?;
        let language =
            request.language.or(kernel.as_ref().map(|kernel| kernel.environment.factory.language));
        let language = language
            .ok_or_else(|| Error::Invalid("language must be python, javascript or bash".into()))?;
        let code = normalize(&request.code, language)?;
        let review = find_risks(language, &code).await?;
        let wanted = EnvironmentRequest {
            level: request.tier,
            memory_mb: request.memory_mb,
            min_isolation: request.min_isolation,
            is_from_operator: false,
        };
        let environment = match &kernel {
            Some(kernel) => {
                kernel.environment.check_fits(language, &wanted)?;
                kernel.environment.with_rules(&caller.rules())?
            }
            None => self.services.pool.resolve(&caller.rules(), language, &wanted)?,
        };
        let timeout = environment.timeout(request.timeout_s)?;
        let own_scopes = ScopeRequest { scope: request.scope, read_only: request.read_only };
        let own_scopes = own_scopes.resolve(&caller.rules())?;
        let in_scope = own_scopes.iter().flat_map(Scope::permitted_hosts).cloned().collect();
        let network =
            self.network_rules(caller, &environment, request.network, &request.secrets, in_scope)?;
        let mut scopes =
            RunScopes::new(scopes::stack(request.inherited_scopes, &caller.rules(), own_scopes)?);

        let session = request.session_id.map(|id| caller.session(&id)).transpose()?;
        if let Some(session) = &session {
            if self.services.cluster.owner(session.id()).is_some() {
                let advice = "the kernel is on another node than the session; create it with that session_id";
                return Err(Error::Invalid(advice.into()));
            }
            self.services.sessions.catch_up(session).await?;
            scopes.add(self.services.sessions.scopes(session).await?);
        }
        for name in &request.tools {
            let problem = match name.as_str() {
                BROWSER if session.is_none() => "browser needs a session_id".into(),
                BROWSER => continue,
                _ if self.tools.find(tenant, name).is_ok() => continue,
                _ => format!("there is no tool {name:.64}"),
            };
            return Err(Error::Invalid(format!("tools: {problem}")));
        }
        let page_use = match request.needs_page {
            true => PageUse::Required,
            false => page::find_use(language, &code, &request.tools, kernel.as_deref()).await?,
        };
        let files = request
            .files
            .into_iter()
            .map(|(path, text)| Ok((FilePath::parse(&path)?, text.into())));
        Ok(RunSpec {
            caller: caller.clone(),
            stdin: request.stdin.unwrap_or_default(),
            files: files.collect::<Result<_, Error>>()?,
            secrets: request.secrets,
            granted_tools: request.tools,
            min_isolation: request.min_isolation,
            tool: None,
            original: None,
            wait: check_wait(request.wait_s)?,
            page_use,
            environment,
            code,
            timeout,
            network,
            scopes,
            review,
            kernel,
            session,
            request_id,
        })
    }

    /// Starts a run, unless the policy has its risky calls refused or moved to the strictest tier.
    async fn apply_review(&self, mut spec: RunSpec) -> Result<RunHandle, Error> {
        let rules = spec.caller.rules();
        match rules.review {
            _ if spec.review.is_empty() => {}
            ReviewAction::Note => {}
            ReviewAction::Raise if spec.environment.level == Level::High => {}
            ReviewAction::Raise if spec.kernel.is_none() => {
                let strictest = rules.tiers[Level::High as usize];
                let wanted = EnvironmentRequest {
                    level: Some(Level::High),
                    memory_mb: Some(spec.environment.factory.memory_mb.min(strictest.memory_mb)),
                    min_isolation: spec.min_isolation,
                    is_from_operator: false,
                };
                spec.environment = self.services.pool.resolve(
                    &rules,
                    spec.environment.factory.language,
                    &wanted,
                )?;
                spec.timeout = spec.timeout.min(clock::seconds(strictest.max_timeout_s));
                spec.network = spec.network.filter(|_| strictest.network_mb > 0);
            }
            // A kernel's tier cannot be raised.
            ReviewAction::Raise | ReviewAction::Refuse => {
                return task::refuse(&self.services, spec).await;
            }
        }
        self.spawn(spec).await
    }

    async fn spawn(&self, mut spec: RunSpec) -> Result<RunHandle, Error> {
        if spec.page_use != PageUse::Unused {
            spec.environment.factory.playwright = self.services.pool.find_playwright(|_| true)?;
        }
        task::start(&self.services, Arc::new(self.clone()), spec).await
    }

    /// Code that names no network may reach the hosts of its secrets, and those `in_scope`.
    fn network_rules(
        &self,
        caller: &KeyHolder,
        environment: &Environment,
        asked: Option<SessionRules>,
        secrets: &[String],
        in_scope: Vec<Pattern>,
    ) -> Result<Option<SessionRules>, Error> {
        let mut allow =
            self.services.secrets.check(&caller.key().tenant, secrets, SecretUser::Code)?;
        allow.extend(in_scope);
        environment.network(asked.unwrap_or(SessionRules { allow, deny: Vec::new() }))
    }
}
