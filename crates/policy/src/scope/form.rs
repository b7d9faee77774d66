//! Parses queries and URL-encoded forms.

use url::form_urlencoded;

/// A body with more fields than this is not read. Servers drop the fields beyond their own limits,
/// which start here.
pub(super) const MAX_FIELDS: usize = 1000;

/// A field of a form or of a query.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FormField {
    /// The field's name, decoded.
    pub name: String,
    /// The field's value, decoded. That of a file is its name and its size.
    pub value: String,
    /// Whether every server sees this field. Only some split a form at semicolons, or read a file as a
    /// field.
    pub is_certain: bool,
}

/// Parses a query or a URL-encoded form. It stops just past the limit of fields.
pub(super) fn parse_form(bytes: &[u8]) -> Vec<FormField> {
    let fields = |bytes, is_certain| {
        form_urlencoded::parse(bytes).map(move |(name, value)| FormField {
            name: name.into(),
            value: value.into(),
            is_certain,
        })
    };
    let pairs = bytes.split(|byte| *byte == b'&').filter(|pair| pair.contains(&b';'));
    let pieces = pairs.flat_map(|pair| pair.split(|byte| *byte == b';'));
    let uncertain = pieces.flat_map(|piece| fields(piece, false));
    fields(bytes, true).chain(uncertain).take(MAX_FIELDS + 1).collect()
}
