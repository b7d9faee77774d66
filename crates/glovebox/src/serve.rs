//! `glovebox serve`: starts the parts in order, and stops them in order.

use std::io::{self, IsTerminal};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use glovebox_egress::Egress;
use glovebox_exec::tools::Tool;
use glovebox_gateway::Origin;
use glovebox_policy::Isolation;
use glovebox_policy::tenant::Policy;
use glovebox_sandbox::{Backend, Description};
use glovebox_service::{FleetSettings, KeyHash, Service};
use glovebox_store::{Client, MasterKeys};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::config::Config;
use crate::data_dir::{DataDir, FILES, KeySource, MEDIA, PAUSED, TEMPLATES};
use crate::host::advice::Obstacle;
use crate::host::{Folders, Host};
use crate::policy::PolicyFile;
use crate::secrets::Sources;
use crate::{code, logging, privileges, storage, text, tls, traces, viewer};

/// How long look-ups that cannot be cancelled may delay the exit.
const EXIT_PATIENCE: Duration = Duration::from_millis(100);

const NOT_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

/// What is read before privileges are dropped.
struct Provisions {
    admin: KeyHash,
    master: MasterKeys,
    policy: Policy,
    sources: Sources,
    tools: Vec<Arc<Tool>>,
    fleet: Option<FleetSettings>,
    /// Those that no sandbox may reach.
    listeners: Vec<SocketAddr>,
}

pub fn run(config: &Config, until_stdin_ends: bool) -> anyhow::Result<()> {
    let early_log = logging::start_early(&config.log);
    let (policy_file, policy) = PolicyFile::open(config.policy.as_deref(), config)?;
    let gateway = glovebox_gateway::Settings {
        public_url: config.public_url.clone(),
        tls: tls::server(&config.tls)?,
        keepalive: config.sessions.keepalive_s.seconds(),
        embedders: config.viewer.embed_origins.clone(),
        trace: traces::adopt,
        forwards: TaskTracker::new(),
    };
    let forwards = gateway.forwards.clone();
    // The server reads the folder of images after it has become another user.
    nix::sys::stat::umask(nix::sys::stat::Mode::from_bits_truncate(0o022));
    let data = DataDir::locate(config)?;
    let _claim = data.claim()?;
    let listener = TcpListener::bind(config.listen)
        .with_context(|| format!("cannot listen on {}; pass another --listen", config.listen))?;
    let address = listener.local_addr()?;
    let (state, images) = (data.state().canonicalize()?, data.images(config)?);
    std::fs::create_dir_all(&images).with_context(|| images.display().to_string())?;
    let folders = Folders {
        run: &data.run(),
        images: &images,
        templates: &state.join(TEMPLATES),
        paused: &state.join(PAUSED),
    };
    let host = Host::prepare(config, &policy, &folders)?;

    // No sandbox inherits it, as the launcher is running already.
    let udp = viewer::bind(&config.viewer, address)?;
    let (link, fleet) = storage::join(config, &data)?.unzip();
    let listeners = [&listener]
        .into_iter()
        .chain(&link)
        .map(TcpListener::local_addr)
        .collect::<Result<_, _>>()?;
    let (key, tools) = (data.admin_key()?, code::tools(config)?);
    let sources = Sources::new(
        config,
        policy_file.as_ref().map(|file| file.folder.clone()),
        &host.trust.roots,
    )?;
    let provisions = Provisions {
        admin: key.hash,
        master: data.master_keys(config)?,
        policy,
        sources,
        tools,
        fleet,
        listeners,
    };
    let scheme = if gateway.tls.is_some() { "https" } else { "http" };
    let local: Origin = format!("{scheme}://{}", dialable(address)).parse()?;
    data.set_url(&local.to_string())?;
    let banner = banner(config.public_url.as_ref().unwrap_or(&local), key.source, &data);
    privileges::drop_root(config.user.as_deref(), &state).context("dropping privileges")?;
    policy_file.iter().try_for_each(PolicyFile::check_is_in_reach)?;
    drop(early_log);
    let _traces = logging::start(&config.log)?;

    if until_stdin_ends {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            nix::sys::signal::kill(nix::unistd::getpid(), nix::sys::signal::SIGINT)
        });
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let served = runtime.block_on(async {
        let (backend, why) = host.choose().await?;
        let Description { name, isolation, emulated, .. } = *backend.describe();
        tracing::info!(backend = name, %isolation, emulated, why, "chose a backend");
        let caveat = if emulated { ", emulated, which is for testing only" } else { "" };
        let choice = match isolation {
            Isolation::Process => format!("Sessions are refused, and only code runs: {why}."),
            _ => format!("Sessions run on the {name} backend{caveat}: {why}."),
        };
        let service =
            start_service(config, &host, backend, &state, udp, provisions).await?;
        let adopt = |listener: TcpListener| {
            listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener))
        };
        let (listeners, stop) = ((adopt(listener)?, link.map(adopt).transpose()?), CancellationToken::new());
        let serving = tokio::spawn(glovebox_gateway::serve(listeners, service.clone(), gateway, stop.clone()));
        let outcome = async {
            service.open_to_fleet().await.context("joining the fleet")?;
            let announce = || {
                tracing::info!(%address, "listening");
                let _ = text::print(format!("\n{choice}\n{banner}"));
            };
            wait_for_end(config, &host, (&service, &forwards), announce).await
        };
        let outcome = tokio::select! {
            biased;
            Some(never) = async { Some(policy_file.as_ref()?.follow(config, &service).await) } => match never {},
            outcome = outcome => outcome,
        };
        service.stop().await;
        stop.cancel();
        serving.await?;
        outcome
    });
    runtime.shutdown_timeout(EXIT_PATIENCE);
    served
}

