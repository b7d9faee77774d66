//! Reads and versions the JSON records in the store.
//!
//! A stored record has a type of its own, apart from the API's, which passes over fields that it does
//! not know. Servers of two versions can therefore share a database during an upgrade.

use glovebox_api::Error;
use glovebox_api::network::SessionNetwork;
use glovebox_policy::network::{Pattern, SessionRules};
use glovebox_policy::scope::Scopes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The version of a stored record's format. Only a change that an older server must not pass over,
/// such as a new restriction, raises it. A record without the field has version 1.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub enum Format {
    /// The first version.
    #[default]
    V1,
    /// The record has scopes, sealed cookies or a proxy.
    V2,
}

impl Format {
    /// Returns the lowest version whose servers enforce a session's `scopes` and its `network`.
    pub fn for_session(scopes: &Scopes, network: &SessionNetwork) -> Self {
        if network.proxy.is_some() { Self::V2 } else { Self::for_scopes(scopes) }
    }

    /// Returns the lowest version whose servers enforce a sandbox's `scopes`.
    pub fn for_scopes(scopes: &Scopes) -> Self {
        if scopes.is_empty() { Self::V1 } else { Self::V2 }
    }
}

impl TryFrom<u32> for Format {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        match version {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            _ => Err(format!("a newer Glovebox has written it, in format {version}")),
        }
    }
}

impl From<Format> for u32 {
    fn from(format: Format) -> Self {
        match format {
            Format::V1 => 1,
            Format::V2 => 2,
        }
    }
}

/// Parses a stored record. A failure is the server's fault, not the client's.
pub fn parse<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> Result<T, Error> {
    serde_json::from_slice(json.as_ref()).map_err(Error::internal)
}

/// Declares the stored form of an API type, and the conversions between the two. A field's type is
/// either the API's own or another stored form. An `Option` of a stored form is marked `=> map`.
#[macro_export]
macro_rules! stored_form {
    (@convert $value:expr) => { $value.into() };
    (@convert $value:expr, $map:ident) => { $value.$map(Into::into) };
    (
        $(#[$attribute:meta])* $visibility:vis struct $stored:ident for $api:ident
        $(with $version:ident: $version_type:ty)?
        { $($(#[$field_attribute:meta])* $field:ident: $type:ty $(=> $map:ident)?,)* }
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Serialize, Deserialize)]
        $visibility struct $stored {
            $(#[serde(default)] $version: $version_type,)?
            $($(#[$field_attribute])* $field: $type,)*
        }

        impl From<$api> for $stored {
            fn from(api: $api) -> Self {
                Self {
                    $($version: Default::default(),)?
                    $($field: $crate::stored_form!(@convert api.$field $(, $map)?),)*
                }
            }
        }

        impl From<$stored> for $api {
            fn from(stored: $stored) -> Self {
                Self { $($field: $crate::stored_form!(@convert stored.$field $(, $map)?),)* }
            }
        }
    };
}

stored_form! {
    /// The network rules of a tool or a run as they are stored.
    pub struct StoredNetwork for SessionRules {
        #[serde(default)]
        allow: Vec<Pattern>,
        #[serde(default)]
        deny: Vec<Pattern>,
    }
}
