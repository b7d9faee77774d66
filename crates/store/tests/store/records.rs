//! Tests sessions, keys, secrets, profiles, checkpoints and the audit log.

use glovebox_store::audit::{NewRecord, PayloadCount, Search};
use glovebox_store::chain::Verifier;
use glovebox_store::saved::{CheckpointRow, NewProfileVersion, ProfileRow, SavingSession};
use glovebox_store::{
    Error, Keyring, NewEnd, NewEvent, ReachedHostRow, SealedSecret, SessionFilter, SessionUpdate,
    Store,
};
use serde_json::{Value, json};

use crate::servers::{Database, masters, on_both};

on_both!(
    the_first_end_stands_and_survives_a_restart,
    lists_page_and_filter_within_one_tenant,
    a_search_finds_words_in_either_case_and_has_no_wildcards,
    sessions_are_filtered_by_time_and_end_reason,
    a_host_is_stored_once_and_goes_with_its_session,
    audit_records_are_found_by_types_host_and_secret,
    pruning_takes_old_sessions_with_their_events_and_no_running_one,
    a_newer_database_is_refused,
    keys_tools_and_paused_records_are_replaced_by_name,
    secrets_follow_a_new_master_key_and_open_with_no_other,
    a_profile_keeps_ten_versions_and_each_follows_the_latest,
    a_running_session_has_one_version_which_pushes_out_none,
    a_deleted_profile_is_remembered_for_its_open_sessions_alone,
    checkpoints_are_their_tenants_and_expire,
    the_audit_log_chains_searches_erases_and_expires,
    payloads_are_counted_as_they_come,
    a_nul_in_any_text_breaks_nothing,
);

async fn with_sessions(database: &Database, ids: &[&str]) -> Store {
    let (store, _) = database.open().await;
    for id in ids {
        store.insert_session("tenant", id, 1, "{}").await.unwrap();
    }
    store
}

async fn end(store: &Store, id: &str, ended_at: i64, reason: &str) {
    let end =
        NewEnd { session_id: id.into(), ended_at, reason: reason.into(), detail: reason.into() };
    store.update_sessions(&[SessionUpdate::End(end)]).await.unwrap();
}

async fn pause(store: &Store, id: &str) {
    let update = SessionUpdate::Paused { session_id: id.into(), is_paused: true };
    store.update_sessions(&[update]).await.unwrap();
}

async fn list(store: &Store, filter: SessionFilter, before: i64, limit: u32) -> Vec<String> {
    let rows = store.sessions("tenant", &filter, before, limit).await.unwrap();
    rows.into_iter().map(|row| row.id).collect()
}

async fn append(store: &Store, keyring: &Keyring, tenant: &str, records: &[Value]) {
    let record = |fields: &Value| NewRecord {
        new_session: None,
        tenant: tenant.into(),
        fields: fields.clone(),
        payload: Some(fields.to_string().into()),
    };
    let records: Vec<_> = records.iter().map(record).collect();
    store.append_records(keyring, &records.iter().collect::<Vec<_>>()).await.unwrap();
}

/// Returns the first and the last sequence number of each chain.
async fn verify(store: &Store) -> Vec<(u64, u64)> {
    let mut export = store.export(Search::default()).await.unwrap();
    let mut verifier = Verifier::default();
    while let Some(rows) = export.next().await.unwrap() {
        rows.iter().for_each(|row| drop(verifier.check(&row.record).unwrap()));
    }
    verifier.finish().unwrap().into_values().map(|chain| (chain.first, chain.last)).collect()
}

fn secret(keyring: &Keyring, name: &str, value: &str) -> SealedSecret {
    SealedSecret::new(keyring, "tenant".into(), name.into(), "{}".into(), value.as_bytes()).unwrap()
}

fn checkpoint(id: &str, name: &str, created_at: i64) -> CheckpointRow {
    CheckpointRow { id: id.into(), name: name.into(), session_id: "s".into(), created_at, size: 7 }
}

async fn the_first_end_stands_and_survives_a_restart(database: Database) {
    let store = with_sessions(&database, &["a", "b"]).await;
    end(&store, "a", 2, "first").await;
    end(&store, "a", 3, "second").await;
    store.close().await;

    let (store, _) = database.open().await;
    let row = store.session("tenant", "a").await.unwrap().unwrap();
    assert_eq!(row.end_reason.as_deref(), Some("first"));
    assert_eq!(store.open_sessions().await.unwrap(), [("b".into(), "tenant".into())]);
    assert!(store.is_recent("a", 2).await.unwrap() && !store.is_recent("a", 3).await.unwrap());
}

