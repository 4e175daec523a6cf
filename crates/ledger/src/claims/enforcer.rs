//! One process's side of enforcement: it leaves the marks of requests and answers, and claims approvals for runs.

use std::{
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use decision_ledger_calls::enforcement::{Event, Mark, Prevention, Subject, prevention};
use hashlink::LruCache;

use super::store::ClaimStore;
use crate::{
    Error, Result,
    format::{Entry, Hash, Resolution},
    parallel::lock,
    random_id,
};

/// Of each kind of thing that is remembered.
const MAX_REMEMBERED: usize = 4096;

/// What the end of a run means for its approval.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    /// The tool has acted, or may have.
    Acted,
    /// It stopped to ask for something.
    Paused,
    Unused,
}

pub(crate) struct Enforcer {
    store: Box<dyn ClaimStore>,
    timeout: Duration,
    memory: Mutex<Memory>,
}

struct Memory {
    /// Each answered approval's marks as last seen. They save a read, and may be out of date: the store has the last word.
    marks: LruCache<Hash, Vec<Mark>>,
    /// The steps for which this process has recorded a request.
    asked_steps: LruCache<Hash, ()>,
    /// The claim of each attempt that is running, by its `attempt_id`, and whether it has paused.
    running: LruCache<String, (Mark, bool)>,
    /// Marks that nothing waits for, and that the store does not have yet.
    unsent: Vec<Mark>,
    /// Rejections that the store could not take. Each goes before this process next uses its approval.
    kept_back: LruCache<Hash, Mark>,
    /// Why the last use of the store failed, if it did.
    last_error: Option<String>,
}

impl Enforcer {
    pub(crate) fn new(store: Box<dyn ClaimStore>, timeout: Duration) -> Self {
        let memory = Memory {
            marks: LruCache::new(MAX_REMEMBERED),
            asked_steps: LruCache::new(MAX_REMEMBERED),
            running: LruCache::new(MAX_REMEMBERED),
            unsent: Vec::new(),
            last_error: None,
            kept_back: LruCache::new(MAX_REMEMBERED),
        };
        Self { store, timeout, memory: Mutex::new(memory) }
    }

    pub(crate) fn remember_asked(&self, subject: &Subject) {
        if let Some(step) = subject.step {
            lock(&self.memory).asked_steps.insert(step, ());
        }
    }

    /// Whether this process has recorded a request for the entry's step.
    pub(crate) fn was_asked(&self, entry: &Entry) -> bool {
        let has_asked = !lock(&self.memory).asked_steps.is_empty();
        let step = has_asked.then(|| Subject::step_of(entry)).flatten();
        step.is_some_and(|step| lock(&self.memory).asked_steps.contains_key(&step))
    }

    /// Leaves the mark of a request or an answer. One that has no id to be found by leaves none, and so allows nothing.
    pub(crate) fn note(&self, subject: &Subject, event: Event, stored: &Entry) -> Result<()> {
        let deadline = Instant::now() + self.timeout;
        let approval = match event {
            Event::Request => subject.cited,
            _ => self.approval_of(subject, &event, deadline)?,
        };
        let Some(approval) = approval.or(subject.step) else { return Ok(()) };
        let mark = subject.mark(random_id(), approval, event, stored);
        let sent = self.send_unsent_of(approval, deadline).and_then(|()| self.send(&mark, deadline));
        if sent.is_err() && mark.resolution.is_some_and(Resolution::denies) {
            lock(&self.memory).kept_back.insert(approval, mark);
        }
        let marks = sent?;
        lock(&self.memory).marks.insert(approval, marks);
        Ok(())
    }

    /// On `Ok` the run may start. The value says whether it has claimed an approval, or was found to need none.
    pub(crate) fn claim(&self, subject: &Subject, run: &Entry, limit: Option<Duration>) -> Result<bool, Prevention> {
        let deadline = Instant::now() + self.timeout;
        let failed = |error: Error| {
            log::error!("a call was not run, because its approval could not be claimed: {error}");
            Prevention::ClaimFailed
        };
        let found = self.approval_of(subject, &Event::Claim, deadline).map_err(failed)?;
        // Where nothing leads to a request, this is a list that has none.
        let approval = found.or(subject.step).unwrap_or(Hash::of(&[]));
        let claim = subject.mark(random_id(), approval, Event::Claim, run);
        if found.is_none() && !claim.needs_approval {
            return Ok(false);
        }
        let prevented = self.compete(&claim, limit, deadline).map_err(failed)?;
        prevented.map_or(Ok(()), Err)?;
        lock(&self.memory).running.insert(run.attempt_id.clone().unwrap_or_default(), (claim, false));
        Ok(true)
    }

