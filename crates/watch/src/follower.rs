//! Reads what is new, again and again.

use std::{
    thread,
    time::{Duration, Instant},
};

use decision_ledger::{Result, format::Timestamp, parallel::lock};
use decision_ledger_services::Failure;
use decision_ledger_sinks::Lookout;
use decision_ledger_sources::Reading;

use crate::{
    Alert,
    files::Files,
    round::{Round, Suspects, TIME_TO_SETTLE},
    shared::Shared,
    streams::{Streams, has_grown},
    table,
};

const POLL: Duration = Duration::from_secs(1);
/// Unless it is told how often to look, it pauses long enough to be billed no more than this, which is 100 GB a day.
const BYTES_BILLED_A_SECOND: f64 = 100e9 / 86_400.0;

pub(crate) struct Follower {
    /// `None` for a directory or a file.
    lookout: Option<Lookout>,
    files: Files,
    suspects: Suspects,
    /// By the last round.
    billed: u64,
}

impl Follower {
    pub(crate) fn new(shared: &Shared) -> Self {
        let table = shared.source.sink().filter(|_| shared.source.is_database());
        Self {
            lookout: table.cloned().map(Lookout::new),
            files: Files::default(),
            suspects: Suspects::new(),
            billed: 0,
        }
    }

    pub(crate) fn keep_following(mut self, shared: &Shared) -> ! {
        loop {
            let began = Instant::now();
            let failure = self.follow_once(shared).err();
            let has_backlog = has_backlog(&lock(&shared.desk).streams());
            let pause = match shared.options.poll.unwrap_or(POLL) {
                poll if failure.is_some() => poll,
                poll if !self.suspects.is_empty() && !has_backlog => {
                    poll.min(TIME_TO_SETTLE.saturating_sub(began.elapsed()))
                }
                _ if has_backlog => Duration::from_millis(20),
                poll => poll,
            };
            shared.health.note_read(failure);
            let billed = if shared.options.poll.is_none() { self.billed } else { 0 };
            thread::sleep(pause.max(Duration::from_secs_f64(billed as f64 / BYTES_BILLED_A_SECOND)));
        }
    }

    fn follow_once(&mut self, shared: &Shared) -> Result<(), Failure> {
        shared.health.note_heartbeat();
        self.suspects.begin_round();
        self.billed = 0;
        let Shared { source, options, desk, health, .. } = shared;
        let trust = shared.trust();
        let reading = Reading { progress: health, ..Reading::trusting(&trust) };
        let mut round = Round { desk, options, suspects: &mut self.suspects };
        let before = lock(desk).streams();
        let look = self.lookout.as_mut().map(Lookout::look).transpose()?;
        let after = match &look {
            Some(look) => table::read(source, reading, &mut round, Streams::clone(&before), &look.extents).map(Some),
            None => self.files.read(source, reading, &mut round),
        };
        self.billed = look.as_ref().map_or(0, |look| look.billed) + source.take_billed().unwrap_or(0);
        health.add_billed(self.billed);
        let edits = look.map(|look| look.edits).unwrap_or_default();
        let noted = after.and_then(|after| note_round(shared, &before, after, edits));
        noted.map_err(|error| Failure::passing(error.to_string()))
    }
}

fn has_backlog(streams: &Streams) -> bool {
    streams.values().any(|followed| !followed.unread.is_empty())
}

/// Remembers how far the ledger was read, and tells if it has been silent.
fn note_round(shared: &Shared, before: &Streams, after: Option<Streams>, edits: String) -> Result<()> {
    let (mut desk, now) = (lock(&shared.desk), Timestamp::now());
    let has_grown = after.as_ref().is_some_and(|after| has_grown(before, after));
    let last_growth = desk.progress().last_growth.filter(|_| !has_grown).unwrap_or(now);
    desk.update_progress(|progress| {
        progress.last_read = Some(now);
        progress.last_growth = Some(last_growth);
        progress.edits = edits;
    })?;
    after.map_or(Ok(()), |streams| desk.set_streams(streams))?;
    if desk.progress().since.is_some() && !has_backlog(&desk.streams()) {
        desk.update_progress(|progress| progress.since = None)?;
    }
    let silence = Duration::from_micros((now.micros() - last_growth.micros()).max(0) as u64);
    match shared.options.expect_every.filter(|expected| silence > *expected) {
        Some(expected) => desk.tell(&Alert::of_silence(last_growth, expected.as_secs_f64(), &shared.options.viewer)),
        None => Ok(()),
    }
}
