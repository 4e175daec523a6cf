//! The signed entries of a ledger's upkeep streams: permits, holds and releases.

use std::{collections::HashMap, ops::ControlFlow};

use super::{
    Block, Snapshot, StoredStream, Trust,
    memory::Forgetful,
    scan,
    verify_streams::{Permitted, verify_streams},
};
use crate::{
    Result,
    format::{Entry, ErasureReason, Permits, PublicKey},
};

#[derive(Default, PartialEq)]
pub(crate) struct Upkeep {
    /// What the entries permit that a trusted key signed.
    pub(crate) trusted: Permits,
    /// What they permit whoever signed them. These apply only to streams whose own signer is not trusted either.
    pub(super) consistent: Permits,
    signed: Vec<(Entry, Signer)>,
}

#[derive(Clone, PartialEq)]
enum Signer {
    Trusted,
    /// With its key, if the stream states it.
    Stranger(Option<Box<PublicKey>>),
}

impl Upkeep {
    pub(crate) fn read(snapshot: &Snapshot, trust: &Trust) -> Result<Self> {
        let streams: Vec<_> = snapshot.streams.iter().filter(|stream| stream.is_upkeep()).collect();
        let trust = Trust { keys: trust.keys.clone(), against: Vec::new() };
        // A permit lies in its head, so it still counts once the reason in its content is erased.
        let any = Permits::for_any_content();
        let heads_alone = Permitted { trusted: &any, consistent: &any };
        let verification = verify_streams(&streams, &trust, &heads_alone, &Forgetful, &mut |_| {})?;
        let parse = |block: &Block<'_>| -> Vec<_> {
            let lines = block.lines().filter_map(|line| block.split(line).ok());
            lines.filter_map(|line| line.intact_entry().ok()).collect()
        };
        let mut signed = Vec::new();
        scan(streams, parse, |stream, _, entries| {
            if let Some(report) = verification.stream(&stream.name).filter(|report| report.is_consistent()) {
                let key = report.untrusted_key.as_ref().and_then(|key| key.parse().ok()).map(Box::new);
                let signer = if report.faults == 0 { Signer::Trusted } else { Signer::Stranger(key) };
                let entries = entries.into_iter().filter(|entry| entry.seq < report.signed);
                signed.extend(entries.map(|entry| (as_it_binds(entry, stream), signer.clone())));
            }
            ControlFlow::Continue(())
        })?;
        let trusted = signed.iter().filter(|(_, signer)| *signer == Signer::Trusted);
        Ok(Self {
            trusted: Permits::of(trusted.map(|(entry, _)| entry)),
            consistent: Permits::of(signed.iter().map(|(entry, _)| entry)),
            signed,
        })
    }

    pub(super) fn permitted(&self) -> Permitted<'_> {
        Permitted { trusted: &self.trusted, consistent: &self.consistent }
    }

    /// Every signed entry, whoever signed it.
    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.signed.iter().map(|(entry, _)| entry)
    }

    /// The entries that a trusted key signed, or the same key as the stream that they are about. So a reader who was
    /// given no key still honours a writer's own erasures, and a stranger can hide nothing by adding one.
    pub(crate) fn binding(&self, snapshot: &Snapshot) -> Vec<&Entry> {
        let mut verdicts = HashMap::new();
        let mut binding = Vec::new();
        for (entry, signer) in &self.signed {
            let binds = match (signer, stream_concerned(entry)) {
                (Signer::Trusted, _) => true,
                (Signer::Stranger(Some(key)), Some(stream)) => {
                    *verdicts.entry((stream, &entry.stream)).or_insert_with(|| has_signed(key, stream, snapshot))
                }
                _ => false,
            };
            if binds {
                binding.push(entry);
            }
        }
        binding
    }
}

/// A sink's retention period is its own. In a pulled copy it lets content be blank, and takes none away that is there.
fn as_it_binds(mut entry: Entry, stream: &StoredStream) -> Entry {
    if let Some(erasure) = &mut entry.erasure
        && stream.is_pulled
        && erasure.reason == ErasureReason::Retention
    {
        erasure.reason = ErasureReason::Withheld;
    }
    entry
}

fn stream_concerned(entry: &Entry) -> Option<&String> {
    let erased = entry.erasure.as_ref().map(|erasure| &erasure.stream);
    let pruned = entry.prune.as_ref().map(|prune| &prune.stream);
    erased.or(pruned).or(entry.release.as_ref().map(|release| &release.stream))
}

fn has_signed(key: &PublicKey, stream: &str, snapshot: &Snapshot) -> bool {
    let checkpoint = snapshot.stream(stream).and_then(|stream| stream.readable_checkpoint());
    checkpoint.is_some_and(|checkpoint| checkpoint.is_signed_by(std::slice::from_ref(key)) == Some(true))
}