    /// Judges the claim and adds it, until either the judge refuses or no other mark has come in between.
    fn compete(&self, claim: &Mark, limit: Option<Duration>, deadline: Instant) -> Result<Option<Prevention>> {
        self.send_unsent_of(claim.approval, deadline)?;
        let remembered = lock(&self.memory).marks.remove(&claim.approval);
        // What is remembered may let a run try for its claim. Only what the store says now may refuse one.
        let mut marks = match remembered.filter(|marks| prevention(marks, claim, limit).is_none()) {
            Some(marks) => marks,
            None => self.read(claim.approval, deadline)?,
        };
        while !marks.iter().any(|mark| mark.id == claim.id) {
            if let Some(prevention) = prevention(&marks, claim, limit) {
                return Ok(Some(prevention));
            }
            check_time(deadline)?;
            let last = marks.last().expect("a run is let through only on a request");
            // The claim may have been made although its reply was lost. Then this gives the approval back.
            let give_back = |_: &Error| lock(&self.memory).unsent.push(claim.ended(random_id(), Event::Unused));
            marks = self.append(claim, Some(&last.id), deadline).inspect_err(give_back)?;
        }
        Ok(None)
    }

    /// Spends the approval of a run that was seen only once it had started. It does not wait.
    pub(crate) fn spend(self: &Arc<Self>, subject: &Subject, run: &Entry) {
        if let Some(approval) = subject.cited {
            self.send_later(subject.mark(random_id(), approval, Event::Claim, run));
        }
    }

    /// Notes how a run ended. It does not wait.
    pub(crate) fn end(self: &Arc<Self>, attempt_id: &str, ending: Ending) {
        let Some((claim, was_paused)) = lock(&self.memory).running.remove(attempt_id) else { return };
        let event = match ending {
            Ending::Unused => Event::Unused,
            Ending::Paused => Event::Paused,
            Ending::Acted if was_paused => Event::Finished,
            Ending::Acted => return,
        };
        self.send_later(claim.ended(random_id(), event));
        if ending == Ending::Paused {
            lock(&self.memory).running.insert(attempt_id.into(), (claim, true));
        }
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !lock(&self.memory).unsent.is_empty()
    }

    /// Returns once the store has every mark so far, or has had its time.
    pub(crate) fn flush(&self) {
        let deadline = Instant::now() + self.timeout;
        let unsent = lock(&self.memory).unsent.clone();
        for mark in unsent {
            if let Err(error) = self.send(&mark, deadline) {
                log::error!("the end of a run was not noted, so its approval may stay spent: {error}");
            }
            lock(&self.memory).unsent.retain(|other| other.id != mark.id);
        }
    }

    fn send_later(self: &Arc<Self>, mark: Mark) {
        lock(&self.memory).unsent.push(mark);
        let enforcer = self.clone();
        // Without a thread, the mark waits for the next use of its approval, or for a flush.
        let _ = thread::Builder::new().name("ledger-claims".into()).spawn(move || enforcer.flush());
    }

    fn send_unsent_of(&self, approval: Hash, deadline: Instant) -> Result<()> {
        let unsent: Vec<_> =
            lock(&self.memory).unsent.iter().filter(|mark| mark.approval == approval).cloned().collect();
        let rejection = lock(&self.memory).kept_back.peek(&approval).cloned();
        for mark in unsent.iter().chain(&rejection) {
            self.send(mark, deadline)?;
        }
        if rejection.is_some() {
            lock(&self.memory).kept_back.remove(&approval);
        }
        Ok(())
    }

    fn send(&self, mark: &Mark, deadline: Instant) -> Result<Vec<Mark>> {
        loop {
            let marks = self.append(mark, None, deadline)?;
            if marks.iter().any(|known| known.id == mark.id) {
                return Ok(marks);
            }
            check_time(deadline)?;
        }
    }

    pub(crate) fn last_error(&self) -> Option<String> {
        lock(&self.memory).last_error.clone()
    }

    fn read(&self, key: Hash, deadline: Instant) -> Result<Vec<Mark>> {
        self.noting_failure(self.store.read(key, deadline))
    }

    fn append(&self, mark: &Mark, after: Option<&str>, deadline: Instant) -> Result<Vec<Mark>> {
        self.noting_failure(self.store.append(mark, after, deadline))
    }

    fn noting_failure(&self, result: Result<Vec<Mark>>) -> Result<Vec<Mark>> {
        lock(&self.memory).last_error = result.as_ref().err().map(Error::to_string);
        result
    }

    /// The approval that the entry cites, or else the one that was asked for its step.
    fn approval_of(&self, subject: &Subject, event: &Event, deadline: Instant) -> Result<Option<Hash>> {
        match (subject.cited, subject.step) {
            (None, Some(step)) => Ok(subject.approval_among(&self.read(step, deadline)?, event)),
            (cited, _) => Ok(cited),
        }
    }
}

fn check_time(deadline: Instant) -> Result<()> {
    match Instant::now() < deadline {
        true => Ok(()),
        false => Err(Error::Storage("the claims took no new mark within the timeout".into())),
    }
}
