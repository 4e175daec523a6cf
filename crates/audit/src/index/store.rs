//! The index's file in the reader's own cache. Whatever goes wrong with it only makes a look-up find nothing.

use std::{
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
    time::Duration,
};

use decision_ledger::{create_private_directories, format::Hash};
use decision_ledger_calls::keys::{GroupId, Seed, use_seed};
use etcetera::BaseStrategy;
use rusqlite::{Connection, ErrorCode, OptionalExtension, params};

/// Whatever an index holds must be made anew when this changes, so raise its number with any change of their meaning.
const LAYOUT: &str = concat!("5 ", env!("CARGO_PKG_VERSION"));
/// No journal is left beside the file, and what is deleted is overwritten. A crash may damage it, which costs only time.
const SET_UP: &str = "PRAGMA page_size = 16384; PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS segments (name INTEGER PRIMARY KEY, reading INTEGER, bytes BLOB);
    CREATE TABLE IF NOT EXISTS parts (reading INTEGER, part INTEGER, bytes BLOB, PRIMARY KEY (reading, part));";
const WAIT_FOR_OTHER_READERS: Duration = Duration::from_secs(2);
/// An index that nothing has been added to for so long is deleted, since its ledger may be gone.
const KEPT_FOR: Duration = Duration::from_hours(30 * 24);

/// A keyed hash of a segment's file and range.
pub(super) type Name = i64;

/// One segment's rows.
pub(super) struct Record {
    pub(super) name: Name,
    /// Tells this reading of the segment from any other, so that the parts of two are never mixed.
    pub(super) reading: i64,
    pub(super) head: Vec<u8>,
    pub(super) parts: Vec<(u32, Vec<u8>)>,
}

impl Record {
    /// It leaves the parts of this reading as they are.
    pub(super) fn of_head(name: Name, reading: i64, head: Vec<u8>) -> Self {
        Self { name, reading, head, parts: Vec::new() }
    }
}

pub(super) struct Store {
    connection: Connection,
    path: PathBuf,
}

impl Store {
    /// `None` where there is no cache that this user alone may write.
    pub(super) fn open(ledger: &Path) -> Option<Self> {
        let directory = directory()?;
        create_private_directories(&directory).ok()?;
        let found = fs::metadata(&directory).ok()?;
        if found.uid() != rustix::process::geteuid().as_raw() || found.mode() & 0o022 != 0 {
            return None;
        }
        let name = format!("{}-{:016x}", name_of(ledger)?, GroupId::of_pair(shared_seed(&directory)[0], 0).hash());
        let path = directory.join(name);
        if !path.exists() {
            remove_indexes(&directory, |file| {
                file.metadata().ok()?.modified().ok()?.elapsed().ok()?.checked_sub(KEPT_FOR)
            });
        }
        let connection = connect(&path).or_else(|| fs::remove_file(&path).ok().and_then(|()| connect(&path)))?;
        Some(Self { connection, path })
    }

    /// The name of each segment that it has, with its head unless that is damaged.
    pub(super) fn heads(&self) -> Vec<(Name, Option<Vec<u8>>)> {
        let read = || -> rusqlite::Result<Vec<_>> {
            let mut query = self.connection.prepare("SELECT name, bytes FROM segments")?;
            let rows = query.query_map([], |row| Ok((row.get::<_, Name>(0)?, row.get(1)?)))?;
            rows.map(|row| row.map(|(name, bytes)| (name, unsealed(&name.to_le_bytes(), bytes)))).collect()
        };
        self.or_discard(read()).unwrap_or_default()
    }

    pub(super) fn part(&self, reading: i64, part: u32) -> Option<Vec<u8>> {
        let read = || {
            let mut query = self.connection.prepare_cached("SELECT bytes FROM parts WHERE reading = ? AND part = ?")?;
            query.query_row(params![reading, part], |row| row.get(0)).optional()
        };
        let bytes = self.or_discard(read())?.and_then(|bytes| unsealed(&name_of_part(reading, part), bytes));
        if bytes.is_none() {
            // The next read then makes the segment's rows anew.
            self.or_discard(self.connection.execute("DELETE FROM segments WHERE reading = ?", [reading]));
            self.or_discard(self.connection.execute("DELETE FROM parts WHERE reading = ?", [reading]));
        }
        bytes
    }

