//! The tables. Format 2 only adds some, so every record of format 1 stays byte for byte as it was.

use std::fmt;

use anyhow::{Context, Result, ensure};
use observer_core::record::FORMAT;
use rusqlite::{Connection, TransactionBehavior};

/// "obsv"
const APPLICATION_ID: u32 = 0x6f62_7376;
const FORMAT_1: &str = "
    CREATE TABLE sessions (
        number   INTEGER PRIMARY KEY AUTOINCREMENT,
        id       TEXT NOT NULL UNIQUE,
        user     INTEGER NOT NULL,
        recorder TEXT NOT NULL,
        summary  TEXT NOT NULL,
        records  INTEGER NOT NULL DEFAULT 0,
        head     BLOB NOT NULL,
        seal     BLOB NOT NULL,
        key      BLOB
    );
    CREATE TABLE batches (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        first   INTEGER NOT NULL,
        checks  BLOB NOT NULL,
        body    BLOB NOT NULL,
        UNIQUE (session, first)
    );";
const FORMAT_2: &str = "
    CREATE TABLE indexed_sessions (
        session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        format  INTEGER NOT NULL
    );
    CREATE TABLE bulk_batches (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        first   INTEGER NOT NULL,
        PRIMARY KEY (session, first)
    ) WITHOUT ROWID;
    CREATE TABLE findings (
        session  INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        number   INTEGER NOT NULL,
        time     INTEGER NOT NULL,
        severity TEXT NOT NULL,
        reason   TEXT NOT NULL,
        call     INTEGER,
        count    INTEGER NOT NULL,
        sentence TEXT NOT NULL,
        project  BLOB NOT NULL,
        state    TEXT NOT NULL,
        details  TEXT NOT NULL,
        PRIMARY KEY (session, number)
    ) WITHOUT ROWID;
    CREATE INDEX findings_by_time ON findings (time);
    CREATE TABLE changes (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        folder  BLOB NOT NULL,
        first   INTEGER NOT NULL,
        last    INTEGER NOT NULL,
        count   INTEGER NOT NULL,
        names   TEXT NOT NULL,
        time    INTEGER NOT NULL,
        whole   INTEGER NOT NULL,
        noise   INTEGER NOT NULL
    );
    CREATE INDEX changes_by_folder ON changes (folder);
    CREATE INDEX changes_by_session ON changes (session, noise);
    CREATE TABLE calls (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        number  INTEGER NOT NULL,
        details TEXT NOT NULL,
        PRIMARY KEY (session, number)
    ) WITHOUT ROWID;
    CREATE TABLE refusals (
        user         INTEGER NOT NULL,
        conversation TEXT NOT NULL,
        session      INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        calls        TEXT NOT NULL,
        PRIMARY KEY (user, conversation)
    );
    CREATE INDEX refusals_by_session ON refusals (session);
    CREATE TABLE checkpoints (
        session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        after   INTEGER NOT NULL,
        body    BLOB NOT NULL
    );
    CREATE TABLE recorders (
        recorder TEXT PRIMARY KEY,
        next_id  TEXT NOT NULL,
        time     INTEGER NOT NULL
    ) WITHOUT ROWID;
CREATE TABLE watches (
    began INTEGER PRIMARY KEY,
    seen  INTEGER NOT NULL
);";

#[derive(Debug)]
pub struct Foreign;

impl fmt::Display for Foreign {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("its database is some other program's")
    }
}

/// Damage that SQLite has no error for.
#[derive(Debug)]
pub struct Damaged(pub String);

impl fmt::Display for Damaged {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

pub fn pragma(database: &Connection, name: &str) -> Result<u32> {
    Ok(database.pragma_query_value(None, name, |row| row.get(0))?)
}

fn format_of(database: &Connection) -> Result<u32> {
    let number = |name| database.pragma_query_value(None, name, |row| row.get::<_, i64>(0));
    ensure!(number("application_id")? == i64::from(APPLICATION_ID), Foreign);
    let format = u32::try_from(number("user_version")?).ok().filter(|format| *format > 0);
    let format = format.with_context(|| Damaged("its header names no format".into()))?;
    ensure!(
        format <= FORMAT,
        "it has format {format}, and this observer reads up to {FORMAT}: upgrade it"
    );
    Ok(format)
}

fn columns(database: &Connection) -> Result<Vec<Vec<u8>>> {
    let mut query = database.prepare(
        "SELECT CAST(own.name || '.' || info.name AS BLOB)
         FROM main.sqlite_schema own, pragma_table_info(own.name, 'main') info WHERE own.type = 'table'",
    )?;
    Ok(query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Returns the format, if the database has every column of it.
pub fn check_tables(database: &Connection) -> Result<u32> {
    let (format, model) = (format_of(database)?, Connection::open_in_memory()?);
    for (_, tables) in (0..format).zip([FORMAT_1, FORMAT_2]) {
        model.execute_batch(tables)?;
    }
    let found = columns(database)?;
    for column in columns(&model)? {
        let name = String::from_utf8_lossy(&column);
        ensure!(found.contains(&column), Damaged(format!("it has no column {name}")));
    }
    Ok(format)
}

/// Makes the tables that are missing, all or none.
pub fn bring_up_to_date(database: &mut Connection) -> Result<()> {
    if pragma(database, "schema_version")? == 0 {
        database.pragma_update(None, "auto_vacuum", "incremental")?;
    } else if format_of(database).is_ok_and(|format| format == FORMAT) {
        return Ok(());
    }
    let setup = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
    if setup.query_row("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
        setup.execute_batch(FORMAT_1)?;
        setup.pragma_update(None, "application_id", APPLICATION_ID)?;
        setup.pragma_update(None, "user_version", 1)?;
    }
    if format_of(&setup)? < FORMAT {
        setup.execute_batch(FORMAT_2)?;
        setup.pragma_update(None, "user_version", FORMAT)?;
    }
    Ok(setup.commit()?)
}

/// A reader leaves an older store as it is, and sees empty tables where that has none.
pub fn make_readable(database: &Connection) -> Result<()> {
    if format_of(database)? < FORMAT {
        database.pragma_update(None, "temp_store", "memory")?;
        let tables = FORMAT_2.replace("CREATE TABLE", "CREATE TEMP TABLE");
        database.execute_batch(&tables.replace("REFERENCES sessions ON DELETE CASCADE", ""))?;
    }
    Ok(())
}
