//! Defines the options of a new session. A JSON body, a URL's query and the command line's flags
//! all become a [`NewSession`].
//!
//! To add an option, give [`NewSession`] a field and [`URL_OPTIONS`] a row. The row makes it a
//! query parameter of the CDP and MCP URLs and a flag of the command line. Then check it in
//! `spec::resolve` of the `sessions` crate. An option that the session must remember also needs a field
//! in [`SessionSpec`](crate::SessionSpec), and the compiler then asks for one in `StoredSpec`.

use glovebox_policy::Isolation;
use glovebox_policy::network::Pattern;
use glovebox_policy::scope::Scopes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use utoipa::openapi::path::{Parameter, ParameterBuilder, ParameterIn};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::common::IsolationName;
use crate::network::SessionNetwork;
use crate::page_settings::PageSettings;
use crate::scopes::ScopeChoice;
use crate::{BrowserKind, Error, Viewport};

/// The options of a new session. Every field is optional.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSession {
    /// The session's lifetime in seconds.
    #[schema(minimum = 1)]
    pub timeout_s: Option<u32>,
    /// How many seconds the session may go without a command before it ends.
    #[schema(minimum = 1)]
    pub idle_timeout_s: Option<u32>,
    /// Pauses the session after this many seconds without a command or a viewer. The next command
    /// or viewer resumes it.
    #[schema(minimum = 1)]
    pub pause_after_s: Option<u32>,
    /// The initial size of the session's pages.
    pub viewport: Option<Viewport>,
    /// The weakest isolation that is acceptable. A server that cannot provide it refuses the
    /// request. `shared` asks for fast mode.
    #[schema(value_type = Option<IsolationName>)]
    pub min_isolation: Option<Isolation>,
    /// Which Chromium to run.
    pub browser: Option<BrowserKind>,
    /// The environment that the session's pages see, and the headers that their requests carry.
    pub settings: Option<PageSettings>,
    /// The session's own network rules, proxy and certificate authorities.
    pub network: Option<SessionNetwork>,
    /// The limits of what the session's task may do. They add to the policy's, and to those of a
    /// checkpoint.
    pub scope: Option<ScopeChoice>,
    /// The hosts that the session may read. It may write nothing, and reach nothing else.
    #[schema(value_type = Option<Vec<String>>, max_items = 1024)]
    pub read_only: Option<Vec<Pattern>>,
    /// The scopes that a fork or a replay takes over from its original.
    #[serde(skip)]
    pub inherited_scopes: Scopes,
    /// The names of the secrets whose placeholders the session may use.
    #[schema(max_items = 64)]
    pub secrets: Option<Vec<String>>,
    /// The name of the profile to load, or to create if it does not exist. The session saves its
    /// changes to that profile.
    pub profile: Option<String>,
    /// An earlier version of the profile to load instead of the latest.
    #[schema(minimum = 1)]
    pub profile_version: Option<u32>,
    /// With `false`, the profile is loaded but not saved.
    pub save_profile: Option<bool>,
    /// The checkpoint to start from. The checkpoint's viewport, browser, settings, network and
    /// secrets become the defaults, and its scopes always apply.
    pub from_checkpoint: Option<String>,
    /// The cookies and storage to start with, as Playwright's `storageState`. Nothing stores them.
    #[schema(value_type = Option<Object>)]
    pub storage_state: Option<Box<RawValue>>,
    /// Whether to record a video of the session.
    pub record: Option<bool>,
    /// Any metadata of the caller's, at most 16 KiB as JSON.
    #[schema(value_type = Option<Object>)]
    pub metadata: Option<Map<String, Value>>,
}

/// An option that can be given as text, in a URL's query or as a flag.
pub struct UrlOption {
    /// The name of the query parameter. The flag has `-` for each `_`.
    pub name: &'static str,
    /// The object of the JSON body that has the field of this name, unless the body itself has it.
    parent: Option<&'static str>,
    /// How the text is read.
    pub kind: OptionKind,
    /// What stands for the value in the command line's help.
    pub value_name: &'static str,
    /// The description in the OpenAPI file and the command line's help.
    pub help: &'static str,
}

/// The type of an option's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OptionKind {
    /// A whole number.
    Integer,
    /// Any finite number.
    Number,
    /// `true` or `false`.
    Boolean,
    /// Any text.
    Text,
    /// The name of a [`BrowserKind`].
    Browser,
    /// A size written as `WIDTHxHEIGHT`.
    Size,
    /// Items separated by commas. Empty text is one empty item, so `allow=` is refused.
    List,
    /// Names separated by commas. Empty text is an empty list.
    Names,
    /// A scope as JSON, or the name of one.
    Scope,
    /// A proxy as JSON, or its URL.
    Proxy,
}

