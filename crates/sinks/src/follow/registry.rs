//! The sinks to which a ledger directory has been delivered.

use std::{
    fs,
    io::{self, BufRead, BufReader, Read, Write},
    path::{Path, PathBuf},
};

use decision_ledger::{
    Error, Result, Snapshot, StoredStream,
    format::{
        ErasureReason, Kind, Timestamp,
        line::{Line, MAX_LINE_BYTES},
    },
    upkeep::Plan,
};
use decision_ledger_services::Failure;
use serde::{Deserialize, Serialize};

use super::cursor::Cursor;
use crate::{Destination, Location, at, create_private_directory};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Registered {
    /// Its URL, without secrets.
    pub name: String,
    pub with_content: bool,
    pub id: String,
    since: Timestamp,
}

fn directory(ledger: &Path) -> PathBuf {
    ledger.join(".sinks")
}

impl Registered {
    /// It is on disk before anything is sent, so that no copy goes unlisted.
    pub(super) fn add(ledger: &Path, destination: &Destination) -> Result<Self, Failure> {
        let (directory, id) = (directory(ledger), destination.id());
        let path = directory.join(&id);
        if let Ok(known) = Self::read(&path) {
            return Ok(known);
        }
        let (name, with_content) = (destination.to_string(), destination.with_content);
        let registered = Self { name, with_content, id, since: Timestamp::now() };
        create_private_directory(&directory)?;
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(&directory)?;
            writeln!(file, "{}", serde_json::to_string(&registered)?)?;
            file.persist(&path)?.sync_all()?;
            [&directory, ledger].into_iter().try_for_each(|directory| fs::File::open(directory)?.sync_all())
        };
        write().map(|()| registered).map_err(at(&path))
    }

    fn read(path: &Path) -> io::Result<Self> {
        let id = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok(Self { id, ..serde_json::from_slice(&fs::read(path)?)? })
    }

    pub fn all(ledger: &Path) -> Result<Vec<Self>> {
        let directory = directory(ledger);
        let read = || -> io::Result<Vec<_>> {
            let mut paths = fs::read_dir(&directory)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
            paths.retain(|path| !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b"."));
            paths.sort();
            paths.iter().map(|path| Self::read(path)).collect()
        };
        match read() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            all => all.map_err(|error| Error::Storage(format!("cannot read {}: {error}", directory.display()))),
        }
    }

    /// From then on, `erase` and `prune` take no account of the sink. Its cursors stay.
    pub fn forget(&self, ledger: &Path) -> Result<()> {
        let path = directory(ledger).join(&self.id);
        fs::remove_file(&path).map_err(|error| Error::Storage(format!("cannot delete {}: {error}", path.display())))
    }

    /// How to reach it without credentials. Whoever can write the ledger can write its name, so it is given none.
    pub fn destination(&self) -> Option<Destination> {
        let destination = Location::parse(&self.name).ok()?.into_sink().ok()?;
        destination.without_secrets().filter(|destination| destination.id() == self.id)
    }

    /// Whether the sink is to get this stream.
    ///
    /// A sink has a retention period of its own. It had its entries whole before they were pruned here, so it is not
    /// told of that. One that was added afterwards gets only what is left, and needs the permit.
    pub(super) fn is_owed(&self, stream: &StoredStream) -> bool {
        let is_later_prune = || -> Option<bool> {
            let file = fs::File::open(&stream.segments.first()?.path).ok()?;
            let first = BufReader::new(file.take(MAX_LINE_BYTES as u64)).split(b'\n').next()?.ok()?;
            let entry = Line::split(&first).ok()?.entry().ok()?;
            let is_retention = entry.erasure.is_some_and(|erasure| erasure.reason == ErasureReason::Retention);
            Some((entry.kind == Kind::Prune || is_retention) && entry.timestamp? > self.since)
        };
        // An upkeep stream that is still empty does not show yet what it is for.
        !stream.is_upkeep() || stream.checkpoint_size() > 0 && is_later_prune() != Some(true)
    }

    /// How many streams would lose something by `plan` that this sink does not have yet.
    pub fn streams_lost_by(&self, plan: &Plan, snapshot: &Snapshot) -> u64 {
        let mut touched = std::collections::HashMap::<&str, u64>::new();
        let blanked = plan.blank.iter().filter_map(|(stream, runs)| Some((stream, runs.iter().next_back()? + 1)));
        for (stream, size) in blanked.chain(plan.remove.iter().map(|(_, prune)| (&prune.stream, prune.size))) {
            let largest = touched.entry(stream).or_default();
            *largest = size.max(*largest);
        }
        let loses = |stream: &&StoredStream| {
            touched.get(stream.name.as_str()).is_some_and(|&size| {
                let cursor = Cursor::peek(&stream.directory, &self.id);
                let lacks_checkpoint = cursor.signed < Some(size.min(stream.checkpoint_size()));
                cursor.next < size
                    || lacks_checkpoint
                    || cursor.refused.seqs.iter().next().is_some_and(|seq| seq < size)
            })
        };
        snapshot.streams.iter().filter(loses).count() as u64
    }
}
