//! Stores the browser extensions that tenants upload. They are encrypted, as one may hold a key.

use zeroize::Zeroizing;

use crate::rows::from_row;
use crate::sql::sql;
use crate::{Error, Keyring, Store};

/// A stored extension.
pub struct SealedExtension {
    /// The extension's id.
    pub id: String,
    /// The name of the archive that was uploaded.
    pub file_name: String,
    /// When the extension was stored, in milliseconds since the Unix epoch.
    pub created_at: i64,
    sealed: Vec<u8>,
}

from_row!(SealedExtension { id, file_name, created_at, sealed });

/// The most that one tenant's extensions may be.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the names say it")]
pub struct ExtensionQuota {
    pub count: u32,
    pub bytes: u32,
}

impl SealedExtension {
    /// Encrypts an extension's `archive`.
    pub fn new(
        keyring: &Keyring,
        id: String,
        file_name: String,
        created_at: i64,
        archive: &[u8],
    ) -> Result<Self, Error> {
        let sealed = keyring.seal(&context(&id), archive)?;
        Ok(Self { id, file_name, created_at, sealed })
    }

    /// Decrypts the extension's archive.
    pub fn open(&self, keyring: &Keyring) -> Result<Zeroizing<Vec<u8>>, Error> {
        keyring.open(&context(&self.id), &self.sealed)
    }
}

fn context(id: &str) -> Vec<u8> {
    format!("extension\0{id}").into()
}

impl Store {
    /// Stores an extension. Returns false if that would take its tenant over `quota`.
    pub async fn add_extension(
        &self,
        tenant: &str,
        extension: &SealedExtension,
        quota: ExtensionQuota,
    ) -> Result<bool, Error> {
        let SealedExtension { id, file_name, created_at, sealed } = extension;
        let bytes = sealed.len() as i64;
        let insert = sql!(
            "insert_extension",
            id,
            tenant,
            file_name,
            *created_at,
            bytes,
            sealed,
            quota.count,
            quota.bytes
        );
        Ok(self.writer.commit(insert).await? > 0)
    }

    /// Returns one of a tenant's extensions.
    pub async fn extension(
        &self,
        tenant: &str,
        id: &str,
    ) -> Result<Option<SealedExtension>, Error> {
        self.readers.first(sql!("extension", tenant, id)).await
    }

    /// Deletes an extension. Returns whether there was one.
    pub async fn remove_extension(&self, tenant: &str, id: &str) -> Result<bool, Error> {
        Ok(self.writer.commit(sql!("remove_extension", tenant, id)).await? > 0)
    }
}
