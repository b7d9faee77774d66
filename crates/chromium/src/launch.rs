//! Starts the session, serves the client, and ends with either of them.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::future::OptionFuture;
use glovebox_api::network::{Exposure, ProxySettings};
use glovebox_client::{Client, Error};
use serde_json::json;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::browser::Browser;
use crate::control::{Control, Events};
use crate::downloads::Downloads;
use crate::options::{self, Options, Sources};
use crate::pipe::Pipe;
use crate::port::Port;
use crate::report;
use crate::server::{Server, variable};
use crate::session::Session;
use crate::switches::Switches;
use crate::tunnel::Tunnel;
use crate::uploads::Uploads;
use crate::user_data::ProfileFolder;

/// How long the client gets to take its last messages once the session has ended.
const LINGER: Duration = Duration::from_secs(2);

/// How long the server gets to end a session whose browser has been closed, and to save its profile.
const END_TIMEOUT: Duration = Duration::from_secs(60);

/// A session that has been created, and how the client is to reach it.
struct Launch {
    switches: Switches,
    pipe: Option<Pipe>,
    port: Option<Port>,
    session: Session,
    tunnel: Arc<Tunnel>,
    proxy: Option<ProxySettings>,
    state_folder: Option<ProfileFolder>,
    download_folder: Option<PathBuf>,
    /// How often the session must be used, so that it does not end as idle.
    keepalive: Option<Duration>,
}

pub fn run(switches: Switches) -> anyhow::Result<()> {
    let pipe = switches.has("--remote-debugging-pipe").then(Pipe::inherit).transpose()?;
    let profile_folder = ProfileFolder::of(&switches);
    let preferences = profile_folder.as_ref().map(ProfileFolder::preferences).unwrap_or_default();
    let mut options = options::resolve(&Sources {
        switches: &switches,
        preferences: &preferences,
        own_options: variable("GLOVEBOX_SESSION")?.as_deref(),
        timezone: variable("TZ")?.as_deref(),
    })?;
    if !options.left_out.is_empty() {
        let names = options.left_out.join(" ");
        report(format_args!("these cannot be honoured, and are left out: {names}"));
    }
    let exposure = variable("GLOVEBOX_EXPOSE")?.unwrap_or_default().parse::<Exposure>();
    let exposure = exposure.map_err(|why| anyhow!("GLOVEBOX_EXPOSE: {why}"))?;
    let bound = switches.value("--remote-debugging-port").map(Port::bind).transpose()?;
    let (port, debugging_port) = bound.unzip();
    // Playwright's browsers without a window use only contexts of their own, which keep nothing.
    let keeps_state = !switches.has("--no-startup-window") && !switches.has("--incognito");
    let state_folder = match profile_folder.filter(|_| keeps_state) {
        Some(folder) => folder.load_into(&mut options.session)?.then_some(folder),
        None => None,
    };

    let server = Server::find()?;
    let asked = &options.session;
    ensure!(
        !server.is_temporary || (asked.profile.is_none() && asked.from_checkpoint.is_none()),
        "a profile or a checkpoint needs a server that keeps them; start `glovebox serve`"
    );
    let may_idle = asked.idle_timeout_s.is_some() || asked.pause_after_s.is_some();
    let proxy = asked.network.as_ref().and_then(|network| network.proxy.clone());
    let created = create_session(&server.client, options)?;
    report(format_args!("the session is {}", created.id));
    let session = Session { client: server.client.clone(), id: created.id };
    let tunnel = Tunnel::new(session.clone(), exposure, server.address(), debugging_port);
    let keepalive = (!may_idle).then(|| Duration::from_secs(created.idle_timeout_s.max(1)) / 3);
    let download_folder = preferences.download_folder;
    let launch = Launch {
        switches,
        pipe,
        port,
        session,
        tunnel,
        proxy,
        state_folder,
        download_folder,
        keepalive,
    };

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(launch.run());
    runtime.shutdown_background();
    outcome
}

/// Only these fields are read, so that a newer server's answer is understood too.
#[derive(serde::Deserialize)]
struct Created {
    id: String,
    idle_timeout_s: u64,
}

