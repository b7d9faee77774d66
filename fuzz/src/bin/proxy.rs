//! A guest's bytes to the proxy and, after a `~`, each origin's bytes to it. The network is a
//! fake, so no socket is opened and no name is looked up.

#![no_main]

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use glovebox_egress::{
    Authority, Dialer, Egress, Grant, LiveScope, Observer, ProxyConfig, Refusal, Resolver,
    ScopeConfig, SealedCookies, Secrets, Settings, Stream,
};
use glovebox_fuzz::{briefly, run, settle};
use glovebox_policy::network::{
    Destination, OperatorRules, PermittedAddr, PermittedName, SessionRules,
};
use glovebox_policy::scope::Layer;
use glovebox_policy::secrets::{Binding, Mode, Secret};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};
use tokio::sync::watch;

const NAME: &str = "allowed.test";
const ALLOWED: [&str; 2] = ["allowed.test:80", "127.0.0.1:80"];
const BUFFER: usize = 1 << 20;

static AUTHORITY: LazyLock<Arc<Authority>> = LazyLock::new(|| Authority::new().unwrap().into());

libfuzzer_sys::fuzz_target!(|input: &[u8]| run(check(input)));

/// It holds what origins say.
struct FakeNetwork(Vec<u8>);

impl Resolver for FakeNetwork {
    fn resolve(&self, name: &PermittedName) -> io::Result<Vec<IpAddr>> {
        assert_eq!(name.name(), NAME, "a name leaked");
        Ok(vec![Ipv4Addr::LOCALHOST.into()])
    }

    fn host_addresses(&self) -> io::Result<Arc<[IpAddr]>> {
        Ok(Arc::new([]))
    }
}

#[async_trait]
impl Dialer for FakeNetwork {
    async fn dial(&self, address: PermittedAddr) -> io::Result<Box<dyn Stream>> {
        let address = address.socket_addr();
        assert!(address.ip().is_loopback() && address.port() == 80, "{address} was dialled");
        let (near, mut far) = duplex(BUFFER);
        let answer = self.0.clone();
        tokio::spawn(async move {
            far.read_u8().await?;
            far.write_all(&answer).await?;
            far.shutdown().await?;
            far.read_to_end(&mut Vec::new()).await
        });
        Ok(Box::new(near))
    }
}

/// The address has a secret, and the name has none.
#[async_trait]
impl Secrets for FakeNetwork {
    fn covers(&self, to: &Destination) -> bool {
        to.is_loopback()
    }

    fn reveals_to(&self, to: &Destination) -> bool {
        self.covers(to)
    }

    fn has_certificate(&self, _: &Destination) -> bool {
        false
    }

    async fn certificate(&self, _: &Destination) -> Option<Arc<Grant>> {
        None
    }

    async fn grants(&self, _: &Destination) -> Vec<Arc<Grant>> {
        let binding =
            Binding::new(vec![ALLOWED[1].parse().unwrap()], Mode::Proxy, None, None).unwrap();
        let value = Ok(Secret::new("the-real-value".into()).unwrap());
        vec![Arc::new(Grant { name: "s".into(), binding, value })]
    }

    async fn record_use(&self, _: &Grant, to: &Destination) -> Result<(), String> {
        assert_eq!(to.to_string(), ALLOWED[1], "the secret went astray");
        Ok(())
    }
}

impl Observer for FakeNetwork {
    fn denied(&self, Refusal { host, port, detail, .. }: Refusal) -> String {
        self.failed(host, port, detail);
        "req_0".into()
    }

    fn failed(&self, host: &str, _: u16, _: &str) {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
        assert!(host.len() <= 253 && host.chars().all(is_plain), "{host:?} reached the log");
    }
}

/// The name's cookies are sealed, and its requests are read.
fn scope() -> ScopeConfig {
    let rules = json!([{"host": NAME, "methods": ["DELETE"], "then": "deny"}, {"host": "*", "then": "allow"}]);
    let scope = serde_json::from_value(json!({"rules": rules})).unwrap();
    ScopeConfig {
        scopes: vec![LiveScope::new([Layer::new(scope)].into_iter().collect())],
        sealed: SealedCookies::new(vec![NAME.parse().unwrap()]),
        approver: None,
    }
}

async fn check(input: &[u8]) {
    let mut parts = input.splitn(2, |&byte| byte == b'~');
    let request = parts.next().unwrap_or_default();
    let answer = parts.next().unwrap_or_default();
    let allow = ALLOWED.map(|pattern| pattern.parse().unwrap()).into();
    let rules = OperatorRules { public: false, allow, deny: Vec::new() };
    let settings = Settings { authority: Some(Arc::clone(&AUTHORITY)), ..Settings::default() };
    let network = Arc::new(FakeNetwork(answer.into()));
    let (_operator, operator) = watch::channel(rules.into());
    let config = ProxyConfig {
        operator,
        rules: SessionRules::default(),
        secrets: Some(network.clone()),
        scope: scope(),
        routing: Arc::default(),
    };
    let egress = Egress::with_network(settings, network.clone(), network.clone());

    let (mut client, served) = duplex(BUFFER);
    client.write_all(request).await.unwrap();
    let leave = async move {
        settle().await;
        drop(client);
    };
    let serve = egress.proxy(config, network).serve(served, None);
    briefly(async { tokio::join!(serve, leave) }).await;
}
