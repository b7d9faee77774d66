//! Finds out whether JavaScript uses a global variable.

use tree_sitter::{Node, Tree};

/// A variable's name, and the code to look for it in.
pub struct Search<'a> {
    pub code: &'a str,
    pub name: &'a str,
}

impl Search<'_> {
    /// Returns whether the name is used outside every scope that declares it. A `var` counts only in
    /// its own block, so this errs towards yes.
    pub fn is_global_in(&self, tree: &Tree) -> bool {
        let mut pending = vec![tree.root_node()];
        while let Some(node) = pending.pop() {
            if matches!(node.kind(), "identifier" | "shorthand_property_identifier")
                && self.is_name(node)
            {
                return true;
            }
            if !self.is_bound_by(declarations(node)) {
                pending.extend(children(node));
            }
        }
        false
    }

    fn is_name(&self, node: Node) -> bool {
        self.code.get(node.byte_range()) == Some(self.name)
    }

    /// Returns whether any of these statements or patterns gives the name a value.
    fn is_bound_by(&self, mut pending: Vec<Node>) -> bool {
        while let Some(node) = pending.pop() {
            let field = |name| node.child_by_field_name(name);
            match node.kind() {
                "identifier" | "shorthand_property_identifier_pattern" if self.is_name(node) => {
                    return true;
                }
                "variable_declarator"
                | "function_declaration"
                | "generator_function_declaration"
                | "class_declaration" => pending.extend(field("name")),
                "assignment_pattern" | "object_assignment_pattern" => pending.extend(field("left")),
                "pair_pattern" => pending.extend(field("value")),
                "import_specifier" => pending.extend(field("alias").or(field("name"))),
                "export_statement" => pending.extend(field("declaration")),
                "lexical_declaration"
                | "variable_declaration"
                | "formal_parameters"
                | "object_pattern"
                | "array_pattern"
                | "rest_pattern"
                | "import_statement"
                | "import_clause"
                | "named_imports"
                | "namespace_import" => {
                    pending.extend(children(node));
                }
                _ => {}
            }
        }
        false
    }
}

/// Returns the parts of a scope that may declare its variables.
fn declarations(scope: Node) -> Vec<Node> {
    let field = |name| scope.child_by_field_name(name);
    match scope.kind() {
        "program" | "statement_block" => children(scope),
        "for_statement" => {
            field("initializer").filter(|node| node.kind() != "identifier").into_iter().collect()
        }
        "for_in_statement" => field("kind").and(field("left")).into_iter().collect(),
        _ => field("parameters").or(field("parameter")).into_iter().collect(),
    }
}

fn children(node: Node) -> Vec<Node> {
    node.named_children(&mut node.walk()).collect()
}
