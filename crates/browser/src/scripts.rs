//! Joins the ES modules of `scripts/`, since CDP runs only plain scripts.

/// Returns `modules` as one run of statements, without their imports and exports. Each must come
/// after those that it needs.
pub fn join(modules: &[&str]) -> String {
    let mut lines = Vec::new();
    for module in modules {
        let mut is_import = false;
        for line in module.lines() {
            let skip = is_import || line.starts_with("import ");
            is_import = skip && !line.ends_with(';');
            if !skip {
                lines.push(line.trim_start_matches("export "));
            }
        }
    }
    lines.join("\n")
}
