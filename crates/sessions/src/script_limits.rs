//! Enforces what a scope turns off besides requests: raw CDP, and the agent's own scripts.

use glovebox_api::Error;
use glovebox_api::page::Action;
use glovebox_browser::page::complete_url;

use crate::context::SessionContext;

impl SessionContext {
    /// Fails if a scope has turned off raw CDP.
    pub fn check_cdp(&self) -> Result<(), Error> {
        if self.scope.current().permit_cdp() { Ok(()) } else { Err(no_cdp()) }
    }

    /// Waits until a scope turns off raw CDP, and says so.
    pub async fn lost_cdp(&self) -> Error {
        self.scope.wait_for(|scopes| !scopes.permit_cdp()).await;
        no_cdp()
    }

    /// Fails if an action would run the agent's own script, and a scope has turned that off.
    pub fn check_action(&self, action: &Action) -> Result<(), Error> {
        let detail = match action {
            _ if self.scope.current().permit_evaluate() => return Ok(()),
            Action::Evaluate { .. } => "the session's scope does not permit scripts",
            Action::Navigate { url } | Action::Tabs { url: Some(url), .. } if !is_page(url) => {
                "the session's scope does not permit scripts, so only http and https URLs are loaded"
            }
            _ => return Ok(()),
        };
        Err(Error::Refused { rule: "scope.evaluate", detail: detail.into() })
    }
}

fn no_cdp() -> Error {
    let detail = "the session's scope does not permit CDP; use snapshots and actions, or MCP";
    Error::Refused { rule: "scope.cdp", detail: detail.into() }
}

/// Other schemes can carry a script, as `javascript:` does, or open a console, as `devtools:` does.
fn is_page(url: &str) -> bool {
    let url = complete_url(url.trim()).to_ascii_lowercase();
    url == "about:blank" || ["http://", "https://"].iter().any(|scheme| url.starts_with(scheme))
}
