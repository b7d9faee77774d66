//! Tests leases, the fence, and slots.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use glovebox_store::Error;
use glovebox_store::fleet::{Heartbeat, Lease, Revisions};

use crate::servers::{Database, masters};

const HOUR: Duration = Duration::from_secs(3600);

async fn heartbeat(lease: &Lease, held: u32, sequence: i64) -> Result<Revisions, Error> {
    let tenant_slots = &BTreeMap::from([("t".into(), held)]);
    lease.renew(Heartbeat { slots_used: held, is_open: true, tenant_slots, sequence }).await
}

#[tokio::test]
async fn a_name_passes_only_to_the_same_folder_or_after_its_lease() {
    let database = Database::postgres().await;
    let (_, first) = database.join("a", "folder", HOUR).await.unwrap();
    assert!(matches!(database.join("a", "other", HOUR).await, Err(Error::Refused(_))));
    database.join("a", "folder", Duration::ZERO).await.unwrap();
    assert!(matches!(heartbeat(&first, 0, 1).await, Err(Error::Fenced)));
    database.join("a", "other", HOUR).await.unwrap();
}

#[tokio::test]
async fn a_node_whose_lease_was_taken_changes_nothing_and_its_sessions_are_orphans() {
    let database = Database::postgres().await;
    let (_, keyring) = database.open().await;
    let (stale, lost) = database.join("a", "a", Duration::ZERO).await.unwrap();
    let (store, lease) = database.join("b", "b", HOUR).await.unwrap();
    let lasting = r#"{"expires_at": "2999-01-01T00:00:00Z"}"#;
    let over = r#"{"expires_at": "2001-01-01T00:00:00Z"}"#;
    for (id, spec) in [("ses_running", lasting), ("ses_paused", lasting), ("ses_over", over)] {
        stale.insert_session("t", id, 1, spec).await.unwrap();
    }
    for id in ["ses_paused", "ses_over"] {
        stale.put_paused_record(&keyring, "t", id, b"").await.unwrap();
    }
    assert!(lease.orphans().await.unwrap().is_empty());
    assert_eq!(Vec::from_iter(lease.reap().await.unwrap().into_keys()), ["a"]);
    store.put_tool("t", "tool", "newer").await.unwrap();

    let refusals = [
        stale.put_tool("t", "tool", "older").await,
        stale.remove_tool("t", "tool").await,
        stale.put_api_key("t", "k", "k", "").await,
        stale.remove_secret("t", "s").await.map(drop),
        stale.add_profile_version(&keyring, crate::records::import("p", None, b"")).await.map(drop),
        stale.remove_checkpoint("t", "c").await.map(drop),
        stale.insert_session("t", "new", 1, "{}").await,
        lost.claim("t", 1, 9, 1).await.map(drop),
    ];
    assert!(refusals.iter().all(|outcome| matches!(outcome, Err(Error::Fenced))), "{refusals:?}");
    assert_eq!(store.tools(None).await.unwrap()[0].1, "newer");
    let mut orphans: Vec<_> = lease.orphans().await.unwrap().into_iter().map(|row| row.0).collect();
    orphans.sort();
    assert_eq!(orphans, ["ses_over", "ses_running"]);
    // The two sessions on the node's disk keep their slots.
    assert!(!lease.claim("t", 1, 2, 1).await.unwrap() && lease.claim("t", 1, 3, 2).await.unwrap());
}

#[tokio::test]
async fn nodes_that_claim_at_once_get_no_more_than_the_quota() {
    let database = Database::postgres().await;
    let mut leases = Vec::new();
    for name in ["a", "b", "c", "d", "e"] {
        leases.push(database.join(name, name, HOUR).await.unwrap().1);
    }
    for sequence in (0..40).step_by(2) {
        let granted = join_all(leases.iter().map(|lease| lease.claim("t", 1, 2, sequence))).await;
        assert_eq!(granted.into_iter().filter(|one| *one.as_ref().unwrap()).count(), 2);
        for lease in &leases {
            heartbeat(lease, 0, sequence + 1).await.unwrap();
        }
    }
    assert!(leases[0].claim("t", 2, 2, 50).await.unwrap());
    heartbeat(&leases[0], 0, 49).await.unwrap();
    assert!(!leases[1].claim("t", 1, 2, 50).await.unwrap(), "a late report was believed");
    leases[0].leave().await.unwrap();
    assert!(leases[1].claim("t", 2, 2, 51).await.unwrap());
}

#[tokio::test]
async fn a_renewal_reports_changes_and_one_node_does_the_maintenance() {
    let database = Database::postgres().await;
    let (_, lease) = database.join("a", "a", HOUR).await.unwrap();
    let before = heartbeat(&lease, 0, 1).await.unwrap();
    let (other, others) = database.join("b", "b", HOUR).await.unwrap();
    other.put_tool("t", "tool", "").await.unwrap();
    let after = heartbeat(&lease, 0, 2).await.unwrap();
    assert!(after.roster > before.roster);
    assert_eq!(lease.changes(before.tenants).await.unwrap(), [("t".into(), after.tenants)]);
    assert!(
        lease.claim_maintenance(HOUR).await.unwrap()
            && !others.claim_maintenance(HOUR).await.unwrap()
    );
}

#[tokio::test]
async fn the_master_key_changes_only_while_no_node_runs() {
    let database = Database::postgres().await;
    let (store, _) = database.open().await;
    let both = masters(&["22", "11"]);
    let (_, lease) = database.join("a", "a", HOUR).await.unwrap();
    assert!(matches!(store.unlock(&both).await, Err(Error::Refused(_))));
    lease.leave().await.unwrap();
    assert!(store.unlock(&both).await.unwrap().1);
}
