//! Opens a reader on any kind of source, with the verification that its answers rest on.

use std::{
    path::{Path, PathBuf},
    sync::Mutex,
};

use decision_ledger::{
    Error, Result, Snapshot, Stamp, Verification,
    format::{
        Timestamp,
        verify::{Problem, StreamReport},
    },
    parallel::lock,
    partial, verify, verify_bundle,
};
use decision_ledger_audit::{Absence, Grounds, Reader, index::Index, report::Options};
use decision_ledger_sinks::{Destination, Excerpt, Location, fetch_whole, verify_sink};

use crate::{
    Question, Reading, bundle,
    fetching::{Fetcher, needs_everything},
};

/// Cloud Logging searches all the time that it is given, and by default keeps no more than this.
const LOGGING_MICROSECONDS: i64 = 30 * 24 * 3_600_000_000;

/// Where a ledger lives. Naming it connects to nothing.
pub struct Source {
    kind: Kind,
    /// Whether a program reads back what it writes, and nobody typed the location.
    is_own: bool,
    billed: Mutex<Option<u64>>,
}

enum Kind {
    Directory(PathBuf),
    Bundle(PathBuf),
    File(Destination),
    /// A table or a log.
    Database(Destination),
}

impl Source {
    /// `location` is a path, or a sink's URL. No error shows a password.
    pub fn new(location: &str) -> Result<Self> {
        let kind = match Location::parse(location)? {
            _ if bundle::is_bundle(Path::new(location)) => Kind::Bundle(location.into()),
            Location::Directory(directory) => Kind::Directory(directory),
            Location::Sink(file) if file.is_file() => {
                warn_without_checkpoints(&file);
                Kind::File(file)
            }
            Location::Sink(sink) if sink.can_be_read() => Kind::Database(sink),
            Location::Sink(sink) => return Err(Error::Usage(format!("{sink} cannot be read back; give a directory"))),
        };
        Ok(Self { kind, is_own: false, billed: Mutex::default() })
    }

    /// A directory, whatever its name looks like. If it does not exist yet, it is an empty ledger.
    pub fn of_directory(directory: impl Into<PathBuf>) -> Self {
        Self { kind: Kind::Directory(directory.into()), is_own: true, billed: Mutex::default() }
    }

    /// A sink that can be read back. Of a log, all is read.
    pub fn of_sink(sink: Destination) -> Self {
        let kind = if sink.is_file() { Kind::File(sink) } else { Kind::Database(sink) };
        Self { kind, is_own: true, billed: Mutex::default() }
    }

    fn open(&self, directory: &Path) -> Result<Snapshot> {
        match self.is_own && !directory.exists() {
            true => Ok(Snapshot { directory: directory.into(), streams: Vec::new() }),
            false => Snapshot::open(directory),
        }
    }

    pub fn directory(&self) -> Option<&Path> {
        if let Kind::Directory(directory) = &self.kind { Some(directory) } else { None }
    }

    /// `None` for a directory and a bundle.
    pub fn sink(&self) -> Option<&Destination> {
        if let Kind::File(sink) | Kind::Database(sink) = &self.kind { Some(sink) } else { None }
    }

    pub fn is_bundle(&self) -> bool {
        matches!(self.kind, Kind::Bundle(_))
    }

    pub fn is_database(&self) -> bool {
        matches!(self.kind, Kind::Database(_))
    }

    /// Whether each question costs money.
    pub fn is_billed(&self) -> bool {
        matches!(&self.kind, Kind::Database(sink) if sink.is_bigquery())
    }

    /// Where it is a partial copy, what it covers.
    pub fn partial(&self) -> Option<String> {
        match &self.kind {
            Kind::Directory(directory) => partial::coverage(directory),
            Kind::Bundle(_) => Some("the entries that were exported to the bundle".into()),
            Kind::File(_) | Kind::Database(_) => None,
        }
    }

    /// The bytes that BigQuery has billed since this was last called. `None` if it was not asked.
    pub fn take_billed(&self) -> Option<u64> {
        lock(&self.billed).take()
    }

