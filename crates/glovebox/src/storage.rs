//! Opens the database and the blob storage that the settings name, and joins a node to its fleet.

use std::net::{SocketAddr, TcpListener, ToSocketAddrs, UdpSocket};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use glovebox_platform::cluster::FleetSettings;
use glovebox_store::blobs::Blobs;
use glovebox_store::{Client, DatabaseUrl, Keyring, MasterKeys, Store};

use crate::config::Config;
use crate::data_dir::{DATABASE, DataDir};

fn node_name(config: &Config) -> anyhow::Result<String> {
    Ok(match &config.fleet.node {
        Some(name) => name.0.clone(),
        None => nix::unistd::gethostname()?.to_string_lossy().into(),
    })
}

/// Opens PostgreSQL if the settings name it, and otherwise the SQLite file in `state`.
pub async fn open(config: &Config, state: &Path, client: Client) -> anyhow::Result<Store> {
    let Some(url) = &config.store.database_url else { return open_file(config, state).await };
    let store = Store::connect(url, node_name(config)?, client).await;
    store.map_err(|error| anyhow!("{url}: {error}"))
}

pub async fn open_file(config: &Config, state: &Path) -> anyhow::Result<Store> {
    let database = state.join(DATABASE);
    let store = Store::open(&database, node_name(config)?).await;
    store.map_err(|error| anyhow!("{}: {error}", database.display()))
}

/// Uses PostgreSQL if the settings name it, and otherwise the database of a server that is stopped.
pub fn with_store<T>(
    data: &DataDir,
    config: &Config,
    work: impl AsyncFnOnce(&Store) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    if config.store.database_url.is_none() {
        data.check_has_database()?;
    }
    tokio::runtime::Runtime::new()?.block_on(async {
        let store = open(config, &data.state(), Client::Command).await?;
        let outcome = work(&store).await;
        store.close().await;
        outcome
    })
}

/// Returns the data keys, and whether the master key is new.
pub async fn unlock(
    config: &Config,
    state: &Path,
    store: &Store,
    master: &MasterKeys,
) -> anyhow::Result<(Keyring, bool)> {
    let unlocked = match config.store.database_url {
        None => store.unlock(master).await,
        // A new key has secrets rewritten, which a node may not do before it has its lease.
        Some(_) => {
            let store = open(config, state, Client::Command).await?;
            let unlocked = store.unlock(master).await;
            store.close().await;
            unlocked
        }
    };
    unlocked.map_err(|error| anyhow!("the database: {error}"))
}

pub fn blobs(config: &Config, store: &Store) -> anyhow::Result<Option<Blobs>> {
    let Some(url) = &config.store.blobs_url else { return Ok(None) };
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    Blobs::open(url, variables, store.clone()).map(Some).map_err(|error| anyhow!("{url}: {error}"))
}

/// The listener of a node's link, and its settings. A server without PostgreSQL has neither.
pub fn join(
    config: &Config,
    data: &DataDir,
) -> anyhow::Result<Option<(TcpListener, FleetSettings)>> {
    // With the wrong database, a server would delete the folder's files as nobody's.
    let folder = data.path().display();
    let has_database = data.state().join(DATABASE).exists();
    let Some(url) = &config.store.database_url else {
        ensure!(
            has_database || !data.id_file().exists(),
            "{folder} is a node's; set store.database_url, or pass another --data-dir"
        );
        return Ok(None);
    };
    ensure!(
        !has_database,
        "{folder} has a database of its own; run `glovebox migrate`, or pass another --data-dir"
    );
    ensure!(data.has_admin_key()?, "set GLOVEBOX_API_KEY, to the same key on every node");
    let fleet = &config.fleet;
    let listener = TcpListener::bind(fleet.listen)
        .with_context(|| format!("cannot listen on {}; set another fleet.listen", fleet.listen))?;
    let bound = listener.local_addr()?;
    let address = match fleet.advertise {
        Some(address) => address.with_port_or(bound.port()),
        None if !bound.ip().is_unspecified() => bound,
        None => address_toward(url, bound)
            .context("set fleet.advertise to the address at which other nodes reach this one")?,
    };
    Ok(Some((
        listener,
        FleetSettings { address, folder: data.id()?, lease: fleet.lease_s.seconds() },
    )))
}

/// This host's address on its way to the database, with the bound port. Connecting UDP sends nothing.
fn address_toward(url: &DatabaseUrl, bound: SocketAddr) -> anyhow::Result<SocketAddr> {
    let (host, port) = url.server();
    let mut found =
        (host.trim_matches(['[', ']']), port).to_socket_addrs().with_context(|| url.to_string())?;
    let database = found.find(|address| address.is_ipv4() == bound.is_ipv4());
    let socket = UdpSocket::bind((bound.ip(), 0))?;
    socket.connect(database.context("the database has no address of fleet.listen's family")?)?;
    let own = socket.local_addr()?.ip();
    ensure!(!own.is_loopback(), "the database is on loopback");
    Ok((own, bound.port()).into())
}
