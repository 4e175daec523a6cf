//! The recorder: one for each ledger in a process, shared by its threads.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex, OnceLock},
    time::Instant,
};

use arc_swap::ArcSwap;
use serde_json::Value;

use super::{
    Durability, Health, Kept, Observed, OnFailure, Options, ProposedCall, Receipt,
    enforcing::Enforcing,
    entropy::Entropy,
    losses::Loss,
    prepare::{Prepared, Preparer},
    recorded::is_in_directory,
    sessions::{Sessions, key_for_words},
    writer::{OpenStream, Writer},
};
use crate::{
    Error, Result, Snapshot,
    claims::{DirectoryClaims, Ending, Enforcer, Prevention},
    error::cannot,
    format::{Decision, Entry, Kind, SignedCheckpoint, SigningKey, Status, Timestamp, digest, line::Unplaced},
    keys,
    mask::{Masker, Secret},
    parallel::lock,
};

const MAX_REMEMBERED_SETUPS: usize = 4096;

/// Writes entries to a ledger directory. It may be used from any thread, and after a fork.
///
/// Nothing is created until the first entry. Dropping the recorder closes it.
pub struct Recorder {
    directory: PathBuf,
    options: Options,
    masker: Masker,
    key: OnceLock<SigningKey>,
    /// Replaced without a lock, because a forked child may have inherited any lock held.
    process: ArcSwap<Process>,
}

/// What a forked child must not share with its parent.
#[derive(Default)]
struct Process {
    id: u32,
    writer: Mutex<Writer>,
    /// Held while a stream is created, so that the writer's lock never waits for the disk.
    opening: Mutex<()>,
    sessions: Mutex<Sessions>,
    entropy: Mutex<Entropy>,
    enforcer: OnceLock<Arc<Enforcer>>,
}

