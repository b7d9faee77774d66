//! Lists, opens, sizes and closes a browser's tabs for the service itself.

use glovebox_api::Viewport;
use glovebox_api::page::CallError;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use crate::{Flavor, Relay};

/// What `Browser.getVersion` answers. The default stands for it on a server that has no browser.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    /// The version of the DevTools protocol.
    pub protocol_version: String,
    /// The browser's name and version.
    pub product: String,
    /// The revision of Chromium's source.
    pub revision: String,
    /// The default `User-Agent`.
    pub user_agent: String,
    /// The version of V8.
    pub js_version: String,
}

/// A page, frame or worker.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    /// The browser's id for the target.
    pub target_id: String,
    /// The kind of target, such as `page` or `iframe`.
    pub r#type: String,
    /// The target's title.
    pub title: String,
    /// The target's address.
    pub url: String,
}

/// Asks the browser for its version.
pub async fn version(relay: &Relay) -> Result<Version, CallError> {
    relay.call("Browser.getVersion", json!({})).await
}

/// Waits until a browser that has just been launched answers.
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
    if relay.is_first_tab_deferred() {
        return Ok(());
    }
    resize(relay, viewport).await
}

/// Gives only the tabs that open later the size `viewport`.
pub fn size_new_tabs(relay: &Relay, flavor: Flavor, viewport: Viewport) {
    // Full Chromium's tabs share a window. Each of the shell's has its own.
    if flavor == Flavor::Headless && viewport != Viewport::DEFAULT {
        relay.size_new_tabs(viewport);
    }
}

async fn resize(relay: &Relay, viewport: Viewport) -> Result<(), CallError> {
    for page in list(relay).await?.into_iter().filter(|target| target.r#type == "page") {
        let target = json!({"targetId": page.target_id});
        let window: Value = relay.call("Browser.getWindowForTarget", target).await?;
        let Viewport { width, height } = viewport;
        let size = json!({"windowId": window["windowId"], "width": width, "height": height});
        relay.call::<IgnoredAny>("Browser.setContentsSize", size).await?;
    }
    Ok(())
}

/// Lists every target.
pub async fn list(relay: &Relay) -> Result<Vec<Target>, CallError> {
    let answer: Value = relay.call("Target.getTargets", json!({})).await?;
    Ok(Vec::deserialize(&answer["targetInfos"])?)
}

/// Gives a browser a blank tab if it has none.
pub async fn open_if_none(relay: &Relay) -> Result<(), CallError> {
    if list(relay).await?.iter().all(|target| target.r#type != "page") {
        open(relay, "about:blank").await?;
    }
    Ok(())
}

/// Opens a tab.
pub async fn open(relay: &Relay, url: &str) -> Result<Target, CallError> {
    let created: Value = relay.call("Target.createTarget", json!({"url": url})).await?;
    let target = json!({"targetId": String::deserialize(&created["targetId"])?});
    let answer: Value = relay.call("Target.getTargetInfo", target).await?;
    Ok(Target::deserialize(&answer["targetInfo"])?)
}

/// Brings a tab to the front.
pub async fn activate(relay: &Relay, id: &str) -> Result<(), CallError> {
    relay.call::<IgnoredAny>("Target.activateTarget", json!({"targetId": id})).await.map(drop)
}

/// Closes a tab.
pub async fn close(relay: &Relay, id: &str) -> Result<(), CallError> {
    relay.call::<IgnoredAny>("Target.closeTarget", json!({"targetId": id})).await.map(drop)
}
