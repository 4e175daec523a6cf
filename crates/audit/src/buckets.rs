//! Groups any number of records by a key, in linear time and little memory.
//!
//! What does not fit goes to a temporary file that has no name. Records hold hashes and places, never content.

use std::{convert::Infallible, fs::File, marker::PhantomData, ops::ControlFlow, os::unix::fs::FileExt};

use decision_ledger::{Error, Result, parallel};
use decision_ledger_calls::{Shelf, Storage, keys::Set};
use postcard::ser_flavors::Flavor;
use serde::{Serialize, de::DeserializeOwned};

const BUCKETS: usize = 256;
const BUCKET_BYTES: usize = 32 << 10;
/// A bucket is spilled while it still has room for one more record, so that it never has to grow further.
const MAX_RECORD_BYTES: usize = 320;
/// A record is stored after its key, whether it is a follower, and its length.
const HEADER_BYTES: usize = 8 + 1 + 2;

/// Its newest records, and the offset and length of each run that it has spilled.
type Bucket = (Vec<u8>, Vec<(u64, usize)>);

/// Gives a history its shelves.
pub(crate) struct InBuckets;

impl Storage for InBuckets {
    type Error = Error;
    type Shelf<T: Serialize + DeserializeOwned + Send> = Buckets<T>;
}

pub(crate) struct Buckets<T> {
    buckets: Vec<Bucket>,
    spill: Option<File>,
    spilled: u64,
    record: PhantomData<T>,
}

impl<T> Default for Buckets<T> {
    fn default() -> Self {
        Self { buckets: vec![Default::default(); BUCKETS], spill: None, spilled: 0, record: PhantomData }
    }
}

impl<T: Serialize> Buckets<T> {
    #[inline]
    fn append(&mut self, key: u64, is_follower: bool, record: &T) -> Result<()> {
        let (bytes, runs) = &mut self.buckets[(key >> 8) as usize % BUCKETS];
        bytes.extend_from_slice(&key.to_le_bytes());
        bytes.extend_from_slice(&[is_follower.into(), 0, 0]);
        let start = bytes.len();
        postcard::serialize_with_flavor(record, AtEnd(bytes)).map_err(cannot)?;
        let length = u16::try_from(bytes.len() - start).map_err(cannot)?;
        bytes[start - 2..start].copy_from_slice(&length.to_le_bytes());
        if bytes.len() > BUCKET_BYTES - MAX_RECORD_BYTES {
            let file = self.spill.take().map_or_else(tempfile::tempfile, Ok).map_err(cannot)?;
            self.spill.insert(file).write_all_at(bytes, self.spilled).map_err(cannot)?;
            runs.push((self.spilled, bytes.len()));
            self.spilled += bytes.len() as u64;
            bytes.clear();
        }
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned> Buckets<T> {
    /// Puts the records of `later`, which has no followers, after its own.
    pub(crate) fn take_from(&mut self, later: Self) -> Result<()> {
        let mut bytes = Vec::new();
        for bucket in later.buckets.chunks(1) {
            let (keys, records) = sorted::<T>(bucket, later.spill.as_ref(), &mut bytes)?;
            keys.into_iter().zip(&records).try_for_each(|(key, record)| self.append(key, false, record))?;
        }
        Ok(())
    }
}

impl<T: Serialize + DeserializeOwned + Send> Shelf<T, Error> for Buckets<T> {
    fn put(&mut self, key: u64, record: &T) -> Result<()> {
        self.append(key, false, record)
    }

    fn put_follower(&mut self, key: u64, record: &T) -> Result<()> {
        self.append(key, true, record)
    }

    fn for_each_group(self, mut visit: impl FnMut(&mut [T]) -> Result<()>) -> Result<()> {
        let spill = self.spill.as_ref();
        // Threads pay only where there is much to sort.
        let batches: Vec<_> = self.buckets.chunks(if spill.is_some() { 1 } else { BUCKETS }).collect();
        let mut visit_groups = |(keys, mut records): (Vec<u64>, Vec<T>)| {
            let mut rest = &mut records[..];
            keys.chunk_by(u64::eq).try_for_each(|same| visit(rest.split_off_mut(..same.len()).unwrap_or_default()))
        };
        let ended = parallel::ordered_map(
            &batches,
            |bytes, buckets| sorted(buckets, spill, bytes),
            |_, sorted| sorted.and_then(&mut visit_groups).map_or_else(ControlFlow::Break, ControlFlow::Continue),
        );
        ended.break_value().map_or(Ok(()), Err)
    }
}

/// Has a record written at the end of a bucket.
struct AtEnd<'a>(&'a mut Vec<u8>);

impl Flavor for AtEnd<'_> {
    type Output = ();
    type PushError = Infallible;
    type FinalizeError = Infallible;