async fn lists_page_and_filter_within_one_tenant(database: Database) {
    let store = with_sessions(&database, &["a", "b", "c"]).await;
    end(&store, "b", 2, "deleted").await;
    pause(&store, "c").await;
    assert_eq!(list(&store, SessionFilter::default(), i64::MAX, 2).await, ["c", "b"]);
    let second = store.session("tenant", "b").await.unwrap().unwrap().seq;
    assert_eq!(list(&store, SessionFilter::default(), second, 2).await, ["a"]);
    assert_eq!(
        list(
            &store,
            SessionFilter { has_ended: Some(false), ..SessionFilter::default() },
            i64::MAX,
            9
        )
        .await,
        ["c", "a"]
    );
    assert_eq!(
        list(
            &store,
            SessionFilter {
                has_ended: Some(false),
                is_paused: Some(true),
                ..SessionFilter::default()
            },
            i64::MAX,
            9
        )
        .await,
        ["c"]
    );
    assert!(
        store.sessions("other", &SessionFilter::default(), i64::MAX, 9).await.unwrap().is_empty()
    );
    assert!(store.session("other", "a").await.unwrap().is_none());
}

async fn a_search_finds_words_in_either_case_and_has_no_wildcards(database: Database) {
    let (store, _) = database.open().await;
    let sessions = [
        ("ses_1", json!({"name": "Über Checkout", "team": "billing"})),
        ("ses_2", json!({"name": "100% \"a_b\" c\\d [e]* ü.?"})),
        ("ses_3", json!({"nul": "a\0z", "urgent": true, "order": {"id": 4711}, "none": null})),
        ("ses_4", json!({})),
    ];
    for (id, metadata) in sessions {
        let spec = json!({"backend": "jail", "metadata": metadata}).to_string();
        store.insert_session("tenant", id, 1, &spec).await.unwrap();
        store.insert_session("other", &format!("{id}0"), 1, &spec).await.unwrap();
    }
    let cases: &[(&str, &[&str])] = &[
        ("SES_4", &["ses_4"]),
        ("üBER check", &["ses_1"]),
        ("Ü", &["ses_2", "ses_1"]),
        ("team=billing", &["ses_1"]),
        ("checkout 100", &[]),
        (r#"0% "a_b" c\d [e]* Ü.?"#, &["ses_2"]),
        ("a\0z urgent=true 4711 none=null", &["ses_3"]),
        ("jail", &[]),
    ];
    let wildcards = ["c%t", "che_kout", "c*t", "che?kout", "[cx]heckout", "ü.er", "ü|1", "'"];
    for (text, expected) in cases.iter().copied().chain(wildcards.map(|text| (text, &[][..]))) {
        let words = text.split(' ').map(String::from).collect();
        let filter = SessionFilter { words, ..SessionFilter::default() };
        assert_eq!(list(&store, filter, i64::MAX, 9).await, expected, "{text}");
    }
}

async fn sessions_are_filtered_by_time_and_end_reason(database: Database) {
    let (store, _) = database.open().await;
    for (id, created_at) in [("a", 1), ("b", 2), ("c", 3)] {
        store.insert_session("tenant", id, created_at, "{}").await.unwrap();
    }
    end(&store, "a", 4, "timeout").await;
    end(&store, "c", 4, "deleted").await;
    let period = SessionFilter { since: Some(2), until: Some(3), ..SessionFilter::default() };
    assert_eq!(list(&store, period, i64::MAX, 9).await, ["b"]);
    let reason = SessionFilter { end_reason: Some("timeout".into()), ..SessionFilter::default() };
    assert_eq!(list(&store, reason, i64::MAX, 9).await, ["a"]);
}

async fn a_host_is_stored_once_and_goes_with_its_session(database: Database) {
    let store = with_sessions(&database, &["a"]).await;
    let reached = |id: &str, first_reached_at| SessionUpdate::Reached {
        session_id: id.into(),
        destination: ReachedHostRow { host: "a.test".into(), port: 443, first_reached_at },
    };
    store.update_sessions(&[reached("a", 1), reached("a", 2), reached("gone", 3)]).await.unwrap();
    let hosts = store.reached_hosts("a").await.unwrap();
    assert!(matches!(hosts[..], [ReachedHostRow { port: 443, first_reached_at: 1, .. }]));
    end(&store, "a", 2, "deleted").await;
    store.prune(3).await.unwrap();
    assert!(store.reached_hosts("a").await.unwrap().is_empty());
}

async fn audit_records_are_found_by_types_host_and_secret(database: Database) {
    let (store, keyring) = database.open().await;
    let records = [
        json!({"type": "network_denied", "host": "a.test"}),
        json!({"type": "secret_used", "host": "a.test", "name": "shop"}),
        json!({"type": "secret_used", "host": "b.test", "name": "bank"}),
        json!({"type": "secret_stored", "name": "shop"}),
        json!({"type": "profile_saved", "name": "shop"}),
    ];
    append(&store, &keyring, "t", &records).await;
    append(&store, &keyring, "other", &records).await;
    let all = || Search { tenant: Some("t".into()), ..Search::default() };
    let kinds = vec!["network_denied".into(), "profile_saved".into()];
    for (search, expected) in [
        (Search { kinds, ..all() }, [5, 1]),
        (Search { host: Some("a.test".into()), ..all() }, [2, 1]),
        (Search { secret: Some("shop".into()), ..all() }, [4, 2]),
    ] {
        let found = store.records(&search, None, 9).await.unwrap();
        assert_eq!(found.iter().map(|row| row.id).collect::<Vec<_>>(), expected, "{search:?}");
    }
}

async fn pruning_takes_old_sessions_with_their_events_and_no_running_one(database: Database) {
    let store = with_sessions(&database, &["old", "running"]).await;
    let event = |id: &str| NewEvent { session_id: id.into(), happened_at: 1, body: "{}".into() };
    store
        .update_sessions(&[event("old"), event("running")].map(SessionUpdate::Event))
        .await
        .unwrap();
    end(&store, "old", 2, "deleted").await;
    store.prune(3).await.unwrap();
    assert_eq!(list(&store, SessionFilter::default(), i64::MAX, 9).await, ["running"]);
    assert!(store.events("old", 0, 9).await.unwrap().is_empty());
    assert_eq!(store.events("running", 0, 9).await.unwrap().len(), 1);
}

async fn a_newer_database_is_refused(database: Database) {
    database.open().await.0.close().await;
    database.run("UPDATE _sqlx_migrations SET version = version + 900").await;
    assert!(matches!(database.try_open().await, Err(Error::TooNew(901..))));
}

async fn keys_tools_and_paused_records_are_replaced_by_name(database: Database) {
    let (store, keyring) = database.open().await;
    for (tenant, version) in [("a", "old"), ("a", "new"), ("b", "other")] {
        store.put_api_key(tenant, tenant, tenant, version).await.unwrap();
        store.put_tool(tenant, "tool", version).await.unwrap();
        store.put_paused_record(&keyring, tenant, tenant, version.as_bytes()).await.unwrap();
    }
    let newest = [("a".to_owned(), "new".to_owned())];
    assert_eq!(store.api_keys(Some("a")).await.unwrap(), newest);
    assert_eq!(store.api_keys(None).await.unwrap().len(), 2);
    store.remove_tool("b", "tool").await.unwrap();
    assert_eq!(store.tools(None).await.unwrap(), newest);
    store.remove_paused_record("b").await.unwrap();
    let [paused] = &store.paused_records(&keyring).await.unwrap()[..] else { panic!() };
    assert_eq!(**paused.content.as_ref().unwrap(), b"new");
}

async fn secrets_follow_a_new_master_key_and_open_with_no_other(database: Database) {
    let (store, old) = database.open().await;
    for (name, value) in [("a", "stale"), ("a", "fresh"), ("b", "gone")] {
        store.put_secret(&secret(&old, name, value)).await.unwrap();
    }
    assert!(store.remove_secret("tenant", "b").await.unwrap());
    assert!(!store.remove_secret("tenant", "b").await.unwrap());
    assert!(store.unlock(&masters(&["22", "11"])).await.unwrap().1);
    assert!(matches!(store.unlock(&masters(&["11"])).await, Err(Error::WrongKey)));
    let (new, _) = store.unlock(&masters(&["22"])).await.unwrap();
    let [stored] = &store.secrets(Some("tenant")).await.unwrap()[..] else { panic!() };
    assert_eq!(*stored.open(&new).unwrap(), b"fresh");
    assert!(stored.open(&old).is_err());
    assert_ne!(new.derive("link").unwrap(), old.derive("link").unwrap());
}

pub fn import<'a>(
    name: &'a str,
    follows: Option<&'a ProfileRow>,
    content: &'a [u8],
) -> NewProfileVersion<'a> {
    NewProfileVersion { tenant: "t", name, follows, session: None, saved_at: 1, content }
}

