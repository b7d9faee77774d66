//! Compares the fields of a query, a form or a JSON body with the values that a rule requires.
//!
//! Frameworks merge the query with the body, fold the case of names, and differ over a name that is
//! repeated. So a field is certain to have a value only if all that could pass for it has that value.

use std::fmt;

use serde_json::Value;

use super::Match;
use super::body::{self, Body};
use super::form::{FormField, MAX_FIELDS};
use super::json::Json;
use super::reading::Reading;

const CONFLICT: &str = "a field is repeated, or could be taken from another part of the request";

/// The part of a request that a field is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Query,
    Form,
    Json,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Query => "query",
            Self::Form => "form",
            Self::Json => "json",
        })
    }
}

/// Counts what has been found under a field's name.
#[derive(Default)]
struct Findings {
    /// The field itself has a permitted value.
    is_met: bool,
    /// Something that could pass for the field has a permitted value.
    may_be_met: bool,
    /// Something that could pass for the field has another value.
    may_be_unmet: bool,
}

impl Findings {
    fn add(&mut self, is_the_field: bool, is_permitted: bool) {
        self.is_met |= is_the_field && is_permitted;
        self.may_be_met |= is_permitted;
        self.may_be_unmet |= !is_permitted;
    }
}

/// Checks what a rule requires of one field.
pub fn check(wanted: &Value) -> Result<(), &'static str> {
    let is_scalar = |value: &Value| !value.is_array() && !value.is_object();
    match !permitted(wanted).is_empty() && permitted(wanted).iter().all(is_scalar) {
        true => Ok(()),
        false => Err("give a text, a number or a boolean, or a list of those"),
    }
}

pub(super) fn matches(reading: &Reading, place: Place, name: &str, wanted: &Value) -> Match {
    if reading.query.len() > MAX_FIELDS {
        return Match::Maybe("its query has over 1,000 fields");
    }
    let wanted = permitted(wanted);
    let mut findings = Findings::default();
    let mut search_form = |fields: &[FormField], own_place: Place| {
        for field in fields.iter().filter(|field| could_pass_for(&field.name, name)) {
            let is_the_field = own_place == place && field.is_certain && field.name == name;
            findings.add(is_the_field, wanted.iter().any(|value| as_text(value) == field.value));
        }
    };
    search_form(&reading.query, Place::Query);
    match reading.body {
        Some(Body::Form(fields)) => search_form(fields, Place::Form),
        Some(Body::Json(json)) => {
            JsonSearch { wanted, findings: &mut findings }.within(json, name, place == Place::Json);
        }
        Some(Body::Empty | Body::GraphQl(_)) => {}
        _ if place == Place::Query && !body::may_have_fields(reading.request) => {}
        Some(Body::Unreadable { why, .. }) => return Match::Maybe(why),
        None => return Match::Maybe("its body has not been read"),
    }
    match findings {
        Findings { is_met: true, may_be_unmet: false, .. } => Match::Yes,
        Findings { may_be_met: false, .. } => Match::No,
        _ => Match::Maybe(CONFLICT),
    }
}

struct JsonSearch<'a> {
    wanted: &'a [Value],
    findings: &'a mut Findings,
}

impl JsonSearch<'_> {
    /// Looks for a dotted name. Each item of a list counts as a value of the list's field.
    fn within(&mut self, outer: &Json, name: &str, is_exact: bool) {
        let objects = outer.items();
        for object in objects {
            let mut has_field = false;
            for (key, value) in object.entries() {
                if could_pass_for(key, name) {
                    has_field = true;
                    self.compare(value, is_exact && key == name);
                } else if let Some((first, rest)) = name.split_once('.')
                    && could_pass_for(key, first)
                {
                    has_field = true;
                    self.within(value, rest, is_exact && key == first);
                }
            }
            // This object may replace another of the same name, or be acted on beside it.
            self.findings.may_be_unmet |= !has_field && is_exact;
        }
    }

    fn compare(&mut self, found: &Json, is_exact: bool) {
        self.findings.may_be_unmet |= found.items().is_empty();
        for item in found.items() {
            let is_permitted = |wanted: &Value| match item {
                Json::Scalar(value) => as_text(value) == as_text(wanted),
                _ => false,
            };
            self.findings.add(is_exact, self.wanted.iter().any(is_permitted));
        }
    }
}

fn permitted(wanted: &Value) -> &[Value] {
    wanted.as_array().map_or(std::slice::from_ref(wanted), Vec::as_slice)
}

/// Writes a value as a form would have it, so that `10`, `10.0` and `"10"` are equal.
fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        _ => value.to_string(),
    }
}

/// Returns whether some server would read a field called `sent` as the field `name`, or into it.
pub(super) fn could_pass_for(sent: &str, name: &str) -> bool {
    let before = |end: char| sent.split(end).next().unwrap_or_default();
    [sent, before('['), before('\0')].iter().any(|spelling| letters(spelling).eq(letters(name)))
}

/// Upper case is the wider folding: `ſ` and `s` are both `S`.
fn letters(name: &str) -> impl Iterator<Item = char> {
    let alphanumeric = name.chars().filter(|c| c.is_alphanumeric());
    alphanumeric.flat_map(char::to_lowercase).flat_map(char::to_uppercase)
}