    #[inline]
    fn try_push(&mut self, byte: u8) -> Result<(), Infallible> {
        self.0.push(byte);
        Ok(())
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        // These are a few bytes, for which a call to copy memory costs more than the copy.
        match <[u8; 8]>::try_from(bytes) {
            Ok(hash) => self.0.extend_from_slice(&hash),
            Err(_) => bytes.iter().for_each(|byte| self.0.push(*byte)),
        }
        Ok(())
    }

    fn finalize(self) -> Result<(), Infallible> {
        Ok(())
    }
}

/// The keys and the records of some buckets, by key. `bytes` is for reading into.
fn sorted<T: DeserializeOwned>(
    buckets: &[Bucket],
    spill: Option<&File>,
    bytes: &mut Vec<u8>,
) -> Result<(Vec<u64>, Vec<T>)> {
    let spilled = read_spilled(buckets, spill, bytes)?;
    // The records of one key are all in one bucket, so they stay in the order in which they came.
    let all = || std::iter::once(spilled).chain(buckets.iter().map(|(newest, _)| &newest[..])).flat_map(records_in);
    let leading_keys: Set<u64> = all().filter(|record| !record.is_follower).map(|record| record.key).collect();
    let mut stored: Vec<_> = all().filter(|record| leading_keys.contains(&record.key)).collect();
    stored.sort_by_key(|record| record.key);

    let mut records = Vec::with_capacity(stored.len());
    for record in &stored {
        records.push(postcard::from_bytes(record.bytes).map_err(cannot)?);
    }
    Ok((stored.iter().map(|record| record.key).collect(), records))
}

fn read_spilled<'a>(buckets: &[Bucket], spill: Option<&File>, bytes: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let mut filled = 0;
    for (file, &(offset, length)) in spill.iter().cycle().zip(buckets.iter().flat_map(|(_, runs)| runs)) {
        bytes.resize(bytes.len().max(filled + length), 0);
        file.read_exact_at(&mut bytes[filled..filled + length], offset).map_err(cannot)?;
        filled += length;
    }
    Ok(&bytes[..filled])
}

/// A record that is not decoded yet. Most followers never are.
struct Stored<'a> {
    key: u64,
    is_follower: bool,
    bytes: &'a [u8],
}

fn records_in(mut bytes: &[u8]) -> impl Iterator<Item = Stored<'_>> {
    std::iter::from_fn(move || {
        let [key @ .., is_follower, low, high] = *bytes.split_off(..HEADER_BYTES)?.first_chunk::<HEADER_BYTES>()?;
        let record = bytes.split_off(..usize::from(u16::from_le_bytes([low, high])))?;
        Some(Stored { key: u64::from_le_bytes(key), is_follower: is_follower != 0, bytes: record })
    })
}

fn cannot(error: impl std::fmt::Display) -> Error {
    Error::Storage(format!("cannot use a temporary file in {}: {error}", std::env::temp_dir().display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spilled_records_come_back_whole_grouped_and_in_order() {
        let mut buckets = Buckets::default();
        (0..60_000u64).for_each(|number| buckets.put(number % 3 * 128, &number).unwrap());
        assert!(buckets.spilled > 0);
        let mut groups = Vec::new();
        buckets
            .for_each_group(|group| {
                groups.push(group.to_vec());
                Ok(())
            })
            .unwrap();
        assert_eq!(groups, [0, 1, 2].map(|first| (first..60_000).step_by(3).collect::<Vec<_>>()));
    }
}
