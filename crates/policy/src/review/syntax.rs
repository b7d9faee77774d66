//! Finds the calls in a syntax tree of any of the languages, and what their names stand for.

use std::collections::HashMap;

use tree_sitter::{Node, Tree};

/// The longest name, in bytes, and the most parts of one.
const MAX_NAME: usize = 200;
const MAX_PARTS: usize = 8;

struct Names<'a> {
    code: &'a str,
    /// What each imported or assigned name stands for.
    aliases: HashMap<&'a str, String>,
}

/// Returns each call's line and full name.
pub fn calls<'a>(tree: &'a Tree, code: &'a str) -> impl Iterator<Item = (usize, String)> {
    let mut names = Names { code, aliases: HashMap::new() };
    nodes(tree).filter_map(move |node| {
        names.learn(node);
        Some((node.start_position().row + 1, names.called(node)?))
    })
}

/// Returns every node below the root. The walk takes no stack, however deep the tree is.
fn nodes(tree: &Tree) -> impl Iterator<Item = Node<'_>> {
    let mut cursor = tree.walk();
    std::iter::from_fn(move || {
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                cursor.goto_parent().then_some(())?;
            }
        }
        Some(cursor.node())
    })
}

impl<'a> Names<'a> {
    fn text(&self, node: Node) -> Option<&'a str> {
        self.code.get(node.byte_range()).filter(|text| text.len() <= MAX_NAME)
    }

    fn field(&self, node: Node, name: &str) -> Option<&'a str> {
        self.text(node.child_by_field_name(name)?)
    }

    /// Returns a JavaScript module, from the string that names it.
    fn module(&self, string: Node) -> Option<String> {
        Some(self.text(string)?.trim_matches(['"', '\'', '`']).trim_start_matches("node:").into())
    }

    fn called(&self, node: Node) -> Option<String> {
        match node.kind() {
            "call" | "call_expression" => {
                self.name(node.child_by_field_name("function")?, MAX_PARTS)
            }
            "new_expression" => self.name(node.child_by_field_name("constructor")?, MAX_PARTS),
            "command" => self.field(node, "name")?.rsplit('/').next().map(Into::into),
            _ => None,
        }
    }

    /// Returns the dotted name that an expression stands for.
    fn name(&self, node: Node, parts: usize) -> Option<String> {
        let inner = |field| self.name(node.child_by_field_name(field)?, parts.checked_sub(1)?);
        let name = match node.kind() {
            "identifier" => self
                .text(node)
                .map(|name| self.aliases.get(name).map_or(name, String::as_str))?
                .into(),
            "attribute" => format!("{}.{}", inner("object")?, self.field(node, "attribute")?),
            "member_expression" => {
                format!("{}.{}", inner("object")?, self.field(node, "property")?)
            }
            "await_expression" => self.name(node.named_child(0)?, parts.checked_sub(1)?)?,
            "call_expression" if matches!(self.field(node, "function")?, "require" | "import") => {
                self.module(node.child_by_field_name("arguments")?.named_child(0)?)?
            }
            _ => return None,
        };
        Some(name).filter(|name: &String| name.len() <= MAX_NAME)
    }

    /// Notes the names that `node` brings in.
    fn learn(&mut self, node: Node) -> Option<()> {
        let (source, bindings) = match node.kind() {
            "import_from_statement" => (self.field(node, "module_name")?.into(), node),
            "import_statement" => match node.child_by_field_name("source") {
                Some(source) => (self.module(source)?, node.named_child(0)?),
                None => (String::new(), node),
            },
            "variable_declarator" => {
                (self.name(node.child_by_field_name("value")?, MAX_PARTS)?, node.named_child(0)?)
            }
            "assignment" => {
                (self.name(node.child_by_field_name("right")?, MAX_PARTS)?, node.named_child(0)?)
            }
            _ => return None,
        };
        let mut pending = vec![bindings];
        while let Some(part) = pending.pop() {
            let pair = |member, local| {
                Some((
                    self.field(part, member),
                    self.field(part, local).or(self.field(part, member))?,
                ))
            };
            let binding = match part.kind() {
                "identifier" => self.text(part).map(|local| (None, local)),
                "dotted_name" | "shorthand_property_identifier_pattern" => {
                    self.text(part).filter(|name| *name != source).map(|name| (Some(name), name))
                }
                "aliased_import" | "import_specifier" => pair("name", "alias"),
                "pair_pattern" => pair("key", "value"),
                "attribute" | "subscript" => None,
                _ => {
                    pending.extend(part.named_children(&mut part.walk()));
                    None
                }
            };
            if let Some((member, local)) = binding {
                let parts: Vec<_> =
                    [source.as_str()].into_iter().filter(|s| !s.is_empty()).chain(member).collect();
                self.aliases.insert(local, parts.join("."));
            }
        }
        Some(())
    }
}
