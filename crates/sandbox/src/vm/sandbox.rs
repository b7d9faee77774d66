//! A virtual machine as a sandbox, which may have one monitor after another.
//!
//! Firecracker's machines pause by going to disk. QEMU's vsock cannot be put in a snapshot, so its
//! machines are frozen like a jail.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_protocol::{Reply, Request};
use tokio::net::UnixStream;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::cellar::Slot;
use super::machine::Machine;
use super::tether::Tether;
use super::{Factory, PATIENCE_FACTOR, Vmm};
use crate::image::{Image, Images};
use crate::{Error, Keepsake, LimitHits, MissingLayer, Sandbox, Shape, Stream, Usage, guest};

/// The least time between two reports that are read from a guest.
const REPORT_PACE: Duration = Duration::from_millis(10);

pub struct Vm {
    pub(super) factory: Arc<Factory>,
    pub(super) images: Arc<Images>,
    pub(super) image: Arc<Image>,
    pub(super) shape: Shape,
    pub(super) missing_layers: Vec<MissingLayer>,
    pub(super) life: watch::Sender<Life>,
    /// Also lets one pause or resumption go on at a time.
    pub(super) tether: Mutex<Option<Tether>>,
}

#[derive(Clone)]
pub enum Life {
    Running(Arc<Run>),
    /// Its monitor is expected to end.
    Stopping(Arc<Run>),
    Stored(Arc<Keepsake>),
    Gone(String),
}

/// One monitor's time.
pub struct Run {
    machine: Machine,
    /// The processor time of those before it.
    earlier_cpu_ms: u64,
    guest_hits: watch::Receiver<LimitHits>,
    _watcher: AbortOnDropHandle<()>,
}

impl Run {
    pub async fn begin(machine: Machine, earlier_cpu_ms: u64) -> Result<Arc<Self>, Error> {
        let (_, reports) = machine.request(Request::WatchLimits).await?;
        let (latest, guest_hits) = watch::channel(LimitHits::default());
        let _watcher = AbortOnDropHandle::new(tokio::spawn(follow_limits(reports, latest)));
        Ok(Arc::new(Self { machine, earlier_cpu_ms, guest_hits, _watcher }))
    }
}

async fn follow_limits(mut reports: UnixStream, latest: watch::Sender<LimitHits>) {
    while let Ok(Reply::LimitHits { memory, processes }) = guest::read_reply(&mut reports).await {
        latest.send_replace(LimitHits { memory, processes, host_memory: 0 });
        sleep(REPORT_PACE).await;
    }
}

impl Vm {
    fn life(&self) -> Life {
        self.life.borrow().clone()
    }

    fn running(&self) -> Result<Arc<Run>, Error> {
        match self.life() {
            Life::Running(run) => Ok(run),
            _ => Err(Error::Io(io::ErrorKind::NotConnected.into())),
        }
    }

    fn patience(&self) -> Duration {
        self.factory.settings.boot_timeout * PATIENCE_FACTOR
    }

    /// There is no way back from here: a machine that is not stored by the end is lost.
    async fn store(
        &self,
        run: &Run,
        tether: &mut Option<Tether>,
        slot: Slot,
    ) -> Result<Keepsake, Error> {
        let take = async {
            if let Some(tether) = tether {
                tether.let_go(&run.machine).await?;
            }
            Ok::<_, Error>(run.machine.snapshot("Full").await?)
        };
        let (taken, cpu_ms) = (timeout(self.patience(), take).await, self.usage().cpu_ms);
        run.machine.destroy().await;
        let snapshot = taken.map_err(io::Error::from)??;
        Ok(Keepsake {
            protocol: glovebox_protocol::VERSION,
            image: self.image.id,
            shape: self.shape,
            channel_key: run.machine.key.clone(),
            label: spawn_blocking(move || slot.fill(&snapshot))
                .await
                .map_err(io::Error::other)??,
            missing_layers: self.missing_layers.clone(),
            cpu_ms: cpu_ms.unwrap_or(0),
        })
    }

    async fn revive(
        &self,
        keepsake: &Keepsake,
        tether: &mut Option<Tether>,
    ) -> Result<Arc<Run>, Error> {
        let machine = self.factory.revive(&self.image, keepsake).await?;
        let wake = async {
            machine.order(Request::Refresh(super::refreshment()?)).await?;
            if let Some(tether) = tether {
                tether.tie(guest::opened(machine.request(Request::Rejoin).await?)?);
            }
            Run::begin(machine, keepsake.cpu_ms).await
        };
        timeout(self.patience(), wake).await.map_err(io::Error::from)?
    }
}

