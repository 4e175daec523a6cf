//! Spreads the work on rows over every core, though they arrive one by one.

use decision_ledger::parallel;
use decision_ledger_services::Failure;

use crate::store::{Each, StoredRow};

const ROWS_IN_A_BATCH: usize = 2048;

/// Calls `take` with each row that `read` gives, in order, and with what `examine` made of it.
pub(super) fn examine_rows<T: Send>(
    read: impl FnOnce(Each<'_, StoredRow>) -> Result<(), Failure>,
    examine: impl Fn(&StoredRow) -> T + Sync,
    mut take: impl FnMut(StoredRow, T) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let mut finish = |batch: &mut Vec<StoredRow>| {
        let examined = parallel::map(batch, &examine);
        batch.drain(..).zip(examined).try_for_each(|(row, examined)| take(row, examined))
    };
    let mut batch = Vec::new();
    read(&mut |row| {
        batch.push(row);
        if batch.len() < ROWS_IN_A_BATCH { Ok(()) } else { finish(&mut batch) }
    })?;
    finish(&mut batch)
}
