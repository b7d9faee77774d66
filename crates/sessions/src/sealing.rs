//! Keeps the values of sealed cookies out of the browser when its storage is loaded, and puts them
//! back when it is read.

use std::sync::Arc;

use glovebox_browser::storage_state::{Cookie, CookieSeal, StorageManager};
use glovebox_egress::{CookieIdentity, SealedCookies};

struct Seal(Arc<SealedCookies>);

/// Has a browser that nobody has used get placeholders for the session's `sealed` cookies.
pub fn apply(sealed: Option<&Arc<SealedCookies>>, storage: &StorageManager) {
    if let Some(sealed) = sealed {
        storage.seal_cookies(Box::new(Seal(Arc::clone(sealed))));
    }
}

impl CookieSeal for Seal {
    fn seal(&self, cookie: Cookie) -> Cookie {
        if !cookie.http_only || cookie.value.is_empty() {
            return cookie;
        }
        let identity = CookieIdentity {
            name: cookie.name.clone(),
            domain: cookie.domain.to_ascii_lowercase(),
            is_secure: cookie.secure,
        };
        match self.0.seal(identity, cookie.value.as_bytes()) {
            Some(placeholder) => Cookie { value: placeholder, ..cookie },
            None => cookie,
        }
    }

    /// The flags and the domain are the host's own, because an agent can change the browser's. A value
    /// that was stored without them would not be sealed when it is next loaded.
    fn unseal(&self, cookie: Cookie) -> Cookie {
        let sealed = self.0.unseal(&cookie.name, &cookie.domain, &cookie.value);
        let Some(sealed) = sealed else { return cookie };
        // A value that is not text cannot be stored, so it lasts only as long as the session.
        let Ok(value) = String::from_utf8(sealed.value) else { return cookie };
        let CookieIdentity { domain, is_secure, .. } = sealed.identity;
        Cookie { value, domain, http_only: true, secure: cookie.secure || is_secure, ..cookie }
    }
}
