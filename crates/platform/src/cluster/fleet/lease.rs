//! The task that keeps this node's lease, and tells the database which slots it holds.
//!
//! It writes whole counts and never steps, so a write that fails or is repeated leaves no trace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_store::fleet::Heartbeat;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::Fleet;
use super::requests::PeerRequest;
use crate::shutdown::Shutdown;

/// How long changes gather before they are reported.
const BATCH_DELAY: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(250);

const TAKEN: &str = "another node has taken it";

/// How many other nodes are asked whether they reach the database.
const MAX_PEERS_ASKED: usize = 8;

/// How well this node has reached the database lately.
#[derive(Clone, Copy)]
pub struct Contact {
    /// When the last renewal that succeeded was sent.
    pub renewed: Instant,
    /// Since when every renewal has succeeded.
    pub since: Option<Instant>,
}

impl Contact {
    /// Whether to tell a node that has been without the database for half a lease, which is three
    /// intervals, that it is alone in that. Its outage began within an interval of its last renewal, so only
    /// a renewal of the last two intervals is proof. That none has failed yet is not: a failure can take
    /// two intervals to show, behind a claim.
    pub fn is_steady(self, interval: Duration) -> bool {
        self.renewed.elapsed() < interval * 2
            && self.since.is_some_and(|since| since.elapsed() >= interval * 2)
    }
}

pub enum LeaseCommand {
    /// `granted` is dropped if the database cannot say.
    Claim {
        tenant: String,
        limit: u32,
        granted: oneshot::Sender<Option<FleetSlot>>,
    },
    Add(String),
    Release(String),
    /// Told once the database shows that this node takes work.
    Open(oneshot::Sender<()>),
    /// Told once it has given up its lease.
    Leave(oneshot::Sender<()>),
}

/// One of a tenant's slots in the fleet, which is free again soon after this is dropped.
pub struct FleetSlot {
    pub(super) tenant: String,
    pub(super) commands: mpsc::UnboundedSender<LeaseCommand>,
}

impl Drop for FleetSlot {
    fn drop(&mut self) {
        let _ = self.commands.send(LeaseCommand::Release(std::mem::take(&mut self.tenant)));
    }
}

/// The task that renews the lease.
pub struct LeaseTask {
    fleet: Arc<Fleet>,
    commands: mpsc::UnboundedReceiver<LeaseCommand>,
    /// How many slots this node holds of each tenant.
    held: BTreeMap<String, u32>,
    /// The tenants whose counts the database may not have.
    changed: BTreeSet<String>,
    /// Numbers the writes, so that the database can pass over one that arrives late.
    sequence: i64,
    has_opened: bool,
    opening: Option<oneshot::Sender<()>>,
    /// When to report next.
    due: Instant,
}

impl Fleet {
    /// Whether the database is down for the fleet, and not for this node alone. Nobody can then take
    /// a lease, and ending every session would serve nothing.
    async fn is_outage_general(&self) -> bool {
        let mut peers = self.roster.all();
        peers.truncate(MAX_PEERS_ASKED);
        let asked = peers.iter().map(|peer| self.ask(peer, &PeerRequest::Contact));
        let answers = join_all(asked).await.into_iter().map(Result::ok);
        is_general(&answers.collect::<Vec<_>>())
    }
}

/// Each answer says whether a node reaches the database. Most must be without it, and none with it.
fn is_general(answers: &[Option<bool>]) -> bool {
    let without = 1 + answers.iter().filter(|&&answer| answer == Some(false)).count();
    2 * without > 1 + answers.len() && !answers.contains(&Some(true))
}

impl LeaseTask {
    pub(super) fn new(fleet: Arc<Fleet>, commands: mpsc::UnboundedReceiver<LeaseCommand>) -> Self {
        Self {
            fleet,
            commands,
            held: BTreeMap::new(),
            changed: BTreeSet::new(),
            sequence: 0,
            has_opened: false,
            opening: None,
            due: Instant::now(),
        }
    }

    /// Renews the lease until the node leaves. If the lease is lost, this stops the server.
    pub async fn run(mut self, shutdown: Shutdown, used_slots: impl Fn() -> usize) {
        let reaped = self.fleet.reaped.clone();
        let outcome = reaped.run_until_cancelled(self.renew(&shutdown, used_slots)).await;
        if let Err(why) = outcome.unwrap_or(Err(TAKEN)) {
            tracing::error!(why, "this node has lost its lease, so its sessions end");
            self.fleet.lost.cancel();
            shutdown.draining.cancel();
            shutdown.stopping.cancel();
        }
    }

