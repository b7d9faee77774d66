//! The use cases of secrets.

use serde_json::{Value, json};

use super::Service;
use crate::model::security::{KeyScope, NewSecret, SecretSummary};
use crate::{Error, KeyHolder, RequestId};

impl Service {
    /// The tenant's secrets, by name. Any key that can use one may see where it goes.
    pub fn secrets(&self, who: &KeyHolder) -> Result<Vec<SecretSummary>, Error> {
        let uses = who.key.need(KeyScope::Sessions).or(who.key.need(KeyScope::Exec));
        uses.or(who.key.need(KeyScope::Secrets)).map(|()| self.0.safe.list(&who.key.tenant))
    }

    /// One of them.
    pub fn secret(&self, who: &KeyHolder, name: &str) -> Result<SecretSummary, Error> {
        self.secrets(who)?
            .into_iter()
            .find(|secret| secret.name == name)
            .ok_or(Error::Unknown("secret"))
    }

    /// Those of `names` that code can use. A typed secret is for a browser alone.
    pub fn for_code(&self, who: &KeyHolder, names: &[String]) -> Vec<String> {
        let fits = |name: &&String| {
            self.0.safe.check(&who.key.tenant, std::slice::from_ref(name), false).is_ok()
        };
        names.iter().filter(fits).cloned().collect()
    }

    /// Stores a secret, instead of any of that name.
    pub async fn put_secret(
        &self,
        who: &KeyHolder,
        name: &str,
        secret: NewSecret,
        request_id: RequestId,
    ) -> Result<SecretSummary, Error> {
        who.key.need(KeyScope::Secrets)?;
        let scribe = who.key.scribe(&self.0.audit, json!({"name": name}));
        let announce = |binding: Value| scribe.draft("secret_stored", &request_id, binding);
        self.0.safe.put(&who.key.tenant, name, secret, announce).await?;
        self.0.spread_change().await;
        self.0.safe.describe(&who.key.tenant, name).ok_or(Error::Unknown("secret"))
    }

    /// Deletes a secret, if there is one.
    pub async fn remove_secret(
        &self,
        who: &KeyHolder,
        name: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        who.key.need(KeyScope::Secrets)?;
        if self.0.safe.remove(&who.key.tenant, name).await? {
            self.0.spread_change().await;
            let scribe = who.key.scribe(&self.0.audit, json!({"name": name}));
            scribe.draft("secret_deleted", &request_id, json!({})).keep().await?;
        }
        Ok(())
    }
}