/// Every option that a URL or a flag can give.
#[rustfmt::skip]
pub const URL_OPTIONS: &[UrlOption] = {
    use OptionKind::*;
    &[
        option("timeout_s", Integer, "SECONDS", "The session's lifetime."),
        option("idle_timeout_s", Integer, "SECONDS", "How long the session may go without a command. A session that ends with its CDP connection has no such limit by default."),
        option("pause_after_s", Integer, "SECONDS", "Pause the session after this long without a command. The next command resumes it."),
        option("browser", Browser, "KIND", "Which Chromium to run: `headless` or `full`."),
        option("min_isolation", Text, "LEVEL", "The weakest isolation that is acceptable."),
        option("viewport", Size, "WIDTHxHEIGHT", "The size of pages, as `WIDTHxHEIGHT`."),
        option("allow", List, "PATTERN", "Network patterns to allow, separated by commas. Everything else is denied.").inside("network"),
        option("deny", List, "PATTERN", "Network patterns to deny, separated by commas.").inside("network"),
        option("proxy", Proxy, "URL", "The proxy to send traffic through: its URL, or an object as JSON.").inside("network"),
        option("read_only", List, "HOST", "The hosts that may be read, separated by commas. Every write and every other host is denied."),
        option("scope", Scope, "SCOPE", "The limits of what the task may do: a scope as JSON, or the name of one in the policy."),
        option("secrets", Names, "NAME", "The names of the secrets that the session may use, separated by commas."),
        option("profile", Text, "NAME", "The profile to load or start. Every context starts from it."),
        option("save_profile", Boolean, "BOOL", "With `false`, the profile is loaded but not saved."),
        option("from_checkpoint", Text, "ID", "The checkpoint to start from."),
        option("locale", Text, "TAG", "A language tag such as `de-DE`.").inside("settings"),
        option("timezone", Text, "NAME", "An IANA time zone such as `Europe/Berlin`.").inside("settings"),
        option("user_agent", Text, "TEXT", "The `User-Agent` of requests.").inside("settings"),
        option("device_scale", Number, "FACTOR", "Device pixels for each CSS pixel.").inside("settings"),
        option("block", List, "KIND", "The kinds of request to fail, such as `image` or `font`, separated by commas.").inside("settings"),
        option("extensions", List, "NAME", "The names of the server's extensions to load, separated by commas.").inside("settings"),
    ]
};

const fn option(
    name: &'static str,
    kind: OptionKind,
    value_name: &'static str,
    help: &'static str,
) -> UrlOption {
    UrlOption { name, parent: None, kind, value_name, help }
}

impl UrlOption {
    const fn inside(self, parent: &'static str) -> Self {
        Self { parent: Some(parent), ..self }
    }

    fn parse(&self, text: &str) -> Result<Value, String> {
        let name = self.name;
        let named = |error: &dyn std::fmt::Display| format!("{name}: {error}");
        Ok(match self.kind {
            OptionKind::Integer => text.parse::<u32>().map_err(|error| named(&error))?.into(),
            OptionKind::Boolean => text.parse::<bool>().map_err(|error| named(&error))?.into(),
            OptionKind::Number => {
                let number = text.parse::<f64>().ok().filter(|number| number.is_finite());
                number.ok_or_else(|| named(&"expected a number"))?.into()
            }
            OptionKind::Proxy if text.starts_with('{') => {
                serde_json::from_str(text).map_err(|error| named(&error))?
            }
            OptionKind::Text | OptionKind::Browser | OptionKind::Proxy => text.into(),
            OptionKind::Size => {
                let invalid = || format!("{name} must be WIDTHxHEIGHT, such as 1280x720");
                json!(parse_size(text).ok_or_else(invalid)?)
            }
            OptionKind::List => text.split(',').collect(),
            OptionKind::Names => text.split_terminator(',').collect(),
            OptionKind::Scope => ScopeChoice::text_as_json(text).map_err(|error| named(&error))?,
        })
    }
}

fn parse_size(text: &str) -> Option<Viewport> {
    let (width, height) = text.split_once('x')?;
    Some(Viewport { width: width.parse().ok()?, height: height.parse().ok()? })
}

impl NewSession {
    /// Reads [`URL_OPTIONS`] from names and values. The error names the option at fault.
    pub fn from_query(pairs: &[(String, String)]) -> Result<Self, Error> {
        let body = Self::query_as_json(pairs)?;
        serde_path_to_error::deserialize(body).map_err(|error| Error::Invalid(error.to_string()))
    }

    /// Returns the JSON body that asks for the same as these names and values of [`URL_OPTIONS`].
    pub fn query_as_json(pairs: &[(String, String)]) -> Result<Value, Error> {
        let mut body = json!({});
        for (name, text) in pairs {
            let option = URL_OPTIONS.iter().find(|option| option.name == name);
            let option = option.ok_or_else(|| unknown_option(name))?;
            let field = match option.parent {
                Some(parent) => &mut body[parent][name],
                None => &mut body[name],
            };
            if !field.is_null() {
                return Err(Error::Invalid(format!("duplicate field `{name}`")));
            }
            *field = option.parse(text).map_err(Error::Invalid)?;
        }
        Ok(body)
    }
}

fn unknown_option(name: &str) -> Error {
    let known: Vec<_> = URL_OPTIONS.iter().map(|option| format!("`{}`", option.name)).collect();
    Error::Invalid(format!("{name}: unknown field `{name}`, expected one of {}", known.join(", ")))
}

/// Describes [`URL_OPTIONS`] as the query parameters of a route in the OpenAPI file.
pub struct UrlOptions;

impl IntoParams for UrlOptions {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let describe = |option: &UrlOption| {
            let schema = match option.kind {
                OptionKind::Integer => u32::schema(),
                OptionKind::Number => f64::schema(),
                OptionKind::Boolean => bool::schema(),
                OptionKind::Browser => BrowserKind::schema(),
                _ => String::schema(),
            };
            ParameterBuilder::new()
                .name(option.name)
                .parameter_in(ParameterIn::Query)
                .description(Some(option.help))
                .schema(Some(schema))
                .build()
        };
        URL_OPTIONS.iter().map(describe).collect()
    }
}
