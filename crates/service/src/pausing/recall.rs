//! Takes on the sessions and kernels that an earlier server has left on disk.

use std::collections::HashMap;
use std::sync::Arc;

use glovebox_sandbox::vm::Cellar;
use glovebox_store::Sleeper;
use serde_json::json;

use super::{Kept, Note};
use crate::model::EndReason;
use crate::service::Inner;
use crate::session::End;
use crate::{Error, Service};

impl Inner {
    /// Also ends every other session that the earlier server has left open.
    pub async fn recall(self: &Arc<Self>, cellar: &Cellar) -> Result<(), Error> {
        let (store, mut keepsakes) = (&self.records.store, Vec::new());
        let mut open: HashMap<_, _> = store.open_sessions().await?.into_iter().collect();
        let mut recalled = Vec::new();
        for Sleeper { id, tenant, content } in store.sleepers(&self.keyring).await? {
            let kept = content.and_then(|content| serde_json::from_slice::<Kept>(&content).ok());
            let found = kept.ok_or("its record cannot be read".to_owned()).and_then(|kept| {
                let strand =
                    |why: String| cellar.stranded(kept.keepsake.clone(), why.clone()).ok_or(why);
                let sandbox = self.backend.recall(kept.keepsake.clone());
                Ok((sandbox.or_else(|error| strand(error.to_string()))?, kept))
            });
            match found {
                Ok((sandbox, Kept { keepsake, subject, note })) => {
                    open.remove(&id);
                    keepsakes.push(keepsake);
                    recalled.push((
                        id,
                        self.tenants.get(&tenant),
                        (sandbox.into(), self.audit.scribe(&tenant, subject)),
                        note,
                    ));
                }
                Err(why) => {
                    tracing::warn!(id, why, "a paused machine is lost");
                    store.remove_sleeper(&id).await?;
                    if open.remove(&id).is_some() {
                        let end = End::new(
                            EndReason::SandboxFailed,
                            format!("it cannot be resumed: {why}"),
                        );
                        self.close(&id, &tenant, &end).await?;
                    }
                }
            }
        }
        for (id, tenant) in open {
            self.close(
                &id,
                &tenant,
                &End::new(EndReason::ServerCrashed, "the server died while it ran"),
            )
            .await?;
        }
        cellar.keep_only(keepsakes.iter()).map_err(Error::internal)?;
        for (id, tenant, found, note) in recalled {
            match note {
                Note::Session(note) => self.recall_session(id, tenant, found, *note),
                Note::Kernel(note) => {
                    Service(Arc::clone(self)).recall_kernel(tenant, found, *note).await?
                }
            }
        }
        Ok(())
    }

    /// Ends a session that no task owns.
    pub async fn close(&self, id: &str, tenant: &str, end: &End) -> Result<(), Error> {
        let actor = end.by.as_deref().unwrap_or("server");
        let fields = json!({"session_id": id, "end_reason": end.reason, "actor": actor});
        self.audit.own(tenant).draft("session_ended", &end.request_id, fields).keep().await?;
        self.records.end(id, end).await;
        Ok(())
    }
}
