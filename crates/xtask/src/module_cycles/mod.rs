//! Finds sibling modules that import each other in a circle, at every level of a crate.
//!
//! One sibling uses another if any path in its subtree leads into the other's subtree, even through
//! a parent's re-export. Items that a parent defines in its own file belong to no sibling, so every
//! child may use them.

mod source;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::Path;

use anyhow::Context;

use self::source::{Module, ReadModule, Segments};

/// How many imports one path is followed through. `use a::a` would otherwise be followed for ever.
const MAX_HOPS: usize = 8;

type Modules = BTreeMap<Segments, Module>;

/// For each module, the siblings that it uses, each with one path that shows it.
type Graph = BTreeMap<Segments, BTreeMap<Segments, String>>;

/// Describes the circles in the crate whose `lib.rs` or `main.rs` is `root`.
pub fn find(root: &Path) -> anyhow::Result<Vec<String>> {
    let read_module = |module: &[String]| {
        let stem = root.with_file_name(module.join("/"));
        fs::read_to_string(stem.with_extension("rs"))
            .or_else(|_| fs::read_to_string(stem.join("mod.rs")))
            .with_context(|| format!("reading the module {}", stem.display()))
    };
    find_in(&fs::read_to_string(root)?, &read_module)
}

fn find_in(root: &str, read_module: ReadModule) -> anyhow::Result<Vec<String>> {
    let graph = sibling_graph(&source::read(root, read_module)?);
    let mut reported = BTreeSet::new();
    let mut descriptions = Vec::new();
    for start in graph.keys() {
        if let Some(cycle) = shortest_cycle(&graph, start)
            && reported.insert(BTreeSet::from_iter(cycle.clone()))
        {
            descriptions.push(describe(&graph, &cycle));
        }
    }
    Ok(descriptions)
}

fn sibling_graph(modules: &Modules) -> Graph {
    let mut graph = Graph::new();
    for (user, module) in modules {
        for path in &module.paths {
            let Some(used) = resolve(modules, user, user, path, MAX_HOPS) else { continue };
            // A parent that uses its own child has no sibling on this side.
            let Some(sibling) = user.get(..used.len()) else { continue };
            let example = || format!("{} uses {}", user.join("::"), path.join("::"));
            graph.entry(sibling.to_vec()).or_default().entry(used).or_insert_with(example);
        }
    }
    graph
}

/// Follows `path` from the module `start`, and returns the first module on the way that is neither
/// `user` nor one of its ancestors. Returns `None` if the path ends sooner, or leaves the crate.
fn resolve(
    modules: &Modules,
    user: &[String],
    start: &[String],
    path: &[String],
    hops: usize,
) -> Option<Segments> {
    let mut current = start.to_vec();
    for (index, name) in path.iter().enumerate() {
        let module = modules.get(&current)?;
        let rest = &path[index + 1..];
        if rest.is_empty() && module.items.contains(name) {
            return None;
        }
        if let Some(next) = step(modules, &current, name) {
            current = next;
            if !user.starts_with(&current) {
                return Some(current);
            }
            continue;
        }
        if module.items.contains(name) {
            return None;
        }
        let imported = module.imports.get(name).cloned().or_else(|| {
            let glob = module.globs.iter().find(|glob| provides(modules, &current, glob, name))?;
            Some([glob, &path[index..=index]].concat())
        })?;
        return resolve(modules, user, &current, &[&imported, rest].concat(), hops.checked_sub(1)?);
    }
    None
}

/// Returns the module that `name` means in the module `from`, without following imports.
fn step(modules: &Modules, from: &[String], name: &str) -> Option<Segments> {
    match name {
        "crate" => Some(Vec::new()),
        "self" => Some(from.to_vec()),
        "super" => Some(from.split_last()?.1.to_vec()),
        _ => Some([from, &[name.to_owned()]].concat()).filter(|child| modules.contains_key(child)),
    }
}

/// Whether `use glob::*` in the module `from` brings `name` into scope.
fn provides(modules: &Modules, from: &[String], glob: &[String], name: &str) -> bool {
    let source = glob.iter().try_fold(from.to_vec(), |at, name| step(modules, &at, name));
    source.is_some_and(|source| {
        let module = &modules[&source];
        module.items.contains(name)
            || module.imports.contains_key(name)
            || modules.contains_key(&[source, vec![name.to_owned()]].concat())
    })
}

