//! Stores tenants' tools.

use crate::sql::sql;
use crate::{Error, Store};

impl Store {
    /// Returns the stored tools of one tenant or of all: each one's tenant, and its declaration as
    /// JSON.
    pub async fn tools(&self, tenant: Option<&str>) -> Result<Vec<(String, String)>, Error> {
        self.readers.all(sql!("tools", tenant)).await
    }

    /// Stores a tool's declaration, instead of any of that name.
    pub async fn put_tool(&self, tenant: &str, name: &str, declaration: &str) -> Result<(), Error> {
        self.writer.commit(sql!("put_tool", tenant, name, &self.node, declaration)).await.map(drop)
    }

    /// Deletes a tool, if there is one.
    pub async fn remove_tool(&self, tenant: &str, name: &str) -> Result<(), Error> {
        self.writer.commit(sql!("remove_tool", tenant, name)).await.map(drop)
    }
}
