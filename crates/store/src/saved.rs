//! Profiles and checkpoints, whose content is encrypted.

use sqlx::{FromRow, query, query_as};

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
    #[sqlx(rename = "revision")]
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
        Ok(query_as(include_str!("../queries/saved.sql"))
            .bind(tenant)
            .fetch_one(&self.readers)
            .await?)
    }

    /// The latest version of each of a tenant's profiles, by name.
    pub async fn profiles(&self, tenant: &str) -> Result<Vec<ProfileRow>, Error> {
        Ok(query_as(include_str!("../queries/profiles.sql"))
            .bind(tenant)
            .fetch_all(&self.readers)
            .await?)
    }

    /// The versions of one, newest first.
    pub async fn profile_versions(
        &self,
        tenant: &str,
        name: &str,
    ) -> Result<Vec<ProfileRow>, Error> {
        let select = query_as(include_str!("../queries/profile_versions.sql"));
        Ok(select.bind(tenant).bind(name).fetch_all(&self.readers).await?)
    }

    /// The number and the content of one version, or of the latest.
    pub async fn profile(
        &self,
        keyring: &Keyring,
        tenant: &str,
        name: &str,
        version: Option<u32>,
    ) -> Result<Option<(u32, Vec<u8>)>, Error> {
        let select = query_as::<_, (u32, Vec<u8>)>(include_str!("../queries/profile.sql"));
        let found =
            select.bind(tenant).bind(name).bind(version).fetch_optional(&self.readers).await?;
        let Some((version, sealed)) = found else { return Ok(None) };
        Ok(Some((version, keyring.open(&of_profile(tenant, name, version), &sealed)?.to_vec())))
    }

    /// Adds a version and lets the oldest go, both or neither.
    pub async fn add_profile_version(
        &self,
        keyring: &Keyring,
        tenant: &str,
        name: &str,
        (session, saved_at): (Option<&str>, i64),
        content: &[u8],
    ) -> Result<ProfileRow, Error> {
        let version =
            self.profile_versions(tenant, name).await?.first().map_or(1, |last| last.version + 1);
        let (sealed, size) =
            (keyring.seal(&of_profile(tenant, name, version), content)?, content.len() as i64);
        let mut transaction = self.writer.begin().await?;
        let insert = query(include_str!("../queries/insert_profile.sql"))
            .bind(tenant)
            .bind(name)
            .bind(version);
        let insert = insert.bind(&self.node).bind(saved_at).bind(session).bind(size).bind(sealed);
        insert.execute(&mut *transaction).await?;
        let remove = query(include_str!("../queries/remove_profile.sql")).bind(tenant).bind(name);
        remove.bind(version.saturating_sub(VERSIONS)).execute(&mut *transaction).await?;
        transaction.commit().await?;
        Ok(ProfileRow {
            name: name.into(),
            version,
            saved_at,
            session_id: session.map(Into::into),
            size,
        })
    }

    /// Overwrites every version of a profile. Answers whether it had any.
    pub async fn remove_profile(&self, tenant: &str, name: &str) -> Result<bool, Error> {
        let remove = query(include_str!("../queries/remove_profile.sql")).bind(tenant).bind(name);
        let removed = remove.bind(u32::MAX).execute(&self.writer).await?.rows_affected();
        self.wipe().await.map(|()| removed > 0)
    }

    /// A tenant's checkpoints, or those of one session, newest first.
    pub async fn checkpoints(
        &self,
        tenant: &str,
        session: Option<&str>,
    ) -> Result<Vec<CheckpointRow>, Error> {
        let select = query_as(include_str!("../queries/checkpoints.sql"));
        Ok(select.bind(tenant).bind(session).fetch_all(&self.readers).await?)
    }

    /// The session that a checkpoint was taken of, and its content.
    pub async fn checkpoint(
        &self,
        keyring: &Keyring,
        tenant: &str,
        id: &str,
    ) -> Result<Option<(String, Vec<u8>)>, Error> {
        let select = query_as::<_, (String, Vec<u8>)>(include_str!("../queries/checkpoint.sql"));
        let Some((session, sealed)) =
            select.bind(tenant).bind(id).fetch_optional(&self.readers).await?
        else {
            return Ok(None);
        };
        let content = keyring.open(&of_checkpoint(tenant, id, &session), &sealed)?;
        Ok(Some((session, content.to_vec())))
    }

    /// Whether any tenant has this checkpoint.
    pub async fn has_checkpoint(&self, id: &str) -> Result<bool, Error> {
        Ok(query(include_str!("../queries/has_checkpoint.sql"))
            .bind(id)
            .fetch_optional(&self.readers)
            .await?
            .is_some())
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
        let insert = query(include_str!("../queries/insert_checkpoint.sql"))
            .bind(id)
            .bind(tenant)
            .bind(&self.node);
        let insert = insert.bind(session_id).bind(name).bind(created_at).bind(size).bind(sealed);
        Ok(insert.execute(&self.writer).await.map(drop)?)
    }

    /// Overwrites a checkpoint. Answers whether there was one.
    pub async fn remove_checkpoint(&self, tenant: &str, id: &str) -> Result<bool, Error> {
        let remove = query(include_str!("../queries/remove_checkpoint.sql")).bind(tenant).bind(id);
        let removed = remove.execute(&self.writer).await?.rows_affected();
        self.wipe().await.map(|()| removed > 0)
    }

    /// Deletes the checkpoints from before `time`.
    pub async fn prune_checkpoints(&self, time: i64) -> Result<(), Error> {
        let batch = || {
            query(include_str!("../queries/prune_checkpoints.sql")).bind(time).execute(&self.writer)
        };
        while batch().await?.rows_affected() > 0 {}
        Ok(())
    }
}
