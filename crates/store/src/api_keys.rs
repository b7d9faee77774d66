//! Stores API keys, of which only the hashes are kept.

use crate::sql::sql;
use crate::{Error, Store};

impl Store {
    /// Returns the API keys of one tenant or of all: each one's hash, and its description as JSON.
    pub async fn api_keys(&self, tenant: Option<&str>) -> Result<Vec<(String, String)>, Error> {
        self.readers.all(sql!("api_keys", tenant)).await
    }

    /// Stores an API key's hash and description, instead of any of that id.
    pub async fn put_api_key(
        &self,
        tenant: &str,
        id: &str,
        hash: &str,
        description: &str,
    ) -> Result<(), Error> {
        self.writer
            .commit(sql!("put_api_key", id, tenant, &self.node, hash, description))
            .await
            .map(drop)
    }
}
