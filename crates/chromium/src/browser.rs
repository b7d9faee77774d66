//! The session's browser, as all of the client's connections share it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use glovebox_api::network::ProxySettings;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;

use crate::control::Control;
use crate::downloads::Downloads;
use crate::report;
use crate::session::Session;
use crate::switches::Switches;
use crate::tunnel::Tunnel;
use crate::uploads::Uploads;
use crate::user_data::ProfileFolder;

/// How long the server gets to answer while the browser is closing. It may have to resume the session.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Browser {
    pub session: Session,
    pub control: Arc<Control>,
    pub downloads: Arc<Downloads>,
    pub uploads: Uploads,
    pub tunnel: Arc<Tunnel>,
    /// Where the browser's state is saved when it closes.
    pub state_folder: Option<ProfileFolder>,
    pub saved: OnceCell<()>,
}

impl Browser {
    /// Does through CDP what Chromium would have done for its switches when it started.
    pub async fn apply(&self, switches: &Switches) -> anyhow::Result<()> {
        let control = &self.control;
        self.downloads.enable().await?;
        if switches.has("--ignore-certificate-errors") {
            control.call("Security.setIgnoreCertificateErrors", json!({"ignore": true})).await?;
        }
        for folder in switches.list("--load-extension") {
            let path = self.upload_extension(folder).await?;
            let loaded = control.call("Extensions.loadUnpacked", json!({"path": path})).await;
            loaded.with_context(|| format!("--load-extension={folder}"))?;
        }
        let urls = switches.urls.iter().map(String::as_str).chain(switches.value("--app"));
        let urls: Vec<_> = urls.collect();
        let keeps_blank_tab = match urls[..] {
            [] => !switches.has("--no-startup-window"),
            [url] => url == "about:blank",
            _ => false,
        };
        if keeps_blank_tab { Ok(()) } else { self.replace_blank_tab(&urls).await }
    }

    async fn replace_blank_tab(&self, urls: &[&str]) -> anyhow::Result<()> {
        let earlier = self.control.call("Target.getTargets", json!({})).await?;
        for url in urls {
            self.control.call("Target.createTarget", json!({"url": url})).await?;
        }
        let is_blank = |target: &&Value| target["type"] == "page" && target["url"] == "about:blank";
        for tab in earlier["targetInfos"].as_array().into_iter().flatten().filter(is_blank) {
            self.control.call("Target.closeTarget", json!({"targetId": tab["targetId"]})).await?;
        }
        Ok(())
    }

    /// Sends the session an extension's folder, and returns its path there.
    pub async fn upload_extension(&self, folder: &str) -> anyhow::Result<String> {
        if let Err(error) = self.tunnel.expose_debugging_port().await {
            report(format_args!("extensions cannot reach the debugging port: {error:#}"));
        }
        self.uploads.upload(folder).await
    }

    /// Lets the session use `proxy`, if that is on this machine. Without a tunnel, the server's own rules
    /// decide, and they may open the same address.
    pub async fn expose_proxy(&self, proxy: &ProxySettings) {
        let address = &proxy.server.address;
        if let Err(error) = self.tunnel.expose_proxy(address).await {
            report(format_args!("the session cannot reach this machine's {address}: {error:#}"));
        }
    }

    /// Closes the browser as the client's `Browser.close` would.
    pub async fn close(&self) -> anyhow::Result<()> {
        let ask = |method| timeout(ANSWER_TIMEOUT, self.control.call(method, json!({})));
        let silent = "the server does not answer";
        // The client's pipe also closes when the session has ended, and then there is nothing to save.
        if ask("Browser.getVersion").await.context(silent)?.is_ok() {
            self.save().await;
            let _ = ask("Browser.close").await.context(silent)?;
        }
        Ok(())
    }

    /// Brings to this machine what would be lost with the session.
    pub async fn save(&self) {
        self.downloads.finish().await;
        let Some(folder) = self.state_folder.clone() else { return };
        let save = async || {
            if let Err(error) = self.session.off_thread(move |session| folder.save(session)).await {
                report(format_args!("the browser's cookies and storage are not saved: {error:#}"));
            }
        };
        self.saved.get_or_init(save).await;
    }
}