#[async_trait]
impl Sandbox for Vm {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        Some(&self.image)
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let is_workloads =
            matches!(request, Request::Launch(_) | Request::Interpret(_) | Request::Rejoin);
        let (reply, connection) = self.running()?.machine.request(request).await?;
        if !is_workloads || reply != Reply::Done || self.factory.vmm != Vmm::Firecracker {
            return Ok((reply, connection));
        }
        let (tether, stream) = Tether::new()?;
        self.tether.lock().await.insert(tether).tie(connection);
        Ok((reply, stream))
    }

    /// The host opens this connection too, so it listens for nothing and a guest cannot fill a
    /// backlog.
    async fn accept_egress(&self) -> io::Result<(Box<dyn Stream>, std::net::Ipv4Addr)> {
        let _ = self.life.subscribe().wait_for(|life| matches!(life, Life::Running(_))).await;
        match self.request(Request::AcceptEgress).await {
            Ok((Reply::Accepted(address), stream)) => Ok((Box::new(stream), address)),
            Ok((Reply::Failed(why), _)) => Err(io::Error::other(guest::quote(&why))),
            Ok(_) => Err(io::ErrorKind::InvalidData.into()),
            Err(Error::Io(error)) => Err(error),
            Err(error) => Err(io::Error::other(error)),
        }
    }

    fn limit_hits(&self) -> LimitHits {
        let Ok(run) = self.running() else { return LimitHits::default() };
        let (host, guest) = (run.machine.limit_hits(), *run.guest_hits.borrow());
        LimitHits {
            memory: host.memory.saturating_add(guest.memory),
            host_memory: host.host_memory,
            processes: host.processes.saturating_add(guest.processes),
        }
    }

    fn usage(&self) -> Usage {
        match self.life() {
            Life::Running(run) | Life::Stopping(run) => {
                let usage = run.machine.usage();
                Usage { cpu_ms: usage.cpu_ms.map(|own| own + run.earlier_cpu_ms), ..usage }
            }
            Life::Stored(stored) => Usage { cpu_ms: Some(stored.cpu_ms), memory_bytes: Some(0) },
            Life::Gone(_) => Usage::default(),
        }
    }

    fn console(&self) -> String {
        self.running().map(|run| run.machine.console()).unwrap_or_default()
    }

    async fn died(&self) -> String {
        let mut changes = self.life.subscribe();
        loop {
            let life = changes.borrow_and_update().clone();
            match life {
                Life::Gone(how) => return how,
                Life::Running(run) => tokio::select! {
                    biased;
                    _ = changes.changed() => {}
                    how = run.machine.died() => return how,
                },
                _ => drop(changes.changed().await),
            }
        }
    }

    async fn outdated(&self) {
        self.images.replaced(&self.image).await;
    }

    async fn pause(&self) -> Result<Option<Keepsake>, Error> {
        if self.factory.vmm != Vmm::Firecracker {
            return self.running()?.machine.lease.freeze(self, true).await.map(|()| None);
        }
        let (mut tether, _turn) = (self.tether.lock().await, self.factory.pausing.acquire().await);
        let (run, cellar) = (self.running()?, self.factory.settings.cellar.clone());
        // The snapshot is in memory until it is encrypted.
        if self.factory.launcher.spare_memory() < u64::from(self.shape.memory_mb) << 20 {
            return Err(Error::OutOfMemory);
        }
        let (image, shape) = (self.image.id, self.shape);
        let slot = spawn_blocking(move || cellar.reserve(image, shape))
            .await
            .map_err(io::Error::other)??;
        run.machine.lease.make_room().await?;
        self.life.send_replace(Life::Stopping(Arc::clone(&run)));
        let stored = self.store(&run, &mut tether, slot).await;
        self.life.send_replace(match &stored {
            Ok(keepsake) => Life::Stored(keepsake.clone().into()),
            Err(error) => Life::Gone(format!("it could not be paused: {error}")),
        });
        stored.map(Some)
    }

    async fn resume(&self) -> Result<(), Error> {
        if self.factory.vmm != Vmm::Firecracker {
            return self.running()?.machine.lease.freeze(self, false).await;
        }
        let mut tether = self.tether.lock().await;
        let Life::Stored(keepsake) = self.life() else { return self.running().map(drop) };
        let revived = self.revive(&keepsake, &mut tether).await;
        self.life.send_replace(match &revived {
            Ok(run) => Life::Running(Arc::clone(run)),
            Err(_) if self.factory.settings.cellar.has(&keepsake.label) => Life::Stored(keepsake),
            Err(error) => Life::Gone(format!("it could not be resumed: {error}")),
        });
        revived.map(drop)
    }

    async fn destroy(&self) {
        let (mut tether, cellar) = (self.tether.lock().await, self.factory.settings.cellar.clone());
        match self.life() {
            Life::Running(run) | Life::Stopping(run) => return run.machine.destroy().await,
            Life::Stored(stored) => {
                drop(spawn_blocking(move || cellar.remove(&stored.label)).await)
            }
            Life::Gone(_) => {}
        }
        tether.take();
        self.life.send_replace(Life::Gone("it was destroyed".into()));
    }
}
