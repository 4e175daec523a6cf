//! Checks each stream's signature once in a process, for a reader that reads many streams again and again.

use std::{collections::BTreeMap, sync::Mutex};

use crate::format::{PublicKey, SignedCheckpoint, verify::Vouched};

/// With so many streams, all are forgotten, since most will be of other ledgers or pruned.
const MAX_STREAMS: usize = 100_000;

/// For each stream, the last checkpoint that was checked, and the keys that it was checked with.
static CHECKED: Mutex<BTreeMap<String, (Vouched, Vec<PublicKey>)>> = Mutex::new(BTreeMap::new());

pub(super) fn vouch(signed: &SignedCheckpoint, keys: &[PublicKey]) -> Vouched {
    let stream = &signed.checkpoint.stream;
    // A lock that another thread held at a fork is never given back, so nothing waits for it.
    if let Ok(checked) = CHECKED.try_lock()
        && let Some((vouched, _)) = checked.get(stream).filter(|(last, with)| last.is_of(signed) && with == keys)
    {
        return vouched.clone();
    }
    let vouched = Vouched::new(signed, keys);
    if let Ok(mut checked) = CHECKED.try_lock() {
        if checked.len() >= MAX_STREAMS {
            checked.clear();
        }
        checked.insert(stream.clone(), (vouched.clone(), keys.into()));
    }
    vouched
}