    /// Deletes the rows of the segments that are named, and puts the records in the place of any that theirs had.
    pub(super) fn change(&mut self, stale: &[Name], records: Vec<Record>) {
        let change = || {
            let transaction = self.connection.transaction_with_behavior(rusqlite::TransactionBehavior::Immediate)?;
            let run =
                |statement, values: &[&dyn rusqlite::ToSql]| transaction.prepare_cached(statement)?.execute(values);
            let delete_parts = "DELETE FROM parts WHERE reading = (SELECT reading FROM segments WHERE name = ?)";
            for name in stale {
                run(delete_parts, &[name])?;
                run("DELETE FROM segments WHERE name = ?", &[name])?;
            }
            for Record { name, reading, head, parts } in records {
                let head = sealed(&name.to_le_bytes(), head);
                if parts.is_empty() {
                    run("UPDATE segments SET bytes = ? WHERE name = ? AND reading = ?", params![head, name, reading])?;
                    continue;
                }
                run(delete_parts, &[&name])?;
                run("REPLACE INTO segments VALUES (?, ?, ?)", params![name, reading, head])?;
                for (part, bytes) in parts {
                    let bytes = sealed(&name_of_part(reading, part), bytes);
                    run("INSERT INTO parts VALUES (?, ?, ?)", params![reading, part, bytes])?;
                }
            }
            transaction.commit()
        };
        let changed = change();
        self.or_discard(changed);
    }

    /// A file that fails for any reason but another reader's lock is deleted.
    fn or_discard<T>(&self, result: rusqlite::Result<T>) -> Option<T> {
        if result.as_ref().is_err_and(|error| error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy)) {
            let _ = fs::remove_file(&self.path);
        }
        result.ok()
    }
}

/// Deletes this user's indexes of a ledger.
pub fn forget(ledger: &Path) {
    if let Some((directory, name)) = directory().zip(name_of(ledger)) {
        remove_indexes(&directory, |file| file.file_name().to_str()?.starts_with(&name).then_some(()));
    }
}

fn remove_indexes<T>(directory: &Path, pick: impl Fn(&fs::DirEntry) -> Option<T>) {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    files
        .filter(|file| file.file_name() != "seed" && pick(file).is_some())
        .for_each(|file| _ = fs::remove_file(file.path()));
}

fn directory() -> Option<PathBuf> {
    Some(etcetera::choose_base_strategy().ok()?.cache_dir().join("agent-decision-ledger"))
}

fn name_of(ledger: &Path) -> Option<String> {
    Some(Hash::of(&[ledger.canonicalize().ok()?.as_os_str().as_bytes()]).to_string()[..32].into())
}

/// An index holds ids as keys, which a later process can use only under the same seed.
fn shared_seed(directory: &Path) -> Seed {
    let path = directory.join("seed");
    let stored = fs::read(&path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let seed = use_seed(stored);
    if stored.is_none() {
        let file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path);
        let _ = file.map(|file| serde_json::to_writer(file, &seed));
    }
    seed
}

fn connect(path: &Path) -> Option<Connection> {
    fs::File::options().append(true).create(true).mode(0o600).open(path).ok()?;
    let connection = Connection::open(path).ok()?;
    connection.busy_timeout(WAIT_FOR_OTHER_READERS).ok()?;
    connection.execute_batch(SET_UP).ok()?;
    Some(connection)
}

fn name_of_part(reading: i64, part: u32) -> Vec<u8> {
    [&reading.to_le_bytes()[..], &part.to_le_bytes()].concat()
}

/// SQLite does not notice a changed byte, so each value ends with a keyed sum of itself and of its name.
fn sum(name: &[u8], bytes: &[u8]) -> [u8; 8] {
    let scope = GroupId::of_bytes(GroupId::of_text(LAYOUT).hash(), name).hash();
    GroupId::of_bytes(scope, bytes).hash().to_le_bytes()
}

fn sealed(name: &[u8], mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(sum(name, &bytes));
    bytes
}

fn unsealed(name: &[u8], mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    let (value, stated) = bytes.split_last_chunk()?;
    let length = (sum(name, value) == *stated).then_some(value.len())?;
    bytes.truncate(length);
    Some(bytes)
}