async fn a_running_session_has_one_version_which_pushes_out_none(database: Database) {
    let (store, keyring) = database.open().await;
    let save = async |id: Option<&str>, follows: Option<&ProfileRow>| {
        let session = id.map(|id| SavingSession { id, is_ending: false });
        let new = NewProfileVersion { session, ..import("p", follows, b"") };
        store.add_profile_version(&keyring, new).await.unwrap()
    };
    let versions = async || {
        let rows = store.profile_versions("t", "p").await.unwrap();
        rows.iter().map(|row| row.version).collect::<Vec<_>>()
    };
    let mut latest = None;
    for _ in 0..10 {
        latest = save(None, latest.as_ref()).await;
    }
    for id in ["a", "b"] {
        store.insert_session("t", id, 1, "{}").await.unwrap();
    }
    let first = save(Some("a"), latest.as_ref()).await;
    latest = save(Some("a"), first.as_ref()).await;
    assert!(save(Some("b"), first.as_ref()).await.is_none(), "its content has changed since");
    for id in ["b", "a"] {
        latest = save(Some(id), latest.as_ref()).await;
    }
    assert_eq!(versions().await, [13, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1]);
    store.prune_profile("t", "p", "a").await.unwrap();
    assert_eq!(versions().await, [13, 12, 10, 9, 8, 7, 6, 5, 4, 3, 2]);
}