async fn start_service(
    config: &Config,
    host: &Host<'_>,
    backend: Arc<dyn Backend>,
    state: &Path,
    udp: Option<UdpSocket>,
    Provisions { admin, master, policy, sources, tools, fleet, listeners }: Provisions,
) -> anyhow::Result<Service> {
    let (network, sessions) = (&config.network, &config.sessions);
    let egress = Egress::new(glovebox_egress::Settings {
        authority: Some(Arc::clone(&host.trust.authority)),
        own_listeners: listeners,
        upstream: network.upstream.clone(),
        upstream_resolves: network.upstream_resolves,
        connect_timeout: network.connect_timeout_s.seconds(),
        max_connections: network.max_connections.count(),
    });
    let beat = fleet.as_ref().map_or(Duration::ZERO, FleetSettings::beat);
    let store = storage::open(
        config,
        state,
        Client::Node { connections: config.store.connections.0, beat },
    )
    .await?;
    let (keyring, is_rotated) = storage::unlock(config, state, &store, &master).await?;
    if is_rotated {
        tracing::info!("the new master key is in use, and the older ones can be deleted");
    }
    let blobs = storage::blobs(config, &store)?;
    if let Some(blobs) = blobs.clone() {
        // Sessions run without it, so a node starts during its outage too.
        tokio::spawn(async move {
            if let Err(error) = blobs.check().await {
                tracing::warn!(%error, "store.blobs_url cannot be written to");
            }
        });
    }
    let has_browsers = backend.describe().isolation > Isolation::Process;
    let settings = glovebox_service::Settings {
        max_sessions: sessions.max.count(),
        pool: if has_browsers { sessions.pool.count() } else { 0 },
        queue: sessions.queue.count(),
        queue_wait: sessions.queue_wait_s.seconds(),
        timeout_s: sessions.timeout_s.0,
        idle_timeout_s: sessions.idle_timeout_s.0,
        retention: sessions.retention_s.seconds(),
        policy,
        audit: glovebox_service::AuditSettings {
            retention: config.audit.retention_s.seconds(),
            payload_bytes: u64::from(config.audit.payloads_mb.0) << 20,
        },
        secrets: glovebox_service::SecretSettings {
            reader: Arc::new(sources),
            grant: config.secrets.grant_s.seconds(),
            distrust: host.trust.distrust.clone(),
        },
        saved: glovebox_service::SavedSettings {
            total_bytes: u64::from(config.saved.total_mb.0) << 20,
            checkpoint_retention: config.saved.checkpoint_retention_s.seconds(),
        },
        files: glovebox_service::FileSettings {
            folder: state.join(FILES),
            quota: u64::from(config.files.quota_mb.0) << 20,
            retention: config.files.retention_s.seconds(),
        },
        cellar: host.cellar.clone(),
        extensions: host.extensions.clone(),
        code: code::settings(config, host, &backend, tools).await,
        viewer: viewer::settings(&config.viewer, udp)?,
        media: glovebox_service::MediaSettings {
            folder: state.join(MEDIA),
            max_bytes: u64::from(config.recordings.max_mb.0) << 20,
            total_bytes: u64::from(config.recordings.total_mb.0) << 20,
            retention: config.recordings.retention_s.seconds(),
        },
        default_browser: host.default_browser(&*backend),
        browsers: host.browser_settings(&*backend),
        blobs,
        fleet,
    };
    let service = Service::start(settings, backend, egress, (store, keyring), admin).await;
    let service = service.map_err(|error| match &error {
        glovebox_service::Error::Internal(cause) => anyhow!("{cause}"),
        glovebox_service::Error::DatabaseUnavailable => anyhow!("{error}"),
        _ => anyhow!("{}", Obstacle::of_browser(&error)),
    })?;
    if has_browsers {
        tracing::info!(browser = service.browser_version().product, "a browser has started");
    }
    for missing in service.missing_layers() {
        let (reason, remedy) = (&missing.reason, &missing.remedy);
        tracing::warn!(layer = %missing.layer, reason, remedy, "sessions run without a layer");
    }
    Ok(service)
}

