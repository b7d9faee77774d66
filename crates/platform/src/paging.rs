//! Turns rows of the store into pages of a list.

use glovebox_api::{Error, Page, check_range};

const DEFAULT_LIMIT: u32 = 100;
const MAX_LIMIT: u32 = 1000;

/// Checks the `limit` of a query, or returns its default.
pub fn limit(asked: Option<u32>) -> Result<u32, Error> {
    check_range("limit", asked.unwrap_or(DEFAULT_LIMIT), 1..=MAX_LIMIT)
}

/// Reads the `cursor` of a query as the position of a row.
pub fn cursor(text: Option<String>) -> Result<Option<i64>, Error> {
    let invalid = |_| Error::Invalid("cursor must be the next_cursor of an earlier answer".into());
    text.map(|text| text.parse().map_err(invalid)).transpose()
}

/// Makes a page. `rows` has one row more than `limit` if there is a next page.
pub fn page<Row, Item>(
    mut rows: Vec<Row>,
    limit: u32,
    position: impl Fn(&Row) -> i64,
    convert: impl Fn(Row) -> Result<Item, Error>,
) -> Result<Page<Item>, Error> {
    let has_more = rows.len() > limit as usize;
    rows.truncate(limit as usize);
    let next_cursor = rows.last().filter(|_| has_more).map(|row| position(row).to_string());
    Ok(Page { items: rows.into_iter().map(convert).collect::<Result<_, _>>()?, next_cursor })
}
