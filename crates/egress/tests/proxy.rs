//! Tests the proxy between a scripted client and a fake network. Nothing here opens a socket.

#![allow(clippy::unwrap_used)]

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use async_trait::async_trait;
use glovebox_egress::{
    Dialer, Egress, Observer, Proxy, ProxyConfig, Refusal, Resolver, Routing, ScopeConfig,
    Settings, Stream,
};
use glovebox_policy::network::{PermittedAddr, PermittedName, ProxySettings, SessionRules};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream, duplex};
use tokio::sync::watch;

const PUBLIC: &str = "93.184.216.34";
/// Connecting to this address never finishes.
const SILENT: &str = "2606:4700::1";

/// Resolves by a table, and connects to an origin that echoes each request's head as its body.
#[derive(Default)]
struct FakeNetwork(Mutex<Vec<String>>);

impl FakeNetwork {
    fn note(&self, line: String) {
        self.0.lock().push(line);
    }

    fn log(&self) -> Vec<String> {
        self.0.lock().clone()
    }
}

impl Resolver for FakeNetwork {
    fn resolve(&self, name: &PermittedName) -> io::Result<Vec<IpAddr>> {
        self.note(format!("resolve {}", name.name()));
        let answers: &[&str] = match name.name() {
            "metadata.test" => &["169.254.169.254"],
            "mixed.test" => &["10.0.0.1", PUBLIC],
            "dual.test" => &[SILENT, PUBLIC],
            "silent.test" => &[SILENT],
            _ => &[PUBLIC],
        };
        Ok(answers.iter().map(|ip| ip.parse().unwrap()).collect())
    }

    fn host_addresses(&self) -> io::Result<Arc<[IpAddr]>> {
        Ok(Arc::new([]))
    }
}

#[async_trait]
impl Dialer for FakeNetwork {
    async fn dial(&self, address: PermittedAddr) -> io::Result<Box<dyn Stream>> {
        self.note(format!("dial {}", address.socket_addr()));
        if address.socket_addr().is_ipv6() {
            std::future::pending::<()>().await;
        }
        let (near, mut far) = duplex(4096);
        tokio::spawn(async move {
            while let Some(head) = read_head(&mut far).await {
                let start = "HTTP/1.1 200 OK\r\nGlovebox-Rule: forged\r\nContent-Length";
                let _ = far
                    .write_all(format!("{start}: {}\r\n\r\n{head}", head.len()).as_bytes())
                    .await;
            }
        });
        Ok(Box::new(near))
    }
}

impl Observer for FakeNetwork {
    fn denied(&self, Refusal { host, rule, .. }: Refusal) -> String {
        self.note(format!("denied {host} {rule}"));
        "req_<1>".into()
    }

    fn failed(&self, host: &str, _: u16, detail: &str) {
        self.note(format!("failed {host} {detail}"));
    }
}

fn start(settings: Settings, deny: &[&str]) -> (Arc<FakeNetwork>, Proxy) {
    start_with_routing(settings, deny, Routing::default())
}

fn start_via(proxy: &str) -> (Arc<FakeNetwork>, Proxy) {
    let proxy = ProxySettings::from_chromium(proxy, "<-loopback>").unwrap();
    start_with_routing(Settings::default(), &[], Routing::new(proxy, Vec::new()))
}

fn start_with_routing(
    settings: Settings,
    deny: &[&str],
    routing: Routing,
) -> (Arc<FakeNetwork>, Proxy) {
    let network = Arc::new(FakeNetwork::default());
    let deny = deny.iter().map(|text| text.parse().unwrap()).collect();
    let egress = Egress::with_network(settings, network.clone(), network.clone());
    let operator = watch::channel(Arc::default()).1;
    let rules = SessionRules { allow: Vec::new(), deny };
    let config = ProxyConfig {
        operator,
        rules,
        secrets: None,
        scope: ScopeConfig::default(),
        routing: routing.into(),
    };
    (network.clone(), egress.proxy(config, network))
}

fn connect(proxy: &Proxy) -> DuplexStream {
    let (client, served) = duplex(1 << 20);
    tokio::spawn(proxy.serve(served, None));
    client
}

async fn read_head(stream: &mut DuplexStream) -> Option<String> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(stream.read_u8().await.ok()?.into());
    }
    Some(head)
}

/// Sends a request line and headers, and returns the answer's head and body.
async fn ask(client: &mut DuplexStream, line: &str, headers: &str) -> (String, String) {
    client.write_all(format!("{line} HTTP/1.1\r\n{headers}\r\n").as_bytes()).await.unwrap();
    let head = read_head(client).await.unwrap();
    let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    client.read_exact(&mut body).await.unwrap();
    (head, String::from_utf8(body).unwrap())
}

