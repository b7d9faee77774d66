//! Stores profiles and checkpoints, whose content is encrypted.

use crate::rows::from_row;
use crate::sql::{Dialect, Sql, sql};
use crate::{Error, Keyring, Store};

/// How many versions of a profile are kept, besides those of sessions that still run.
const VERSIONS: u32 = 10;

/// One version of a profile.
#[derive(Debug)]
pub struct ProfileRow {
    /// The profile's name.
    pub name: String,
    /// The version number, counted from 1.
    pub version: u32,
    /// When the version was saved.
    pub saved_at: i64,
    /// The session that saved the version, if any did.
    pub session_id: Option<String>,
    /// The version's size in bytes.
    pub size: i64,
}

from_row!(ProfileRow {
    name = "profile_name",
    version = "revision" as i64,
    saved_at,
    session_id,
    size = "bytes",
});

/// A version of a profile that is to be stored.
pub struct NewProfileVersion<'a> {
    /// The profile's tenant.
    pub tenant: &'a str,
    /// The profile's name.
    pub name: &'a str,
    /// The latest version, as it was when the content was made.
    pub follows: Option<&'a ProfileRow>,
    /// The session that saves it, or `None` for an import.
    pub session: Option<SavingSession<'a>>,
    /// The present time.
    pub saved_at: i64,
    /// The content, which is stored encrypted.
    pub content: &'a [u8],
}

/// A session that saves a profile. It has one version at most, however often it saves.
#[derive(Clone, Copy)]
pub struct SavingSession<'a> {
    /// The session's id.
    pub id: &'a str,
    /// Whether this is its last save, after which its version counts among those that are kept.
    pub is_ending: bool,
}

/// A checkpoint.
#[derive(Debug)]
pub struct CheckpointRow {
    /// The checkpoint's id.
    pub id: String,
    /// The checkpoint's label.
    pub name: String,
    /// The session that the checkpoint was taken from.
    pub session_id: String,
    /// When the checkpoint was taken.
    pub created_at: i64,
    /// The checkpoint's size in bytes, including its files.
    pub size: i64,
}

from_row!(CheckpointRow { id, name = "title", session_id, created_at, size = "bytes" });

fn of_profile(tenant: &str, name: &str, version: u32) -> Vec<u8> {
    format!("profile\0{tenant}\0{name}\0{version}").into()
}

/// Deletes the oldest versions. That of the session `ending` counts, although it is still open.
fn prune_profile<'a>(tenant: &'a str, name: &'a str, ending: Option<&'a str>) -> Sql<'a> {
    sql!("prune_profile", tenant, name, ending, VERSIONS)
}

fn of_checkpoint(tenant: &str, id: &str, session: &str) -> Vec<u8> {
    format!("checkpoint\0{tenant}\0{id}\0{session}").into()
}

impl Store {
    /// Returns how many versions of profiles and checkpoints a tenant has, and their size.
    pub async fn saved(&self, tenant: &str) -> Result<(i64, i64), Error> {
        Ok(self.readers.first(sql!("saved", tenant)).await?.unwrap_or_default())
    }

    /// Returns the latest version of each of a tenant's profiles, by name.
    pub async fn profiles(&self, tenant: &str) -> Result<Vec<ProfileRow>, Error> {
        self.readers.all(sql!("profiles", tenant)).await
    }

    /// Returns the versions of one profile, newest first.
    pub async fn profile_versions(
        &self,
        tenant: &str,
        name: &str,
    ) -> Result<Vec<ProfileRow>, Error> {
        self.readers.all(sql!("profile_versions", tenant, name)).await
    }

    /// Returns the number and the content of one version, or of the latest.
    pub async fn profile(
        &self,
        keyring: &Keyring,
        tenant: &str,
        name: &str,
        version: Option<u32>,
    ) -> Result<Option<(u32, Vec<u8>)>, Error> {
        let found: Option<(i64, Vec<u8>)> =
            self.readers.first(sql!("profile", tenant, name, version)).await?;
        let Some((version, sealed)) = found else { return Ok(None) };
        let version = u32::try_from(version).map_err(|_| Error::Damaged)?;
        Ok(Some((version, keyring.open(&of_profile(tenant, name, version), &sealed)?.to_vec())))
    }

