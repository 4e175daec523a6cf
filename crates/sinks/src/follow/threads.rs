//! Each sink has two threads. One follows this process's stream. The other sweeps up what dead writers left, so that
//! no backlog of theirs stands between a decision and its acknowledgement.

use std::{
    io,
    ops::ControlFlow,
    sync::{Arc, PoisonError},
    thread,
    time::{Duration, Instant},
};

use decision_ledger::{StoredStream, format::SigningKey, parallel::lock};
use decision_ledger_services::Failure;

use super::{
    Registered, Shipper,
    backoff::pause,
    cursor::Cursor,
    link::{Link, Turn},
    live::{Live, State},
};
use crate::at;

/// Entries that nobody waits for gather this long, so that they share a request.
const LINGER: Duration = Duration::from_millis(100);
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// The longest pause after a failure: while somebody waits, for the sink that holds the record, and for any other.
const PAUSES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(30)];
const SWEEP_INTERVAL: Duration = Duration::from_secs(30);
const TIDY_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn start(live: &Arc<Live>, registered: Vec<Registered>, key: &SigningKey) -> io::Result<()> {
    for (index, registered) in registered.into_iter().enumerate() {
        let link = || Link::new(live.destinations[index].clone(), Some(key.clone()));
        let follower = Follower { live: live.clone(), index, link: link(), last_turn: None, last_checkpoint: None };
        thread::Builder::new().name("ledger-follow".into()).spawn(move || follower.run())?;
        let ledger = live.stream.parent().unwrap_or(&live.stream);
        let (live, shipper) = (live.clone(), Shipper::of_dead_writers(ledger, link(), registered));
        thread::Builder::new().name("ledger-sweep".into()).spawn(move || sweep(&live, shipper))?;
    }
    Ok(())
}

