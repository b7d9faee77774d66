//! Tells a GraphQL query from a mutation.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Match;
use super::body::Body;
use super::fields::could_pass_for;
use super::form::{FormField, MAX_FIELDS};
use super::json::Json;
use super::reading::Reading;

const UNREADABLE: &str = "its GraphQL document cannot be read";
const STORED: &str = "it names a GraphQL operation that only the server knows";

/// These fields make a server run a stored or a wrapped operation, instead of the one in `query`.
const INDIRECT_FIELDS: [&str; 6] =
    ["id", "documentId", "docId", "queryId", "operationId", "operations"];

/// The kind of a GraphQL operation.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[schema(as = GraphQlOperation)]
pub enum Operation {
    /// The operation only reads.
    Query,
    /// The operation changes something.
    Mutation,
    /// The operation waits for events.
    Subscription,
}

/// A request matches if every operation in it, or in its batch, is of the `wanted` kind.
pub(super) fn matches(reading: &Reading, wanted: Operation) -> Match {
    match operations_of(reading) {
        Err(why) => Match::Maybe(why),
        Ok(all) if !all.contains(&wanted) => Match::No,
        Ok(all) if all.iter().all(|kind| *kind == wanted) => Match::Yes,
        Ok(_) => Match::Maybe("it has GraphQL operations of different kinds"),
    }
}

/// Returns the kind that every operation of a request is, if there is one.
pub(super) fn kind_of(reading: &Reading) -> Option<Operation> {
    let all = operations_of(reading).ok()?;
    all.first().copied().filter(|first| all.iter().all(|kind| kind == first))
}

fn operations_of(reading: &Reading) -> Result<Vec<Operation>, &'static str> {
    if reading.query.len() > MAX_FIELDS {
        return Err(UNREADABLE);
    }
    let mut documents = documents_in_form(&reading.query)?;
    match reading.body.ok_or(UNREADABLE)? {
        Body::Empty => {}
        Body::Form(fields) => documents.extend(documents_in_form(fields)?),
        Body::Json(json) => documents.extend(documents_in_json(json)?),
        Body::GraphQl(document) => documents.push(document),
        Body::Unreadable { why, .. } => return Err(why),
    }
    let mut operations = Vec::new();
    for document in documents {
        operations.extend(operations_in(document).ok_or(UNREADABLE)?);
    }
    Ok(operations)
}

fn is_indirect(name: &str) -> bool {
    INDIRECT_FIELDS.iter().any(|indirect| could_pass_for(name, indirect))
}

fn documents_in_form(fields: &[FormField]) -> Result<Vec<&str>, &'static str> {
    let is_stored =
        |field: &FormField| is_indirect(&field.name) || could_pass_for(&field.name, "extensions");
    if fields.iter().any(is_stored) {
        return Err(STORED);
    }
    let documents = fields.iter().filter(|field| could_pass_for(&field.name, "query"));
    Ok(documents.map(|field| field.value.as_str()).collect())
}

fn documents_in_json(json: &Json) -> Result<Vec<&str>, &'static str> {
    let is_persisted = |(name, _): &(String, Json)| could_pass_for(name, "persistedQuery");
    let mut documents = Vec::new();
    for request in json.items() {
        let earlier = documents.len();
        for (name, value) in request.entries() {
            let has_hash = could_pass_for(name, "extensions")
                && (value.as_str().is_some() || value.entries().iter().any(is_persisted));
            if has_hash || is_indirect(name) {
                return Err(STORED);
            }
            if could_pass_for(name, "query") {
                documents.push(value.as_str().ok_or(UNREADABLE)?);
            }
        }
        if documents.len() == earlier {
            return Err(STORED);
        }
    }
    Ok(documents)
}

/// Returns the kind of each operation in a document. It gives up on whatever parsers disagree over.
fn operations_in(document: &str) -> Option<Vec<Operation>> {
    let is_odd = |c: char| {
        (c.is_control() && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{2028}' | '\u{2029}')
    };
    // Older parsers read a block string as three strings, and not all end a comment at a lone CR.
    let has_lone_return = document.replace("\r\n", "").contains('\r');
    if document.contains(is_odd) || document.contains("\"\"\"") || has_lone_return {
        return None;
    }
    let mut operations = Vec::new();
    let mut closers = Vec::new();
    let mut is_in_definition = false;
    let mut rest = document;
    while let Some(first) = rest.chars().next() {
        let token;
        (token, rest) = rest.split_at(token_length(rest, first)?);
        match first {
            '#' | ',' | ' ' | '\t' | '\r' | '\n' | '\u{feff}' => continue,
            _ if is_in_definition => {}
            _ => match token {
                "{" | "query" => operations.push(Operation::Query),
                "mutation" => operations.push(Operation::Mutation),
                "subscription" => operations.push(Operation::Subscription),
                "fragment" => {}
                _ => return None,
            },
        }
        is_in_definition = true;
        match first {
            '{' => closers.push('}'),
            '(' => closers.push(')'),
            '[' => closers.push(']'),
            '}' | ')' | ']' if closers.pop() != Some(first) => return None,
            '}' => is_in_definition = !closers.is_empty(),
            _ => {}
        }
    }
    (!is_in_definition && !operations.is_empty()).then_some(operations)
}

/// Returns the length of the comment, string, name or single character that `text` begins with.
fn token_length(text: &str, first: char) -> Option<usize> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    match first {
        '#' => Some(text.find('\n').unwrap_or(text.len())),
        '"' => {
            let mut is_escaped = false;
            let is_end = |(_, c): &(usize, char)| {
                let ends = *c == '\n' || (*c == '"' && !is_escaped);
                is_escaped = *c == '\\' && !is_escaped;
                ends
            };
            let (end, last) = text.char_indices().skip(1).find(is_end)?;
            (last == '"').then_some(end + 1)
        }
        _ if is_in_name(first) => Some(text.find(|c| !is_in_name(c)).unwrap_or(text.len())),
        _ => Some(first.len_utf8()),
    }
}
