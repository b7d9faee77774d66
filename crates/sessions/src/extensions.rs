//! The browser extensions that tenants upload. An archive is only ever unpacked into memory and
//! from there into a sandbox, so none of its names touches the host's disk.

use std::io::{Cursor, Read};
use std::sync::Arc;

use bytes::Bytes;
use glovebox_api::ids::{EXTENSION_PREFIX, new_id};
use glovebox_api::security::KeyScope;
use glovebox_api::{Error, FilePath, RequestId};
use glovebox_platform::access::{KeyHolder, Permission};
use glovebox_platform::audit::Record;
use glovebox_platform::clock;
use glovebox_protocol::{GuestFile, layout};
use glovebox_store::{ExtensionQuota, Keyring, SealedExtension, Store};
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use zip::ZipArchive;

/// Stagehand uploads half a megabyte for each of its sessions, and deletes that afterwards.
const QUOTA: ExtensionQuota = ExtensionQuota { count: 1000, bytes: 512 << 20 };

const MAX_FILES: usize = 10_000;
const MAX_UNPACKED_BYTES: u64 = 64 << 20;
const MAX_NAME_CHARS: usize = 255;

/// A small archive can unpack to the limit, so only a few are unpacked at once.
static UNPACKING: Semaphore = Semaphore::const_new(4);

/// Stores, unpacks and deletes extensions.
#[derive(Clone)]
pub struct Extensions {
    /// Holds the archives.
    pub store: Store,
    /// Encrypts the archives.
    pub keyring: Keyring,
}

impl Extensions {
    /// Stores a ZIP archive that has an extension's `manifest.json` at its top.
    pub async fn add(
        &self,
        caller: &KeyHolder,
        file_name: &str,
        archive: Bytes,
        request_id: RequestId,
    ) -> Result<SealedExtension, Error> {
        let tenant = caller.tenant_for(KeyScope::Sessions)?;
        caller.key().check_cdp()?;
        caller.key().tenant.check_permits(Permission::Upload)?;
        let id = new_id(EXTENSION_PREFIX);
        unpack(&id, archive.clone()).await?;
        let file_name =
            file_name.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS).collect();
        let created_at = clock::now().as_millisecond();
        let extension = SealedExtension::new(&self.keyring, id, file_name, created_at, &archive)?;
        let size = archive.len() as u64;
        let record = Record::ExtensionStored { extension_id: &extension.id, size };
        caller.audit().record(&request_id, record).write_or_refuse().await?;
        if self.store.add_extension(tenant, &extension, QUOTA).await? {
            return Ok(extension);
        }
        let detail = "a tenant can have 1,000 extensions, of 512 MiB in all; delete some".into();
        Err(Error::Refused { rule: "limits.extensions", detail })
    }

    /// Returns one of the caller's extensions.
    pub async fn get(&self, caller: &KeyHolder, id: &str) -> Result<SealedExtension, Error> {
        let found = self.store.extension(caller.tenant_for(KeyScope::Sessions)?, id).await?;
        found.ok_or(Error::Unknown("extension"))
    }

    /// Deletes an extension, if there is one. Browsers that have loaded it keep it.
    pub async fn remove(
        &self,
        caller: &KeyHolder,
        id: &str,
        request_id: RequestId,
    ) -> Result<(), Error> {
        if self.store.remove_extension(caller.tenant_for(KeyScope::Sessions)?, id).await? {
            let record = Record::ExtensionDeleted { extension_id: id };
            caller.audit().record(&request_id, record).write_or_enqueue().await;
        }
        Ok(())
    }

    /// Returns the files of each of a session's extensions, as its browser gets them.
    pub(crate) async fn files(
        &self,
        tenant: &str,
        ids: &[&str],
    ) -> Result<Vec<Arc<[GuestFile]>>, Error> {
        let mut extensions = Vec::new();
        let mut bytes = 0;
        for id in ids {
            let sealed =
                self.store.extension(tenant, id).await?.ok_or(Error::Unknown("extension"))?;
            let files = unpack(id, Bytes::from_owner(sealed.open(&self.keyring)?)).await?;
            bytes += files.iter().map(|file| file.content.len() as u64).sum::<u64>();
            if bytes > MAX_UNPACKED_BYTES {
                let detail = "a session's uploaded extensions can have 64 MiB together".into();
                return Err(Error::Refused { rule: "limits.extensions", detail });
            }
            extensions.push(files.into());
        }
        Ok(extensions)
    }
}

async fn unpack(id: &str, archive: Bytes) -> Result<Vec<GuestFile>, Error> {
    let folder = format!("{}/{id}", layout::EXTENSIONS);
    let _permit = UNPACKING.acquire().await.map_err(Error::internal)?;
    let unpacked = spawn_blocking(move || read_archive(&folder, &archive)).await;
    let invalid = |problem| Error::Invalid(format!("the extension cannot be read: {problem}"));
    unpacked.map_err(Error::internal)?.map_err(invalid)
}

fn read_archive(
    folder: &str,
    archive: &[u8],
) -> Result<Vec<GuestFile>, Box<dyn std::error::Error + Send + Sync>> {
    const LIMITS: &str = "it may have at most 10,000 files, of 64 MiB in all";
    let mut archive = ZipArchive::new(Cursor::new(archive))?;
    if archive.len() > MAX_FILES {
        return Err(LIMITS.into());
    }
    archive.index_for_name("manifest.json").ok_or("it has no manifest.json at its top")?;
    let mut files = Vec::new();
    let mut room = MAX_UNPACKED_BYTES;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        if entry.is_dir() {
            continue;
        }
        // Some of Windows' tools write its own separator.
        let path = FilePath::parse(&entry.name().replace('\\', "/"))?;
        let mut content = Vec::new();
        let length = entry.take(room + 1).read_to_end(&mut content)?;
        room = room.checked_sub(length as u64).ok_or(LIMITS)?;
        files.push(GuestFile { path: format!("{folder}/{path}"), content });
    }
    Ok(files)
}
