//! Deletes what has outlasted its retention.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::interval;

use super::Inner;
use crate::audit;

const EVERY: Duration = Duration::from_secs(60);

impl Inner {
    pub(super) async fn keep_pruning(self: Arc<Self>) {
        let mut ticks = interval(EVERY);
        loop {
            // Stopping comes first, or a query that the closing store has failed would be logged.
            tokio::select! {
                biased;
                () = self.draining.cancelled() => return,
                () = async { ticks.tick().await; self.prune().await } => {}
            }
        }
    }

    async fn prune(&self) {
        let Self { files, workshop, records: crate::records::Records { store, .. }, .. } = self;
        let ago = |time: Duration| Timestamp::now().as_millisecond() - time.as_millis() as i64;
        workshop.forget(files.settings.retention);
        for id in files
            .sessions()
            .into_iter()
            .filter(|id| !workshop.knows(id) && !crate::saved::is_checkpoint(id))
        {
            if let Ok(false) = store.is_recent(&id, ago(files.settings.retention)).await
                && let Err(error) = files.remove_all(&id).await
            {
                tracing::error!(%error, session = id, "old files could not be deleted");
            }
        }
        if let Err(error) = self.prune_checkpoints().await {
            tracing::error!(?error, "old checkpoints could not be deleted");
        }
        self.studio.prune().await;
        if let Err(error) = store.prune(ago(self.settings.retention)).await {
            tracing::error!(%error, "old sessions could not be deleted");
        }
        if let Err(error) = audit::expire(&self.audit, store).await {
            tracing::error!(?error, "old audit records could not be deleted");
        }
        self.audit.publish_heads();
    }
}
