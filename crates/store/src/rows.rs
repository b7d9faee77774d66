//! Reads a row of either database as a struct.
//!
//! sqlx has a derive macro for this. Using any of its macros makes Cargo compile sqlx, SQLite and AWS-LC
//! a second time, for the build host, which adds minutes to every first build.

/// Implements `FromRow` for a struct. A field is read from the column of its name, or from the one named
/// after `=`. With `as`, it is converted from the column's type.
macro_rules! from_row {
    ($type:ident $fields:tt) => {
        from_row!(@for sqlx::sqlite::SqliteRow, $type $fields);
        from_row!(@for sqlx::postgres::PgRow, $type $fields);
    };
    (@for $row:ty, $type:ident { $($field:ident $(= $column:literal)? $(as $stored:ty)?),* $(,)? }) => {
        impl sqlx::FromRow<'_, $row> for $type {
            fn from_row(row: &$row) -> sqlx::Result<Self> {
                Ok(Self { $($field: {
                    // The name after `=` comes first, if there is one.
                    let column = [$($column,)? stringify!($field)][0];
                    let value $(: $stored)? = sqlx::Row::try_get(row, column)?;
                    $(let value = <$stored>::try_into(value).map_err(sqlx::Error::decode)?;)?
                    value
                },)* })
            }
        }
    };
}
pub(crate) use from_row;
