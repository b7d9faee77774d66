//! What it takes to resume the sessions and kernels whose machines are on disk. It is encrypted.

use zeroize::Zeroizing;

use crate::sql::sql;
use crate::{Error, Keyring, Store};

/// One of them.
pub struct Sleeper {
    /// The id of its session or kernel.
    pub id: String,
    /// Its tenant.
    pub tenant: String,
    /// What was stored, unless that has been damaged.
    pub content: Option<Zeroizing<Vec<u8>>>,
}

fn context(tenant: &str, id: &str) -> Vec<u8> {
    format!("sleeper\0{tenant}\0{id}").into()
}

impl Store {
    /// Stores one, instead of any of that id.
    pub async fn put_sleeper(
        &self,
        keyring: &Keyring,
        tenant: &str,
        id: &str,
        content: &[u8],
    ) -> Result<(), Error> {
        let sealed = keyring.seal(&context(tenant, id), content)?;
        self.writer.commit(sql!("put_sleeper", id, tenant, &self.node, &sealed)).await.map(drop)
    }

    /// Deletes one, if there is one.
    pub async fn remove_sleeper(&self, id: &str) -> Result<(), Error> {
        self.writer.commit(sql!("remove_sleeper", id)).await.map(drop)
    }

    /// Those of this node.
    pub async fn sleepers(&self, keyring: &Keyring) -> Result<Vec<Sleeper>, Error> {
        let rows = self.readers.all(sql!("sleepers", self.own_only())).await?;
        let open = |(id, tenant, sealed): (String, String, Vec<u8>)| Sleeper {
            content: keyring.open(&context(&tenant, &id), &sealed).ok(),
            id,
            tenant,
        };
        Ok(rows.into_iter().map(open).collect())
    }
}
