//! Holds what the nodes of a fleet agree on through PostgreSQL: which are alive, and which slots
//! each holds.
//!
//! Every time here is the database's own, so the nodes' clocks need not agree.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::rows::from_row;
use crate::sql::{Pool, sql};
use crate::{Error, Store};

/// A node that has a lease.
#[derive(Clone, Debug)]
pub struct NodeRow {
    /// The node's name.
    pub node: String,
    /// The suffix of the ids of the node's sessions.
    pub tag: String,
    /// The id of the node's current process.
    pub boot: String,
    /// The address of the node's end of the link.
    pub address: String,
    /// The isolation of the node's sessions.
    pub isolation: String,
    /// The version of Glovebox that the node runs.
    pub software: String,
    /// A value that is the same on nodes that have the same administrator's key.
    pub key_check: String,
    /// The number of slots that the node has for sessions, runs and kernels.
    pub slots: i64,
    /// The number of the node's slots that are in use.
    pub slots_used: i64,
    /// Whether the node accepts new work.
    pub is_open: bool,
    /// Whether the node's lease has expired.
    pub is_late: bool,
}

from_row!(NodeRow {
    node,
    tag,
    boot,
    address,
    isolation = "isolation_name",
    software,
    key_check,
    slots = "places",
    slots_used = "places_used",
    is_open,
    is_late,
});

/// What a node says of itself when it joins. The fields are those of a [`NodeRow`].
#[expect(missing_docs)]
pub struct NodeRegistration<'a> {
    pub tag: &'a str,
    /// The id of the node's data folder.
    pub folder: &'a str,
    pub address: &'a str,
    pub isolation: &'a str,
    pub software: &'a str,
    pub key_check: &'a str,
    pub slots: u32,
}

/// What a node reports with each renewal of its lease.
pub struct Heartbeat<'a> {
    /// The number of the node's slots that are in use.
    pub slots_used: u32,
    /// Whether the node accepts new work.
    pub is_open: bool,
    /// How many slots the node holds for each tenant whose count has changed.
    pub tenant_slots: &'a BTreeMap<String, u32>,
    /// A number that is higher than that of the node's last heartbeat or claim.
    pub sequence: i64,
}

/// Counters that rise with each change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Revisions {
    /// This rises when the set of nodes changes.
    pub roster: i64,
    /// This rises when any tenant's keys, secrets or tools change.
    pub tenants: i64,
}

from_row!(Revisions { roster, tenants });

/// This process's lease, and its view of the others.
#[derive(Clone)]
pub struct Lease {
    store: Store,
    pool: Pool,
    boot: String,
    length: Duration,
}

impl Store {
    /// Takes the lease of this node's name, for `length` at a time.
    pub async fn join(
        &self,
        registration: NodeRegistration<'_>,
        length: Duration,
    ) -> Result<Lease, Error> {
        let NodeRegistration { tag, folder, address, isolation, software, key_check, slots } =
            registration;
        let alone = || Error::Refused("a fleet needs PostgreSQL".into());
        let (pool, boot) = self.lease.clone().ok_or_else(alone)?;
        let node = &self.node;
        let mut transaction = self.writer.begin(None).await?;
        transaction.run(sql!("postgres/vacate", node, folder)).await?;
        let join = sql!(
            "postgres/join",
            node,
            tag,
            &boot,
            folder,
            address,
            isolation,
            software,
            key_check,
            slots,
            length
        );
        if transaction.run(join).await? == 0 {
            return Err(Error::Refused(format!(
                "another node holds the name {node}; set fleet.node, or wait until its lease has expired"
            )));
        }
        transaction.commit().await?;
        Ok(Lease { store: self.clone(), pool, boot, length })
    }
}

impl Lease {
    /// Returns the id of this process.
    pub fn boot(&self) -> &str {
        &self.boot
    }

    /// Renews the lease for its full length. A lease that has expired stays valid until it is
    /// reaped.
    pub async fn renew(&self, heartbeat: Heartbeat<'_>) -> Result<Revisions, Error> {
        let Heartbeat { slots_used, is_open, tenant_slots, sequence } = heartbeat;
        let tenant_slots = serde_json::json!(tenant_slots).to_string();
        let renew = sql!(
            "postgres/renew",
            &self.boot,
            self.length,
            slots_used,
            is_open,
            &tenant_slots,
            sequence
        );
        self.pool.first(renew).await?.ok_or(Error::Fenced)
    }

    /// Claims `wanted` of a tenant's slots for this node, unless the fleet would hold over `most`.
    pub async fn claim(
        &self,
        tenant: &str,
        wanted: u32,
        most: u32,
        sequence: i64,
    ) -> Result<bool, Error> {
        let granted =
            self.pool.first(sql!("postgres/claim", tenant, wanted, most, sequence)).await?;
        Ok(granted == Some((true,)))
    }

    /// Gives the lease up.
    pub async fn leave(&self) -> Result<(), Error> {
        self.pool.run(sql!("postgres/leave", &self.boot)).await.map(drop)
    }

    /// Takes the leases that have expired. Returns when each was last renewed, by its node's name.
    pub async fn reap(&self) -> Result<BTreeMap<String, i64>, Error> {
        Ok(self.pool.all(sql!("postgres/reap")).await?.into_iter().collect())
    }

    /// Returns every node, by name.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>, Error> {
        self.store.readers.all(sql!("postgres/nodes")).await
    }

    /// Returns up to `limit` other nodes that take work, mostly those with the most room, and none
    /// with the isolation `unlike` or that has been silent for longer than `silence`.
    pub async fn least_loaded(
        &self,
        unlike: Option<&str>,
        silence: Duration,
        limit: u32,
    ) -> Result<Vec<NodeRow>, Error> {
        self.store
            .readers
            .all(sql!("postgres/least_loaded", &self.boot, unlike, limit, silence))
            .await
    }

    /// Returns the id, the tenant and the node of each session that has lost its node.
    pub async fn orphans(&self) -> Result<Vec<(String, String, String)>, Error> {
        self.store.searchers.all(sql!("postgres/orphans")).await
    }

    /// Forgets the paused kernels that have waited for their nodes for longer than `max_age`.
    pub async fn prune_paused_records(&self, max_age: Duration) -> Result<(), Error> {
        self.store.writer.run(sql!("postgres/prune_paused_records", max_age)).await.map(drop)
    }

    /// Returns the tenants whose keys, secrets or tools have changed after `revision`, each with
    /// its own.
    pub async fn changes(&self, revision: i64) -> Result<Vec<(String, i64)>, Error> {
        self.store.readers.all(sql!("postgres/changes", revision)).await
    }

    /// Returns whether it falls to this node to do the work that one does for all, once in each
    /// `period`.
    pub async fn claim_maintenance(&self, period: Duration) -> Result<bool, Error> {
        Ok(self.store.writer.run(sql!("postgres/claim_maintenance", period)).await? > 0)
    }

    /// Returns the nodes that have a session which will save this profile.
    pub async fn profile_writers(&self, tenant: &str, name: &str) -> Result<Vec<String>, Error> {
        Ok(names(self.store.readers.all(sql!("postgres/profile_writers", tenant, name)).await?))
    }
}

fn names(rows: Vec<(String,)>) -> Vec<String> {
    rows.into_iter().map(|(name,)| name).collect()
}
