//! Takes on or ends the sessions that no task owns: those of an earlier server, and those of other nodes.

use std::collections::{BTreeMap, HashMap};

use glovebox_api::{EndReason, Error, Session};
use glovebox_platform::access::AuthorizedSession;
use glovebox_platform::audit::Record;
use glovebox_platform::clock;
use glovebox_platform::cluster::{Fleet, PeerRequest};
use glovebox_platform::paused::Found;
use glovebox_platform::webhooks::WebhookEvent;
use jiff::Timestamp;

use super::Sessions;
use crate::end::End;
use crate::task::restore_session;

impl Sessions {
    /// Takes on the sessions that an earlier server has `paused` on disk, and ends all others that it
    /// has left open. Those end at `last_alive`, the last time that that server is known to have run.
    pub async fn recover(&self, paused: Vec<Found>, last_alive: Timestamp) -> Result<(), Error> {
        let mut unended: HashMap<_, _> =
            self.services.records.unended().await?.into_iter().collect();
        for Found { id, tenant, record, sandbox } in paused {
            let is_unended = unended.remove(&id).is_some();
            match sandbox {
                Ok(sandbox) => {
                    restore_session(
                        &self.services,
                        &self.audit,
                        &id,
                        self.services.tenants.get(&tenant),
                        record,
                        sandbox,
                    )
                    .await?
                }
                Err(why) if is_unended => {
                    let end =
                        End::new(EndReason::SandboxFailed, format!("it cannot be resumed: {why}"));
                    self.end_unowned(&id, &tenant, &end, clock::now()).await?;
                }
                Err(_) => {}
            }
        }
        for (id, tenant) in unended {
            let end = End::new(EndReason::ServerCrashed, "the server died while it ran");
            self.end_unowned(&id, &tenant, &end, last_alive).await?;
        }
        Ok(())
    }

    /// Ends the sessions of nodes that have no lease. `last_alive` has the last renewal of each node
    /// that has just been found dead, in milliseconds.
    pub async fn end_orphans(
        &self,
        fleet: &Fleet,
        last_alive: &BTreeMap<String, i64>,
    ) -> Result<(), Error> {
        for (id, tenant, node) in fleet.lease.orphans().await? {
            self.services.lifecycle.paused.remove(&id).await?;
            let end =
                End::new(EndReason::NodeLost, format!("its node {node} has died or been cut off"));
            let ended_at = match last_alive.get(&node) {
                Some(&renewed_at) => {
                    clock::from_milliseconds(renewed_at)? + fleet.settings.renewal_interval()
                }
                None => clock::now(),
            };
            self.end_unowned(&id, &tenant, &end, ended_at).await?;
            self.services.metrics.session_ended(end.reason);
        }
        Ok(())
    }

    /// Ends another node's session. If that node has no lease, the session is dead, or is paused on a
    /// disk that is out of reach.
    pub(super) async fn end_on_other_node(
        &self,
        fleet: &Fleet,
        session: &AuthorizedSession,
        end: &End,
    ) -> Result<(), Error> {
        fleet.read_roster().await?;
        let Some(peer) = fleet.owner(session.id()) else {
            self.services.lifecycle.paused.remove(session.id()).await?;
            return self.end_unowned(session.id(), session.tenant(), end, clock::now()).await;
        };
        let request = PeerRequest::End {
            key: session.key().id().into(),
            session: session.id().into(),
            request_id: end.request_id.to_string(),
        };
        fleet.ask(&peer, &request).await
    }

    async fn end_unowned(
        &self,
        id: &str,
        tenant: &str,
        end: &End,
        ended_at: Timestamp,
    ) -> Result<(), Error> {
        let audit = self.audit.for_server(tenant).about_session(id).by(end.by.as_deref());
        let hosts = self.services.records.stored_hosts(id).await?;
        let hosts = hosts.into_iter().map(|reached| format!("{}:{}", reached.host, reached.port));
        let record = Record::SessionEnded {
            end_reason: end.reason,
            usage: None,
            left_out: None,
            hosts: hosts.collect(),
        };
        audit.record(&end.request_id, record).write_or_refuse().await?;
        let session = self.services.records.find(tenant, id).await.ok().flatten();
        let ended_at = ended_at.min(clock::now());
        let within_lifetime =
            |session: Session| ended_at.min(session.spec.expires_at).max(session.created_at);
        self.services.records.end(id, end, session.map_or(ended_at, within_lifetime)).await;
        let event = WebhookEvent::SessionEnded { session_id: id, end_reason: end.reason };
        self.services.webhooks.post(&self.services.tenants.get(tenant), &event);
        Ok(())
    }
}
