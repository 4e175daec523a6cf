//! Sets of `seq` numbers.

use std::ops::Range;

use rangemap::RangeInclusiveSet;
use serde::{Deserialize, Serialize};

/// A set of `seq` numbers, which costs memory only for each run of them. It is written as each run's first and last.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(u64, u64)>", into = "Vec<(u64, u64)>")]
pub struct Runs(RangeInclusiveSet<u64>);

impl Runs {
    /// Every number in the range.
    pub fn of(range: Range<u64>) -> Self {
        Self::from(Vec::from_iter(range.end.checked_sub(1).map(|last| (range.start, last))))
    }

    /// Whether it was new.
    pub fn insert(&mut self, seq: u64) -> bool {
        (!self.contains(seq)).then(|| self.0.insert(seq..=seq)).is_some()
    }

    /// Whether it was there.
    pub fn remove(&mut self, seq: u64) -> bool {
        self.contains(seq).then(|| self.0.remove(seq..=seq)).is_some()
    }

    /// Adds runs, each given by its first and last number. One that ends before it begins holds nothing.
    pub fn add(&mut self, ranges: impl IntoIterator<Item = (u64, u64)>) {
        self.0.extend(ranges.into_iter().map(|(first, last)| first..=last).filter(|run| !run.is_empty()));
    }

    pub fn contains(&self, seq: u64) -> bool {
        self.0.contains(&seq)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it holds any number from `first` to `last`.
    pub fn overlaps(&self, first: u64, last: u64) -> bool {
        first <= last && self.0.overlaps(&(first..=last))
    }

    /// Those of its numbers that lie in the range.
    pub fn within(&self, range: Range<u64>) -> Self {
        let mut part = Self::default();
        if let Some(last) = range.end.checked_sub(1).filter(|_| !range.is_empty()) {
            let runs = self.0.overlapping(range.start..=last);
            part.add(runs.map(|run| (range.start.max(*run.start()), last.min(*run.end()))));
        }
        part
    }

    /// Its highest numbers, and at most so many.
    pub fn last(&self, mut count: u64) -> Self {
        let mut highest = Self::default();
        for (first, last) in self.ranges().rev() {
            let taken = count.min((last - first).saturating_add(1));
            highest.add(taken.checked_sub(1).map(|more| (last - more, last)));
            count -= taken;
        }
        highest
    }

    /// Takes out every number that `other` holds.
    pub fn subtract(&mut self, other: &Self) {
        for run in other.0.iter() {
            self.0.remove(run.clone());
        }
    }

    pub fn count(&self) -> u64 {
        self.ranges().fold(0, |sum, (first, last)| sum.saturating_add(last - first).saturating_add(1))
    }

    /// The first and the last number of each run, in order.
    pub fn ranges(&self) -> impl DoubleEndedIterator<Item = (u64, u64)> {
        self.0.iter().map(|run| (*run.start(), *run.end()))
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.0.iter().flat_map(Clone::clone)
    }
}

impl From<Vec<(u64, u64)>> for Runs {
    fn from(ranges: Vec<(u64, u64)>) -> Self {
        let mut runs = Self::default();
        runs.add(ranges);
        runs
    }
}

impl From<Runs> for Vec<(u64, u64)> {
    fn from(runs: Runs) -> Self {
        runs.ranges().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn runs_agree_with_a_plain_set() {
        let (mut runs, mut plain, mut state) = (Runs::default(), BTreeSet::new(), 7_u64);
        for _ in 0..5000 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let seq = (state >> 33) % 40;
            match (state >> 20) % 2 {
                0 => assert_eq!(runs.insert(seq), plain.insert(seq)),
                _ => assert_eq!(runs.remove(seq), plain.remove(&seq)),
            }
            assert_eq!(runs.count(), plain.len() as u64);
            assert!(runs.iter().eq(plain.iter().copied()));
        }
    }

    #[test]
    fn runs_join_and_part_and_no_range_from_a_file_overflows() {
        let mut runs = Runs::from(vec![(9, 3), (u64::MAX - 1, u64::MAX), (0, 1), (3, 4)]);
        assert!(runs.insert(2) && !runs.insert(u64::MAX) && runs.remove(u64::MAX) && runs.remove(0) && !runs.remove(0));
        assert_eq!(Vec::from(runs.clone()), [(1, 4), (u64::MAX - 1, u64::MAX - 1)]);
        runs.add([(0, u64::MAX), (u64::MAX, u64::MAX)]);
        assert_eq!(runs.count(), u64::MAX);
    }
}
