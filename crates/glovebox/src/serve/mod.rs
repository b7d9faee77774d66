//! `glovebox serve`: starts the parts in order, and stops them in order.

mod banner;
mod code;
mod service;
mod viewer;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Context, bail};
use glovebox_api::Origin;
use glovebox_policy::Isolation;
use glovebox_sandbox::Description;
use glovebox_service::Service;
use glovebox_sys::heap;
use nix::sys::resource::{Resource, getrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::banner::banner;
use self::service::{StartupInputs, start_service};
use crate::config::Config;
use crate::data_dir::{DataDir, PAUSED, TEMPLATES};
use crate::host::{Folders, Host, encoder};
use crate::policy::PolicyFile;
use crate::secrets::Sources;
use crate::{logging, privileges, storage, text, tls, traces};

/// How long look-ups that cannot be cancelled may delay the exit.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);

const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub fn run(config: &Config, until_stdin_ends: bool) -> anyhow::Result<()> {
    let early_log = logging::start_early(&config.log);
    let (policy_file, policy) = PolicyFile::open(config.policy.as_deref(), config)?;
    let gateway = glovebox_gateway::Settings {
        public_url: config.public_url.clone(),
        tls: tls::server(&config.tls)?,
        keepalive: config.sessions.keepalive_s.seconds(),
        send_timeout: config.sessions.send_timeout_s.seconds(),
        max_connections: max_connections()?,
        embedders: config.viewer.embed_origins.clone(),
        trace: traces::set_parent,
        forwards: TaskTracker::new(),
    };
    let forwards = gateway.forwards.clone();
    // The server reads the folder of images after it has become another user.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let data = DataDir::locate(config)?;
    let _lock = data.lock_folder()?;
    let listener = TcpListener::bind(config.listen)
        .with_context(|| format!("cannot listen on {}; pass another --listen", config.listen))?;
    let address = listener.local_addr()?;
    let state = data.state().canonicalize()?;
    let images = data.images(config)?;
    std::fs::create_dir_all(&images).with_context(|| images.display().to_string())?;
    let folders = Folders {
        run: &data.run(),
        images: &images,
        templates: &state.join(TEMPLATES),
        paused: &state.join(PAUSED),
    };
    let host = Host::prepare(config, &policy, &folders)?;

    // No sandbox inherits this socket, as the launcher is running already.
    let udp = viewer::bind(&config.viewer, address)?;
    let (link, fleet) = storage::join(config, &data)?.unzip();
    let listeners = [&listener]
        .into_iter()
        .chain(&link)
        .map(TcpListener::local_addr)
        .collect::<Result<_, _>>()?;
    let key = data.admin_key()?;
    let tools = code::tools(config)?;
    let sources = Sources::new(
        config,
        policy_file.as_ref().map(|file| file.folder.clone()),
        &host.trust.roots,
    )?;
    let inputs = StartupInputs {
        admin: key.hash,
        master: data.master_keys(config)?,
        policy,
        sources,
        tools,
        playwright: data.playwright(config).open().context("the folder of Playwright's drivers")?,
        fleet,
        listeners,
    };
    let scheme = if gateway.tls.is_some() { "https" } else { "http" };
    let local: Origin = format!("{scheme}://{}", local_address(address)).parse()?;
    data.set_url(&local.to_string())?;
    let banner = banner(config.public_url.as_ref().unwrap_or(&local), key.source, &data);
    privileges::drop_root(config.user.as_deref(), &state).context("dropping privileges")?;
    policy_file.iter().try_for_each(PolicyFile::check_is_in_reach)?;
    drop(early_log);
    let _traces = logging::start(&config.log)?;
    encoder::load(&config.viewer)?;

    if until_stdin_ends {
        std::thread::spawn(stop_when_stdin_ends);
    }
    heap::bound_arenas();
    let runtime = tokio::runtime::Runtime::new()?;
    runtime.spawn(keep_trimming());
    let served = runtime.block_on(async {
        let (backend, why) = host.choose().await?;
        let choice = explain_choice(backend.describe(), &why);
        let service =
            std::sync::Arc::new(start_service(config, &host, backend, &state, udp, inputs).await?);
        let stop = CancellationToken::new();
        let link = link.map(into_async).transpose()?;
        let serving = tokio::spawn(glovebox_gateway::serve(into_async(listener)?, link, service.clone(), gateway, stop.clone()));
        let outcome = async {
            if let Some(peers) = &service.peers {
                peers.open().await.context("joining the fleet")?;
            }
            let announce = || {
                tracing::info!(%address, "listening");
                let _ = text::print(format!("\n{choice}\n{banner}"));
            };
            wait_for_end(config, &host, &service, &forwards, announce).await
        };
        let outcome = tokio::select! {
            biased;
            Some(never) = async { Some(policy_file.as_ref()?.follow(config, &service).await) } => match never {},
            outcome = outcome => outcome,
        };
        service.stopper.stop().await;
        stop.cancel();
        serving.await?;
        outcome
    });
    runtime.shutdown_timeout(EXIT_TIMEOUT);
    served
}

fn stop_when_stdin_ends() -> nix::Result<()> {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    nix::sys::signal::kill(nix::unistd::getpid(), nix::sys::signal::SIGINT)
}

/// One small block that outlives a video encoder would otherwise pin the 30 MiB around it.
async fn keep_trimming() {
    loop {
        tokio::time::sleep(TRIM_INTERVAL).await;
        let _ = tokio::task::spawn_blocking(heap::trim).await;
    }
}

/// Logs which backend was chosen, and returns the same as a sentence.
fn explain_choice(backend: &Description, why: &str) -> String {
    let Description { name, isolation, emulated, .. } = *backend;
    tracing::info!(backend = name, %isolation, emulated, why, "chose a backend");
    let caveat = if emulated { ", emulated, which is for testing only" } else { "" };
    match isolation {
        Isolation::Process => format!("Sessions are refused, and only code runs: {why}."),
        _ => format!("Sessions run on the {name} backend{caveat}: {why}."),
    }
}

fn into_async(listener: TcpListener) -> io::Result<tokio::net::TcpListener> {
    listener.set_nonblocking(true)?;
    tokio::net::TcpListener::from_std(listener)
}

/// Calls `announce` once signals are caught. SIGTERM then drains; SIGINT, or a second one, does not.
async fn wait_for_end(
    config: &Config,
    host: &Host<'_>,
    service: &Service,
    forwards: &TaskTracker,
    announce: impl FnOnce(),
) -> anyhow::Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    announce();
    let drain = async {
        terminate.recv().await;
        tracing::info!(drain_s = config.sessions.drain_s.0, "draining");
        let drained = async {
            service.stopper.drain().await;
            forwards.close();
            forwards.wait().await;
        };
        tokio::select! {
            _ = tokio::time::timeout(config.sessions.drain_s.seconds(), drained) => {}
            _ = terminate.recv() => {}
        }
    };
    tokio::select! {
        () = drain => {}
        _ = interrupt.recv() => {}
        () = service.stopper.lease_lost() => bail!("this node has lost its lease; start it again"),
        () = host.launcher.died() => bail!("the launcher died, and every sandbox with it"),
    }
    tracing::info!("stopping");
    Ok(())
}

/// The address by which this machine reaches a listener.
fn local_address(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

/// An HTTP connection takes two descriptors, and half of all descriptors are left for sandboxes.
fn max_connections() -> nix::Result<usize> {
    const MAX_CONNECTIONS: u64 = 4096;
    let (_, max_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok((max_descriptors / 4).min(MAX_CONNECTIONS) as usize)
}
