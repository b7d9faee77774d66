//! What the service itself does with a browser's tabs.

use chromiumoxide_cdp::cdp::browser_protocol::browser::{
    GetVersionParams, GetVersionReturns, GetWindowForTargetParams, SetContentsSizeParams,
};
use chromiumoxide_cdp::cdp::browser_protocol::target::{
    ActivateTargetParams, CloseTargetParams, CreateTargetParams, GetTargetInfoParams,
    GetTargetsParams, TargetId, TargetInfo,
};

use crate::{CallError, Flavor, Relay, Viewport};

/// What `Browser.getVersion` answers.
pub type Version = GetVersionReturns;

/// What stands for it on a server that has no browser.
pub fn no_version() -> Version {
    let [protocol_version, product, revision, user_agent, js_version] = Default::default();
    Version { protocol_version, product, revision, user_agent, js_version }
}

/// A page, frame or worker.
pub type Target = TargetInfo;

/// What the browser says of itself.
pub async fn version(relay: &Relay) -> Result<Version, CallError> {
    relay.call(GetVersionParams {}).await
}

/// Waits until a browser that has just been launched answers, and has its first tab.
pub async fn prepare(relay: &Relay, flavor: Flavor) -> Result<Version, CallError> {
    let version = version(relay).await?;
    // In full Chromium the window's size includes a toolbar.
    if flavor == Flavor::Full {
        resize(relay, Viewport::DEFAULT).await?;
    }
    Ok(version)
}

/// Gives the open tab, and later ones, the size `viewport`.
pub async fn set_viewport(
    relay: &Relay,
    flavor: Flavor,
    viewport: Viewport,
) -> Result<(), CallError> {
    if viewport == Viewport::DEFAULT {
        return Ok(());
    }
    size_new_tabs(relay, flavor, viewport);
    resize(relay, viewport).await
}

/// The same for later tabs alone.
pub fn size_new_tabs(relay: &Relay, flavor: Flavor, viewport: Viewport) {
    // Full Chromium's tabs share a window. Each of the shell's has its own.
    if flavor == Flavor::Headless && viewport != Viewport::DEFAULT {
        relay.size_new_tabs(viewport);
    }
}

async fn resize(relay: &Relay, viewport: Viewport) -> Result<(), CallError> {
    for page in list(relay).await?.into_iter().filter(|target| target.r#type == "page") {
        let window = GetWindowForTargetParams { target_id: Some(page.target_id) };
        let window_id = relay.call(window).await?.window_id;
        let (width, height) = (Some(viewport.width.into()), Some(viewport.height.into()));
        relay.call(SetContentsSizeParams { window_id, width, height }).await?;
    }
    Ok(())
}

/// Every target.
pub async fn list(relay: &Relay) -> Result<Vec<Target>, CallError> {
    Ok(relay.call(GetTargetsParams::default()).await?.target_infos)
}

/// Opens a tab.
pub async fn open(relay: &Relay, url: &str) -> Result<Target, CallError> {
    let target_id = Some(relay.call(CreateTargetParams::new(url)).await?.target_id);
    Ok(relay.call(GetTargetInfoParams { target_id }).await?.target_info)
}

/// Brings a tab to the front.
pub async fn activate(relay: &Relay, id: &str) -> Result<(), CallError> {
    relay.call(ActivateTargetParams::new(TargetId::new(id))).await.map(drop)
}

/// Closes a tab.
pub async fn close(relay: &Relay, id: &str) -> Result<(), CallError> {
    relay.call(CloseTargetParams::new(TargetId::new(id))).await.map(drop)
}
