//! The migrations of each database, which are embedded in the executable.

use include_dir::{Dir, File, include_dir};
use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

pub(crate) fn sqlite() -> Migrator {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/migrations/sqlite");
    migrator(&FOLDER)
}

pub(crate) fn postgres() -> Migrator {
    static FOLDER: Dir = include_dir!("$CARGO_MANIFEST_DIR/migrations/postgres");
    migrator(&FOLDER)
}

fn migrator(folder: &'static Dir) -> Migrator {
    let read = |file| migration(file).expect("a migration is UTF-8, and is named VERSION_NAME.sql");
    let scripts = folder.files().filter(|file| file.path().extension().is_some_and(|e| e == "sql"));
    Migrator::with_migrations(scripts.map(read).collect())
}

fn migration(file: &'static File) -> Option<Migration> {
    let (version, name) = file.path().to_str()?.strip_suffix(".sql")?.split_once('_')?;
    let description = name.replace('_', " ").into();
    let sql = file.contents_utf8()?.into_sql_str();
    Some(Migration::new(version.parse().ok()?, description, MigrationType::Simple, sql, false))
}
