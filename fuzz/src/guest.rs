//! A sandbox whose guest is the fuzzer, at the far end of socket pairs.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use glovebox_exec::{Interpreter, InterpreterFactory};
use glovebox_policy::Isolation;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::{Level, Tier};
use glovebox_protocol::console::{Tag, chunk};
use glovebox_protocol::{Reply, Request};
use glovebox_sandbox::image::Image;
use glovebox_sandbox::{
    Backend, Description, Error, LimitHits, MissingLayer, Programs, ResourceLimits, Sandbox,
};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::sync::{Semaphore, mpsc};

/// The guest's side of an interpreter that is ready.
pub struct Guest {
    /// The interpreter's console.
    pub console: UnixStream,
    /// What its calls to the host are signed with.
    pub key: Vec<u8>,
    /// The host's later requests, each with its connection.
    pub requests: mpsc::UnboundedReceiver<(Request, UnixStream)>,
}

#[derive(Clone)]
struct Puppet {
    description: Description,
    requests: mpsc::UnboundedSender<(Request, UnixStream)>,
}

/// Starts an interpreter, and returns both of its sides.
pub async fn start() -> (Interpreter, Guest) {
    let (sender, mut requests) = mpsc::unbounded_channel();
    let programs = Programs::default();
    let description =
        Description { name: "fuzzer", isolation: Isolation::Jail, emulated: false, programs };
    let tier = Tier::standard(Level::Medium);
    let factory = InterpreterFactory {
        playwright: None,
        backend: Arc::new(Puppet { description, requests: sender }),
        language: Language::Bash,
        tier,
        memory_mb: tier.memory_mb,
        read_mb_s: 1,
        trust: Arc::default(),
        start_timeout: Duration::from_secs(1),
        starts: Arc::new(Semaphore::new(1)),
    };
    let greet = async {
        let Some((Request::Interpret(asked), mut console)) = requests.recv().await else {
            panic!("the host asked for no interpreter")
        };
        console.write_all(&chunk(Tag::Event, b"\n")).await.expect("the host listens");
        let key = asked.environment.iter().find(|(name, _)| name == "GLOVEBOX_HOST_KEY");
        Guest { console, key: hex::decode(&key.expect("a key").1).expect("hexadecimal"), requests }
    };
    let (interpreter, guest) = tokio::join!(factory.start(), greet);
    (interpreter.expect("an interpreter"), guest)
}

#[async_trait]
impl Backend for Puppet {
    fn describe(&self) -> &Description {
        &self.description
    }

    async fn start(&self, _: ResourceLimits) -> Result<Box<dyn Sandbox>, Error> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl Sandbox for Puppet {
    fn missing_layers(&self) -> &[MissingLayer] {
        &[]
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, request: Request) -> Result<(Reply, UnixStream), Error> {
        let (host, guest) = UnixStream::pair()?;
        self.requests.send((request, guest)).map_err(|_| Error::Guest("it has left".into()))?;
        Ok((Reply::Done, host))
    }

    fn limit_hits(&self) -> LimitHits {
        LimitHits::default()
    }

    async fn died(&self) -> String {
        pending().await
    }

    async fn outdated(&self) {
        pending().await
    }

    async fn destroy(&self) {}
}