async fn a_profile_keeps_ten_versions_and_each_follows_the_latest(database: Database) {
    let (store, keyring) = database.open().await;
    let add = async |name, follows: Option<u32>| {
        let content = [follows.unwrap_or(0) as u8];
        let follows = follows.map(|version| ProfileRow {
            name: String::new(),
            version,
            saved_at: 1,
            session_id: None,
            size: 1,
        });
        store.add_profile_version(&keyring, import(name, follows.as_ref(), &content)).await.unwrap()
    };
    let (first, second) = tokio::join!(add("a", None), add("a", None));
    assert!(first.is_some() != second.is_some());
    for follows in 1..12 {
        assert_eq!(add("a", Some(follows)).await.unwrap().version, follows + 1);
    }
    assert!(add("a", Some(11)).await.is_none());
    add("B", None).await.unwrap();
    let latest = store.profiles("t").await.unwrap().into_iter().map(|row| (row.name, row.version));
    assert_eq!(latest.collect::<Vec<_>>(), [("B".into(), 1), ("a".into(), 12)]);
    assert_eq!(store.saved("t").await.unwrap(), (11, 11));
    assert_eq!(store.profile(&keyring, "t", "a", Some(3)).await.unwrap(), Some((3, vec![2])));
    assert_eq!(store.profile(&keyring, "t", "a", Some(2)).await.unwrap(), None);
    assert!(store.remove_profile("t", "a").await.unwrap());
    assert!(add("a", Some(12)).await.is_none());
}

async fn a_deleted_profile_is_remembered_for_its_open_sessions_alone(database: Database) {
    let (store, _) = database.open().await;
    let open = async |tenant, id, profile| {
        let spec = json!({"profile": profile, "save_profile": true, "metadata": {"a": "\0"}});
        store.insert_session(tenant, id, 1, &spec.to_string()).await.unwrap();
    };
    open("tenant", "earlier", "p").await;
    open("tenant", "other profile", "q").await;
    open("other", "other tenant", "p").await;
    store.remove_profile("tenant", "p").await.unwrap();
    store.remove_profile("tenant", "p").await.unwrap();
    open("tenant", "later", "p").await;
    for id in ["earlier", "other profile", "other tenant", "later"] {
        assert_eq!(store.is_profile_deleted(id).await.unwrap(), id == "earlier", "{id}");
    }
}

async fn checkpoints_are_their_tenants_and_expire(database: Database) {
    let (store, keyring) = database.open().await;
    for (id, time) in [("old", 1), ("new", 5)] {
        store.add_checkpoint(&keyring, "t", &checkpoint(id, "", time), b"content").await.unwrap();
    }
    assert_eq!(store.checkpoints("t", Some("s")).await.unwrap()[0].id, "new");
    assert_eq!(store.checkpoint(&keyring, "t", "new").await.unwrap().unwrap().1, b"content");
    assert!(store.checkpoint(&keyring, "other", "new").await.unwrap().is_none());
    assert!(!store.remove_checkpoint("other", "new").await.unwrap());
    store.prune_checkpoints(2).await.unwrap();
    assert!(
        store.has_checkpoint("new").await.unwrap() && !store.has_checkpoint("old").await.unwrap()
    );
}

