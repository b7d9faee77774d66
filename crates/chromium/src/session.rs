//! A handle on the session, for the parts of this program that send requests about it.

use glovebox_client::Client;
use tokio::task::spawn_blocking;

#[derive(Clone)]
pub struct Session {
    pub client: Client,
    pub id: String,
}

impl Session {
    /// Runs `work`, whose requests and file operations block, on another thread.
    pub async fn off_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Self) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let session = self.clone();
        spawn_blocking(move || work(&session)).await?
    }
}
