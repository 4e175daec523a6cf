//! Verifies everything again: at an interval, and as soon as a table has had a row changed, deleted or put back.

use std::{thread, time::Duration};

use decision_ledger::{Result, Snapshot, format::Timestamp, parallel::lock};
use decision_ledger_audit::index;
use decision_ledger_sources::Reading;

use crate::{desk::Progress, faults::Reach, shared::Shared, streams::checkpoints_for};

const INTERVAL: Duration = Duration::from_hours(1);
const INTERVAL_IF_BILLED: Duration = Duration::from_hours(24);
const TICK: Duration = Duration::from_millis(200);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(5);
const PAUSE_AFTER_FAILURE_IF_BILLED: Duration = Duration::from_hours(1);

pub(crate) fn keep_auditing(shared: &Shared) -> ! {
    loop {
        thread::sleep(TICK);
        if is_due(shared) {
            let failure = audit(shared).err().map(|error| error.to_string());
            shared.health.note_audit(failure.as_deref());
            if failure.is_some() {
                thread::sleep(if shared.source.is_billed() {
                    PAUSE_AFTER_FAILURE_IF_BILLED
                } else {
                    PAUSE_AFTER_FAILURE
                });
            }
        }
    }
}

fn is_due(shared: &Shared) -> bool {
    let usual = if shared.source.is_billed() { INTERVAL_IF_BILLED } else { INTERVAL };
    let interval = shared.options.verify_every.unwrap_or(usual).as_micros() as u64;
    let progress = lock(&shared.desk).progress().clone();
    // A clock that was set back must not put it off.
    let is_old = |last: Timestamp| Timestamp::now().micros().abs_diff(last.micros()) >= interval;
    let has_changed = progress.edits != progress.audited_edits || progress.refills != progress.audited_refills;
    progress.last_read.is_some() && (progress.last_audit.is_none_or(is_old) || has_changed)
}

fn audit(shared: &Shared) -> Result<()> {
    let Shared { source, options, desk, .. } = shared;
    let reach = Reach::Whole(Timestamp::now());
    // Both are taken before anything is read, so that no checkpoint is newer than what it is held against.
    let streams = lock(desk).streams();
    let Progress { edits, refills, .. } = lock(desk).progress().clone();
    let against = |snapshot: &Snapshot| Ok(checkpoints_for(snapshot, &streams));
    let verification = source.verify(&Reading { against: Some(&against), ..Reading::trusting(&shared.trust()) })?;

    let mut desk = lock(desk);
    for report in &verification.streams {
        desk.note_if_mended(report, reach)?;
        let is_arriving = source.is_database() && desk.is_still_arriving(report);
        if let Some(problem) = desk.news(report, reach).filter(|_| !is_arriving) {
            desk.tell_fault(report, problem, &options.viewer)?;
            // The index may vouch for what was changed beneath the file system.
            source.directory().into_iter().for_each(index::forget);
        }
    }
    desk.update_progress(|progress| {
        progress.last_audit = Some(Timestamp::now());
        progress.audited_edits = edits;
        progress.audited_refills = refills;
    })
}
