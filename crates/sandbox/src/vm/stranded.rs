//! A paused machine that this server cannot resume, and that another start of it may.

use std::future::pending;
use std::io;

use async_trait::async_trait;
use glovebox_protocol::{Reply, Request};
use tokio::net::UnixStream;

use super::Cellar;
use crate::image::Image;
use crate::{Error, Keepsake, LimitHits, MissingLayer, Sandbox};

struct Stranded {
    cellar: Cellar,
    keepsake: Keepsake,
    why: String,
}

impl Cellar {
    /// A sandbox that stays on disk until it is destroyed, and answers all else with `why`. `None` if
    /// its file is gone.
    pub fn stranded(&self, keepsake: Keepsake, why: String) -> Option<Box<dyn Sandbox>> {
        self.has(&keepsake.label)
            .then(|| Box::new(Stranded { cellar: self.clone(), keepsake, why }) as _)
    }
}

#[async_trait]
impl Sandbox for Stranded {
    fn missing_layers(&self) -> &[MissingLayer] {
        &self.keepsake.missing_layers
    }

    fn image(&self) -> Option<&Image> {
        None
    }

    async fn request(&self, _: Request) -> Result<(Reply, UnixStream), Error> {
        Err(io::Error::other(self.why.clone()).into())
    }

    fn limit_hits(&self) -> LimitHits {
        LimitHits::default()
    }

    async fn died(&self) -> String {
        pending().await
    }

    async fn outdated(&self) {}

    async fn resume(&self) -> Result<(), Error> {
        Err(Error::Stranded(self.why.clone()))
    }

    async fn destroy(&self) {
        let _ = self.cellar.remove(&self.keepsake.label);
    }
}
