//! The task that keeps this node's lease, and tells the database which places it holds.
//!
//! It writes whole counts and never steps, so a write that fails or is repeated leaves no trace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_store::fleet::Report;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use super::{Errand, Fleet, Orders};
use crate::service::Inner;

/// How long changes gather before they are reported.
const GATHER: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(250);

const TAKEN: &str = "another node has taken it";

/// How many other nodes are asked whether they reach the database.
const WITNESSES: usize = 8;

#[derive(Clone, Copy)]
pub struct Contact {
    /// When the last renewal that succeeded was sent.
    pub renewed: Instant,
    /// Since when all have succeeded.
    pub since: Option<Instant>,
}

impl Contact {
    /// Whether to tell a node that has been without the database for half a lease, which is three
    /// beats, that it is alone in that. Its outage began within a beat of its last renewal, so only
    /// a renewal of the last two beats is proof. That none has failed yet is not: a failure can take
    /// two beats to show, behind a claim.
    pub fn is_spared(self, beat: Duration) -> bool {
        self.renewed.elapsed() < beat * 2
            && self.since.is_some_and(|since| since.elapsed() >= beat * 2)
    }
}

pub enum Order {
    /// `granted` is dropped if the database cannot say.
    Claim {
        tenant: String,
        most: u32,
        granted: oneshot::Sender<Option<Ticket>>,
    },
    Add(String),
    Release(String),
    /// Told once the database shows that this node takes work.
    Open(oneshot::Sender<()>),
    /// Told once it has given up its lease.
    Leave(oneshot::Sender<()>),
}

/// One of a tenant's places in the fleet, which is free again soon after this is dropped.
pub struct Ticket {
    pub(super) tenant: String,
    pub(super) orders: mpsc::UnboundedSender<Order>,
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = self.orders.send(Order::Release(std::mem::take(&mut self.tenant)));
    }
}

struct Keeper<'a> {
    service: &'a Inner,
    fleet: &'a Fleet,
    held: BTreeMap<String, u32>,
    /// The tenants whose counts the database may not have.
    changed: BTreeSet<String>,
    turn: i64,
    has_opened: bool,
    opening: Option<oneshot::Sender<()>>,
    /// When to report next.
    due: Instant,
}

impl Inner {
    pub async fn keep_lease(self: Arc<Self>, orders: Orders) {
        let Some(fleet) = &self.fleet else { return };
        let (held, changed, turn, has_opened, opening) = Default::default();
        let keeper = Keeper {
            service: &self,
            fleet,
            held,
            changed,
            turn,
            has_opened,
            opening,
            due: Instant::now(),
        };
        let outcome = fleet.reaped.run_until_cancelled(keeper.run(orders)).await;
        if let Err(why) = outcome.unwrap_or(Err(TAKEN)) {
            tracing::error!(why, "this node has lost its lease, so its sessions end");
            [&fleet.lost, &self.draining, &self.stopping].iter().for_each(|token| token.cancel());
        }
    }
}

impl Fleet {
    /// Gives up the lease, so that nobody waits for it to expire.
    pub async fn leave(&self) {
        let (left, answer) = oneshot::channel();
        let _ = self.orders.send(Order::Leave(left));
        let _ = answer.await;
        // Without the database too, or its silence would have the others think themselves cut off.
        self.tell_all(&Errand::Leaving { boot: self.lease.boot().into() }).await;
    }

    /// Whether the database is down for the fleet, and not for this node alone. Nobody can then take
    /// a lease, and ending every session would serve nothing.
    async fn is_outage_general(&self) -> bool {
        let mut peers = self.roster.all();
        peers.truncate(WITNESSES);
        let asked = peers.iter().map(|peer| self.ask(peer, &Errand::Contact, self.settings.beat()));
        let answers = join_all(asked).await.into_iter().map(Result::ok);
        is_general(&answers.collect::<Vec<_>>())
    }
}

/// Each answer says whether a node reaches the database. Most must be without it, and none with it.
fn is_general(answers: &[Option<bool>]) -> bool {
    let without = 1 + answers.iter().filter(|&&answer| answer == Some(false)).count();
    2 * without > 1 + answers.len() && !answers.contains(&Some(true))
}

impl Keeper<'_> {
    async fn run(mut self, mut orders: Orders) -> Result<(), &'static str> {
        let mut is_draining = false;
        loop {
            let order = tokio::select! {
                biased;
                () = sleep_until(self.due) => {
                    self.report().await?;
                    continue;
                }
                () = self.service.draining.cancelled(), if !is_draining => {
                    (is_draining, self.due) = (true, Instant::now());
                    continue;
                }
                Some(order) = orders.recv() => order,
            };
            match order {
                Order::Claim { tenant, most, granted } => self.claim(tenant, most, granted).await,
                Order::Add(tenant) => self.count(tenant, 1),
                Order::Release(tenant) => self.count(tenant, -1),
                Order::Open(opened) => {
                    (self.has_opened, self.opening, self.due) =
                        (true, Some(opened), Instant::now());
                }
                Order::Leave(left) => {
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
        self.due = self.due.min(Instant::now() + GATHER);
    }

    async fn claim(&mut self, tenant: String, most: u32, granted: oneshot::Sender<Option<Ticket>>) {
        if granted.is_closed() || self.fleet.check().is_err() {
            return;
        }
        self.turn += 1;
        let wanted = self.held.get(&tenant).unwrap_or(&0) + 1;
        match self.fleet.lease.claim(&tenant, wanted, most, self.turn).await {
            Ok(false) => drop(granted.send(None)),
            Ok(true) => {
                self.count(tenant.clone(), 1);
                drop(granted.send(Some(Ticket { tenant, orders: self.fleet.orders.clone() })));
            }
            Err(error) => {
                tracing::warn!(%error, tenant, "a place could not be claimed");
                // The claim may have been stored.
                self.count(tenant, 0);
                self.due = Instant::now();
            }
        }
    }

    /// Fails once the lease is lost.
    async fn report(&mut self) -> Result<(), &'static str> {
        let Self { service, fleet, .. } = *self;
        let shares =
            self.changed.iter().map(|tenant| (tenant.clone(), self.held[tenant])).collect();
        self.turn += 1;
        let report = Report {
            places_used: service.admission.used() as u32,
            is_open: self.has_opened && !service.draining.is_cancelled(),
            shares: &shares,
            turn: self.turn,
        };
        let (sent, before) = (Instant::now(), *fleet.contact.borrow());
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
                self.due = sent + fleet.settings.beat();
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
        let (beat, since) = (Duration::from_secs(5), Some(Instant::now()));
        tokio::time::sleep(beat * 10).await;
        let contact = Contact { renewed: Instant::now(), since };
        tokio::time::sleep(beat).await;
        assert!(contact.is_spared(beat));
        tokio::time::sleep(beat).await;
        assert!(!contact.is_spared(beat));
    }

    #[test]
    fn an_outage_is_general_when_most_nodes_share_it_and_none_is_spared() {
        let (without, with, silent) = (Some(false), Some(true), None);
        for general in [&[][..], &[without], &[without, without], &[without, silent]] {
            assert!(is_general(general), "{general:?}");
        }
        for own in [&[silent][..], &[with], &[without, with], &[without, silent, silent]] {
            assert!(!is_general(own), "{own:?}");
        }
    }
}