    fn is_held_against(&self, reading: &Reading<'_>) -> Result<bool> {
        match reading.against.is_some() || !reading.trust.against.is_empty() {
            true if self.is_bundle() => {
                Err(Error::Usage("a bundle has only some entries, so it cannot be held against checkpoints".into()))
            }
            is_held_against => Ok(is_held_against),
        }
    }

    fn add_billed(&self, bytes: Option<u64>) {
        let mut billed = lock(&self.billed);
        *billed = bytes.map(|bytes| bytes + billed.unwrap_or(0)).or(*billed);
    }

    /// It is another after any change to the ledger's files. `None` where that cannot be told.
    pub fn version(&self) -> Option<Vec<Stamp>> {
        let files = match &self.kind {
            Kind::Directory(directory) => self.open(directory).ok()?.files().collect(),
            Kind::Bundle(path) => vec![path.clone()],
            Kind::File(sink) => {
                let checkpoints = sink.file_of_checkpoints()?;
                vec![checkpoints.with_extension(""), checkpoints]
            }
            Kind::Database(_) => return None,
        };
        let present = files.iter().filter_map(|path| path.metadata().ok());
        present.map(|file| Some(Stamp::of(&file)).filter(Stamp::has_settled)).collect()
    }

    /// All of it, unverified.
    pub fn snapshot(&self) -> Result<Snapshot> {
        match &self.kind {
            Kind::Directory(directory) => self.open(directory),
            Kind::Bundle(path) => Ok(bundle::read(path, &[])?.0),
            Kind::File(sink) | Kind::Database(sink) => fetch_whole(sink),
        }
    }

    /// Hashes every entry. It uses no index.
    pub fn verify(&self, reading: &Reading<'_>) -> Result<Verification> {
        self.is_held_against(reading)?;
        let advance = |bytes| reading.progress.advance(bytes);
        let verification = match &self.kind {
            Kind::Directory(directory) => {
                let snapshot = self.open(directory)?;
                return verify_afresh(&snapshot, reading);
            }
            Kind::Bundle(path) => {
                reading.progress.begin("verifying", path.metadata().map_or(0, |file| file.len()));
                verify_bundle(path, &reading.trust.keys, advance)
            }
            Kind::File(sink) | Kind::Database(sink) => {
                reading.progress.begin("verifying", u64::MAX);
                let verified = verify_sink(sink, &|snapshot| reading.trust_for(snapshot), &advance);
                verified.inspect(|verified| self.add_billed(verified.billed)).map(|verified| verified.verification)
            }
        };
        reading.progress.end();
        verification
    }

