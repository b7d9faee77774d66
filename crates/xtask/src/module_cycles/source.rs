//! Reads a crate's modules, and the paths that each one mentions.
//!
//! It works on tokens and not on a syntax tree, so paths inside macros are found too.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::anyhow;
use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};

/// The segments of a path. The crate's root module has none.
pub type Segments = Vec<String>;

/// Returns the text of a module that has a file of its own.
pub type ReadModule<'a> = &'a dyn Fn(&[String]) -> anyhow::Result<String>;

/// The keywords that are followed by the name of a new item.
const DEFINERS: [&str; 7] = ["const", "enum", "fn", "static", "struct", "trait", "type"];

/// What one module's own text holds, without `#[cfg(test)]` code.
#[derive(Default)]
pub struct Module {
    /// The names of the items that it defines.
    pub items: BTreeSet<String>,
    /// The paths of its `use` declarations, by the name that each brings into scope.
    pub imports: BTreeMap<String, Segments>,
    /// The paths before each `::*`.
    pub globs: Vec<Segments>,
    /// Every path that it mentions, as written.
    pub paths: BTreeSet<Segments>,
}

/// Reads the crate whose root has the text `root`. Returns its modules by their paths.
pub fn read(root: &str, read_module: ReadModule) -> anyhow::Result<BTreeMap<Segments, Module>> {
    let mut reader = Reader { read_module, modules: BTreeMap::new() };
    reader.scan_text(&[], root)?;
    Ok(reader.modules)
}

struct Reader<'a> {
    read_module: ReadModule<'a>,
    modules: BTreeMap<Segments, Module>,
}

impl Reader<'_> {
    fn scan_text(&mut self, at: &[String], text: &str) -> anyhow::Result<()> {
        let tokens = text.parse().map_err(|error| anyhow!("crate::{}: {error}", at.join("::")))?;
        self.scan(at, tokens)
    }

    fn module(&mut self, at: &[String]) -> &mut Module {
        self.modules.entry(at.to_vec()).or_default()
    }

    fn scan(&mut self, at: &[String], tokens: TokenStream) -> anyhow::Result<()> {
        use TokenTree::{Group, Ident, Punct};

        self.module(at);
        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while !rest.is_empty() {
            rest = match rest {
                [hash, bang, Group(attribute), ..]
                    if is(hash, '#') && is(bang, '!') && is_for_tests(attribute) =>
                {
                    &[]
                }
                [hash, Group(attribute), item @ ..] if is(hash, '#') && is_for_tests(attribute) => {
                    skip_item(item)
                }
                [Ident(keyword), Ident(name), body, after @ ..] if keyword == "mod" => {
                    let child = [at, &[name.to_string()]].concat();
                    match body {
                        Group(inline) => self.scan(&child, inline.stream())?,
                        _ => self.scan_text(&child, &(self.read_module)(&child)?)?,
                    }
                    after
                }
                // `use<..>` is a bound on a return type, and not a declaration.
                [Ident(keyword), next, ..] if keyword == "use" && !is(next, '<') => {
                    let end = rest.iter().position(|token| is(token, ';')).unwrap_or(rest.len());
                    self.module(at).add_use(Vec::new(), &rest[1..end]);
                    &rest[end..]
                }
                [Ident(keyword), Ident(name), ..]
                    if DEFINERS.iter().any(|word| keyword == word) =>
                {
                    self.module(at).items.insert(name.to_string());
                    &rest[1..]
                }
                // A range or a struct update may be followed by a path.
                [first, second, after @ ..] if is(first, '.') && is(second, '.') => after,
                // A field or a method is not a path.
                [Punct(dot), Ident(_), after @ ..] if dot.as_char() == '.' => after,
                [Ident(_), ..] => self.module(at).add_path(rest),
                [Group(group), after @ ..] => {
                    self.scan(at, group.stream())?;
                    after
                }
                _ => &rest[1..],
            };
        }
        Ok(())
    }
}

impl Module {
    /// Records the `use` tree `tokens`, which continues `path`.
    fn add_use(&mut self, mut path: Segments, tokens: &[TokenTree]) {
        let mut alias = None;
        for (index, token) in tokens.iter().enumerate() {
            match token {
                TokenTree::Ident(word) if word == "as" => {
                    alias = tokens.get(index + 1).map(ToString::to_string);
                    break;
                }
                TokenTree::Ident(word) if word == "self" && !path.is_empty() => {}
                TokenTree::Ident(word) => path.push(word.to_string()),
                TokenTree::Group(list) => {
                    let list = Vec::from_iter(list.stream());
                    for tree in list.split(|token| is(token, ',')).filter(|tree| !tree.is_empty()) {
                        self.add_use(path.clone(), tree);
                    }
                    return;
                }
                star if is(star, '*') => {
                    self.globs.push(path.clone());
                    self.paths.insert(path);
                    return;
                }
                _ => {}
            }
        }
        if let Some(name) = alias.or_else(|| path.last().cloned()) {
            self.imports.insert(name, path.clone());
        }
        self.paths.insert(path);
    }

    /// Records the path that `tokens` begins with, and returns the tokens after it.
    fn add_path<'a>(&mut self, tokens: &'a [TokenTree]) -> &'a [TokenTree] {
        let mut path = vec![tokens[0].to_string()];
        let mut rest = &tokens[1..];
        while let [first, second, TokenTree::Ident(name), after @ ..] = rest
            && is(first, ':')
            && is(second, ':')
        {
            path.push(name.to_string());
            rest = after;
        }
        // A single lowercase word is a variable unless it is called.
        let is_called = matches!(rest, [TokenTree::Group(arguments), ..]
            if arguments.delimiter() == Delimiter::Parenthesis);
        if path.len() > 1 || is_called || path[0].starts_with(char::is_uppercase) {
            self.paths.insert(path);
        }
        rest
    }
}

fn is(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

fn is_for_tests(attribute: &Group) -> bool {
    let text = attribute.stream().to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

/// Returns the tokens after the item, statement or field that `tokens` begins with.
fn skip_item(tokens: &[TokenTree]) -> &[TokenTree] {
    // Commas end a field, but also separate the generic parameters of an item.
    let mut is_item = false;
    for (index, token) in tokens.iter().enumerate() {
        let is_last = match token {
            TokenTree::Ident(word) => {
                is_item |= word == "impl" || DEFINERS.iter().any(|definer| word == definer);
                false
            }
            TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
            _ => is(token, ';') || (is(token, ',') && !is_item),
        };
        if is_last {
            return &tokens[index + 1..];
        }
    }
    &[]
}
