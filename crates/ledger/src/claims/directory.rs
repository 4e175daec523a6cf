//! Claims in a directory: a file of marks for each approval, which is changed only under its lock.
//!
//! ```text
//! ledger/.claims/<first two digits>/<approval or step>
//! ```

use std::{
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use backon::{BlockingRetryable, ConstantBuilder};
use decision_ledger_calls::enforcement::Mark;

use super::store::{ClaimStore, Claims};
use crate::{
    Result,
    error::cannot,
    format::{Hash, Timestamp},
    write::{Owner, create_ledger, sync_directory},
};

const NAME: &str = ".claims";
const LOCK_POLL: Duration = Duration::from_millis(1);
/// How long a prune waits for a worker that holds a list.
const PRUNE_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug)]
pub struct DirectoryClaims {
    ledger: PathBuf,
}

impl DirectoryClaims {
    /// Those of the ledger in this directory, which need not exist yet.
    pub fn of(ledger: &Path) -> Result<Self> {
        Ok(Self { ledger: std::path::absolute(ledger).map_err(cannot("use the directory", ledger))? })
    }

    fn path_of(&self, key: Hash) -> PathBuf {
        let name = key.to_string();
        self.ledger.join(NAME).join(&name[..2]).join(name)
    }

    fn create(&self, path: &Path) -> io::Result<File> {
        let (claims, group) = (self.ledger.join(NAME), path.parent().expect("a list lies in a directory"));
        if !group.exists() {
            create_ledger(&self.ledger)?;
            let owner = Owner::of(&self.ledger);
            owner.create_directory(&claims)?;
            owner.create_directory(group)?;
            sync_directory(&self.ledger)?;
            sync_directory(&claims)?;
        }
        Owner::of(group).open_private(path)
    }

    fn append_under(&self, key: Hash, mark: &Mark, after: Option<&str>, deadline: Instant) -> Result<Vec<Mark>> {
        let path = self.path_of(key);
        let append = || {
            let mut list = List::lock(|| self.create(&path), deadline)?;
            let is_in_turn = after.is_none_or(|after| list.marks.last().is_some_and(|last| last.id == after));
            if is_in_turn && !list.marks.iter().any(|known| known.id == mark.id) {
                list.push(mark, &path)?;
            }
            Ok(std::mem::take(&mut list.marks))
        };
        append().map_err(cannot("write the claims in", &path))
    }
}

impl Claims for DirectoryClaims {
    fn open(&self) -> Box<dyn ClaimStore> {
        Box::new(self.clone())
    }
}

impl ClaimStore for DirectoryClaims {
    fn read(&self, key: Hash, deadline: Instant) -> Result<Vec<Mark>> {
        let path = self.path_of(key);
        let list = List::lock_if_there(&path, deadline).map_err(cannot("read the claims in", &path))?;
        Ok(list.map(|mut list| std::mem::take(&mut list.marks)).unwrap_or_default())
    }

    fn append(&self, mark: &Mark, after: Option<&str>, deadline: Instant) -> Result<Vec<Mark>> {
        if let Some(step) = mark.step {
            self.append_under(step, mark, None, deadline)?;
        }
        self.append_under(mark.approval, mark, after, deadline)
    }

    fn prune(&self, before: Timestamp, removes: bool) -> Result<u64> {
        let claims = self.ledger.join(NAME);
        let mut count = 0;
        for group in paths_in(&claims)? {
            for path in paths_in(&group)? {
                let was_approval = prune_list(&path, before, removes).map_err(cannot("prune the claims in", &path))?;
                count += u64::from(was_approval);
            }
        }
        Ok(count)
    }
}

/// Returns whether the list is old, and is that of an approval and not of a step.
fn prune_list(path: &Path, before: Timestamp, removes: bool) -> io::Result<bool> {
    let Some(list) = List::lock_if_there(path, Instant::now() + PRUNE_PATIENCE)? else { return Ok(false) };
    if list.marks.iter().any(|mark| mark.time >= before) {
        return Ok(false);
    }
    if removes {
        fs::remove_file(path)?;
    }
    Ok(list.marks.first().is_some_and(|mark| path.ends_with(mark.approval.to_string())))
}

/// Only the names that this module gives, since a file manager may leave files of its own.
fn paths_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing.and_then(Iterator::collect::<io::Result<Vec<_>>>).map_err(cannot("read", directory))?,
    };
    let is_own = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
    Ok(listing.into_iter().filter(is_own).map(|entry| entry.path()).collect())
}

/// A file of marks, which nobody else reads or changes until this is dropped.
struct List {
    file: File,
    marks: Vec<Mark>,
    /// Of its whole lines. What a power loss left of a further one was never acknowledged.
    length: u64,
}

impl List {
    fn lock(open: impl Fn() -> io::Result<File>, deadline: Instant) -> io::Result<Self> {
        let try_lock = || {
            let file = open()?;
            file.try_lock()?;
            let list = Self { file, marks: Vec::new(), length: 0 };
            // A prune may have removed the file between the opening and the locking.
            if list.file.metadata()?.nlink() == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(list) }
        };
        let is_busy = |error: &io::Error| error.kind() == io::ErrorKind::WouldBlock && Instant::now() < deadline;
        let polling = ConstantBuilder::new().with_delay(LOCK_POLL).without_max_times();
        let mut list = try_lock.retry(polling).when(is_busy).call()?;

        let mut bytes = Vec::new();
        list.file.read_to_end(&mut bytes)?;
        for line in bytes.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")) {
            list.marks.push(serde_json::from_slice(line)?);
            list.length += line.len() as u64;
        }
        Ok(list)
    }

    fn lock_if_there(path: &Path, deadline: Instant) -> io::Result<Option<Self>> {
        match Self::lock(|| File::options().read(true).write(true).open(path), deadline) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            locked => locked.map(Some),
        }
    }

    fn push(&mut self, mark: &Mark, path: &Path) -> io::Result<()> {
        let line = serde_json::to_string(mark)? + "\n";
        self.file.set_len(self.length)?;
        self.file.write_all_at(line.as_bytes(), self.length)?;
        self.file.sync_data()?;
        if self.marks.is_empty() {
            sync_directory(path.parent().expect("a list lies in a directory"))?;
        }
        self.marks.push(mark.clone());
        Ok(())
    }
}

impl Drop for List {
    /// Closing would not be enough, if a child that was forked meanwhile has the file open too.
    fn drop(&mut self) {
        let _ = self.file.unlock();
    }
}
