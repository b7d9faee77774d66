//! Defines a tool's declaration, and the check of a call's arguments against it.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use glovebox_api::tools::Declaration;
use serde_json::Value;

const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 4000;
const MAX_SCHEMA_BYTES: usize = 64 << 10;
const MAX_ERROR_CHARS: usize = 2000;

/// Names that MCP has for Glovebox's own tools.
const RESERVED: [&str; 3] = ["browser", "run_code", "request_human"];

/// A tool whose declaration has been checked.
pub struct Tool {
    /// The tool's declaration.
    pub declaration: Declaration,
    schemas: Schemas,
    root: SchemaIndex,
}

impl Tool {
    /// Checks a declaration. The error says what is wrong with it.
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

        let mut compiler = Compiler::new();
        let mut schemas = Schemas::new();
        let location = "tool:///input_schema";
        // By default a reference in a schema could read a file of the host's.
        compiler.use_loader(Box::new(SchemeUrlLoader::new()));
        let describe = |error| format!("input_schema: {:.MAX_ERROR_CHARS$}", format!("{error:#}"));
        compiler.add_resource(location, schema).map_err(describe)?;
        let root = compiler.compile(location, &mut schemas).map_err(describe)?;
        Ok(Self { declaration, schemas, root })
    }

    /// Checks a call's arguments. The error names each argument that is at fault.
    pub fn check(&self, arguments: &Value) -> Result<(), String> {
        self.schemas.validate(arguments, self.root).map_err(|error| {
            let all = format!("{error:#}");
            let faults: Vec<_> =
                all.lines().skip(1).map(|line| line.trim_start_matches([' ', '-'])).collect();
            format!(
                "the arguments do not fit the tool's schema: {:.MAX_ERROR_CHARS$}",
                faults.join("; ")
            )
        })
    }
}