fn go_on(state: &State) -> ControlFlow<()> {
    let is_over = state.deadline.is_some_and(|deadline| deadline <= Instant::now());
    if is_over { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

struct Follower {
    live: Arc<Live>,
    index: usize,
    link: Link,
    /// When it ended, and whether it got anything done.
    last_turn: Option<(Instant, bool)>,
    last_checkpoint: Option<Instant>,
}

impl Follower {
    fn run(mut self) {
        while let Some(sends_checkpoint) = self.await_turn() {
            let began = Instant::now();
            let before = self.position();
            let outcome = self.take_turn(began, sends_checkpoint);
            self.last_turn = Some((Instant::now(), self.position() != before));
            if sends_checkpoint {
                self.last_checkpoint = Some(began);
            }
            self.note(outcome, began);
            self.live.progress.notify_all();
            self.live.spool.iter().for_each(|spool| spool.tidy_after(TIDY_INTERVAL));
        }
    }

    fn position(&self) -> (u64, Option<u64>) {
        let cursor = &lock(&self.live.state).sinks[self.index].cursor;
        (cursor.next, cursor.signed)
    }

    /// Sleeps until there is something to do. It says whether a checkpoint is due, or `None` once the work is over.
    fn await_turn(&self) -> Option<bool> {
        let mut state = lock(&self.live.state);
        loop {
            go_on(&state).continue_value()?;
            let (now, due) = (Instant::now(), self.next_turn(&state));
            let sink = &state.sinks[self.index];
            if due.is_some_and(|due| due <= now) {
                let is_wanted = sink.cursor.signed < Some(sink.wanted) || state.deadline.is_some();
                return Some(is_wanted || self.last_checkpoint.is_none_or(|last| last + CHECKPOINT_INTERVAL <= now));
            }
            if due.is_none() && state.deadline.is_some() {
                return None;
            }
            state.sinks[self.index].is_idle = sink.cursor.next >= state.written;
            let wake = due.into_iter().chain(state.deadline).min().map_or(Duration::MAX, |at| at - now);
            state = self.live.work.wait_timeout(state, wake).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    fn next_turn(&self, state: &State) -> Option<Instant> {
        // The first turn connects and makes the tables, before any decision needs them.
        let Some((ended, got_on)) = self.last_turn else { return Some(Instant::now() - LINGER) };
        let (sink, is_record) = (&state.sinks[self.index], self.index == 0 && self.live.holds_record);
        if let Some((failure, _, count)) = &sink.failure {
            let urgency = if sink.waiters > 0 { 0 } else { 2 - usize::from(is_record) };
            return Some(ended + pause(failure, *count, PAUSES[urgency]));
        }
        // Another follower may have the cursor.
        let soon = ended + if got_on { Duration::ZERO } else { Duration::from_millis(1) };
        if sink.cursor.signed < Some(sink.wanted) {
            Some(if got_on { soon } else { ended + Duration::from_millis(5) })
        } else if sink.cursor.next < state.written {
            let gathered = sink.behind_since.map_or(soon, |since| soon.max(since + LINGER));
            Some(if is_record || sink.waiters > 0 { soon } else { gathered })
        } else {
            let due = self.last_checkpoint.map_or(soon, |last| soon.max(last + CHECKPOINT_INTERVAL));
            (sink.cursor.signed < Some(state.written)).then_some(due)
        }
    }

    fn take_turn(&mut self, began: Instant, sends_checkpoint: bool) -> Result<(), Failure> {
        let (live, index) = (&self.live, self.index);
        let written = lock(&live.state).written;
        let stream = StoredStream::open(&live.stream).map_err(at(&live.stream))?;
        let stream = stream.ok_or_else(|| Failure::permanent(format!("{} was deleted", live.stream.display())))?;
        let mut publish = |cursor: &Cursor| {
            let mut state = lock(&live.state);
            let is_level = cursor.next >= state.written;
            let sink = &mut state.sinks[index];
            if (cursor.next, cursor.signed) > (sink.cursor.next, sink.cursor.signed) {
                (sink.moved_at, sink.failure) = (Some(Instant::now()), None);
            }
            if cursor.next >= written {
                sink.behind_since = sink.behind_since.filter(|_| !is_level).map(|since| since.max(began));
            }
            sink.cursor = cursor.clone();
            live.progress.notify_all();
            go_on(&state)
        };
        self.link.deliver(&stream, Turn { sends_checkpoint, retries_refused: false }, &mut publish).map(drop)
    }

    fn note(&self, outcome: Result<(), Failure>, began: Instant) {
        let sink = &mut lock(&self.live.state).sinks[self.index];
        let before = sink.failure.take().map_or(0, |(.., count)| count);
        if let Err(failure) = outcome {
            // One failure may be only a connection that lay idle.
            if before == u32::from(!failure.is_permanent()) {
                log::warn!("{}: {failure}. The entries wait in the local log", self.link.destination);
            }
            sink.last_error = Some(failure.to_string());
            sink.failure = Some((failure, began, before + 1));
        }
    }
}

fn sweep(live: &Live, mut shipper: Shipper) {
    let (mut failures, mut is_awaited) = (0, true);
    loop {
        let swept = shipper.pass(&mut |_| go_on(&lock(&live.state)));
        live.spool.iter().for_each(|spool| spool.tidy_after(TIDY_INTERVAL));
        shipper.disconnect();
        failures = if swept.is_ok() { 0 } else { failures + 1 };
        let rest = swept.map_or_else(|failure| pause(&failure, failures, SWEEP_INTERVAL), |()| SWEEP_INTERVAL);
        let mut state = lock(&live.state);
        if failures != 1 && std::mem::take(&mut is_awaited) {
            state.sweeping -= 1;
            live.progress.notify_all();
        }
        let woken = live.ending.wait_timeout_while(state, rest, |state| state.deadline.is_none());
        if woken.unwrap_or_else(PoisonError::into_inner).0.deadline.is_some() {
            return;
        }
    }
}
