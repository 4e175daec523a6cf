//! What a watch keeps from one run to the next. It holds checkpoints, places and notifications, and no content.

use std::{
    collections::BTreeMap,
    fs::File,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use decision_ledger::{Error, Result, create_private_directories};
use rusqlite::{Connection, ErrorCode, Params, params};
use serde::{Serialize, de::DeserializeOwned};

/// The lock is held for as long as the process lives, so that two watches never share a memory.
const SET_UP: &str = "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    BEGIN EXCLUSIVE;
    CREATE TABLE IF NOT EXISTS kept (shelf TEXT, name TEXT, json TEXT, PRIMARY KEY (shelf, name)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS told (alert TEXT PRIMARY KEY, finding TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS unposted (number INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT);
    COMMIT;";
/// The watch before this one may still be ending.
const WAIT_FOR_LOCK: Duration = Duration::from_secs(2);

pub(crate) struct Memory {
    connection: Connection,
    path: PathBuf,
}

/// A notification that the hook has not taken yet.
pub(crate) struct Unposted {
    pub(crate) number: i64,
    pub(crate) text: String,
}

fn failure(path: &Path, error: rusqlite::Error) -> Error {
    let path = path.display();
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => {
            Error::Usage(format!("another watch of this ledger is running, with {path}; give this one its own --state"))
        }
        Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => Error::Storage(format!(
            "{path} is damaged: {error}; delete it, and the watch forgets its checkpoints and tells every finding again"
        )),
        _ => Error::Storage(format!("cannot use {path}: {error}")),
    }
}

impl Memory {
    pub(crate) fn open(directory: &Path, name: &str) -> Result<Self> {
        let path = directory.join(name);
        let created = create_private_directories(directory)
            .and_then(|()| File::options().append(true).create(true).mode(0o600).open(&path).map(drop));
        created
            .map_err(|why| Error::Storage(format!("cannot write {}: {why}; give another --state", path.display())))?;
        let connect = || {
            let connection = Connection::open(&path)?;
            connection.busy_timeout(WAIT_FOR_LOCK)?;
            connection.execute_batch(SET_UP)?;
            Ok(connection)
        };
        let connection = connect().map_err(|error| failure(&path, error))?;
        Ok(Self { connection, path })
    }

    fn rows<T>(
        &self,
        query: &str,
        values: impl Params,
        read: impl FnMut(&rusqlite::Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.connection.prepare_cached(query).and_then(|mut query| query.query_map(values, read)?.collect());
        rows.map_err(|error| failure(&self.path, error))
    }

    /// Makes all of the changes, or none.
    fn change(&mut self, change: impl FnOnce(&Connection) -> rusqlite::Result<()>) -> Result<()> {
        let transaction = self.connection.transaction();
        let changed = transaction.and_then(|transaction| change(&transaction).and_then(|()| transaction.commit()));
        changed.map_err(|error| failure(&self.path, error))
    }

    /// All that lies on a shelf, by name.
    pub(crate) fn load<T: DeserializeOwned>(&self, shelf: &str) -> Result<BTreeMap<String, T>> {
        let query = "SELECT name, json FROM kept WHERE shelf = ?";
        let rows = self.rows(query, [shelf], |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
        let parsed = rows.into_iter().map(|(name, json)| Ok((name, serde_json::from_str(&json)?)));
        let loaded = parsed.collect::<serde_json::Result<_>>();
        loaded.map_err(|why| Error::Storage(format!("{} cannot be read: {why}", self.path.display())))
    }

    /// Puts values on a shelf. `None` takes one off.
    pub(crate) fn keep<'a, T: Serialize + 'a>(
        &mut self,
        shelf: &str,
        values: impl IntoIterator<Item = (&'a str, Option<&'a T>)>,
    ) -> Result<()> {
        self.change(|connection| {
            for (name, value) in values {
                match value.map(|value| serde_json::to_string(value).expect("what is kept is plain")) {
                    Some(json) => connection.execute("REPLACE INTO kept VALUES (?, ?, ?)", [shelf, name, &json])?,
                    None => connection.execute("DELETE FROM kept WHERE shelf = ? AND name = ?", [shelf, name])?,
                };
            }
            Ok(())
        })
    }

    pub(crate) fn was_told(&self, alert: &str) -> Result<bool> {
        Ok(!self.rows("SELECT 1 FROM told WHERE alert = ?", [alert], |_| Ok(()))?.is_empty())
    }

    pub(crate) fn note_told(&mut self, alert: &str, finding: &str, notification: &str) -> Result<()> {
        self.change(|connection| {
            connection.execute("INSERT INTO told VALUES (?, ?)", [alert, finding])?;
            connection.execute("INSERT INTO unposted (text) VALUES (?)", [notification]).map(drop)
        })
    }

    /// It then counts as told, under no name.
    pub(crate) fn pass_over(&mut self, alert: &str) -> Result<()> {
        self.change(|connection| connection.execute("INSERT INTO told VALUES (?, '')", [alert]).map(drop))
    }

    /// How many alerts were ever told, by name.
    pub(crate) fn count_told(&self) -> Result<BTreeMap<String, i64>> {
        let query = "SELECT finding, COUNT(*) FROM told GROUP BY finding";
        Ok(self.rows(query, [], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect())
    }

    pub(crate) fn count_unposted(&self) -> Result<i64> {
        Ok(self.rows("SELECT COUNT(*) FROM unposted", [], |row| row.get::<_, i64>(0))?.into_iter().sum())
    }

    /// The newest so many, and the newest first.
    pub(crate) fn unposted(&self, limit: usize) -> Result<Vec<Unposted>> {
        let query = "SELECT number, text FROM unposted ORDER BY number DESC LIMIT ?";
        self.rows(query, params![limit as i64], |row| Ok(Unposted { number: row.get(0)?, text: row.get(1)? }))
    }

    /// One that the hook rejects must not hold up the others.
    pub(crate) fn put_last(&mut self, one: &Unposted) -> Result<()> {
        let update = "UPDATE unposted SET number = (SELECT MAX(number) + 1 FROM unposted) WHERE number = ?";
        self.change(|connection| connection.execute(update, [one.number]).map(drop))
    }

    pub(crate) fn note_posted(&mut self, posted: &[Unposted]) -> Result<()> {
        self.change(|connection| {
            let delete = |one: &Unposted| connection.execute("DELETE FROM unposted WHERE number = ?", [one.number]);
            posted.iter().try_for_each(|one| delete(one).map(drop))
        })
    }
}
