//! The settings of code as the service takes them, and the tools that are declared in files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use glovebox_exec::playwright::Packages;
use glovebox_exec::tools::Tool;
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_runs::CodeSettings;
use glovebox_sandbox::Backend;

use crate::config::Config;
use crate::host::Host;
use crate::text;

/// Each file declares one tool, in TOML.
pub fn tools(config: &Config) -> anyhow::Result<Vec<Arc<Tool>>> {
    let mut tools = BTreeMap::new();
    for path in &config.exec.tool_files {
        let read =
            || Tool::new(toml::from_str(&text::read(path)?)?).map_err(|problem| anyhow!(problem));
        let tool = read().with_context(|| format!("the tool in {}", path.display()))?;
        let name = tool.declaration.name.clone();
        ensure!(
            tools.insert(name.clone(), Arc::new(tool)).is_none(),
            "two of exec.tool_files declare {name}"
        );
    }
    Ok(tools.into_values().collect())
}

/// Lists the backends below a microVM. Where no tier permits `process`, that is a jail, which needs
/// no trial.
async fn weaker_backends(host: &Host<'_>, on_image: bool) -> Vec<Arc<dyn Backend>> {
    let jails: Arc<dyn Backend> = Arc::new(host.jails(on_image).for_code());
    if !host.permits_process {
        return vec![jails];
    }
    let mut working = Vec::new();
    for backend in [host.processes(), jails] {
        let isolation = backend.describe().isolation;
        match host.try_code(&backend).await {
            Ok(()) => working.push(backend),
            Err(why) => tracing::warn!(%isolation, %why, "code cannot have an isolation"),
        }
    }
    working
}

/// Code can have a jail or less, and whatever is stronger that `browsers` have.
pub async fn settings(
    config: &Config,
    playwright: Packages,
    host: &Host<'_>,
    browsers: &Arc<dyn Backend>,
    tools: Vec<Arc<Tool>>,
) -> CodeSettings {
    let machines =
        Some(Arc::clone(browsers)).filter(|backend| backend.describe().isolation > Isolation::Jail);
    // Code then finds the same libraries in every tier.
    let on_image = machines.is_some() || host.jails_use_image();
    let lighter = weaker_backends(host, on_image).await;
    let is_missing =
        |language: &Language| !on_image && !Path::new(glovebox_exec::program(*language)).exists();
    CodeSettings {
        backends: lighter.into_iter().chain(machines).collect(),
        missing_in_jails: [Language::Python, Language::Javascript, Language::Bash]
            .into_iter()
            .filter(is_missing)
            .collect(),
        pool: config.exec.pool.count(),
        warm: config.exec.warm.clone(),
        kernel_idle_s: config.exec.kernel_idle_s.0,
        start_timeout: host.browser_settings(&**browsers).start_timeout,
        read_mb_s: config.limits.read_mb_s.0,
        trust: Arc::clone(&host.trust.for_code),
        playwright,
        tools,
    }
}
