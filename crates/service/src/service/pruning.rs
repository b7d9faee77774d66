//! Deletes what has outlasted its retention.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::interval;

use super::Inner;
use crate::{Error, audit};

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
            if self.lastings().contains_key(&id) {
                continue;
            }
            if let Ok(false) = store.is_recent(&id, ago(files.settings.retention)).await
                && let Err(error) = files.remove_all(&id).await
            {
                tracing::error!(%error, session = id, "old files could not be deleted");
            }
        }
        self.studio.prune().await;
        self.audit.publish_heads();
        if let Some(fleet) = &self.fleet {
            // Whichever node comes first does the rest for all.
            if fleet.check().is_err()
                || !matches!(fleet.lease.take_chores(EVERY * 9 / 10).await, Ok(true))
            {
                return;
            }
            report("dead nodes' sessions", self.end_orphans(fleet).await);
            report(
                "dead nodes' kernels",
                fleet.lease.prune_sleepers(self.settings.retention).await.map_err(Into::into),
            );
        }
        report("old checkpoints", self.prune_checkpoints().await);
        report("old sessions", store.prune(ago(self.settings.retention)).await.map_err(Into::into));
        report("old audit records", audit::expire(&self.audit, store).await);
        report("old files in blob storage", self.prune_archive(ago).await);
    }
}

fn report(what: &str, outcome: Result<(), Error>) {
    match outcome {
        // An outage has had its warning.
        Ok(()) | Err(Error::DatabaseUnavailable | Error::BlobsUnavailable) => {}
        Err(error) => tracing::error!(?error, "{what} could not be deleted"),
    }
}
