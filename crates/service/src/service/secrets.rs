//! The use cases of secrets.

use glovebox_policy::Isolation;
use serde_json::{Value, json};

use super::Service;
use crate::model::code::NewRun;
use crate::model::security::{KeyScope, NewSecret, SecretSummary};
use crate::{AuthorizedSession, Error, KeyHolder, RequestId};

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

    /// Has `run` work in a session, within that session's options: it gets the secrets that code can
    /// use, reaches their hosts only where the session may, and has the isolation that was asked for.
    pub async fn within_session(
        &self,
        session: &AuthorizedSession,
        min_isolation: Option<Isolation>,
        mut run: NewRun,
    ) -> Result<NewRun, Error> {
        let facts = self.session(session).await?.facts;
        let mut hosts = Vec::new();
        for name in facts.secrets {
            // A typed secret is for a browser alone.
            if let Ok(own) =
                self.0.safe.check(&session.key.tenant, std::slice::from_ref(&name), false)
            {
                hosts.extend(own);
                run.secrets.push(name);
            }
        }
        run.network = Some(facts.network.restricted_to(&hosts));
        run.min_isolation = min_isolation.filter(|&level| level > Isolation::Shared);
        run.session_id = Some(session.id.clone());
        Ok(run)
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
