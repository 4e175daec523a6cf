//! Posts each notification until the hook has taken it.

use std::{thread, time::Duration};

use decision_ledger::parallel::lock;
use decision_ledger_services::{Failure, FailureKind, http::Client};

use crate::shared::Shared;

/// Slack takes about one message a second. With more than this waiting, so many share one.
const MAX_POSTED_SINGLY: usize = 50;
const TICK: Duration = Duration::from_millis(100);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE_ASKED_FOR: Duration = Duration::from_secs(300);

/// It returns only if there is no hook.
pub(crate) fn keep_posting(shared: &Shared) {
    let Some(hook) = &shared.hook else { return };
    let mut pause = FIRST_PAUSE;
    // A hook that rejects a post may take shorter ones.
    let mut may_join = true;
    loop {
        match post_next(shared, hook, may_join) {
            Ok(false) => {
                may_join = true;
                thread::sleep(TICK);
            }
            Ok(true) => {
                shared.health.note_post(None);
                pause = FIRST_PAUSE;
            }
            Err(failure) => {
                shared.health.note_post(Some(&failure.message));
                may_join &= failure.kind != FailureKind::Rejected;
                thread::sleep(pause.max(failure.retry_after.unwrap_or_default().min(LONGEST_PAUSE_ASKED_FOR)));
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
    }
}

/// It returns whether there was anything to post.
fn post_next(shared: &Shared, hook: &Client, may_join: bool) -> Result<bool, Failure> {
    let of_memory = |error: decision_ledger::Error| Failure::passing(error.to_string());
    let _posting = lock(&shared.posting);
    let waiting = lock(&shared.desk).memory.unposted(MAX_POSTED_SINGLY + 1).map_err(of_memory)?;
    // A few go in their order. Of many, the newest go first, so that a backlog does not hold up what is new.
    let chosen = match waiting.len() {
        0 => return Ok(false),
        count @ ..=MAX_POSTED_SINGLY => &waiting[count - 1..],
        _ if may_join => &waiting[..MAX_POSTED_SINGLY],
        count => &waiting[count - 1..],
    };
    let lines: Vec<_> = chosen.iter().map(|one| one.text.as_str()).collect();
    if let Err(failure) = hook.post_json(serde_json::json!({"text": lines.join("\n")}).to_string().into_bytes()) {
        if let (FailureKind::Rejected, [only]) = (failure.kind, chosen) {
            lock(&shared.desk).memory.put_last(only).map_err(of_memory)?;
        }
        return Err(failure);
    }
    // If this fails, trying the post again would repeat it.
    let note_posted = || lock(&shared.desk).memory.note_posted(chosen);
    while let Err(error) = note_posted() {
        shared.health.note_post(Some(&error.to_string()));
        thread::sleep(LONGEST_PAUSE);
    }
    Ok(true)
}
