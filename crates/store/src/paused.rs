//! Stores, encrypted, what it takes to resume the sessions and kernels whose machines are on disk.

use zeroize::Zeroizing;

use crate::sql::sql;
use crate::{Error, Keyring, Store};

/// The record of one paused session or kernel.
pub struct PausedRecord {
    /// The id of the session or kernel.
    pub id: String,
    /// The tenant that owns the session or kernel.
    pub tenant: String,
    /// What was stored, unless that has been damaged.
    pub content: Option<Zeroizing<Vec<u8>>>,
}

fn context(tenant: &str, id: &str) -> Vec<u8> {
    format!("sleeper\0{tenant}\0{id}").into()
}

impl Store {
    /// Stores a paused record, replacing any of that id.
    pub async fn put_paused_record(
        &self,
        keyring: &Keyring,
        tenant: &str,
        id: &str,
        content: &[u8],
    ) -> Result<(), Error> {
        let sealed = keyring.seal(&context(tenant, id), content)?;
        self.writer
            .commit(sql!("put_paused_record", id, tenant, &self.node, &sealed))
            .await
            .map(drop)
    }

    /// Deletes a paused record, if there is one.
    pub async fn remove_paused_record(&self, id: &str) -> Result<(), Error> {
        self.writer.commit(sql!("remove_paused_record", id)).await.map(drop)
    }

    /// Returns the paused records of this node.
    pub async fn paused_records(&self, keyring: &Keyring) -> Result<Vec<PausedRecord>, Error> {
        let rows = self.readers.all(sql!("paused_records", self.own_only())).await?;
        let open = |(id, tenant, sealed): (String, String, Vec<u8>)| PausedRecord {
            content: keyring.open(&context(&tenant, &id), &sealed).ok(),
            id,
            tenant,
        };
        Ok(rows.into_iter().map(open).collect())
    }
}