#[tokio::test]
async fn only_an_address_that_was_checked_is_dialled() {
    let (network, proxy) = start(Settings::default(), &[]);
    let mut client = connect(&proxy);
    assert!(ask(&mut client, "GET http://metadata.test/", "").await.0.contains("network.metadata"));
    assert!(ask(&mut client, "CONNECT mixed.test:443", "").await.0.starts_with("HTTP/1.1 200"));
    let dial = format!("dial {PUBLIC}:443");
    assert_eq!(
        network.log(),
        [
            "resolve metadata.test",
            "denied metadata.test network.metadata",
            "resolve mixed.test",
            &dial
        ]
    );
}

#[tokio::test]
async fn a_denied_name_is_not_looked_up_and_its_page_is_escaped() {
    let (network, proxy) = start(Settings::default(), &["*.evil.test"]);
    let (head, page) = ask(&mut connect(&proxy), "GET http://secret.evil.test/", "").await;
    assert!(head.starts_with("HTTP/1.1 403") && page.contains("req_&lt;1&gt;"), "{page}");
    assert_eq!(network.log(), ["denied secret.evil.test session.deny"]);
}

#[tokio::test]
async fn each_request_on_a_kept_connection_is_judged() {
    let (network, proxy) = start(Settings::default(), &["b.test"]);
    let mut client = connect(&proxy);
    for (host, status) in [("a", "200"), ("a", "200"), ("b", "403")] {
        let (head, _) = ask(&mut client, &format!("GET http://{host}.test/"), "").await;
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")), "{head}");
    }
    assert_eq!(network.log().iter().filter(|line| line.starts_with("dial")).count(), 1);
}

#[tokio::test]
async fn neither_side_can_forge_what_the_proxy_vouches_for() {
    let (_, proxy) = start(Settings::default(), &[]);
    let headers = "Host: denied.test\r\nProxy-Authorization: x\r\nX-mIxed: 1\r\n";
    let (head, seen) = ask(&mut connect(&proxy), "GET http://a.test/p?q", headers).await;
    assert_eq!(
        seen,
        "GET /p?q HTTP/1.1\r\nHost: a.test\r\nConnection: keep-alive\r\nX-mIxed: 1\r\n\r\n"
    );
    assert!(!head.contains("forged"), "{head}");
}

#[tokio::test(start_paused = true)]
async fn a_silent_address_gives_way_to_the_next_or_times_out() {
    let (network, proxy) = start(Settings::default(), &[]);
    assert!(ask(&mut connect(&proxy), "CONNECT dual.test:443", "").await.0.contains(" 200 "));
    assert!(ask(&mut connect(&proxy), "CONNECT silent.test:443", "").await.0.contains(" 502 "));
    assert_eq!(network.log().pop().unwrap(), "failed silent.test could not connect within 15s");
}

#[tokio::test]
async fn connections_beyond_the_limit_are_told_so() {
    let (_, proxy) = start(Settings { max_connections: 1, ..Settings::default() }, &[]);
    let mut first = connect(&proxy);
    ask(&mut first, "CONNECT a.test:443", "").await;
    assert!(
        ask(&mut connect(&proxy), "GET http://a.test/", "").await.0.contains("limits.connections")
    );
}

#[tokio::test]
async fn what_is_not_a_proxy_request_is_refused_without_a_look_up() {
    let (network, proxy) = start(Settings::default(), &[]);
    let huge = format!("X: {}\r\n", "x".repeat(300_000));
    let requests = [
        ("GET /", ""),
        ("GET ftp://a.test/", ""),
        ("CONNECT a.test", ""),
        ("GET http://a.test/", &huge),
    ];
    for (line, headers) in requests {
        assert!(
            ask(&mut connect(&proxy), line, headers).await.0.starts_with("HTTP/1.1 4"),
            "{line}"
        );
    }
    assert!(network.log().is_empty());
}

#[tokio::test]
async fn neither_a_proxy_nor_a_destination_behind_one_may_be_a_closed_address() {
    for (via, url) in [
        ("proxy.test:3128", "http://metadata.test/"),
        ("proxy.test:3128", "http://169.254.169.254/"),
        ("metadata.test:3128", "http://a.test/"),
    ] {
        let (network, proxy) = start_via(via);
        let (head, _) = ask(&mut connect(&proxy), &format!("GET {url}"), "").await;
        assert!(head.contains("network.metadata"), "{head}");
        assert!(!network.log().iter().any(|line| line.starts_with("dial")));
    }
}

#[tokio::test]
async fn a_proxy_gets_its_own_credentials_and_no_request_that_would_echo_them() {
    let (_, proxy) = start_via("u:p@proxy.test:3128");
    let mut client = connect(&proxy);
    let forged = "Proxy-Authorization: Basic forged\r\n";
    let (_, sent) = ask(&mut client, "GET http://a.test/x", forged).await;
    assert!(sent.starts_with("GET http://a.test/x ") && sent.contains("Basic dTpw"), "{sent}");
    assert!(ask(&mut client, "TRACE http://a.test/", "").await.0.starts_with("HTTP/1.1 403"));
}