    /// Lends `answer` a reader that has all that the question needs, and knows how far that is verified.
    pub fn read<T>(
        &self,
        question: Question<'_>,
        reading: &Reading<'_>,
        answer: impl FnOnce(&Reader<'_>) -> T,
    ) -> Result<T> {
        let is_held_against = self.is_held_against(reading)?;
        let mut grounds = Grounds { partial: self.partial(), is_held_against, ..Grounds::default() };
        let mut index = None;
        let snapshot = match &self.kind {
            Kind::Directory(directory) => {
                let snapshot = self.open(directory)?.for_answers();
                // A pull may have begun since the mark was looked for.
                grounds.partial = grounds.partial.or_else(|| self.partial());
                grounds.copied_at = snapshot.streams.iter().filter_map(|stream| stream.copied_at).min();
                index = if reading.afresh { None } else { Index::open(&snapshot) };
                grounds.verification = match &mut index {
                    Some(index) => index.verify(&snapshot, &reading.trust_for(&snapshot)?, reading.progress)?,
                    None => verify_afresh(&snapshot, reading)?,
                };
                match (&index, question) {
                    (Some(index), Question::Timeline(id, _)) => index.around(&snapshot, id)?,
                    (Some(index), Question::Report(Options { session: Some(id), .. })) => {
                        index.around(&snapshot, id)?
                    }
                    (Some(index), Question::Entries(filter) | Question::Counts(filter, _)) => {
                        index.matching(&snapshot, filter)
                    }
                    _ => snapshot,
                }
            }
            Kind::Bundle(path) => {
                let (snapshot, verification) = bundle::read(path, &reading.trust.keys)?;
                grounds.verification = verification;
                grounds.is_excerpt = true;
                snapshot
            }
            Kind::File(file) => {
                let snapshot = fetch_whole(file)?;
                grounds.verification = verify_afresh(&snapshot, reading)?;
                snapshot
            }
            Kind::Database(sink) => self.fetch(sink, question, reading, &mut grounds)?,
        };
        let reader = Reader::new(&snapshot, reading.trust)?.with_grounds(grounds).with_progress(reading.progress);
        Ok(answer(&match &index {
            Some(index) => reader.with_index(index),
            None => reader,
        }))
    }

    fn fetch(
        &self,
        sink: &Destination,
        question: Question<'_>,
        reading: &Reading<'_>,
        grounds: &mut Grounds,
    ) -> Result<Snapshot> {
        let is_log = sink.is_cloud_logging();
        let compares_all = grounds.is_held_against && !matches!(question, Question::FindingsIn(_));
        let wants_whole =
            reading.afresh || compares_all || if is_log { self.is_own } else { needs_everything(question) };
        let month_ago = Timestamp::from_micros(Timestamp::now().micros() - LOGGING_MICROSECONDS);
        let since = (is_log && !wants_whole).then(|| question.period().since.unwrap_or(month_ago));
        grounds.is_excerpt = !wants_whole;
        grounds.absence = if since.is_some() { Absence::MayHaveExpired } else { Absence::MayBeUndelivered };
        grounds.partial = since.map(|time| format!("what was logged since about {time}"));
        loop {
            let mut excerpt = Excerpt::open(sink, since)?;
            let mut fetch_and_verify = || {
                let (snapshot, contradictions) = if wants_whole {
                    excerpt.whole()?
                } else {
                    grounds.counted = Fetcher::fetch(&mut excerpt, question)?;
                    (excerpt.snapshot()?, Vec::new())
                };
                grounds.verification = verify_afresh(&snapshot, reading)?;
                add_problems(&mut grounds.verification, contradictions);
                // What looks like a fault may be the work of an erasure or a prune that began meanwhile.
                let is_consistent = grounds.verification.streams.iter().all(StreamReport::is_consistent);
                Ok((is_consistent || !excerpt.has_new_upkeep()?).then_some(snapshot))
            };
            let settled: Result<_> = fetch_and_verify();
            self.add_billed(excerpt.billed());
            if let Some(snapshot) = settled? {
                return Ok(snapshot);
            }
        }
    }
}

/// Where a line is itself at fault, its columns need no mention.
fn add_problems(verification: &mut Verification, problems: Vec<Problem>) {
    for report in verification.streams.iter_mut().filter(|report| report.is_consistent()) {
        let own: Vec<_> = problems.iter().filter(|problem| problem.stream == report.stream).collect();
        own.into_iter().for_each(|problem| report.note(problem.seq, problem.cause, problem.detail.clone()));
    }
}

/// Without its checkpoints a file fails to verify, which would otherwise look like tampering.
fn warn_without_checkpoints(sink: &Destination) {
    if let Some(path) = sink.file_of_checkpoints().filter(|path| !path.exists() && !sink.is_missing_file()) {
        log::warn!("{} is missing; a sink's file comes with it, and an export does not", path.display());
    }
}

fn verify_afresh(snapshot: &Snapshot, reading: &Reading<'_>) -> Result<Verification> {
    let trust = reading.trust_for(snapshot)?;
    reading.progress.begin("verifying", snapshot.bytes());
    let verification = verify(snapshot, &trust, |_| true, |bytes| reading.progress.advance(bytes));
    reading.progress.end();
    verification
}