/// Searches breadth first for a way from `start` back to it. Both ends of the result are `start`.
fn shortest_cycle<'a>(graph: &'a Graph, start: &'a Segments) -> Option<Vec<&'a Segments>> {
    let mut seen = BTreeSet::new();
    let mut routes = VecDeque::from([vec![start]]);
    while let Some(route) = routes.pop_front() {
        for next in graph.get(*route.last()?).into_iter().flat_map(BTreeMap::keys) {
            let longer = [&route[..], &[next]].concat();
            if next == start {
                return Some(longer);
            }
            if seen.insert(next) {
                routes.push_back(longer);
            }
        }
    }
    None
}

/// Names the circle on one line, followed by one line for each of its edges.
fn describe(graph: &Graph, cycle: &[&Segments]) -> String {
    let names: Vec<_> = cycle.iter().map(|module| module.join("::")).collect();
    let examples = cycle.windows(2).map(|edge| format!("\n    {}", graph[edge[0]][edge[1]]));
    names.join(" -> ") + &examples.collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycles(root: &str) -> Vec<String> {
        let found = find_in(root, &|module| anyhow::bail!("{module:?} has no file")).unwrap();
        found.iter().map(|cycle| cycle.lines().next().unwrap().to_owned()).collect()
    }

    /// Whether `a` closes a circle with a module `b` that uses it.
    fn closes_circle(parent: &str, a: &str) -> bool {
        let b = "use crate::a; pub struct B; pub fn make() {}";
        !cycles(&format!("{parent} mod a {{ {a} }} mod b {{ {b} }}")).is_empty()
    }

    #[test]
    fn a_circle_is_printed_once_with_the_paths_that_make_it() {
        let read_module = |module: &[String]| {
            Ok(match module[0].as_str() {
                "a" => "use crate::b::B;".to_owned(),
                "b" => "use super::c::{self as other};".to_owned(),
                _ => "fn f() { crate::a::g() }".to_owned(),
            })
        };
        assert_eq!(
            find_in("mod a; pub mod b; mod c;", &read_module).unwrap(),
            [
                "a -> b -> c -> a\n    a uses crate::b::B\n    b uses super::c\n    c uses crate::a::g"
            ]
        );
    }

    #[test]
    fn every_form_of_path_is_an_edge() {
        for a in [
            "use crate::{b::{B, make}};",
            "use super::b::*;",
            "mod deep { use super::super::b; }",
            "fn f() { assert!(matches!(x, crate::b::B)); }",
            "fn f() -> S { S { ..crate::b::make() } }",
            "macro_rules! m { () => { $crate::b::B } }",
            "use super::*; fn f() { b::make() }",
        ] {
            assert!(closes_circle("", a), "{a}");
        }
    }

    #[test]
    fn a_parents_re_export_is_followed() {
        assert!(closes_circle("pub use b::B;", "use crate::B;"));
        assert!(closes_circle("use self::b::B as Renamed;", "fn f(_: super::Renamed) {}"));
        assert!(closes_circle("pub use b::*;", "use crate::make;"));
        assert!(closes_circle("use b::B;", "use super::*; fn f(_: B) {}"));
    }

    #[test]
    fn a_parents_own_items_and_other_crates_are_no_edges() {
        assert!(!closes_circle("pub struct Shared(b::B);", "use crate::Shared;"));
        assert!(!closes_circle("fn b() {}", "fn f() { super::b() }"));
        assert!(!closes_circle("use std::io;", "use super::io; use other::b::B; use x::x;"));
        assert!(!closes_circle("", "use super::*; fn f(b: u8) { b.b(); } /* crate::b::B */"));
    }

    #[test]
    fn test_code_is_left_out_and_what_follows_it_is_not() {
        let tests = "#[cfg(test)] mod tests { use crate::b::B; } #[cfg(test)] mod in_a_file;
            #[cfg(test)] fn f<X, Y>(_: crate::b::B) {}";
        assert!(!closes_circle("", tests));
        assert!(closes_circle("", &format!("{tests} use crate::b::B;")));
        assert!(closes_circle("", "struct S { #[cfg(test)] x: u8, y: crate::b::B }"));
    }

    #[test]
    fn circles_are_found_at_every_level_and_through_subtrees() {
        let nested = "mod p { mod a { use super::b; } mod b { use crate::p::a; } }";
        assert_eq!(cycles(nested), ["p::a -> p::b -> p::a"]);
        let subtrees = "mod a { mod x { use crate::b::y; } mod z {} }
            mod b { mod y {} mod w { use crate::a::z; } }";
        assert_eq!(cycles(subtrees), ["a -> b -> a"]);
    }
}
