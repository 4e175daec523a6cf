//! Work on every core, with results in order and in bounded memory.
//!
//! Threads last for one call. A global pool would hang in a forked child, and Python servers fork.

use std::{
    collections::VecDeque,
    num::NonZero,
    ops::ControlFlow,
    sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc},
    thread,
};

const MAX_THREADS: usize = 16;
const RESULTS_AHEAD: usize = 4;

/// Calls `map` on other threads, each with a scratch value of its own, and `consume` on this one, in order.
pub fn ordered_map<I: Sync, S: Default, T: Send, B>(
    items: &[I],
    map: impl Fn(&mut S, &I) -> T + Sync,
    mut consume: impl FnMut(&I, T) -> ControlFlow<B>,
) -> ControlFlow<B> {
    let cores = || thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(items.len());
    let threads = if items.len() > 1 { cores() } else { 1 };
    if threads == 1 {
        let mut scratch = S::default();
        return items.iter().try_for_each(|item| consume(item, map(&mut scratch, item)));
    }
    thread::scope(|scope| {
        // Whichever thread is free takes the next item. They end once this function lets go of `jobs`.
        let (jobs, queue) = mpsc::channel::<(&I, mpsc::SyncSender<T>)>();
        let queue = Arc::new(Mutex::new(queue));
        for (queue, map) in std::iter::repeat_n((queue, &map), threads) {
            scope.spawn(move || {
                let (mut scratch, next) = (S::default(), || lock(&queue).recv().ok());
                std::iter::from_fn(next).try_for_each(|(item, result)| result.send(map(&mut scratch, item)).ok())
            });
        }
        let mut submitted = items.iter().map(|item| {
            let (result, receiver) = mpsc::sync_channel(1);
            let _ = jobs.send((item, result));
            (item, receiver)
        });
        let mut ahead: VecDeque<_> = submitted.by_ref().take(threads * RESULTS_AHEAD).collect();
        // A result fails to come only if its worker panicked, and the scope then passes that panic on.
        while let Some((item, Ok(result))) = ahead.pop_front().map(|(item, receiver)| (item, receiver.recv())) {
            ahead.extend(submitted.next());
            consume(item, result)?;
        }
        ControlFlow::Continue(())
    })
}

/// Maps every item, on every core.
pub fn map<I: Sync, T: Send>(items: &[I], map: impl Fn(&I) -> T + Sync) -> Vec<T> {
    let (batches, mut results) = (items.chunks(64).collect::<Vec<_>>(), Vec::with_capacity(items.len()));
    let map_batch = |(): &mut (), batch: &&[I]| batch.iter().map(&map).collect::<Vec<_>>();
    let _: ControlFlow<()> = ordered_map(&batches, map_batch, |_, batch| {
        results.extend(batch);
        ControlFlow::Continue(())
    });
    results
}

/// Locks a mutex whose data stays valid if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
