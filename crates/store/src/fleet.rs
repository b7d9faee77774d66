//! What the nodes of a fleet agree on through PostgreSQL: who is alive, and who holds which places.
//!
//! Every time here is the database's own, so the nodes' clocks need not agree.

use std::collections::BTreeMap;
use std::time::Duration;

use sqlx::FromRow;

use crate::sql::{Pool, sql};
use crate::{Error, Store};

/// A node that has a lease.
#[derive(Clone, Debug, FromRow)]
pub struct NodeRow {
    /// Its name.
    pub node: String,
    /// What the ids of its sessions end with.
    pub tag: String,
    /// Names its process.
    pub boot: String,
    /// The address of its link.
    pub address: String,
    /// The isolation of its sessions.
    #[sqlx(rename = "isolation_name")]
    pub isolation: String,
    /// Its version.
    pub software: String,
    /// The same on nodes that have the same administrator's key.
    pub key_check: String,
    /// How many sessions, runs and kernels it may have.
    pub places: i64,
    /// How many it has.
    pub places_used: i64,
    /// Whether it takes new ones.
    pub is_open: bool,
    /// Whether its lease has expired.
    pub is_late: bool,
}

/// What a node says of itself when it joins. The fields are those of a [`NodeRow`].
#[expect(missing_docs)]
pub struct Applicant<'a> {
    pub tag: &'a str,
    /// Names its data folder.
    pub folder: &'a str,
    pub address: &'a str,
    pub isolation: &'a str,
    pub software: &'a str,
    pub key_check: &'a str,
    pub places: u32,
}

/// What it says with each renewal.
pub struct Report<'a> {
    /// How many of its places are used.
    pub places_used: u32,
    /// Whether it takes new work.
    pub is_open: bool,
    /// How many places it holds, of each tenant for which that has changed.
    pub shares: &'a BTreeMap<String, u32>,
    /// Above that of its last report or claim.
    pub turn: i64,
}

/// Counts that rise with each change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromRow)]
pub struct Revisions {
    /// Of which nodes there are.
    pub roster: i64,
    /// Of any tenant's keys, secrets or tools.
    pub tenants: i64,
}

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
    pub async fn join(&self, applicant: Applicant<'_>, length: Duration) -> Result<Lease, Error> {
        let Applicant { tag, folder, address, isolation, software, key_check, places } = applicant;
        let alone = || Error::Refused("a fleet needs PostgreSQL".into());
        let ((pool, boot), node) = (self.lease.clone().ok_or_else(alone)?, &self.node);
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
            places,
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
    /// Names this process.
    pub fn boot(&self) -> &str {
        &self.boot
    }

    /// Has it last for its length from now. One that has expired stands until it is reaped.
    pub async fn renew(&self, report: Report<'_>) -> Result<Revisions, Error> {
        let Report { places_used, is_open, shares, turn } = report;
        let shares = serde_json::json!(shares).to_string();
        let renew =
            sql!("postgres/renew", &self.boot, self.length, places_used, is_open, &shares, turn);
        self.pool.first(renew).await?.ok_or(Error::Fenced)
    }

    /// Has this node hold `wanted` of a tenant's places, unless the fleet would have over `most`.
    pub async fn claim(
        &self,
        tenant: &str,
        wanted: u32,
        most: u32,
        turn: i64,
    ) -> Result<bool, Error> {
        let granted = self.pool.first(sql!("postgres/claim", tenant, wanted, most, turn)).await?;
        Ok(granted == Some((true,)))
    }

    /// Gives it up.
    pub async fn leave(&self) -> Result<(), Error> {
        self.pool.run(sql!("postgres/leave", &self.boot)).await.map(drop)
    }

    /// Takes the leases that have expired, and names their nodes.
    pub async fn reap(&self) -> Result<Vec<String>, Error> {
        Ok(names(self.pool.all(sql!("postgres/reap")).await?))
    }

    /// Every node, by name.
    pub async fn nodes(&self) -> Result<Vec<NodeRow>, Error> {
        self.store.readers.all(sql!("postgres/nodes")).await
    }

    /// Up to `limit` other nodes that take work, mostly those with the most room, and none with the
    /// isolation `unlike` or that has been silent for longer than `silence`.
    pub async fn roomiest(
        &self,
        unlike: Option<&str>,
        silence: Duration,
        limit: u32,
    ) -> Result<Vec<NodeRow>, Error> {
        self.store.readers.all(sql!("postgres/roomiest", &self.boot, unlike, limit, silence)).await
    }

    /// The id, the tenant and the node of each session that has lost its node.
    pub async fn orphans(&self) -> Result<Vec<(String, String, String)>, Error> {
        self.store.searchers.all(sql!("postgres/orphans")).await
    }

    /// Forgets the paused kernels that have waited for their nodes for longer than `patience`.
    pub async fn prune_sleepers(&self, patience: Duration) -> Result<(), Error> {
        self.store.writer.run(sql!("postgres/prune_sleepers", patience)).await.map(drop)
    }

    /// The tenants whose keys, secrets or tools have changed after `revision`, each with its own.
    pub async fn changes(&self, revision: i64) -> Result<Vec<(String, i64)>, Error> {
        self.store.readers.all(sql!("postgres/changes", revision)).await
    }

    /// Whether it falls to this node to do the work that one does for all, once in each `period`.
    pub async fn take_chores(&self, period: Duration) -> Result<bool, Error> {
        Ok(self.store.writer.run(sql!("postgres/take_chores", period)).await? > 0)
    }

    /// The nodes that have a session which will save this profile.
    pub async fn profile_writers(&self, tenant: &str, name: &str) -> Result<Vec<String>, Error> {
        Ok(names(self.store.readers.all(sql!("postgres/profile_writers", tenant, name)).await?))
    }
}

fn names(rows: Vec<(String,)>) -> Vec<String> {
    rows.into_iter().map(|(name,)| name).collect()
}
