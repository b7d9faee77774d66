//! Stores secrets, which stay encrypted until one is used.

use zeroize::Zeroizing;

use crate::rows::from_row;
use crate::sql::sql;
use crate::{Error, Keyring, Store};

/// A stored secret.
#[derive(Clone, PartialEq, Eq)]
pub struct SealedSecret {
    /// The secret's tenant.
    pub tenant: String,
    /// The secret's name.
    pub name: String,
    /// Where the secret may go, as JSON.
    pub binding: String,
    sealed: Vec<u8>,
}

from_row!(SealedSecret { tenant, name = "secret_name", binding, sealed });

impl SealedSecret {
    /// Encrypts `value`.
    pub fn new(
        keyring: &Keyring,
        tenant: String,
        name: String,
        binding: String,
        value: &[u8],
    ) -> Result<Self, Error> {
        let secret = Self { tenant, name, binding, sealed: Vec::new() };
        Ok(Self { sealed: keyring.seal(&secret.context(), value)?, ..secret })
    }

    /// Decrypts the secret's value. This fails if its tenant, name or binding has been changed.
    pub fn open(&self, keyring: &Keyring) -> Result<Zeroizing<Vec<u8>>, Error> {
        keyring.open(&self.context(), &self.sealed)
    }

    fn context(&self) -> Vec<u8> {
        format!("secret\0{}\0{}\0{}", self.tenant, self.name, self.binding).into()
    }
}

impl Store {
    /// Returns the stored secrets of one tenant, or of all.
    pub async fn secrets(&self, tenant: Option<&str>) -> Result<Vec<SealedSecret>, Error> {
        self.readers.all(sql!("secrets", tenant)).await
    }

    /// Stores a secret, instead of any of that name.
    pub async fn put_secret(&self, secret: &SealedSecret) -> Result<(), Error> {
        let SealedSecret { tenant, name, binding, sealed } = secret;
        self.writer
            .commit(sql!("put_secret", tenant, name, &self.node, binding, sealed))
            .await
            .map(drop)
    }

    /// Deletes a secret. Returns whether there was one.
    pub async fn remove_secret(&self, tenant: &str, name: &str) -> Result<bool, Error> {
        Ok(self.writer.commit(sql!("remove_secret", tenant, name)).await? > 0)
    }

    /// Encrypts every secret again under the current data key. A damaged one is left as it is, and
    /// fails when it is used.
    pub(crate) async fn reseal_secrets(&self, keyring: &Keyring) -> Result<(), Error> {
        for secret in self.secrets(None).await? {
            if !keyring.is_current(&secret.sealed)
                && let Ok(value) = secret.open(keyring)
            {
                let sealed = keyring.seal(&secret.context(), &value)?;
                let SealedSecret { tenant, name, sealed: old, .. } = &secret;
                self.writer.run(sql!("reseal_secret", tenant, name, old, &sealed)).await?;
            }
        }
        Ok(())
    }
}
