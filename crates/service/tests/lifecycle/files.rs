//! A session's files while uploads, code and rollbacks overlap.

use std::collections::BTreeMap;

use glovebox_api::{EndReason, Error, FilePath, page};
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::server::{Server, eventually, new_id};

fn files<const N: usize>(entries: [(&str, &str); N]) -> BTreeMap<String, String> {
    entries.into_iter().map(|(path, text)| (path.into(), text.into())).collect()
}

#[tokio::test(start_paused = true)]
async fn uploads_during_a_rollback_do_not_erase_the_checkpoints_files() {
    let server = Server::start().await;
    let session = server.create().await;
    server.upload(&session, "kept.txt", "from the checkpoint").await.unwrap();
    let checkpoint = server.checkpoint(&session).await.unwrap();
    for round in 0..24 {
        let uploads = async {
            for number in 0.. {
                let outcome =
                    server.upload(&session, &format!("later/{}", number % 100), "x").await;
                assert!(
                    matches!(outcome, Ok(()) | Err(Error::Ended(EndReason::RolledBack))),
                    "{outcome:?}"
                );
            }
        };
        tokio::select! {
            outcome = server.roll_back(&session, &checkpoint) => outcome.unwrap(),
            () = uploads => {}
        }
        assert_eq!(
            server.files(&session).await["kept.txt"],
            "from the checkpoint",
            "in round {round}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn an_upload_that_began_before_a_rollback_does_not_land_after_it() {
    let server = Server::start().await;
    let session = server.create().await;
    server.upload(&session, "a.txt", "old").await.unwrap();
    let checkpoint = server.checkpoint(&session).await.unwrap();

    let (mut sender, body) = tokio::io::duplex(1);
    let path = FilePath::parse("a.txt").unwrap();
    let roll_back_half_way = async {
        sender.write_all(b"discarded").await.unwrap();
        server.roll_back(&session, &checkpoint).await.unwrap();
        drop(sender);
    };
    let (upload, ()) = tokio::join!(
        server.service.files.write(&session, &path, None, body, new_id()),
        roll_back_half_way
    );
    assert!(matches!(upload, Err(Error::Ended(EndReason::RolledBack))));
    assert_eq!(server.files(&session).await, files([("a.txt", "old")]));
}

#[tokio::test(start_paused = true)]
async fn a_run_that_began_before_a_rollback_writes_nothing_back_and_says_so() {
    let server = Server::start().await;
    let session = server.create().await;
    let kernel = server.create_kernel(json!({})).await;
    server.upload(&session, "a.txt", "old").await.unwrap();
    let checkpoint = server.checkpoint(&session).await.unwrap();

    for kernel in [None, Some(kernel.as_str())] {
        let gate = &server.backend().faults().run_code;
        gate.arm();
        let roll_back_meanwhile = async {
            gate.reached().await;
            server.roll_back(&session, &checkpoint).await.unwrap();
            gate.open();
        };
        let (run, ()) = tokio::join!(
            server.run("a.txt=discarded\nb.txt=discarded", Some(&session), kernel),
            roll_back_meanwhile
        );
        let outcome = run.unwrap().outcome;
        assert!(outcome.files.is_empty());
        assert_eq!(outcome.files_lost.iter().filter(|why| why.contains("rolled back")).count(), 2);
        assert_eq!(server.files(&session).await, files([("a.txt", "old")]));
    }

    // The kernel still had the discarded files in its sandbox, and its next run must not bring them back.
    server.run("c.txt=new", Some(&session), Some(&kernel)).await.unwrap();
    assert_eq!(server.files(&session).await, files([("a.txt", "old"), ("c.txt", "new")]));
}

#[tokio::test(start_paused = true)]
async fn two_uploads_to_one_path_leave_the_browser_with_the_stored_file() {
    let server = Server::start().await;
    let session = server.create().await;
    let gate = &server.backend().faults().put_file;
    gate.arm();
    let second = async {
        gate.reached().await;
        let open_once_stored = async {
            eventually(async || server.files(&session).await["a.txt"] == "second").await;
            gate.open();
        };
        tokio::join!(server.upload(&session, "a.txt", "second"), open_once_stored).0
    };
    tokio::try_join!(server.upload(&session, "a.txt", "first"), second).unwrap();
    assert_eq!(server.backend().guests()[0].files(), files([("a.txt", "second")]));
}

#[tokio::test(start_paused = true)]
async fn a_rollback_gives_way_to_a_person_who_takes_control_after_it_began() {
    let server = Server::start().await;
    let session = server.create().await;
    let checkpoint = server.checkpoint(&session).await.unwrap();
    server.upload(&session, "later.txt", "kept").await.unwrap();
    let (to_viewer, inbox) = mpsc::channel(1);
    let (outbox, _unread) = mpsc::channel(100);
    tokio::spawn(server.watch(&session).await.run(inbox, outbox));
    let has_control = || server.service.viewing.presence(&session).unwrap().human_in_control;

    let gate = &server.backend().faults().start;
    gate.arm();
    let take_control_meanwhile = async {
        gate.reached().await;
        to_viewer.send(r#"{"type": "take"}"#.into()).await.unwrap();
        eventually(async || has_control()).await;
        gate.open();
    };
    let (rollback, ()) =
        tokio::join!(server.roll_back(&session, &checkpoint), take_control_meanwhile);
    assert!(matches!(rollback, Err(Error::Page(page::Error::HumanInControl))), "{rollback:?}");
    assert!(has_control());
    assert_eq!(server.files(&session).await, files([("later.txt", "kept")]));
    assert_eq!(server.backend().guests().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn files_that_a_kernel_was_copying_in_during_a_rollback_do_not_come_back() {
    let server = Server::start().await;
    let session = server.create().await;
    let kernel = server.create_kernel(json!({})).await;
    let checkpoint = server.checkpoint(&session).await.unwrap();
    server.upload(&session, "a.txt", "discarded").await.unwrap();
    server.upload(&session, "b.txt", "discarded").await.unwrap();

    let gate = &server.backend().faults().put_file;
    gate.arm();
    let roll_back_meanwhile = async {
        gate.reached().await;
        server.roll_back(&session, &checkpoint).await.unwrap();
        gate.open();
    };
    let (run, ()) =
        tokio::join!(server.run("", Some(&session), Some(&kernel)), roll_back_meanwhile);
    assert!(matches!(run, Err(Error::Ended(EndReason::RolledBack))));

    server.run("c.txt=new", Some(&session), Some(&kernel)).await.unwrap();
    assert_eq!(server.files(&session).await, files([("c.txt", "new")]));
}

#[tokio::test(start_paused = true)]
async fn an_upload_gets_no_credit_for_replacing_a_file_that_is_deleted_meanwhile() {
    let server = Server::start().await;
    let session = server.create().await;
    let over_half_of_the_quota = "x".repeat(9 << 20);
    server.upload(&session, "a", &over_half_of_the_quota).await.unwrap();

    let (mut sender, body) = tokio::io::duplex(1 << 20);
    let path = FilePath::parse("a").unwrap();
    let take_its_room = async {
        sender.write_all(&over_half_of_the_quota.as_bytes()[..2 << 20]).await.unwrap();
        server.service.files.remove(&session, &path, new_id()).await.unwrap();
        server.upload(&session, "b", &over_half_of_the_quota).await.unwrap();
        let _ = sender.write_all(&over_half_of_the_quota.as_bytes()[2 << 20..]).await;
        drop(sender);
    };
    let (upload, ()) = tokio::join!(
        server.service.files.write(&session, &path, None, body, new_id()),
        take_its_room
    );
    assert!(matches!(upload, Err(Error::OverQuota { .. })));
}
