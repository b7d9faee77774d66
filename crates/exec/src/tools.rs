//! A tool's declaration, and the check of a call's arguments against it.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use glovebox_policy::network::SessionRules;
use glovebox_policy::review::Language;
use glovebox_policy::tiers::Level;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 4000;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_COMPLAINT: usize = 2000;

/// Names that MCP has for Glovebox's own tools.
const RESERVED: [&str; 3] = ["browser", "run_code", "request_human"];

/// A tool.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    /// Letters, digits, `_` and `-`.
    pub name: String,
    /// What a model is told of it.
    pub description: String,
    /// A JSON Schema of its arguments, which are an object.
    #[schema(value_type = Object)]
    pub input_schema: Map<String, Value>,
    /// What it runs.
    pub handler: Handler,
    /// The tier that it runs in: `high` by default.
    pub tier: Option<Level>,
    /// Its time: that of its tier by default.
    pub timeout_s: Option<u32>,
    /// What it may reach: nothing by default.
    #[schema(value_type = Option<Object>)]
    pub network: Option<SessionRules>,
    /// The secrets that it may use. Without `network`, it may reach their hosts.
    #[serde(default)]
    pub secrets: Vec<String>,
    /// What the audit log keeps of each call.
    #[serde(default)]
    pub audit: Audit,
}

/// A tool's code. In Python and JavaScript it defines `handler`, which takes the arguments and
/// returns the result. In bash it reads JSON from its input and prints JSON.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Handler {
    /// Its language.
    pub language: Language,
    /// Its text.
    pub code: String,
}

/// What the audit log keeps of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Audit {
    /// The tool, the run, the outcome and a hash of the arguments.
    #[default]
    Metadata,
    /// Also the arguments themselves and the output, encrypted.
    Arguments,
}

/// A declaration that has been checked.
pub struct Tool {
    /// As it was declared.
    pub declaration: Declaration,
    schemas: Schemas,
    root: SchemaIndex,
}

impl Tool {
    /// The error says what is wrong with the declaration.
    pub fn new(declaration: Declaration) -> Result<Self, String> {
        let Declaration { name, description, input_schema, .. } = &declaration;
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"_-".contains(&byte);
        if !(1..=MAX_NAME).contains(&name.len()) || !name.bytes().all(is_plain) {
            return Err(format!("name must be 1 to {MAX_NAME} letters, digits, _ and -"));
        }
        if RESERVED.contains(&name.as_str()) || name.starts_with("browser_") {
            return Err(format!("the name {name} is kept for one of Glovebox's own tools"));
        }
        if !(1..=MAX_DESCRIPTION).contains(&description.chars().count()) {
            return Err(format!("description must be 1 to {MAX_DESCRIPTION} characters"));
        }
        let schema = Value::Object(input_schema.clone());
        if schema["type"] != "object" || schema.to_string().len() > MAX_SCHEMA_BYTES {
            return Err(r#"input_schema must have "type": "object", and be at most 64 KiB"#.into());
        }

        let (mut compiler, mut schemas, place) =
            (Compiler::new(), Schemas::new(), "tool:///input_schema");
        // By default a reference in a schema could read a file of the host's.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let complaint = |error| format!("input_schema: {:.MAX_COMPLAINT$}", format!("{error:#}"));
        compiler.add_resource(place, schema).map_err(complaint)?;
        let root = compiler.compile(place, &mut schemas).map_err(complaint)?;
        Ok(Self { declaration, schemas, root })
    }

    /// The error names each argument that is at fault.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        self.schemas.validate(arguments, self.root).map_err(|error| {
            let all = format!("{error:#}");
            let faults: Vec<_> =
                all.lines().skip(1).map(|line| line.trim_start_matches([' ', '-'])).collect();
            format!(
                "the arguments do not fit the tool's schema: {:.MAX_COMPLAINT$}",
                faults.join("; ")
            )
        })
    }
}
