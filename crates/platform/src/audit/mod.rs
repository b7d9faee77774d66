//! The audit log: what is written to it, and the one task that writes.

mod context;
mod record;
mod retention;
mod throttle;
mod usage;
mod verification;
mod writer;

use sha2::{Digest, Sha256};

pub use self::context::{AuditContext, PendingRecord};
pub use self::record::{
    Basis, KeyDetails, LinkDetails, Record, RunEnded, SandboxDetails, SessionStarted, Subject,
    format_time,
};
pub use self::retention::Retention;
pub use self::throttle::{AuditThrottle, Repeats};
pub use self::usage::{Meter, UsageCurve};
pub(crate) use self::verification::LogVerifier;
pub use self::writer::{Audit, AuditSettings};

/// The SHA-256 of `bytes`, in hexadecimal.
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}