    /// Stores a version, in place of its session's earlier one, and lets the oldest go: all of that
    /// or none. Returns `None` if what it follows is no longer the latest.
    pub async fn add_profile_version(
        &self,
        keyring: &Keyring,
        new: NewProfileVersion<'_>,
    ) -> Result<Option<ProfileRow>, Error> {
        let NewProfileVersion { tenant, name, follows, session, mut saved_at, content } = new;
        let session_id = session.map(|session| session.id);
        let version = match follows {
            Some(own) if session_id.is_some() && own.session_id.as_deref() == session_id => {
                // The number stays, so other writers can tell the change only by its time.
                saved_at = saved_at.max(own.saved_at + 1);
                own.version
            }
            Some(latest) => latest.version + 1,
            None => 1,
        };
        let sealed = keyring.seal(&of_profile(tenant, name, version), content)?;
        let size = content.len() as i64;

        let mut transaction = self.writer.begin(Some(&["profile", tenant, name])).await?;
        let latest: Option<ProfileRow> =
            transaction.first(sql!("profile_versions", tenant, name)).await?;
        let identity = |row: &ProfileRow| (row.version, row.saved_at);
        if latest.as_ref().map(identity) != follows.map(identity) {
            return transaction.commit().await.map(|()| None);
        }
        if let Some(id) = session_id {
            transaction.run(sql!("remove_session_profile", tenant, name, id)).await?;
        }
        let node = &self.node;
        let insert = sql!(
            "insert_profile",
            tenant,
            name,
            version,
            node,
            saved_at,
            session_id,
            size,
            &sealed
        );
        transaction.run(insert).await?;
        let ending = session.filter(|session| session.is_ending).map(|session| session.id);
        transaction.run(prune_profile(tenant, name, ending)).await?;
        transaction.commit().await?;
        let session_id = session_id.map(Into::into);
        Ok(Some(ProfileRow { name: name.into(), version, saved_at, session_id, size }))
    }

    /// Lets the oldest version go, for a session that ends with nothing more to save.
    pub async fn prune_profile(&self, tenant: &str, name: &str, ending: &str) -> Result<(), Error> {
        let mut transaction = self.writer.begin(Some(&["profile", tenant, name])).await?;
        transaction.run(prune_profile(tenant, name, Some(ending))).await?;
        transaction.commit().await
    }

    /// Overwrites every version of a profile. Returns whether it had any.
    pub async fn remove_profile(&self, tenant: &str, name: &str) -> Result<bool, Error> {
        let mut transaction = self.writer.begin(Some(&["profile", tenant, name])).await?;
        let removed = transaction.run(sql!("remove_profile", tenant, name)).await?;
        let note_deletion = match self.dialect() {
            Dialect::Sqlite => sql!("note_profile_deletion", tenant, name),
            Dialect::Postgres => sql!("postgres/note_profile_deletion", tenant, name),
        };
        transaction.run(note_deletion).await?;
        transaction.commit().await?;
        self.truncate_wal().await.map(|()| removed > 0)
    }

    /// Returns whether the profile that a session saves was deleted while that session was open.
    pub async fn is_profile_deleted(&self, session_id: &str) -> Result<bool, Error> {
        let row = self.readers.first::<(String,)>(sql!("profile_deletion", session_id)).await?;
        Ok(row.is_some())
    }

    /// Returns a tenant's checkpoints, or those of one session, newest first.
    pub async fn checkpoints(
        &self,
        tenant: &str,
        session: Option<&str>,
    ) -> Result<Vec<CheckpointRow>, Error> {
        self.readers.all(sql!("checkpoints", tenant, session)).await
    }

    /// Returns the session that a checkpoint was taken of, and its content.
    pub async fn checkpoint(
        &self,
        keyring: &Keyring,
        tenant: &str,
        id: &str,
    ) -> Result<Option<(String, Vec<u8>)>, Error> {
        let found: Option<(String, Vec<u8>)> =
            self.readers.first(sql!("checkpoint", tenant, id)).await?;
        let Some((session, sealed)) = found else { return Ok(None) };
        let content = keyring.open(&of_checkpoint(tenant, id, &session), &sealed)?;
        Ok(Some((session, content.to_vec())))
    }

    /// Returns whether any tenant has this checkpoint.
    pub async fn has_checkpoint(&self, id: &str) -> Result<bool, Error> {
        Ok(self.readers.first::<(String,)>(sql!("has_checkpoint", id)).await?.is_some())
    }

    /// Stores a checkpoint.
    pub async fn add_checkpoint(
        &self,
        keyring: &Keyring,
        tenant: &str,
        row: &CheckpointRow,
        content: &[u8],
    ) -> Result<(), Error> {
        let CheckpointRow { id, name, session_id, created_at, size } = row;
        let sealed = keyring.seal(&of_checkpoint(tenant, id, session_id), content)?;
        let node = &self.node;
        let insert = sql!(
            "insert_checkpoint",
            id,
            tenant,
            node,
            session_id,
            name,
            *created_at,
            *size,
            &sealed
        );
        self.writer.run(insert).await.map(drop)
    }

    /// Overwrites a checkpoint. Returns whether there was one.
    pub async fn remove_checkpoint(&self, tenant: &str, id: &str) -> Result<bool, Error> {
        let removed = self.writer.run(sql!("remove_checkpoint", tenant, id)).await?;
        self.truncate_wal().await.map(|()| removed > 0)
    }

    /// Deletes the checkpoints from before `time`.
    pub async fn prune_checkpoints(&self, time: i64) -> Result<(), Error> {
        while self.writer.run(sql!("prune_checkpoints", time)).await? > 0 {}
        Ok(())
    }
}
