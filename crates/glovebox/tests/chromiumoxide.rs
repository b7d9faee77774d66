//! chromiumoxide against the real server. The other clients' tests are in `tests/`, in JavaScript.

#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use axum::response::Html;
use chromiumoxide::Browser;
use chromiumoxide::cdp::browser_protocol::fetch;
use chromiumoxide::cdp::browser_protocol::page::{
    EventJavascriptDialogOpening, HandleJavaScriptDialogParams, PrintToPdfParams,
};
use chromiumoxide::cdp::browser_protocol::target::{CreateTargetParams, EventTargetCreated};
use chromiumoxide::page::ScreenshotParams;
use futures_util::StreamExt;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

struct Server {
    process: Child,
    url: String,
    _data: tempfile::TempDir,
}

impl Server {
    fn start(allow: &str) -> Self {
        let data = tempfile::tempdir().unwrap();
        let mut process = Command::new(env!("CARGO_BIN_EXE_glovebox"))
            .args(["serve", "--listen", "127.0.0.1:0", "--backend", "jail", "--allow", allow])
            .env_clear()
            .env("GLOVEBOX_DATA_DIR", data.path())
            .envs([("GLOVEBOX_NETWORK_PUBLIC", "false"), ("GLOVEBOX_LOG_LEVEL", "error")])
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut banner = BufReader::new(process.stdout.take().unwrap()).lines();
        let url = banner.find_map(|line| Some(line.unwrap().split('"').nth(1)?.to_owned()));
        Self { process, url: url.unwrap(), _data: data }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.process.id().cast_signed()), Signal::SIGINT).unwrap();
        self.process.wait().unwrap();
    }
}

#[tokio::test]
async fn chromiumoxide_drives_a_session() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let site = axum::Router::new().fallback(Html(include_str!("../../../tests/site/hello.html")));
    tokio::spawn(axum::serve(listener, site).into_future());
    let server = Server::start(&address);

    let (browser, handler) = Browser::connect(&server.url).await.unwrap();
    tokio::spawn(handler.for_each(async |_| {}));
    let story = drive(browser, format!("http://{address}/"));
    tokio::time::timeout(Duration::from_secs(120), story).await.unwrap().unwrap();
}

async fn drive(mut browser: Browser, url: String) -> anyhow::Result<()> {
    let context = browser.create_browser_context(Default::default()).await?;
    let target = CreateTargetParams {
        browser_context_id: Some(context),
        ..CreateTargetParams::new("about:blank")
    };
    let page = browser.new_page(target).await?;
    page.goto(&url).await?;
    assert_eq!(page.get_title().await?.as_deref(), Some("Hello"));
    page.find_element("input").await?.click().await?.type_str("Ada").await?;
    assert_eq!(page.evaluate("document.forms[0].name.value").await?.into_value::<String>()?, "Ada");

    assert!(page.screenshot(ScreenshotParams::default()).await?.starts_with(b"\x89PNG"));
    assert!(page.pdf(PrintToPdfParams::default()).await?.starts_with(b"%PDF-"));

    let mut dialogs = page.event_listener::<EventJavascriptDialogOpening>().await?;
    let accept = async {
        dialogs.next().await;
        page.execute(HandleJavaScriptDialogParams::new(true)).await
    };
    assert!(tokio::try_join!(page.evaluate("confirm('Sure?')"), accept)?.0.into_value::<bool>()?);

    let mut requests = page.event_listener::<fetch::EventRequestPaused>().await?;
    page.execute(fetch::EnableParams::default()).await?;
    let fulfil = async {
        let id = requests.next().await.unwrap().request_id.clone();
        page.execute(fetch::FulfillRequestParams::new(id, 418)).await
    };
    let (status, _) =
        tokio::try_join!(page.evaluate("fetch('/tea').then((r) => r.status)"), fulfil)?;
    assert_eq!(status.into_value::<u16>()?, 418);
    page.execute(fetch::DisableParams::default()).await?;

    let mut targets = browser.event_listener::<EventTargetCreated>().await?;
    page.find_element("a").await?.click().await?;
    assert_eq!(
        targets.next().await.unwrap().target_info.opener_id.as_ref(),
        Some(page.target_id())
    );

    browser.close().await?;
    Ok(())
}
