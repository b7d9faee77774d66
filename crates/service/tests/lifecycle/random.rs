//! Several clients do random things to one session at once, and the session's promises must still hold.

use std::sync::atomic::Ordering::SeqCst;

use futures_util::future::join_all;
use glovebox_api::{EndReason, Error, FilePath, StateName};
use glovebox_platform::access::AuthorizedSession;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::server::{Server, eventually, new_id};

#[derive(Clone, Copy, Debug)]
enum Operation {
    Upload { file: u8, content: u8 },
    Delete { file: u8 },
    RunCode { content: u8 },
    Checkpoint,
    RollBack,
    Pause,
    Resume,
    End,
}

/// One thing that a client does. An impatient client hangs up after its request has been polled so often.
#[derive(Clone, Copy, Debug)]
struct Step {
    operation: Operation,
    hangs_up_after: Option<u8>,
}

fn step() -> impl Strategy<Value = Step> {
    let operation = prop_oneof![
        8 => (0..2_u8, any::<u8>()).prop_map(|(file, content)| Operation::Upload { file, content }),
        2 => (0..2_u8).prop_map(|file| Operation::Delete { file }),
        4 => any::<u8>().prop_map(|content| Operation::RunCode { content }),
        3 => Just(Operation::Checkpoint),
        5 => Just(Operation::RollBack),
        3 => Just(Operation::Pause),
        6 => Just(Operation::Resume),
        1 => Just(Operation::End),
    ];
    (operation, prop::option::weighted(0.15, 1..8_u8))
        .prop_map(|(operation, hangs_up_after)| Step { operation, hangs_up_after })
}

async fn perform(
    server: &Server,
    session: &AuthorizedSession,
    checkpoint: &str,
    operation: Operation,
) -> Result<(), Error> {
    match operation {
        Operation::Upload { file, content } => {
            server.upload(session, &format!("upload-{file}"), &content.to_string()).await
        }
        Operation::Delete { file } => {
            server
                .service
                .files
                .remove(session, &FilePath::parse(&format!("upload-{file}"))?, new_id())
                .await
        }
        Operation::RunCode { content } => {
            server.run(&format!("output={content}"), Some(session), None).await.map(drop)
        }
        Operation::Checkpoint => server.checkpoint(session).await.map(drop),
        Operation::RollBack => server.roll_back(session, checkpoint).await,
        Operation::Pause => server.set_paused(session, true).await.map(drop),
        Operation::Resume => server.set_paused(session, false).await.map(drop),
        Operation::End => server.service.sessions.end(session, new_id()).await,
    }
}

async fn play(server: &Server, session: &AuthorizedSession, checkpoint: &str, steps: &[Step]) {
    for &Step { operation, mut hangs_up_after } in steps {
        let mut request = Box::pin(perform(server, session, checkpoint, operation));
        let outcome = std::future::poll_fn(|context| {
            hangs_up_after = hangs_up_after.map(|polls| polls - 1);
            match request.as_mut().poll(context) {
                std::task::Poll::Pending if hangs_up_after == Some(0) => Ok(()).into(),
                polled => polled,
            }
        });
        match outcome.await {
            Ok(())
            | Err(
                Error::SessionPaused | Error::Ended(EndReason::RolledBack | EndReason::Deleted),
            ) => {}
            Err(error) => panic!("{operation:?} has failed with {error:?}"),
        }
    }
}

async fn check(clients: Vec<Vec<Step>>, pauses_to_disk: bool) {
    let server = Server::start().await;
    server.backend().faults().pauses_to_disk.store(pauses_to_disk, SeqCst);
    let session = server.create().await;
    server.upload(&session, "kept", "from the checkpoint").await.unwrap();
    let checkpoint = server.checkpoint(&session).await.unwrap();
    join_all(clients.iter().map(|steps| play(&server, &session, &checkpoint, steps))).await;

    // This comes behind any command whose client has hung up.
    let resumed = server.set_paused(&session, false).await;
    assert_eq!(server.files(&session).await["kept"], "from the checkpoint");
    if resumed.is_ok() {
        eventually(async || server.backend().guests().len() == 1 && server.used_slots().await == 1)
            .await;
        let copies_are_current = async || {
            let stored = server.files(&session).await;
            server.backend().guests()[0]
                .files()
                .iter()
                .all(|(path, text)| stored.get(path) == Some(text))
        };
        eventually(copies_are_current).await;
    }

    server.end(&session).await;
    assert_eq!(server.get(&session).await.state, StateName::Ended);
    let mut events = server.events(&session).await;
    assert_eq!(events.pop().unwrap(), "session_ended");
    let mut is_paused = false;
    for event in &events {
        match event.as_str() {
            "session_paused" | "session_resumed" => {
                is_paused = !is_paused;
                assert_eq!(is_paused, event == "session_paused", "{events:?}");
            }
            "checkpoint_created" | "rolled_back" => assert!(!is_paused, "{events:?}"),
            other => assert_ne!(other, "session_ended"),
        }
    }
    eventually(async || server.backend().guests().is_empty() && server.used_slots().await == 0)
        .await;
    assert_eq!(server.stop().await.snapshot_count(), 0);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Default::default() })]

    #[test]
    fn random_operations_at_once_lose_nothing_and_leak_nothing(
        clients in prop::collection::vec(prop::collection::vec(step(), 1..8), 2..5),
        pauses_to_disk: bool,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().start_paused(true).build().unwrap();
        runtime.block_on(check(clients, pauses_to_disk));
    }
}