/// Calls `announce` once signals are caught. SIGTERM then drains; SIGINT, or a second one, does not.
async fn wait_for_end(
    config: &Config,
    host: &Host<'_>,
    (service, forwards): (&Service, &TaskTracker),
    announce: impl FnOnce(),
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    announce();
    let drain = async {
        terminate.recv().await;
        tracing::info!(drain_s = config.sessions.drain_s.0, "draining");
        let drained = async {
            service.drain().await;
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
        () = async { service.lost().await; service.settle().await } => bail!("this node has lost its lease; start it again"),
        () = host.launcher.died() => bail!("the launcher died, and every sandbox with it"),
    }
    tracing::info!("stopping");
    Ok(())
}

/// The address by which this machine reaches a listener.
fn dialable(address: SocketAddr) -> SocketAddr {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST, address.port()).into(),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST, address.port()).into(),
        _ => address,
    }
}

/// The key itself is shown when it is new, or to a person: other output ends up in logs.
fn banner(origin: &Origin, key: KeySource, data: &DataDir) -> String {
    let in_file = format!("The API key is in {}", data.key_file().display());
    let (token, note) = match key {
        KeySource::New(key) => (key, in_file),
        KeySource::File(key) if io::stdout().is_terminal() => {
            (utf8_percent_encode(&key, NOT_IN_QUERY).to_string(), in_file)
        }
        KeySource::File(_) => ("KEY".into(), in_file),
        KeySource::Environment => ("KEY".into(), "The API key is GLOVEBOX_API_KEY".into()),
        KeySource::HashOnly => ("KEY".into(), "Only the API key's hash is stored".into()),
    };
    let url = origin.websocket(&format!("/?token={token}"));
    format!(
        "\nGlovebox is listening on {origin}\n\n  \
         Playwright  chromium.connectOverCDP(\"{url}\")\n  \
         Puppeteer   puppeteer.connect({{ browserWSEndpoint: \"{url}\" }})\n  \
         Dashboard   {origin}/\n\n{note}\n"
    )
}
