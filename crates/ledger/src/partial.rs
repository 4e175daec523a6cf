//! Marks a directory that was given only some of a sink's streams, so that no answer from it passes for the whole.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use serde::{Deserialize, Serialize};

use crate::{
    Owner, Result,
    error::cannot,
    format::{Timestamp, for_terminal},
};

const MARK: &str = "partial.json";
/// Of more pulls, only the last are described.
const MAX_DESCRIBED: usize = 3;

/// What one pull asked for. With no condition it asked for everything, and has not ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialPull {
    /// Tells sinks apart.
    pub sink: String,
    /// It is empty once anything in the directory was erased, since it may name a person.
    pub session: Option<String>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    /// Whether the directory had all of the sink before, as it was then.
    pub follows_whole: bool,
}

impl PartialPull {
    fn describe(&self) -> String {
        let session = self.session.as_deref().map(|id| match id {
            "" => " of one session".into(),
            id => format!(" of session {}", for_terminal(id)),
        });
        let since = self.since.map(|time| format!(" since {time}"));
        let until = self.until.map(|time| format!(" before {time}"));
        let mut described = match [session, since, until].into_iter().flatten().collect::<String>().as_str() {
            "" => "the streams that an unfinished pull has reached".to_owned(),
            conditions => format!("the streams that hold entries{conditions}"),
        };
        described.extend(self.follows_whole.then_some(", and the others as an earlier pull left them"));
        described
    }
}

/// What the directory covers, or `None` if it is not marked.
pub fn coverage(directory: &Path) -> Option<String> {
    let pulls = read(directory)?;
    let mut described: Vec<_> = pulls.iter().rev().take(MAX_DESCRIBED).map(PartialPull::describe).collect();
    if pulls.len() > described.len() || pulls.is_empty() {
        described.push("whatever else was asked for".into());
    }
    Some(described.join(", and "))
}

/// Call it before the streams arrive, so that an interrupted pull is marked too.
pub fn mark(directory: &Path, pull: PartialPull) -> Result<()> {
    let mut pulls = read(directory).unwrap_or_default();
    let is_marked = pulls.iter().any(|earlier| earlier.sink == pull.sink);
    let pull = PartialPull { follows_whole: pull.follows_whole && !is_marked, ..pull };
    if pulls.iter().any(|earlier| pull == PartialPull { follows_whole: pull.follows_whole, ..earlier.clone() }) {
        return Ok(());
    }
    pulls.push(pull);
    write(directory, &pulls)
}

/// For a directory that now has all of this sink.
pub fn unmark(directory: &Path, sink: &str) -> Result<()> {
    let Some(mut pulls) = read(directory) else { return Ok(()) };
    pulls.retain(|pull| pull.sink != sink);
    let path = directory.join(MARK);
    if pulls.is_empty() { fs::remove_file(&path).map_err(cannot("remove", &path)) } else { write(directory, &pulls) }
}

pub(crate) fn forget_sessions(directory: &Path) -> Result<()> {
    let Some(mut pulls) = read(directory) else { return Ok(()) };
    pulls.iter_mut().filter_map(|pull| pull.session.as_mut()).for_each(String::clear);
    write(directory, &pulls)
}

/// A mark that cannot be read still marks.
fn read(directory: &Path) -> Option<Vec<PartialPull>> {
    let path = directory.join(MARK);
    path.is_file().then(|| fs::read(&path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
}

fn write(directory: &Path, pulls: &[PartialPull]) -> Result<()> {
    let path = directory.join(MARK);
    let replace = || -> io::Result<()> {
        let mut file = Owner::beside(&path).open_private(&path)?;
        file.set_len(0)?;
        file.write_all(&serde_json::to_vec(pulls)?)?;
        file.sync_data()
    };
    replace().map_err(cannot("write", &path))
}
