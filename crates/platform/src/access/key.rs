//! One API key: whose it is, what it may do, and whether it is still valid.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use glovebox_api::Error;
use glovebox_api::security::{ApiKey, KeyScope};
use jiff::Timestamp;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use tokio::sync::SetOnce;

use super::tenants::{Permission, Tenant};
use crate::audit::{Audit, AuditContext, AuditThrottle, Repeats, Subject};
use crate::clock::until;

/// The id of the administrator's key.
pub(super) const ADMIN: &str = "admin";

/// The SHA-256 of an API key, which is all that the server holds of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KeyHash(pub(super) [u8; 32]);

impl KeyHash {
    /// Hashes `key`.
    pub fn of(key: &str) -> Self {
        Self(Sha256::digest(key).into())
    }
}

impl fmt::Display for KeyHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl FromStr for KeyHash {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        hex::FromHex::from_hex(text).map(Self)
    }
}

/// An API key.
pub struct Key {
    /// The tenant that the key belongs to.
    pub tenant: Arc<Tenant>,
    /// Makes audit records with this key as their actor.
    pub audit: AuditContext,
    /// Limits the rate of records about requests that the key is refused.
    pub refusals: Mutex<AuditThrottle>,
    /// The sessions whose thumbnails the key has lately read, as the console does for busy ones.
    pub thumbnail_reads: Mutex<Repeats>,
    pub(super) hash: KeyHash,
    description: ApiKey,
    revoked_at: SetOnce<Timestamp>,
}

impl Key {
    pub(super) fn new(
        description: ApiKey,
        hash: KeyHash,
        tenant: Arc<Tenant>,
        audit: &Audit,
    ) -> Self {
        let subject = Subject { actor: description.id.clone(), ..Subject::default() };
        Self {
            audit: audit.context(&tenant.name, subject),
            refusals: Mutex::default(),
            thumbnail_reads: Mutex::default(),
            revoked_at: SetOnce::new_with(description.revoked_at),
            tenant,
            hash,
            description,
        }
    }

    /// The key's id, which is not secret.
    pub fn id(&self) -> &str {
        &self.description.id
    }

    /// Whether this is the administrator's key.
    pub fn is_admin(&self) -> bool {
        self.id() == ADMIN
    }

    pub(super) fn describe(&self) -> ApiKey {
        ApiKey { revoked_at: self.revoked_at.get().copied(), ..self.description.clone() }
    }

    pub(super) fn revoke(&self, now: Timestamp) {
        let _ = self.revoked_at.set(now);
    }

    /// Fails unless the key has `scope`.
    pub fn check_scope(&self, scope: KeyScope) -> Result<(), Error> {
        if self.is_admin() || self.description.scopes.contains(&scope) {
            return Ok(());
        }
        let detail = format!("this key lacks the scope {scope}; ask for one that has it");
        Err(Error::Refused { rule: "access.scope", detail })
    }

    /// Fails unless this is the administrator's key.
    pub fn check_admin(&self) -> Result<(), Error> {
        if self.is_admin() {
            return Ok(());
        }
        let detail = "only the administrator's key may do this".into();
        Err(Error::Refused { rule: "access.admin", detail })
    }

    /// Fails unless both the key's scopes and the policy allow raw CDP.
    pub fn check_cdp(&self) -> Result<(), Error> {
        self.check_scope(KeyScope::Cdp)?;
        self.tenant.check_permits(Permission::Cdp)
    }

    /// Fails if the key has been revoked, has expired, or has lost its tenant.
    pub fn check_valid(&self) -> Result<(), Error> {
        if self.revoked_at.initialized() {
            Err(Error::KeyInvalid("has been revoked"))
        } else if self.description.expires_at.is_some_and(|time| time <= Timestamp::now()) {
            Err(Error::KeyInvalid("has expired"))
        } else if !self.tenant.is_declared() {
            Err(Error::KeyInvalid("has a tenant that the policy lacks"))
        } else {
            Ok(())
        }
    }

    /// Checks that the key is valid, and counts one request against its tenant's rate. The
    /// administrator's requests are never limited, so that no tenant can lock them out.
    pub fn admit(&self) -> Result<(), Error> {
        self.check_valid()?;
        if self.is_admin() { Ok(()) } else { self.tenant.count_request() }
    }

    /// Waits until the key is no longer valid.
    pub async fn invalidated(&self) {
        while self.check_valid().is_ok() {
            self.changed().await;
        }
    }

    /// Waits until the key may no longer speak CDP, and says why.
    pub async fn lost_cdp(&self) -> Error {
        let mut rule_changes = self.tenant.changes();
        loop {
            if let Err(why) = self.check_valid().and(self.check_cdp()) {
                return why;
            }
            tokio::select! {
                () = self.changed() => {}
                _ = rule_changes.changed() => {}
            }
        }
    }

    async fn changed(&self) {
        let lifetime = self.description.expires_at.map_or(Duration::MAX, until);
        tokio::select! {
            _ = self.revoked_at.wait() => {}
            () = self.tenant.removed() => {}
            () = tokio::time::sleep(lifetime) => {}
        }
    }
}
