//! Follows what other nodes change, and clears up after those that die.

use std::sync::Arc;

use glovebox_store::fleet::Revisions;
use tokio::time::timeout;

use super::errands::BRIEF;
use super::{Errand, Fleet};
use crate::model::EndReason;
use crate::service::Inner;
use crate::session::End;
use crate::{AuthorizedSession, Error};

impl Inner {
    pub async fn keep_watch(self: Arc<Self>) {
        let Some(fleet) = &self.fleet else { return };
        let (mut revisions, mut seen) = (fleet.revisions.subscribe(), Revisions::default());
        let watch = async {
            loop {
                let _ = timeout(fleet.settings.beat(), revisions.changed()).await;
                let latest = *revisions.borrow_and_update();
                if fleet.check().is_ok() {
                    match self.look_around(fleet, seen, latest).await {
                        Ok(()) => seen = latest,
                        Err(error) => {
                            tracing::warn!(?error, "the fleet's changes could not be followed")
                        }
                    }
                }
            }
        };
        self.stopping.run_until_cancelled(watch).await;
    }

    async fn look_around(
        &self,
        fleet: &Fleet,
        seen: Revisions,
        latest: Revisions,
    ) -> Result<(), Error> {
        if latest.roster != seen.roster {
            fleet.read_roster().await?;
        }
        if latest.tenants > *fleet.loaded.0.borrow() {
            self.read_changes(fleet).await?;
        }
        // After an outage every lease has expired, and the living need time to renew theirs.
        if fleet.has_had_contact_for(fleet.settings.lease) {
            let dead = fleet.lease.reap().await?;
            if !dead.is_empty() {
                tracing::warn!(nodes = dead.join(", "), "leases have expired");
                // One that has lost only the database may not know.
                let mut peers = fleet.roster.all();
                peers.retain(|peer| dead.contains(&peer.name));
                fleet.tell(&peers, &Errand::Reaped, BRIEF).await;
                fleet.read_roster().await?;
                tokio::join!(self.end_orphans(fleet), fleet.tell_all(&Errand::Roster)).0?;
            }
        }
        Ok(())
    }

    /// Reads again the keys, secrets and tools of each tenant that has changed some.
    pub(super) async fn read_changes(&self, fleet: &Fleet) -> Result<(), Error> {
        let (loaded, turn) = &fleet.loaded;
        let (_alone, store) = (turn.acquire().await, &self.records.store);
        let since = *loaded.borrow();
        for (tenant, revision) in fleet.lease.changes(since).await? {
            self.access.keys.read(Some(&tenant), &self.tenants, store).await?;
            self.safe.read(Some(&tenant)).await?;
            self.workshop.tools.read(Some(&tenant)).await?;
            loaded.send_replace(revision);
        }
        Ok(())
    }

    /// Returns once each node that answers has what was just stored of a key, a secret or a tool.
    /// Any other reads it after its next renewal.
    pub async fn spread_change(&self) {
        if let Some(fleet) = &self.fleet {
            fleet.tell_all(&Errand::Changes).await;
        }
    }

    /// Ends another node's session. Without that node, it is paused on a disk that is away, or dead.
    pub async fn end_afar(
        &self,
        fleet: &Fleet,
        session: &AuthorizedSession,
        end: &End,
    ) -> Result<(), Error> {
        fleet.read_roster().await?;
        match fleet.owner(&session.id) {
            Some(peer) => fleet.end(&peer, session, &end.request_id).await,
            None => {
                self.records.store.remove_sleeper(&session.id).await?;
                self.close(&session.id, session.tenant(), end).await
            }
        }
    }

    pub async fn end_orphans(&self, fleet: &Fleet) -> Result<(), Error> {
        for (id, tenant, node) in fleet.lease.orphans().await? {
            self.records.store.remove_sleeper(&id).await?;
            let end =
                End::new(EndReason::NodeLost, format!("its node {node} has died or been cut off"));
            self.close(&id, &tenant, &end).await?;
            self.metrics.ended(end.reason);
        }
        Ok(())
    }
}
