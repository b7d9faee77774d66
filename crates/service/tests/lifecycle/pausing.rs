//! The pause loop, which serves sessions and kernels alike.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use glovebox_api::{Error, StateName};
use serde_json::json;

use crate::server::{Server, eventually};

#[tokio::test(start_paused = true)]
async fn a_paused_session_refuses_work_until_it_is_resumed() {
    let server = Server::start().await;
    let session = server.create().await;
    assert_eq!(server.set_paused(&session, true).await.unwrap().state, StateName::Paused);
    assert!(matches!(server.upload(&session, "a", "").await, Err(Error::SessionPaused)));
    assert!(matches!(server.checkpoint(&session).await, Err(Error::SessionPaused)));
    assert_eq!(server.set_paused(&session, false).await.unwrap().state, StateName::Running);
    server.upload(&session, "a", "").await.unwrap();
    assert_eq!(
        server.events(&session).await,
        ["session_started", "session_paused", "session_resumed"]
    );
}

#[tokio::test(start_paused = true)]
async fn idle_sessions_and_kernels_pause_and_their_next_use_resumes_them() {
    let server = Server::start().await;
    server.backend().faults().pauses_to_disk.store(true, SeqCst);
    let session = server.try_create(json!({"pause_after_s": 60})).await.unwrap();
    let kernel = server.create_kernel(json!({"pause_after_s": 60})).await;
    let kernel_state = || server.service.kernels.get(&server.caller, &kernel).unwrap().state;

    server.advance(&session, Duration::from_secs(61)).await;
    eventually(async || server.get(&session).await.state == StateName::Paused).await;
    eventually(async || server.events(&session).await == ["session_started", "session_paused"])
        .await;
    eventually(async || server.used_slots().await == 0).await;
    assert_eq!(server.host.snapshot_count(), 2);

    // The kernel's idle limit of 600 s does not count while it is paused.
    server.advance(&session, Duration::from_secs(1000)).await;
    assert_eq!(kernel_state(), StateName::Paused);
    server.upload(&session, "a", "").await.unwrap();
    assert!(server.run("b=1", None, Some(&kernel)).await.unwrap().outcome.success);
    assert_eq!(server.used_slots().await, 2);
    assert_eq!(server.host.snapshot_count(), 0);
}
