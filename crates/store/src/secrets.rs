//! Secrets, which stay encrypted until one is used.

use sqlx::{FromRow, query, query_as};
use zeroize::Zeroizing;

use crate::{Error, Keyring, Store};

/// A stored secret.
#[derive(Clone, PartialEq, Eq, FromRow)]
pub struct SealedSecret {
    /// Whose it is.
    pub tenant: String,
    /// Its name.
    #[sqlx(rename = "secret_name")]
    pub name: String,
    /// Where it may go, as JSON.
    pub binding: String,
    sealed: Vec<u8>,
}

impl SealedSecret {
    /// Encrypts `value`.
    pub fn new(
        keyring: &Keyring,
        [tenant, name, binding]: [String; 3],
        value: &[u8],
    ) -> Result<Self, Error> {
        let secret = Self { tenant, name, binding, sealed: Vec::new() };
        Ok(Self { sealed: keyring.seal(&secret.context(), value)?, ..secret })
    }

    /// Its value. This fails if its tenant, name or binding has been changed.
    pub fn open(&self, keyring: &Keyring) -> Result<Zeroizing<Vec<u8>>, Error> {
        keyring.open(&self.context(), &self.sealed)
    }

    fn context(&self) -> Vec<u8> {
        format!("secret\0{}\0{}\0{}", self.tenant, self.name, self.binding).into()
    }
}

impl Store {
    /// Every stored secret.
    pub async fn secrets(&self) -> Result<Vec<SealedSecret>, Error> {
        Ok(query_as(include_str!("../queries/secrets.sql")).fetch_all(&self.readers).await?)
    }

    /// Stores a secret, instead of any of that name.
    pub async fn put_secret(&self, secret: &SealedSecret) -> Result<(), Error> {
        let SealedSecret { tenant, name, binding, sealed } = secret;
        let put = query(include_str!("../queries/put_secret.sql")).bind(tenant).bind(name);
        Ok(put.bind(&self.node).bind(binding).bind(sealed).execute(&self.writer).await.map(drop)?)
    }

    /// Deletes a secret, if there is one.
    pub async fn remove_secret(&self, tenant: &str, name: &str) -> Result<(), Error> {
        let remove = query(include_str!("../queries/remove_secret.sql")).bind(tenant).bind(name);
        Ok(remove.execute(&self.writer).await.map(drop)?)
    }

    /// One that is damaged is left as it is, and fails when it is used.
    pub(crate) async fn reseal_secrets(&self, keyring: &Keyring) -> Result<(), Error> {
        for secret in self.secrets().await? {
            if !keyring.is_current(&secret.sealed)
                && let Ok(value) = secret.open(keyring)
            {
                let sealed = keyring.seal(&secret.context(), &value)?;
                self.put_secret(&SealedSecret { sealed, ..secret }).await?;
            }
        }
        Ok(())
    }
}
