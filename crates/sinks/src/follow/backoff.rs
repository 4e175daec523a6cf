//! How long to wait before trying again.

use std::time::Duration;

use decision_ledger::format::Timestamp;
use decision_ledger_services::Failure;

const FIRST: Duration = Duration::from_millis(50);
const LONGEST_ASKED_FOR: Duration = Duration::from_secs(300);

/// The first retry is at once, because a connection that lay idle is often found closed. Later pauses double up to
/// `longest`, less a random part, so that a fleet does not return in step. The service may ask for more.
pub(super) fn pause(failure: &Failure, failures_in_a_row: u32, longest: Duration) -> Duration {
    let doubled = match failures_in_a_row.checked_sub(2) {
        None if !failure.is_permanent() => Duration::ZERO,
        doublings => (FIRST * (1 << doublings.unwrap_or(0).min(16))).min(longest),
    };
    let chance = (Timestamp::now().micros() % 256) as f64 / 512.0;
    doubled.mul_f64(1.0 - chance).max(failure.retry_after.unwrap_or_default().min(LONGEST_ASKED_FOR))
}