async fn the_audit_log_chains_searches_erases_and_expires(database: Database) {
    let (store, keyring) = database.open().await;
    let at = |time, id| json!({"type": "action", "time": time, "session_id": id});
    append(&store, &keyring, "a", &[at("2001", "x"), at("2002", "y"), at("2003", "x")]).await;
    append(&store, &keyring, "b", &[at("2001", "x")]).await;
    assert_eq!(verify(&store).await, [(1, 3), (1, 1)]);

    let search =
        Search { tenant: Some("a".into()), session_id: Some("x".into()), ..Search::default() };
    let found = store.records(&search, None, 9).await.unwrap();
    let payload = store.payload(&keyring, &found[0]).await.unwrap().unwrap();
    assert_eq!((found.len(), payload), (2, at("2003", "x").to_string().into_bytes()));
    assert_eq!(store.records(&search, Some(found[0].id), 9).await.unwrap()[0].id, found[1].id);
    let since = Search { since: Some("2002".into()), ..Search::default() };
    assert_eq!(store.records(&since, None, 9).await.unwrap().len(), 2);

    let mut count = PayloadCount::default();
    let excess = store.payloads_beyond("a", 100, &mut count).await.unwrap();
    store.erase_payloads(&excess).await.unwrap();
    assert!(store.payloads_beyond("a", 100, &mut count).await.unwrap().is_empty());
    let left = store.records(&search, None, 9).await.unwrap();
    assert_eq!((left[0].has_payload, left[1].has_payload), (true, false));

    let expired = store.expired("a", "node", "2003").await.unwrap().unwrap();
    let notice = json!({"type": "records_expired", "of_node": "node", "through": expired.through});
    append(&store, &keyring, "a", &[notice]).await;
    store.prune_records(&expired).await.unwrap();
    assert_eq!(verify(&store).await, [(3, 4), (1, 1)]);
    assert_eq!(store.expired("b", "node", "2003").await.unwrap(), None);
}

async fn payloads_are_counted_as_they_come(database: Database) {
    let (store, keyring) = database.open().await;
    let record = [json!({"type": "action", "time": "2001", "text": "x".repeat(1000)})];
    let mut count = PayloadCount::default();
    let mut excesses = Vec::new();
    for _ in 0..5 {
        append(&store, &keyring, "a", &record).await;
        append(&store, &keyring, "b", &record).await;
        let excess = store.payloads_beyond("a", 2500, &mut count).await.unwrap();
        store.erase_payloads(&excess).await.unwrap();
        excesses.push(excess.len());
    }
    assert_eq!(excesses, [0, 0, 1, 1, 1]);
}

async fn a_nul_in_any_text_breaks_nothing(database: Database) {
    let (store, keyring) = database.open().await;
    let spec = json!({"metadata": {"a": "\0", "b": "\\u0000"}, "profile": "p"});
    store.insert_session("tenant", "a", 1, &spec.to_string()).await.unwrap();
    end(&store, "a", 2, "\0").await;
    assert_eq!(store.session("tenant", "a").await.unwrap().unwrap().spec, spec.to_string());
    assert!(store.session("tenant", "a\0").await.unwrap().is_none());
    store.add_checkpoint(&keyring, "t", &checkpoint("c", "a\0b", 1), b"").await.unwrap();
    assert_eq!(store.checkpoints("t", None).await.unwrap()[0].name, "a\u{fffd}b");
    append(&store, &keyring, "t", &[spec]).await;
    assert_eq!(verify(&store).await, [(1, 1)]);
}

#[tokio::test]
async fn a_copy_has_every_record_and_goes_on_where_they_end() {
    let old = Database::sqlite();
    let new = Database::postgres().await;
    let source = with_sessions(&old, &["a", "b"]).await;
    let (_, keyring) = old.open().await;
    pause(&source, "b").await;
    source.put_secret(&secret(&keyring, "s", "value")).await.unwrap();
    let large = json!({"text": "\0".repeat(100_000)});
    append(&source, &keyring, "t", &vec![large; 4]).await;
    let target = new.try_open().await.unwrap();
    let counts = target.copy_from(&source).await.unwrap();
    assert!(counts.contains(&("audit", 4)) && counts.contains(&("payloads", 4)), "{counts:?}");
    assert!(matches!(target.copy_from(&source).await, Err(Error::Refused(_))));

    let (target, keyring) = new.open().await;
    assert_eq!(*target.secrets(None).await.unwrap()[0].open(&keyring).unwrap(), b"value");
    target.insert_session("tenant", "c", 1, "{}").await.unwrap();
    assert_eq!(
        list(
            &target,
            SessionFilter { is_paused: Some(false), ..SessionFilter::default() },
            i64::MAX,
            9
        )
        .await,
        ["c", "a"]
    );
    append(&target, &keyring, "t", &[json!({})]).await;
    assert_eq!(verify(&target).await, [(1, 5)]);
}
