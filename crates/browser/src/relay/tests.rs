//! The router against a scripted browser, for the cases that a real one rarely produces.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::command::Command;
use super::pipe::Incoming;
use super::router::{ClientId, Router};
use super::{Dropped, Ending, Patience, Role, dialogs, outbox};

const STALL: Duration = Duration::from_secs(10);

const SILENCE: Duration = Duration::from_secs(600);

struct Bench {
    router: Router,
    now: Instant,
}

fn token(number: u32) -> String {
    format!("{number:032X}")
}

impl Bench {
    fn new() -> Self {
        let now = Instant::now();
        Self { router: Router::new(Patience { client: STALL, browser: SILENCE }, now), now }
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
        let (child, target) = (token(child), token(999));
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

    /// Two clients on one page, with a dialog that the first has caused.
    fn with_dialog() -> (Self, ClientId, ClientId) {
        let mut bench = Self::new();
        let (driver, bystander) = (bench.client(1), bench.client(2));
        bench.attach_page(1, 11, false);
        bench.attach_page(2, 12, false);
        bench.send(driver, json!({"id": 1, "method": "Input.x", "sessionId": token(11)}));
        bench.event(12, "Page.javascriptDialogOpening", "{}");
        bench.sent();
        bench.received(bystander);
        let params = json!({"accept": false});
        let method = "Page.handleJavaScriptDialog";
        bench.send(
            bystander,
            json!({"id": 5, "method": method, "params": params, "sessionId": token(12)}),
        );
        assert_eq!(bench.sent(), [] as [Value; 0]);
        (bench, driver, bystander)
    }
}

#[test]
fn two_clients_may_use_the_same_id() {
    let mut bench = Bench::new();
    let clients = [bench.client(1), bench.client(2)];
    clients.iter().for_each(|&client| bench.send(client, json!({"id": 1, "method": "M"})));
    for sent in bench.sent().iter().rev() {
        let (id, session) = (&sent["id"], &sent["sessionId"]);
        bench.browser(&format!(r#"{{"id":{id},"result":{session},"sessionId":{session}}}"#));
    }
    assert_eq!(bench.received(clients[0]), [json!({"id": 1, "result": token(1)})]);
    assert_eq!(bench.received(clients[1]), [json!({"id": 1, "result": token(2)})]);
}

#[test]
fn a_client_cannot_use_anothers_session() {
    let mut bench = Bench::new();
    let (_, second) = (bench.client(1), bench.client(2));
    bench.attach_page(1, 11, false);
    bench.send(second, json!({"id": 1, "method": "M", "sessionId": token(11)}));
    assert_eq!(bench.sent(), [] as [Value; 0]);
    assert_eq!(bench.received(second)[0]["error"]["code"], -32001);
}

#[test]
fn malformed_commands_are_answered_and_never_sent() {
    let mut bench = Bench::new();
    let client = bench.client(1);
    let messages = [
        "{",
        "[]",
        r#"{"id":4294967296,"method":"M"}"#,
        r#"{"id":1}"#,
        r#"{"id":1,"method":"M","params":{"a":"\"[","b":1e999}}"#,
        "{\"id\":1,\0}",
    ];
    messages.iter().for_each(|message| bench.send(client, message));
    assert_eq!(bench.sent(), [] as [Value; 0]);
    let answers = bench.received(client);
    assert_eq!(answers.iter().filter(|answer| answer["error"].is_object()).count(), messages.len());
}

#[test]
fn a_lone_surrogate_passes_untouched() {
    let mut bench = Bench::new();
    let client = bench.client(1);
    bench.send(client, r#"{"id":1,"method":"M","params":{"a":"\ud83d"}}"#);
    assert!(String::from_utf8(bench.router.take_output()).unwrap().contains(r#"{"a":"\ud83d"}"#));
}

#[test]
fn a_detach_ends_the_sessions_and_commands_below_it() {
    let mut bench = Bench::new();
    let client = bench.client(1);
    bench.attach_page(1, 11, false);
    bench.attach_page(11, 111, false);
    bench.send(client, json!({"id": 1, "method": "M", "sessionId": token(111)}));
    assert_eq!(bench.router.idle_since(), None);
    bench.event(1, "Target.detachedFromTarget", &json!({"sessionId": token(11)}).to_string());
    assert!(bench.router.idle_since().is_some());
    bench.received(client);
    bench.event(111, "Late.event", "{}");
    assert_eq!(bench.received(client), [] as [Value; 0]);
}

#[test]
fn a_full_queue_holds_the_browser_back_until_its_client_is_dropped() {
    let mut bench = Bench::new();
    let client = bench.client(1);
    bench.event(1, "Big.event", &format!("\"{}\"", "x".repeat(2 * outbox::CAPACITY)));
    assert!(!bench.router.may_read());

    bench.pass(STALL / 2);
    bench.router.next_fragment(client, bench.now);
    bench.pass(STALL / 2);
    assert_eq!(bench.router.dropped(client), None, "a slow reader is not a stalled one");

    bench.pass(STALL / 2);
    assert_eq!(bench.router.dropped(client), Some(Dropped::Stalled));
    assert!(bench.router.may_read());
    assert_eq!(bench.sent()[0]["params"]["sessionId"], token(1));
}

#[test]
fn a_client_that_holds_a_page_is_dropped_only_when_another_could_suffer() {
    let mut bench = Bench::new();
    let silent = bench.client(1);
    bench.attach_page(1, 11, true);
    bench.pass(STALL * 2);
    assert_eq!(bench.router.dropped(silent), None);
    bench.client(2);
    bench.send(silent, json!({"id": 1, "method": "Something.else"}));
    bench.pass(Duration::ZERO);
    assert_eq!(bench.router.dropped(silent), Some(Dropped::HeldPages));
}

#[test]
fn a_bystanders_dismissal_is_moot_once_the_driver_has_answered() {
    let (mut bench, _, bystander) = Bench::with_dialog();
    bench.event(12, "Page.javascriptDialogClosed", "{}");
    assert_eq!(
        bench.received(bystander)[0],
        json!({"id": 5, "result": {}, "sessionId": token(12)})
    );
    bench.pass(dialogs::GRACE);
    assert_eq!(bench.sent(), [] as [Value; 0]);
}

#[test]
fn a_bystanders_dismissal_goes_through_if_the_driver_never_answers() {
    let (mut bench, ..) = Bench::with_dialog();
    bench.pass(dialogs::GRACE);
    assert_eq!(bench.sent()[0]["method"], "Page.handleJavaScriptDialog");
}

#[test]
fn the_download_folder_is_not_a_clients_to_choose() {
    let mut bench = Bench::new();
    let client = bench.client(1);
    let params = json!({"behavior": "allow", "downloadPath": "/mine", "eventsEnabled": true});
    bench.send(client, json!({"id": 1, "method": "Browser.setDownloadBehavior", "params": params}));
    let folder = glovebox_protocol::layout::DOWNLOADS;
    assert_eq!(
        bench.sent()[0]["params"],
        json!({"behavior": "allowAndName", "downloadPath": folder, "eventsEnabled": true})
    );
}

#[test]
fn a_quiet_browser_is_asked_before_it_is_given_up() {
    let mut bench = Bench::new();
    bench.pass(SILENCE * 2);
    let id = &bench.sent()[0]["id"];
    bench.browser(&format!(r#"{{"id":{id},"result":{{}}}}"#));
    bench.pass(SILENCE * 2);
    assert_eq!(bench.router.ending(), None);
    bench.pass(SILENCE);
    assert_eq!(bench.router.ending(), Some(&Ending::Unresponsive));
}

#[test]
fn rubbish_and_floods_are_violations() {
    let mut bench = Bench::new();
    bench.browser("rubbish");
    assert!(matches!(bench.router.ending(), Some(Ending::Violation(_))));

    let mut bench = Bench::new();
    let params = format!("\"{}\"", "x".repeat(4 << 20));
    (0..400).for_each(|_| bench.event(7, "Nobodys.event", &params));
    assert!(matches!(bench.router.ending(), Some(Ending::Violation(_))));
}