impl Recorder {
    pub fn new(directory: impl AsRef<Path>, mut options: Options) -> Result<Self> {
        let directory = std::path::absolute(&directory).map_err(cannot("use the directory", directory.as_ref()))?;
        let key = match &options.key {
            Some(key) => Some(key.clone()),
            None => keys::check_outside(&directory).and_then(|()| keys::configured())?,
        };
        options.claims = match (options.enforce_approvals.any(), options.claims) {
            (false, _) => None,
            (true, None) => Some(Arc::new(DirectoryClaims::of(&directory)?)),
            (true, given) => given,
        };
        Ok(Self {
            directory,
            masker: Masker::new(&options.mask)?,
            options,
            key: key.map(OnceLock::from).unwrap_or_default(),
            process: ArcSwap::from_pointee(Process { id: std::process::id(), ..Process::default() }),
        })
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Stores an entry, and fills in what it lacks. On `Ok` a decision is as durable as the options ask, or it is
    /// counted as lost under [`OnFailure::Continue`]. On `Err`, do not act on it.
    ///
    /// Only a decision fails for want of storage: once a tool has started, nothing is gained by an error.
    pub fn record(&self, entry: Entry, observed: Observed) -> Result<Receipt> {
        let receipt = self.append(entry, observed)?;
        self.settle(&receipt).map(|()| receipt)
    }

    /// The first half of [`record`](Self::record). While [`is_open`](Self::is_open), it never waits for the disk,
    /// unless the entry [`needs_claim`](Self::needs_claim).
    pub fn append(&self, mut entry: Entry, mut observed: Observed) -> Result<Receipt> {
        let process = self.process();
        let Some(enforcing) = self.enforcing(&process) else { return self.store(&process, entry, observed) };
        if let Err(prevention) = self.claim(&mut entry, &mut observed) {
            self.record(prevention.refusal(entry), Observed { after_the_fact: true, ..observed })?;
            return Err(Error::Prevented(prevention));
        }
        enforcing.follow_run(&entry, &observed);
        let note = enforcing.note_of(&mut entry);
        let unclaimed_run = enforcing.unclaimed_run(&entry, &observed);
        let admitted = entry.attempt_id.clone().filter(|_| observed.is_admitted);
        let give_back = |_: &Error| admitted.iter().for_each(|attempt_id| self.give_back(attempt_id));
        let receipt = self.store(&process, entry, observed).inspect_err(give_back)?;
        if let Some(subject) = unclaimed_run {
            enforcing.enforcer.spend(&subject, &receipt.entry);
        }
        Ok(Receipt { note, ..receipt })
    }

    /// Whether it is a call that enforcement has yet to let through.
    pub fn needs_claim(&self, entry: &Entry, observed: &Observed) -> bool {
        self.enforcing(&self.process()).is_some_and(|enforcing| enforcing.needs_claim(entry, observed))
    }

    /// Whether recording the entry waits for the claims of approvals.
    pub fn waits_for_claims(&self, entry: &Entry, observed: &Observed) -> bool {
        let waits =
            |enforcing: Enforcing<'_>| enforcing.needs_claim(entry, observed) || enforcing.event_of(entry).is_some();
        self.enforcing(&self.process()).is_some_and(waits)
    }

    /// Claims the approval of a call that [`needs_claim`](Self::needs_claim), and stores nothing. After `Ok`, the call
    /// must be [appended](Self::append), or its approval [given back](Self::give_back).
    pub fn claim(&self, entry: &mut Entry, observed: &mut Observed) -> Result<(), Prevention> {
        let process = self.process();
        let as_stored = |mut entry: Entry, observed: Observed| {
            self.preparer(&process).prepare(&mut entry, observed, self.key().ok()).map(|_| entry)
        };
        self.enforcing(&process).map_or(Ok(()), |enforcing| enforcing.claim(entry, observed, as_stored))
    }

    /// Lets another run have the approval that this attempt claimed. Its tool must not start.
    pub fn give_back(&self, attempt_id: &str) {
        if let Some(enforcer) = self.process().enforcer.get() {
            enforcer.end(attempt_id, Ending::Unused);
        }
    }

    fn enforcing<'a>(&'a self, process: &'a Process) -> Option<Enforcing<'a>> {
        let claims = self.options.claims.as_ref()?;
        let enforcer = process.enforcer.get_or_init(|| Arc::new(Enforcer::new(claims.open(), self.options.timeout)));
        Some(Enforcing { enforcer, options: &self.options })
    }

    fn store(&self, process: &Process, mut entry: Entry, observed: Observed) -> Result<Receipt> {
        if matches!(
            entry.kind,
            Kind::Gap | Kind::Erasure | Kind::Prune | Kind::Hold | Kind::Release | Kind::NotUnderstood
        ) {
            return Err(Error::Usage(format!("only the ledger itself writes entries of kind `{}`", entry.kind)));
        }
        let is_decision = is_decision(&entry);
        let on_failure = match is_decision && !observed.after_the_fact {
            true => *self.options.on_failure.get(entry.tool.as_deref()),
            false => OnFailure::Continue,
        };
        let Prepared { line, kept } = self.preparer(process).prepare(&mut entry, observed, self.key().ok())?;
        let stream = match self.write(process, &line, is_decision) {
            Ok((stream, seq)) => {
                (entry.stream, entry.seq) = (stream.log.name.clone(), seq);
                Some(stream)
            }
            Err(error) => {
                let stops = on_failure == OnFailure::Stop;
                let loss = if stops { Loss::Stopped } else { Loss::Lost(1) };
                lock(&process.writer).losses.count(loss, Some(&entry), &error);
                if stops { Err(error) } else { Ok(None) }?
            }
        };
        let must_wait = stream.is_some() && is_decision;
        let must_sync = must_wait && self.waits_for_disk();
        let awaits_sink = (must_wait && self.waits_for_sink()).then(Instant::now);
        let kept = if entry.decision == Some(Decision::ToolCall) { kept } else { Kept::default() };
        Ok(Receipt { entry, stream, on_failure, must_sync, awaits_sink, kept: kept.into(), note: None })
    }

    /// Learns the secrets in an entry that the ledger holds already, which later ones may quote. It stores nothing.
    pub fn pass_over(&self, mut entry: Entry, observed: Observed) -> Result<()> {
        self.preparer(&self.process()).prepare(&mut entry, observed, None).map(drop)
    }

    /// The second half of [`record`](Self::record): waits for the disk, and for a sink that holds the record.
    /// All who wait at once share one sync and one request.
    pub fn settle(&self, receipt: &Receipt) -> Result<()> {
        let wait = || receipt.wait().or_else(|error| self.give_up(receipt, error));
        match &receipt.note {
            Some(note) => note.leave(&receipt.entry, receipt.on_failure, wait),
            None => wait(),
        }
    }

    /// Applies `on_failure` to an entry that was appended but is not acknowledged, as after a timeout.
    /// A call that is stopped gets the outcome `not_started`, because its entry may be there.
    pub fn give_up(&self, receipt: &Receipt, cause: Error) -> Result<()> {
        let stops = receipt.on_failure == OnFailure::Stop;
        // What a failed stream leaves unsynced is counted when it is replaced.
        let counted = receipt.stream.as_ref().is_some_and(|stream| stream.log.failure().is_some());
        let loss = if stops { Loss::Stopped } else { Loss::Unconfirmed(u64::from(!counted)) };
        lock(&self.process().writer).losses.count(loss, Some(&receipt.entry), &cause);
        if stops && receipt.entry.decision == Some(Decision::ToolCall) {
            self.append(receipt.entry.outcome(Status::NotStarted), Observed::default())?;
        }
        if stops { Err(cause) } else { Ok(()) }
    }

    /// Records a configuration unless the current segment holds it, and returns its `setup_id`.
    pub fn setup(&self, mut entry: Entry) -> Result<String> {
        entry.kind = Kind::Setup;
        let identity = serde_json::json!([entry.framework, entry.app, entry.agent, entry.setup]);
        let id = const_hex::encode(&digest(&identity).0.0[..8]);
        let process = self.process();
        let key = |writer: &Writer| Some((writer.stream.as_ref()?.log.segment(), id.clone()));
        let writer = lock(&process.writer);
        if key(&writer).is_some_and(|key| writer.setups.contains(&key)) {
            return Ok(id);
        }
        drop(writer);
        entry.setup_id = Some(id.clone());
        if self.append(entry, Observed::default())?.stream.is_some() {
            let mut writer = lock(&process.writer);
            if writer.setups.len() >= MAX_REMEMBERED_SETUPS {
                writer.setups.clear();
            }
            let key = key(&writer);
            writer.setups.extend(key);
        }
        Ok(id)
    }

    /// Tells the recorder what a user or the application said. It is not stored: it only keeps those words from being
    /// traced to a tool's result. A session's calls get `origins` only once this has been called for it.
    /// `run` is any entry with the session, its user and the invocation.
    pub fn hear(&self, run: &Entry, said: &Value) {
        let invocation_id = run.invocation_id.as_deref().unwrap_or_default();
        lock(&self.process().sessions).update(&key_for_words(run), |session| session.hear(invocation_id, said));
    }

    /// The newest invocation of that session that [`hear`](Self::hear) was told of, while the session is remembered.
    pub fn last_heard(&self, run: &Entry) -> Option<String> {
        lock(&self.process().sessions).get(&key_for_words(run))?.heard.clone()
    }

    /// Takes no excerpt from the results that this call's tool has given in its session, as a guard has changed one.
    pub fn withhold_results(&self, call: &Entry) {
        lock(&self.process().sessions)
            .update(&key_for_words(call), |session| session.withhold_results(call.tool.as_deref()));
    }

    /// Tells the recorder of a result that another process recorded. `call` is any entry about its call.
    pub fn recall_result(&self, call: &Entry, result: &Value) {
        self.preparer(&self.process()).recall_result(call, result.clone());
    }

    /// Whether an answer or a client's result with this `import_id` was recorded at about that time or later, by this
    /// recorder or into its directory. It may read files.
    pub fn has_recorded(&self, run: &Entry, import_id: &str, since: Timestamp) -> bool {
        let is_own =
            lock(&self.process().sessions).get(&key_for_words(run)).is_some_and(|own| own.has_submitted(import_id));
        is_own || is_in_directory(&self.directory, import_id, since).unwrap_or(false)
    }

    /// Has these exact credentials masked in the session's later entries. A busy recorder forgets old sessions, so keep
    /// what this returns until the run has ended.
    pub fn conceal(&self, session_id: &str, secrets: Vec<String>) -> Kept {
        lock(&self.process().sessions).remember(session_id, secrets.into_iter().map(Secret::Handled).collect())
    }

    /// Tells the recorder of the calls in one reply, before any of them is recorded. They share the model's words, which
    /// may quote a secret from the last call in the entry of the first. Keep what this returns until they have ended.
    pub fn foresee(&self, calls: Vec<ProposedCall>) -> Kept {
        self.preparer(&self.process()).foresee(calls)
    }

    fn preparer<'a>(&'a self, process: &'a Process) -> Preparer<'a> {
        Preparer {
            options: &self.options,
            masker: &self.masker,
            sessions: &process.sessions,
            entropy: &process.entropy,
        }
    }

    /// Whether a stream is ready for entries.
    pub fn is_open(&self) -> bool {
        lock(&self.process().writer).usable_stream().is_some()
    }

    /// Creates the stream, which the first entry otherwise does. It waits for the disk.
    pub fn open(&self) -> Result<()> {
        self.open_stream(&self.process()).map(drop)
    }

    /// On `Ok` every entry so far is synced and signed, and a `gap` entry counts those that were lost. If a sink holds
    /// the record, it has them. Other sinks get a short while to catch up, and their failure is no error.
    pub fn flush(&self) -> Result<()> {
        let process = self.process();
        let signed = self.sign(&process);
        let stream = lock(&process.writer).stream.clone();
        signed.and(stream.map_or(Ok(()), |stream| stream.deliver())).and(flush_moved(&process))
    }

    /// Whether [`record`](Self::record) would wait for this entry to be stored.
    pub fn waits_for(&self, entry: &Entry) -> bool {
        is_decision(entry) && (self.waits_for_disk() || self.waits_for_sink())
    }

    fn waits_for_disk(&self) -> bool {
        let is_spooled = self.options.sinks.as_ref().is_some_and(|sinks| sinks.use_a_spool());
        self.options.durability == Durability::Sync && !is_spooled
    }

    /// Whether decisions wait for a sink, because the local log may be thrown away.
    pub fn waits_for_sink(&self) -> bool {
        self.options.sinks.as_ref().is_some_and(|sinks| sinks.hold_the_record())
    }

    /// Begins to sign and deliver every entry so far, and does not wait. Call it when a run ends: a server may be killed
    /// moments later, with no chance to flush.
    pub fn hurry(&self) {
        let Some(stream) = lock(&self.process().writer).stream.clone() else { return };
        if stream.log.written() > stream.log.signed() {
            stream.log.hurry();
        }
        if let Some(delivery) = stream.delivery {
            delivery.hurry();
        }
    }

    /// On `Ok` every entry so far is signed, and is in the sink that holds the record, if one does. It is for the end
    /// of a request, so it waits for no other sink, nor again for one whose outage has outlasted the timeout.
    pub fn secure(&self) -> Result<()> {
        let process = self.process();
        let signed = self.sign(&process);
        let Some(stream) = lock(&process.writer).stream.clone() else { return signed };
        signed.and(stream.delivery.iter().try_for_each(|to| to.secure(stream.log.signed())))
    }

    /// Whether [`secure`](Self::secure) has anything to wait for beside the disk.
    pub fn waits_at_end(&self) -> bool {
        self.waits_for_sink() || self.process().enforcer.get().is_some_and(|enforcer| enforcer.has_unsent())
    }

    fn sign(&self, process: &Process) -> Result<()> {
        if let Some(enforcer) = process.enforcer.get() {
            enforcer.flush();
        }
        let stream = lock(&process.writer).usable_stream();
        let signed = stream.map_or(Ok(()), |stream| stream.log.checkpoint());
        let mut writer = lock(&process.writer);
        writer.usable_stream();
        if writer.losses.gap_entry().is_none() {
            return signed;
        }
        drop(writer);
        let stream = self.open_stream(process)?;
        lock(&process.writer).write_gap(&stream)?;
        stream.log.checkpoint().and(signed)
    }

    /// Flushes, and ends the stream and its threads. A later entry begins a new one.
    pub fn close(&self) -> Result<()> {
        let process = self.process();
        let signed = self.sign(&process).and(flush_moved(&process));
        let mut writer = lock(&process.writer);
        writer.setups.clear();
        let Some(stream) = writer.stream.take() else { return signed };
        drop(writer);
        // Another thread may have appended since it was signed.
        let closed = signed.and(stream.log.checkpoint()).and(stream.deliver());
        stream.delivery.iter().for_each(|delivery| delivery.end(true));
        closed
    }

    /// Whether this process is delivering a stream to sinks, so that dropping the recorder may take long.
    pub fn is_delivering(&self) -> bool {
        self.options.sinks.is_some() && lock(&self.process().writer).stream.is_some()
    }

    /// With sinks, the first call opens the stream: a readiness probe must be able to see them reached before any run.
    pub fn health(&self) -> Health {
        let process = self.process();
        let has_untried_sinks = self.options.sinks.is_some() && lock(&process.writer).delivery.is_none();
        let opened = if has_untried_sinks { self.open() } else { Ok(()) };
        let mut writer = lock(&process.writer);
        let (stream, mut health) = (writer.usable_stream(), writer.losses.health());
        if let Err(error) = opened {
            health.ok = false;
            health.last_error = Some(error.to_string());
        }
        if let Some(OpenStream { log: stream, .. }) = stream {
            (health.signed, health.synced, health.written) = (stream.signed(), stream.synced(), stream.written());
            health.stream = Some(stream.name.clone());
        }
        writer.delivery.iter().for_each(|delivery| delivery.report(&mut health));
        // It does not fail `ok`: a worker that got no more requests would never find the claims reachable again.
        let of_claims = process.enforcer.get().and_then(|enforcer| enforcer.last_error());
        health.last_error = of_claims.or(health.last_error);
        health
    }

    fn process(&self) -> arc_swap::Guard<Arc<Process>> {
        let (process, id) = (self.process.load(), std::process::id());
        if process.id == id {
            return process;
        }
        // The parent's state is never dropped here: its locks may be held, by threads that do not exist.
        std::mem::forget(Arc::clone(&process));
        self.process.compare_and_swap(&process, Arc::new(Process { id, ..Process::default() }));
        self.process.load()
    }

    fn key(&self) -> Result<&SigningKey> {
        if let Some(key) = self.key.get() {
            return Ok(key);
        }
        let is_new = keys::existing()?.is_none();
        let key = keys::load_or_create()?;
        let (public, variable) = (key.public(), keys::KEY_VARIABLE);
        if is_new && has_streams_of_another_key(&self.directory, &key) {
            log::warn!(
                "made a new signing key, {public}, beside streams that another key signed. If that key was lost with its \
                 container, `decision-ledger verify` prints its public half. Keep one key for good in ${variable}"
            );
        } else if is_new && self.waits_for_sink() {
            // The host may be thrown away, and this line is how its key can be told from a forger's.
            log::warn!(
                "made a signing key on this host; verify with --key {public}, or give all hosts one in ${variable}"
            );
        }
        Ok(self.key.get_or_init(|| key))
    }

    fn write(&self, process: &Process, line: &Unplaced, is_decision: bool) -> Result<(OpenStream, u64)> {
        let mut writer = lock(&process.writer);
        let stream = match writer.usable_stream() {
            Some(stream) => stream,
            None => {
                drop(writer);
                let stream = self.open_stream(process)?;
                writer = lock(&process.writer);
                if !writer.stream.as_ref().is_some_and(|current| Arc::ptr_eq(&current.log, &stream.log)) {
                    // Closed in between: it would never be signed.
                    drop(writer);
                    return self.write(process, line, is_decision);
                }
                stream
            }
        };
        stream.delivery.iter().try_for_each(|delivery| delivery.admit(is_decision))?;
        writer.write_gap(&stream)?;
        stream.append(line).map(|seq| (stream, seq))
    }

    fn open_stream(&self, process: &Process) -> Result<OpenStream> {
        let _opening = lock(&process.opening);
        if let Some(stream) = lock(&process.writer).usable_stream() {
            return Ok(stream);
        }
        let stream = OpenStream::create(&self.directory, self.key()?, &self.options)?;
        let mut writer = lock(&process.writer);
        (writer.stream, writer.delivery) = (Some(stream.clone()), stream.delivery.clone());
        Ok(stream)
    }
}

fn flush_moved(process: &Process) -> Result<()> {
    let Some(moved) = lock(&process.writer).moved.take() else { return Ok(()) };
    moved.log.checkpoint().and_then(|()| moved.deliver())
}

fn has_streams_of_another_key(ledger: &Path, key: &SigningKey) -> bool {
    let is_of_another = |checkpoint: &SignedCheckpoint| checkpoint.key_named(key.public().stated()).is_none();
    Snapshot::open(ledger).is_ok_and(|snapshot| snapshot.checkpoints().any(is_of_another))
}

/// Whether something may act on the entry.
fn is_decision(entry: &Entry) -> bool {
    matches!(entry.kind, Kind::Decision | Kind::Proposal)
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if let Err(error) = self.close() {
            log::error!("the decision ledger was not flushed: {error}");
        }
    }
}
