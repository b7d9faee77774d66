//! How sessions start and end when something goes wrong.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use glovebox_api::{EndReason, Error, StateName};
use glovebox_platform::clock;
use glovebox_policy::tenant::DEFAULT;
use jiff::Timestamp;
use serde_json::json;

use crate::server::{Server, eventually, new_id};

#[tokio::test(start_paused = true)]
async fn a_browser_that_dies_while_it_starts_gets_one_more_try() {
    let server = Server::start().await;
    server.end(&server.create().await).await;
    server.backend().faults().dying_browsers.store(1, SeqCst);
    server.create().await;

    server.backend().faults().dying_browsers.store(2, SeqCst);
    assert!(matches!(server.try_create(json!({})).await, Err(Error::StartFailed(_))));
    assert_eq!(server.used_slots().await, 1);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_sessions_task_ends_that_session_and_wakes_everyone() {
    let server = Server::start().await;
    let session = server.create().await;
    server.backend().faults().panics_on_pause.store(true, SeqCst);
    let paused = server.set_paused(&session, true).await;
    assert!(matches!(paused, Err(Error::Ended(EndReason::ServerCrashed))), "{paused:?}");

    server.end(&session).await;
    assert_eq!(server.events(&session).await.last().unwrap(), "session_ended");
    assert!(server.backend().guests().is_empty());
    assert_eq!(server.used_slots().await, 0);
}

#[tokio::test(start_paused = true)]
async fn a_panic_in_a_kernels_task_ends_that_kernel() {
    let server = Server::start().await;
    let kernel = server.create_kernel(json!({})).await;
    server.backend().faults().panics_on_pause.store(true, SeqCst);
    let paused = server.service.kernels.set_paused(&server.caller, &kernel, true, new_id()).await;
    assert!(matches!(paused, Err(Error::KernelEnded)));
    assert_eq!(server.used_slots().await, 0);
}

#[tokio::test(start_paused = true)]
async fn an_end_does_not_wait_behind_a_checkpoint_or_a_rollback() {
    let server = Server::start().await;
    let faults = server.backend().faults();
    for (gate, is_rollback) in [(&faults.command, false), (&faults.start, true)] {
        let session = server.create().await;
        let checkpoint = server.checkpoint(&session).await.unwrap();
        gate.arm();
        let slow_job = async {
            match is_rollback {
                true => server.roll_back(&session, &checkpoint).await,
                false => server.checkpoint(&session).await.map(drop),
            }
        };
        let end_meanwhile = async {
            gate.reached().await;
            server.end(&session).await;
        };
        let (outcome, ()) = tokio::join!(slow_job, end_meanwhile);
        assert!(matches!(outcome, Err(Error::Ended(EndReason::Deleted))), "{outcome:?}");
        gate.open();
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_waits_for_its_browser_fails_as_soon_as_that_is_replaced_or_ended() {
    let server = Server::start().await;
    let session = server.create().await;
    let checkpoint = server.checkpoint(&session).await.unwrap();
    let gate = &server.backend().faults().command;
    for reason in [EndReason::RolledBack, EndReason::Deleted] {
        gate.arm();
        let interrupt = async {
            gate.reached().await;
            match reason {
                EndReason::RolledBack => server.roll_back(&session, &checkpoint).await.unwrap(),
                _ => server.end(&session).await,
            }
        };
        let steps = json!({"type": "navigate", "url": "http://slow.test/"}).try_into().unwrap();
        let (acted, ()) =
            tokio::join!(server.service.browsing.act(&session, steps, new_id()), interrupt);
        assert!(matches!(acted, Err(Error::Ended(ended)) if ended == reason), "{acted:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unused_session_ends_at_its_idle_limit() {
    let server = Server::start().await;
    let session = server.try_create(json!({"idle_timeout_s": 600})).await.unwrap();
    server.advance(&session, Duration::from_secs(599)).await;
    assert_eq!(server.get(&session).await.state, StateName::Running);
    server.advance(&session, Duration::from_secs(2)).await;
    eventually(async || server.get(&session).await.end_reason == Some(EndReason::IdleTimeout))
        .await;
}

#[tokio::test(start_paused = true)]
async fn a_session_that_a_crash_has_ended_does_not_count_the_downtime() {
    let server = Server::start().await;
    let spec = json!(server.get(&server.create().await).await.spec).to_string();
    let host = server.stop().await;

    // A server that crashed ten minutes ago has left a session without an end, and its heartbeat.
    let downtime = Duration::from_secs(600);
    let crashed_at = SystemTime::now() - downtime;
    let (store, _) = host.open_store().await;
    store
        .insert_session(DEFAULT, "ses_crashed", clock::milliseconds_ago(downtime * 2), &spec)
        .await
        .unwrap();
    store.close().await;
    std::fs::File::create(host.folder.path().join("heartbeat"))
        .unwrap()
        .set_modified(crashed_at)
        .unwrap();

    let server = Server::start_on(host).await;
    let session = server.get(&server.caller.session("ses_crashed").unwrap()).await;
    assert_eq!(session.end_reason, Some(EndReason::ServerCrashed));
    let error = session.ended_at.unwrap().duration_since(Timestamp::try_from(crashed_at).unwrap());
    assert!(error.as_secs().abs() <= 1, "{error:?}");
}
