//! The tables. Format 2 only adds some, so every record of format 1 stays byte for byte as it was.

use anyhow::{Result, ensure};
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
        PRIMARY KEY (session, number)
    ) WITHOUT ROWID;
    CREATE INDEX findings_by_time ON findings (time);
    CREATE TABLE changes (
        session INTEGER NOT NULL REFERENCES sessions ON DELETE CASCADE,
        folder  BLOB NOT NULL,
        first   INTEGER NOT NULL,
        last    INTEGER NOT NULL,
        count   INTEGER NOT NULL,
        names   TEXT NOT NULL
    );
    CREATE INDEX changes_by_folder ON changes (folder);
    CREATE INDEX changes_by_session ON changes (session);
    CREATE TABLE checkpoints (
        session INTEGER PRIMARY KEY REFERENCES sessions ON DELETE CASCADE,
        after   INTEGER NOT NULL,
        body    BLOB NOT NULL
    );";

pub fn pragma(database: &Connection, name: &str) -> Result<u32> {
    Ok(database.pragma_query_value(None, name, |row| row.get(0))?)
}

fn format_of(database: &Connection) -> Result<u32> {
    let is_ours = pragma(database, "application_id")? == APPLICATION_ID;
    ensure!(is_ours, "its database is some other program's");
    let format = pragma(database, "user_version")?;
    ensure!(
        format <= FORMAT,
        "it has format {format}, and this observer reads up to {FORMAT}: upgrade it"
    );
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