fn create_session(client: &Client, options: Options) -> anyhow::Result<Created> {
    let Options { mut session, may_use_shell, .. } = options;
    let answer = match client.create_session(&session) {
        Err(Error::Problem(problem))
            if may_use_shell && problem.code.as_deref() == Some("browser_unavailable") =>
        {
            report("the server has no full Chromium, so its headless shell is used");
            session.browser = None;
            client.create_session(&session)?
        }
        answer => answer?,
    };
    let created: Created = serde_json::from_value(answer.into_json())?;
    ensure!(glovebox_api::ids::is_session_id(&created.id), "the server's answer has no session");
    Ok(created)
}

impl Launch {
    async fn run(self) -> anyhow::Result<()> {
        let session = self.session.clone();
        let outcome = self.serve().await;
        if outcome.is_err() {
            // A session that has had no connection yet would otherwise stay until it is idle.
            let end = session.off_thread(|Session { client, id }| Ok(client.end_session(id)?));
            let _ = timeout(LINGER, end).await;
        }
        outcome
    }

    async fn serve(self) -> anyhow::Result<()> {
        let Self {
            switches,
            pipe,
            port,
            session,
            tunnel,
            proxy,
            state_folder,
            download_folder,
            keepalive,
        } = self;
        let Session { client, id } = &session;
        let connect_pipe = async {
            let Some(pipe) = pipe else { return Ok(None) };
            anyhow::Ok(Some((pipe, client.connect_browser(id, false).await?)))
        };
        let (socket, pipe, ()) = tokio::try_join!(
            async { Ok(client.connect_browser(id, true).await?) },
            connect_pipe,
            async { tunnel.expose_listed().await.context("GLOVEBOX_EXPOSE") },
        )?;
        let (control, events) = Control::new(socket);
        let browser = Arc::new(Browser {
            downloads: Downloads::new(session.clone(), Arc::clone(&control), download_folder),
            uploads: Uploads::new(session.clone()),
            saved: OnceCell::new(),
            session,
            control,
            tunnel,
            state_folder,
        });

        let connections = TaskTracker::new();
        let serve_client = async {
            if let Some(proxy) = &proxy {
                browser.expose_proxy(proxy).await;
            }
            browser.apply(&switches).await?;
            if let Some(port) = port {
                port.serve(Arc::clone(&browser), &switches, connections.clone())?;
            }
            let pipe_task = pipe
                .map(|(pipe, socket)| connections.spawn(pipe.serve(Arc::clone(&browser), socket)));
            let outcome = until_asked_to_stop(&browser, pipe_task, keepalive).await;
            tokio::select! {
                closed = browser.close() => outcome.and(closed)?,
                _ = stop_signal() => bail!("a signal came while the browser was closing"),
            }
            // The server now ends the session, which drops this future.
            let _ = timeout(END_TIMEOUT, stop_signal()).await;
            bail!("the server has not confirmed the session's end")
        };
        let outcome = tokio::select! {
            biased;
            ended = follow(events, &browser) => ended,
            failed = serve_client => failed,
        };
        connections.close();
        let _ = timeout(LINGER, connections.wait()).await;
        outcome
    }
}

/// Waits for a signal, for the end of the pipe's task, or for the tunnel to break.
async fn until_asked_to_stop(
    browser: &Browser,
    pipe: Option<JoinHandle<()>>,
    keepalive: Option<Duration>,
) -> anyhow::Result<()> {
    tokio::select! {
        Some(_) = OptionFuture::from(pipe) => Ok(()),
        signalled = stop_signal() => Ok(signalled?),
        why = browser.tunnel.broken.wait() => Err(anyhow!("{why}")),
        never = keep_alive(&browser.control, keepalive) => match never {},
    }
}

/// Follows the browser's events until its session ends.
async fn follow(mut events: Events, browser: &Browser) -> anyhow::Result<()> {
    while let Some(event) = events.next().await? {
        browser.downloads.follow(&event);
    }
    Ok(())
}

/// A local browser waits for its client for any time, so this one does too.
async fn keep_alive(control: &Control, interval: Option<Duration>) -> Infallible {
    loop {
        sleep(interval.unwrap_or(Duration::MAX)).await;
        let _ = control.call("Browser.getVersion", json!({})).await;
    }
}

#[cfg(unix)]
async fn stop_signal() -> std::io::Result<()> {
    use tokio::signal::unix::{SignalKind, signal};

    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = hang_up.recv() => Ok(()),
        interrupted = tokio::signal::ctrl_c() => interrupted,
    }
}

#[cfg(not(unix))]
async fn stop_signal() -> std::io::Result<()> {
    tokio::signal::ctrl_c().await
}
