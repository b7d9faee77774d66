//! Gives JavaScript the global `page`: Playwright's page for its session's current tab.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use glovebox_api::Error;
use glovebox_exec::Interpreter;
use glovebox_exec::playwright::{Package, PageGrant};
use glovebox_platform::audit::Record;
use glovebox_policy::review::{self, Language};

use crate::host_calls::BROWSER;
use crate::kernels::KernelHandle;
use crate::services::{BrowserConnection, RunServices};
use crate::spec::{PageUse, RunSpec};

/// A run's `page`, and the connection behind it.
#[derive(Default)]
pub struct RunPage {
    pub grant: Option<PageGrant>,
    pub browser: Option<Arc<dyn BrowserConnection>>,
}

/// Finds out whether the code of a run that has these `tools` may use `page`.
pub async fn find_use(
    language: Language,
    code: &str,
    tools: &[String],
    kernel: Option<&KernelHandle>,
) -> Result<PageUse, Error> {
    if language != Language::Javascript || !tools.iter().any(|tool| tool == BROWSER) {
        return Ok(PageUse::Unused);
    }
    let code = code.to_owned();
    let is_named = tokio::task::spawn_blocking(move || review::uses_global(&code, "page"));
    let is_named = is_named.await.map_err(Error::internal)?;
    let was_named = kernel.is_some_and(|kernel| kernel.has_used_page.fetch_or(is_named, Relaxed));
    Ok(if is_named || was_named { PageUse::Named } else { PageUse::Unused })
}

impl RunPage {
    /// Connects to the session's browser, if the run uses `page`.
    pub async fn open(
        services: &RunServices,
        spec: &RunSpec,
        interpreter: &mut Interpreter,
    ) -> Result<Self, Error> {
        if spec.page_use == PageUse::Unused {
            return Ok(Self::default());
        }
        let package = spec.environment.factory.playwright.as_ref();
        match Self::connect(services, spec, package, interpreter).await {
            Err(error) if spec.page_use == PageUse::Named => {
                if let Some(rule) = error.rule() {
                    let session_id = spec.session.as_ref().map(|session| session.id());
                    let record = Record::RequestDenied { rule, route: "page", session_id };
                    let record = || spec.caller.audit().record(&spec.request_id, record);
                    spec.caller.key().refusals.lock().enqueue(record);
                }
                let refusal = format!("{}: {error}", error.code());
                Ok(Self { grant: Some(PageGrant::Refusal(refusal)), browser: None })
            }
            connected => connected,
        }
    }

    async fn connect(
        services: &RunServices,
        spec: &RunSpec,
        package: Option<&Package>,
        interpreter: &mut Interpreter,
    ) -> Result<Self, Error> {
        let session = spec.session.as_ref().ok_or(Error::NotFound)?;
        let package = package.ok_or(Error::PlaywrightUnavailable(String::new()))?;
        let browser = services.sessions.connect(session, spec.request_id.clone()).await?;
        let tab = browser.current_tab().await?;
        interpreter.add_playwright(package).await.map_err(Error::not_copied)?;
        Ok(Self { grant: Some(PageGrant::Tab(tab)), browser: Some(browser) })
    }
}
