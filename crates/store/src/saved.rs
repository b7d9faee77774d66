//! Profiles and checkpoints, whose content is encrypted.

use sqlx::FromRow;

use crate::sql::sql;
use crate::{Error, Keyring, Store};

/// How many versions of a profile are kept.
const VERSIONS: u32 = 10;

/// One version of a profile.
#[derive(Debug, FromRow)]
pub struct ProfileRow {
    /// Its name.
    #[sqlx(rename = "profile_name")]
    pub name: String,
    /// Counted from 1.
    #[sqlx(rename = "revision", try_from = "i64")]
    pub version: u32,
    /// When it was saved.
    pub saved_at: i64,
    /// By which session, if by any.
    pub session_id: Option<String>,
    /// Its size.
    #[sqlx(rename = "bytes")]
    pub size: i64,
}

/// A checkpoint.
#[derive(Debug, FromRow)]
pub struct CheckpointRow {
    /// Its id.
    pub id: String,
    /// What people call it.
    #[sqlx(rename = "title")]
    pub name: String,
    /// The session that it was taken of.
    pub session_id: String,
    /// When.
    pub created_at: i64,
    /// Its size, with its files.
    #[sqlx(rename = "bytes")]
    pub size: i64,
}

fn of_profile(tenant: &str, name: &str, version: u32) -> Vec<u8> {
    format!("profile\0{tenant}\0{name}\0{version}").into()
}

fn of_checkpoint(tenant: &str, id: &str, session: &str) -> Vec<u8> {
    format!("checkpoint\0{tenant}\0{id}\0{session}").into()
}

impl Store {
    /// How many versions of profiles and checkpoints a tenant has, and their size.
    pub async fn saved(&self, tenant: &str) -> Result<(i64, i64), Error> {
        Ok(self.readers.first(sql!("saved", tenant)).await?.unwrap_or_default())
    }

    /// The latest version of each of a tenant's profiles, by name.
    pub async fn profiles(&self, tenant: &str) -> Result<Vec<ProfileRow>, Error> {
        self.readers.all(sql!("profiles", tenant)).await
    }

    /// The versions of one, newest first.
    pub async fn profile_versions(
        &self,
        tenant: &str,
        name: &str,
    ) -> Result<Vec<ProfileRow>, Error> {
        self.readers.all(sql!("profile_versions", tenant, name)).await
    }

    /// The number and the content of one version, or of the latest.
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

    /// Adds the version after `follows` and lets the oldest go, both or neither. Answers `None` if
    /// that is no longer the latest.
    pub async fn add_profile_version(
        &self,
        keyring: &Keyring,
        tenant: &str,
        (name, follows): (&str, Option<u32>),
        (session, saved_at): (Option<&str>, i64),
        content: &[u8],
    ) -> Result<Option<ProfileRow>, Error> {
        let version = follows.map_or(1, |last| last + 1);
        let (sealed, size) =
            (keyring.seal(&of_profile(tenant, name, version), content)?, content.len() as i64);
        let mut transaction = self.writer.begin(Some(&["profile", tenant, name])).await?;
        let latest: Option<ProfileRow> =
            transaction.first(sql!("profile_versions", tenant, name)).await?;
        if latest.map(|row| row.version) != follows {
            return transaction.commit().await.map(|()| None);
        }
        let node = &self.node;
        transaction
            .run(sql!(
                "insert_profile",
                tenant,
                name,
                version,
                node,
                saved_at,
                session,
                size,
                &sealed
            ))
            .await?;
        transaction
            .run(sql!("remove_profile", tenant, name, version.saturating_sub(VERSIONS)))
            .await?;
        transaction.commit().await?;
        Ok(Some(ProfileRow {
            name: name.into(),
            version,
            saved_at,
            session_id: session.map(Into::into),
            size,
        }))
    }

    /// Overwrites every version of a profile. Answers whether it had any.
    pub async fn remove_profile(&self, tenant: &str, name: &str) -> Result<bool, Error> {
        let mut transaction = self.writer.begin(Some(&["profile", tenant, name])).await?;
        let removed = transaction.run(sql!("remove_profile", tenant, name, u32::MAX)).await?;
        transaction.commit().await?;
        self.wipe().await.map(|()| removed > 0)
    }

    /// A tenant's checkpoints, or those of one session, newest first.
    pub async fn checkpoints(
        &self,
        tenant: &str,
        session: Option<&str>,
    ) -> Result<Vec<CheckpointRow>, Error> {
        self.readers.all(sql!("checkpoints", tenant, session)).await
    }

    /// The session that a checkpoint was taken of, and its content.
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

    /// Whether any tenant has this checkpoint.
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
        let (sealed, node) =
            (keyring.seal(&of_checkpoint(tenant, id, session_id), content)?, &self.node);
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

    /// Overwrites a checkpoint. Answers whether there was one.
    pub async fn remove_checkpoint(&self, tenant: &str, id: &str) -> Result<bool, Error> {
        let removed = self.writer.run(sql!("remove_checkpoint", tenant, id)).await?;
        self.wipe().await.map(|()| removed > 0)
    }

    /// Deletes the checkpoints from before `time`.
    pub async fn prune_checkpoints(&self, time: i64) -> Result<(), Error> {
        while self.writer.run(sql!("prune_checkpoints", time)).await? > 0 {}
        Ok(())
    }
}
