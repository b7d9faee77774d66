//! Tests the router against a scripted browser, for the cases that a real one rarely produces.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::command::Command;
use super::pipe::Incoming;
use super::router::Router;
use super::{ClientId, DropReason, RelayEnd, RelayTimeouts, Role, control, outbox};

const STALL: Duration = Duration::from_secs(10);

const SILENCE: Duration = Duration::from_secs(600);

struct Harness {
    router: Router,
    now: Instant,
}

fn token(number: u32) -> String {
    format!("{number:032X}")
}

impl Harness {
    fn new() -> Self {
        let now = Instant::now();
        Self { router: Router::new(RelayTimeouts { client: STALL, browser: SILENCE }, now), now }
    }

    /// Attaches a client as session `root`.
    fn client(&mut self, root: u32) -> ClientId {
        let client = self.router.add_client(Arc::default(), Role::Client, self.now);
        let attach = Command::parse(br#"{"id":0,"method":"Target.attachToBrowserTarget"}"#, None);
        self.router.own_command(attach.unwrap(), Some(client), oneshot::channel().0);
        let id = &self.sent()[0]["id"];
        self.browser(&format!(r#"{{"id":{id},"result":{{"sessionId":"{}"}}}}"#, token(root)));
        client
    }

    fn send(&mut self, client: ClientId, message: impl ToString) {
        let command = Command::parse(message.to_string().as_bytes(), None);
        self.router.client_command(client, command, self.now);
    }

    fn browser(&mut self, message: &str) {
        self.router.browser_message(Incoming::Whole(message.into()), self.now);
    }

    fn event(&mut self, session: u32, method: &str, params: &str) {
        let session = token(session);
        self.browser(&format!(
            r#"{{"method":"{method}","params":{params},"sessionId":"{session}"}}"#
        ));
    }

    fn attach_page(&mut self, parent: u32, child: u32, waiting: bool) {
        let child = token(child);
        let target = token(999);
        let params = format!(
            r#"{{"sessionId":"{child}","targetInfo":{{"targetId":"{target}"}},"waitingForDebugger":{waiting}}}"#
        );
        self.event(parent, "Target.attachedToTarget", &params);
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.router.tick(self.now);
    }

    fn sent(&mut self) -> Vec<Value> {
        let output = self.router.take_output();
        output.split(|&byte| byte == 0).flat_map(serde_json::from_slice).collect()
    }

    fn received(&mut self, client: ClientId) -> Vec<Value> {
        let next = || self.router.next_fragment(client, self.now)?.ok();
        std::iter::from_fn(next).map(|f| serde_json::from_slice(&f.bytes).unwrap()).collect()
    }

    /// Sets up two clients on one page, with a dialog that the first has caused.
    fn with_dialog() -> (Self, ClientId, ClientId) {
        let mut harness = Self::new();
        let driver = harness.client(1);
        let bystander = harness.client(2);
        harness.attach_page(1, 11, false);
        harness.attach_page(2, 12, false);
        harness.send(driver, json!({"id": 1, "method": "Input.x", "sessionId": token(11)}));
        harness.event(12, "Page.javascriptDialogOpening", "{}");
        harness.sent();
        harness.received(bystander);
        let params = json!({"accept": false});
        let method = "Page.handleJavaScriptDialog";
        harness.send(
            bystander,
            json!({"id": 5, "method": method, "params": params, "sessionId": token(12)}),
        );
        assert_eq!(harness.sent(), [] as [Value; 0]);
        (harness, driver, bystander)
    }
}

#[test]
fn two_clients_may_use_the_same_id() {
    let mut harness = Harness::new();
    let clients = [harness.client(1), harness.client(2)];
    clients.iter().for_each(|&client| harness.send(client, json!({"id": 1, "method": "M"})));
    for sent in harness.sent().iter().rev() {
        let id = &sent["id"];
        let session = &sent["sessionId"];
        harness.browser(&format!(r#"{{"id":{id},"result":{session},"sessionId":{session}}}"#));
    }
    assert_eq!(harness.received(clients[0]), [json!({"id": 1, "result": token(1)})]);
    assert_eq!(harness.received(clients[1]), [json!({"id": 1, "result": token(2)})]);
}

#[test]
fn a_client_cannot_use_anothers_session() {
    let mut harness = Harness::new();
    let _ = harness.client(1);
    let second = harness.client(2);
    harness.attach_page(1, 11, false);
    harness.send(second, json!({"id": 1, "method": "M", "sessionId": token(11)}));
    assert_eq!(harness.sent(), [] as [Value; 0]);
    assert_eq!(harness.received(second)[0]["error"]["code"], -32001);
}

#[test]
fn malformed_commands_are_answered_and_never_sent() {
    let mut harness = Harness::new();
    let client = harness.client(1);
    let messages = [
        "{",
        "[]",
        r#"{"id":4294967296,"method":"M"}"#,
        r#"{"id":1}"#,
        r#"{"id":1,"method":"M","params":{"a":"\"[","b":1e999}}"#,
        "{\"id\":1,\0}",
    ];
    messages.iter().for_each(|message| harness.send(client, message));
    assert_eq!(harness.sent(), [] as [Value; 0]);
    let answers = harness.received(client);
    assert_eq!(answers.iter().filter(|answer| answer["error"].is_object()).count(), messages.len());
}

#[test]
fn a_lone_surrogate_passes_untouched() {
    let mut harness = Harness::new();
    let client = harness.client(1);
    harness.send(client, r#"{"id":1,"method":"M","params":{"a":"\ud83d"}}"#);
    assert!(String::from_utf8(harness.router.take_output()).unwrap().contains(r#"{"a":"\ud83d"}"#));
}

#[test]
fn a_detach_ends_the_sessions_and_commands_below_it() {
    let mut harness = Harness::new();
    let client = harness.client(1);
    harness.attach_page(1, 11, false);
    harness.attach_page(11, 111, false);
    harness.send(client, json!({"id": 1, "method": "M", "sessionId": token(111)}));
    assert_eq!(harness.router.idle_since(), None);
    harness.event(1, "Target.detachedFromTarget", &json!({"sessionId": token(11)}).to_string());
    assert!(harness.router.idle_since().is_some());
    harness.received(client);
    harness.event(111, "Late.event", "{}");
    assert_eq!(harness.received(client), [] as [Value; 0]);
}

#[test]
fn a_full_queue_holds_the_browser_back_until_its_client_is_dropped() {
    let mut harness = Harness::new();
    let client = harness.client(1);
    harness.event(1, "Big.event", &format!("\"{}\"", "x".repeat(2 * outbox::CAPACITY)));
    assert!(!harness.router.may_read());

    harness.pass(STALL / 2);
    harness.router.next_fragment(client, harness.now);
    harness.pass(STALL / 2);
    assert_eq!(harness.router.dropped(client), None, "a slow reader is not a stalled one");

    harness.pass(STALL / 2);
    assert_eq!(harness.router.dropped(client), Some(DropReason::Stalled));
    assert!(harness.router.may_read());
    assert_eq!(harness.sent()[0]["params"]["sessionId"], token(1));
}

#[test]
fn a_client_that_holds_a_page_is_dropped_only_when_another_could_suffer() {
    let mut harness = Harness::new();
    let silent = harness.client(1);
    harness.attach_page(1, 11, true);
    harness.pass(STALL * 2);
    assert_eq!(harness.router.dropped(silent), None);
    harness.client(2);
    harness.send(silent, json!({"id": 1, "method": "Something.else"}));
    harness.pass(Duration::ZERO);
    assert_eq!(harness.router.dropped(silent), Some(DropReason::HeldPages));
}

#[test]
fn a_bystanders_dismissal_is_moot_once_the_driver_has_answered() {
    let (mut harness, _, bystander) = Harness::with_dialog();
    harness.event(12, "Page.javascriptDialogClosed", "{}");
    assert_eq!(
        harness.received(bystander)[0],
        json!({"id": 5, "result": {}, "sessionId": token(12)})
    );
    harness.pass(control::GRACE);
    assert_eq!(harness.sent(), [] as [Value; 0]);
}

#[test]
fn a_bystanders_dismissal_goes_through_if_the_driver_never_answers() {
    let (mut harness, ..) = Harness::with_dialog();
    harness.pass(control::GRACE);
    assert_eq!(harness.sent()[0]["method"], "Page.handleJavaScriptDialog");
}

#[test]
fn the_download_folder_is_not_a_clients_to_choose() {
    let mut harness = Harness::new();
    let client = harness.client(1);
    let params = json!({"behavior": "allow", "downloadPath": "/mine", "eventsEnabled": true});
    harness
        .send(client, json!({"id": 1, "method": "Browser.setDownloadBehavior", "params": params}));
    let folder = glovebox_protocol::layout::DOWNLOADS;
    assert_eq!(
        harness.sent()[0]["params"],
        json!({"behavior": "allowAndName", "downloadPath": folder, "eventsEnabled": true})
    );
}

#[test]
fn a_quiet_browser_is_asked_before_it_is_given_up() {
    let mut harness = Harness::new();
    harness.pass(SILENCE * 2);
    let id = &harness.sent()[0]["id"];
    harness.browser(&format!(r#"{{"id":{id},"result":{{}}}}"#));
    harness.pass(SILENCE * 2);
    assert_eq!(harness.router.ending(), None);
    harness.pass(SILENCE);
    assert_eq!(harness.router.ending(), Some(&RelayEnd::Unresponsive));
}

#[test]
fn rubbish_and_floods_are_violations() {
    let mut harness = Harness::new();
    harness.browser("rubbish");
    assert!(matches!(harness.router.ending(), Some(RelayEnd::Violation(_))));

    let mut harness = Harness::new();
    let params = format!("\"{}\"", "x".repeat(4 << 20));
    (0..400).for_each(|_| harness.event(7, "Nobodys.event", &params));
    assert!(matches!(harness.router.ending(), Some(RelayEnd::Violation(_))));
}