    async fn renew(
        &mut self,
        shutdown: &Shutdown,
        used_slots: impl Fn() -> usize,
    ) -> Result<(), &'static str> {
        let mut is_draining = false;
        loop {
            let command = tokio::select! {
                biased;
                () = sleep_until(self.due) => {
                    self.report(used_slots(), shutdown.draining.is_cancelled()).await?;
                    continue;
                }
                () = shutdown.draining.cancelled(), if !is_draining => {
                    is_draining = true;
                    self.due = Instant::now();
                    continue;
                }
                Some(command) = self.commands.recv() => command,
            };
            match command {
                LeaseCommand::Claim { tenant, limit, granted } => {
                    self.claim(tenant, limit, granted).await
                }
                LeaseCommand::Add(tenant) => self.count(tenant, 1),
                LeaseCommand::Release(tenant) => self.count(tenant, -1),
                LeaseCommand::Open(opened) => {
                    self.has_opened = true;
                    self.opening = Some(opened);
                    self.due = Instant::now();
                }
                LeaseCommand::Leave(left) => {
                    if self.fleet.lease.leave().await.is_ok() {
                        let _ = left.send(());
                    }
                    return Ok(());
                }
            }
        }
    }

    fn count(&mut self, tenant: String, step: i32) {
        let held = self.held.entry(tenant.clone()).or_default();
        *held = held.saturating_add_signed(step);
        self.changed.insert(tenant);
        self.due = self.due.min(Instant::now() + BATCH_DELAY);
    }

    async fn claim(
        &mut self,
        tenant: String,
        limit: u32,
        granted: oneshot::Sender<Option<FleetSlot>>,
    ) {
        if granted.is_closed() || self.fleet.check_lease().is_err() {
            return;
        }
        self.sequence += 1;
        let wanted = self.held.get(&tenant).unwrap_or(&0) + 1;
        match self.fleet.lease.claim(&tenant, wanted, limit, self.sequence).await {
            Ok(false) => drop(granted.send(None)),
            Ok(true) => {
                self.count(tenant.clone(), 1);
                drop(
                    granted.send(Some(FleetSlot { tenant, commands: self.fleet.commands.clone() })),
                );
            }
            Err(error) => {
                tracing::warn!(%error, tenant, "a slot could not be claimed");
                // The claim may have been stored.
                self.count(tenant, 0);
                self.due = Instant::now();
            }
        }
    }

    /// Renews the lease and reports this node's counts. It fails once the lease is lost.
    async fn report(&mut self, used_slots: usize, is_draining: bool) -> Result<(), &'static str> {
        let fleet = &self.fleet;
        let tenant_slots =
            self.changed.iter().map(|tenant| (tenant.clone(), self.held[tenant])).collect();
        self.sequence += 1;
        let report = Heartbeat {
            slots_used: used_slots as u32,
            is_open: self.has_opened && !is_draining,
            tenant_slots: &tenant_slots,
            sequence: self.sequence,
        };
        let sent = Instant::now();
        let before = *fleet.contact.borrow();
        let is_overdue = || before.renewed.elapsed() >= fleet.settings.lease / 2;
        match fleet.lease.renew(report).await {
            Ok(revisions) => {
                if before.since.is_none() {
                    tracing::info!("the database answers again");
                }
                let since = before.since.filter(|_| !is_overdue()).or(Some(Instant::now()));
                fleet.contact.send_replace(Contact { renewed: sent, since });
                fleet
                    .revisions
                    .send_if_modified(|old| std::mem::replace(old, revisions) != revisions);
                self.changed.clear();
                let _ = self.opening.take().map(|opened| opened.send(()));
                self.due = sent + fleet.settings.renewal_interval();
            }
            Err(glovebox_store::Error::Fenced) => return Err(TAKEN),
            Err(error) => {
                if before.since.is_some() {
                    tracing::warn!(%error, "the lease cannot be renewed, so new work is refused");
                }
                fleet.contact.send_modify(|contact| contact.since = None);
                // The other half of the lease is for finding out, and for ending the sessions.
                if is_overdue() && !fleet.is_outage_general().await {
                    return Err("it is cut off from the database");
                }
                self.due = Instant::now() + RETRY;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_node_whose_renewal_is_still_failing_is_not_spared() {
        let interval = Duration::from_secs(5);
        let since = Some(Instant::now());
        tokio::time::sleep(interval * 10).await;
        let contact = Contact { renewed: Instant::now(), since };
        tokio::time::sleep(interval).await;
        assert!(contact.is_steady(interval));
        tokio::time::sleep(interval).await;
        assert!(!contact.is_steady(interval));
    }

    #[test]
    fn an_outage_is_general_when_most_nodes_share_it_and_none_is_spared() {
        let without = Some(false);
        let with = Some(true);
        let silent = None;
        for general in [&[][..], &[without], &[without, without], &[without, silent]] {
            assert!(is_general(general), "{general:?}");
        }
        for own in [&[silent][..], &[with], &[without, with], &[without, silent, silent]] {
            assert!(!is_general(own), "{own:?}");
        }
    }
}
