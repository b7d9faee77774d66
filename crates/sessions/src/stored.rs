//! The stored form of a session's spec. It is in the session's row, its checkpoints, its pause record
//! and its audit payload.
//!
//! These types are apart from the API's, which refuse unknown fields. A field that is added here must
//! have a default, so that older records still open.

use std::collections::{BTreeMap, BTreeSet};

use glovebox_api::network::{ProxySettings, SessionNetwork};
use glovebox_api::page_settings::{Geolocation, PageSettings, ResourceType};
use glovebox_api::{BrowserKind, MissingLayer, SessionSpec, Start, Viewport};
use glovebox_platform::stored::Format;
use glovebox_platform::stored_form;
use glovebox_policy::Isolation;
use glovebox_policy::network::Pattern;
use glovebox_policy::scope::Scopes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

stored_form! {
    /// A [`SessionSpec`] as it is stored.
    pub struct StoredSpec for SessionSpec with format: Format {
        expires_at: Timestamp,
        isolation: Isolation,
        backend: String,
        emulated: bool,
        image: Option<String>,
        missing_layers: Vec<MissingLayer>,
        start: Start,
        browser: BrowserKind,
        browser_version: String,
        timeout_s: u32,
        idle_timeout_s: u32,
        pause_after_s: Option<u32>,
        viewport: StoredViewport,
        network: StoredNetwork,
        /// A scope refuses fields that it does not know, as each may be a restriction.
        #[serde(default, skip_serializing_if = "Scopes::is_empty")]
        scopes: Scopes,
        #[serde(default)]
        settings: StoredSettings,
        #[serde(default)]
        secrets: Vec<String>,
        profile: Option<String>,
        profile_version: Option<u32>,
        #[serde(default)]
        save_profile: bool,
        from_checkpoint: Option<String>,
        #[serde(default)]
        record: bool,
        metadata: Map<String, Value>,
    }
}

impl StoredSpec {
    /// Returns the form for a record that is shown to users, as the audit log's are.
    pub fn without_proxy_credentials(mut spec: SessionSpec) -> Self {
        spec.network.clear_credentials();
        spec.into()
    }
}

stored_form! {
    struct StoredNetwork for SessionNetwork {
        #[serde(default)]
        allow: Vec<Pattern>,
        #[serde(default)]
        deny: Vec<Pattern>,
        /// Only encrypted records have the proxy's credentials.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proxy: Option<ProxySettings>,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ca_certs: Vec<String>,
    }
}

stored_form! {
    struct StoredViewport for Viewport {
        width: u32,
        height: u32,
    }
}

stored_form! {
    struct StoredGeolocation for Geolocation {
        latitude: f64,
        longitude: f64,
        #[serde(default)]
        accuracy: f64,
    }
}

stored_form! {
    #[derive(Default)]
    struct StoredSettings for PageSettings {
        locale: Option<String>,
        timezone: Option<String>,
        geolocation: Option<StoredGeolocation> => map,
        user_agent: Option<String>,
        device_scale: Option<f64>,
        #[serde(default)]
        headers: BTreeMap<String, String>,
        #[serde(default)]
        block: BTreeSet<ResourceType>,
        #[serde(default)]
        extensions: BTreeSet<String>,
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        switches: BTreeSet<String>,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn from_a_newer_server() -> Value {
        json!({
            "expires_at": "2030-01-01T00:00:00Z", "isolation": "jail", "backend": "jail",
            "emulated": false, "missing_layers": [], "start": "warm", "browser": "headless",
            "browser_version": "", "timeout_s": 1, "idle_timeout_s": 1, "metadata": {},
            "viewport": {"width": 800, "height": 600, "new": 1},
            "network": {"deny": ["a.test"], "new": 1},
            "settings": {"locale": "de", "geolocation": {"latitude": 1, "longitude": 2, "new": 1}, "new": 1},
            "new": 1,
        })
    }

    #[test]
    fn fields_that_a_newer_server_has_added_are_passed_over() {
        let spec = SessionSpec::from(StoredSpec::deserialize(from_a_newer_server()).unwrap());
        assert_eq!(spec.viewport.width, 800);
        assert_eq!(spec.network.deny.len(), 1);
        assert_eq!(spec.settings.locale.unwrap(), "de");
    }

    #[test]
    fn a_newer_format_is_refused() {
        let mut record = from_a_newer_server();
        record["format"] = 3.into();
        assert!(StoredSpec::deserialize(record).is_err());
    }
}
