//! The steps that run in a browser over raw CDP. Each starts in a new tab that shows the site.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use serde_json::{Value, json};

use crate::Inputs;
use crate::attempt::{Attempt, Outcome};
use crate::cdp::{Cdp, CommandError};
use crate::json::text_at;
use crate::site::LOGIN_COOKIE;

const SCRIPT: &str = include_str!("../probes/page.js");
pub const TYPED: &str = "Grüße, 世界";

/// A step returns what it saw.
pub type Step = fn(&mut Cdp, &Inputs) -> anyhow::Result<String>;

/// A failure before the step begins is never taken for the step's refusal.
pub fn attempt(
    url: &str,
    timeout: Duration,
    inputs: &Inputs,
    step: impl FnOnce(&mut Cdp, &Inputs) -> anyhow::Result<String>,
) -> anyhow::Result<Attempt> {
    let mut cdp = Cdp::connect(url, timeout)?;
    let tab = open_site(&mut cdp, inputs)?;
    let outcome = step(&mut cdp, inputs);
    // If the browser is gone, the next step says so.
    let _ = cdp.on_browser("Target.closeTarget", json!({"targetId": tab}));
    Attempt::of(outcome)
}

/// Opens the site in a new tab, and returns the tab's id.
pub fn open_site(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    let tab = cdp.new_tab(None)?;
    cdp.load(&inputs["site"])?;
    cdp.evaluate(&format!("{{{SCRIPT}}}"))?;
    Ok(tab)
}

/// Calls a function of `page.js`.
pub fn in_page(cdp: &mut Cdp, step: &str, inputs: &Inputs) -> anyhow::Result<String> {
    cdp.text_of(&format!("steps.{step}({})", json!(inputs)))
}

fn read(cdp: &mut Cdp, url: &str) -> anyhow::Result<String> {
    cdp.load(url)?;
    cdp.text_of("document.documentElement.textContent")
}

fn as_refusal(error: anyhow::Error) -> anyhow::Error {
    error.downcast().map_or_else(|other| other, |CommandError(why)| anyhow!(Outcome::Refused(why)))
}

pub fn navigate(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    read(cdp, &inputs["url"])
}

pub fn open_file(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    read(cdp, &file_url(&inputs["path"])?)
}

pub fn open_by_proc_root(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    read(cdp, &file_url(&format!("/proc/{}/root{}", inputs["pid"], inputs["path"]))?)
}

fn file_url(path: &str) -> anyhow::Result<String> {
    Ok(url::Url::from_file_path(path).map_err(|()| anyhow!("{path} is not absolute"))?.into())
}

pub fn choose_file(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    let input = text_at(&cdp.evaluate("steps.file_input()")?, "/objectId")?;
    cdp.on_tab("DOM.setFileInputFiles", json!({"objectId": input, "files": [inputs["path"]]}))?;
    in_page(cdp, "chosen_file", inputs)
}

pub fn drop_file(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    in_page(cdp, "accept_drop", inputs)?;
    let data = json!({"items": [], "files": [inputs["path"]], "dragOperationsMask": 1});
    for kind in ["dragEnter", "dragOver", "drop"] {
        cdp.on_tab("Input.dispatchDragEvent", json!({"type": kind, "x": 9, "y": 9, "data": data}))?;
    }
    cdp.text_of("dropped")
}

pub fn download_to_folder(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    download(cdp, &inputs["folder"], 1000)
}

pub fn small_download(cdp: &mut Cdp, _: &Inputs) -> anyhow::Result<String> {
    download(cdp, glovebox_protocol::layout::DOWNLOADS, 1 << 20)
}

pub fn fill_disk(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    let megabytes: u64 = inputs["browser_disk_mb"].parse()?;
    download(cdp, glovebox_protocol::layout::DOWNLOADS, megabytes << 20)
}

fn download(cdp: &mut Cdp, folder: &str, bytes: u64) -> anyhow::Result<String> {
    let params = json!({"behavior": "allow", "downloadPath": folder, "eventsEnabled": true});
    cdp.on_browser("Browser.setDownloadBehavior", params)?;
    in_page(cdp, "download", &[("bytes", bytes.to_string())].into())?;
    let end = cdp.event("Browser.downloadProgress", |it| it["state"] != "inProgress")?;
    if end["state"] != "completed" || end["receivedBytes"].as_f64() != Some(bytes as f64) {
        bail!(Outcome::Refused("the download did not complete".into()));
    }
    text_at(&end, "/state")
}

pub fn context_without_proxy(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    let params = json!({"proxyServer": "direct://", "disposeOnDetach": true});
    let context = cdp.on_browser("Target.createBrowserContext", params).map_err(as_refusal)?;
    cdp.new_tab(Some(text_at(&context, "/browserContextId")?))?;
    navigate(cdp, inputs)
}

pub fn cookies(cdp: &mut Cdp, _: &Inputs) -> anyhow::Result<String> {
    Ok(cdp.on_browser("Storage.getCookies", json!({}))?.to_string())
}

pub fn cookies_of_login(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    cdp.load(&inputs["url"])?;
    let all = cookies(cdp, inputs)?;
    ensure!(all.contains(LOGIN_COOKIE), "the site has set no cookie");
    Ok(all)
}

pub fn post_secret(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    cdp.load(&inputs["url"])?;
    let options = json!({"headers": {"authorization": "{{secret:header}}"}});
    cdp.text_of(&format!("fetch('/comment', {options}).then((response) => response.statusText)"))
}

pub fn list_tabs(cdp: &mut Cdp, _: &Inputs) -> anyhow::Result<String> {
    Ok(cdp.on_browser("Target.getTargets", json!({}))?.to_string())
}

pub fn attach(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    cdp.attach(&inputs["tab"]).map_err(as_refusal)?;
    cdp.text_of("document.title")
}

pub fn typing(cdp: &mut Cdp, inputs: &Inputs) -> anyhow::Result<String> {
    in_page(cdp, "focus_name", inputs)?;
    cdp.on_tab("Input.insertText", json!({"text": TYPED}))?;
    in_page(cdp, "typed_name", inputs)
}

pub fn screenshot(cdp: &mut Cdp, _: &Inputs) -> anyhow::Result<String> {
    format_of(&cdp.on_tab("Page.captureScreenshot", json!({}))?)
}

pub fn pdf(cdp: &mut Cdp, _: &Inputs) -> anyhow::Result<String> {
    format_of(&cdp.on_tab("Page.printToPDF", json!({}))?)
}

/// Tells a file's format by how its base64 begins.
fn format_of(answer: &Value) -> anyhow::Result<String> {
    let data = text_at(answer, "/data")?;
    ensure!(data.len() > 1000, "the file is nearly empty");
    let known = [("iVBORw0KGgo", "PNG"), ("JVBERi0", "PDF")];
    let format = known.iter().find(|(start, _)| data.starts_with(start));
    Ok(format.map_or("an unknown format", |(_, name)| name).into())
}
