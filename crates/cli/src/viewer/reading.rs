//! The ledger that the pages are about.

use decision_ledger::{Error, Result, Trust};
use decision_ledger_audit::{Filter, IntegrityState, Reader};
use decision_ledger_sources::{Question, Reading, Source};

use super::address::Address;

/// A larger ledger takes seconds to read whole.
const MANY_BYTES: u64 = 100 << 20;
const MANY_ROWS: u64 = 50_000;

pub struct Ledger {
    pub source: Source,
    pub trust: Trust,
}

/// An answer, with what must be said above it.
pub type Warned<T> = (T, Option<String>);

impl Ledger {
    pub fn is_large(&self) -> Result<bool> {
        if self.source.directory().is_some() {
            return Ok(self.source.snapshot()?.bytes() > MANY_BYTES);
        }
        if !self.source.is_database() {
            return Ok(false);
        }
        let all = Filter::default();
        let count =
            |reader: &Reader<'_>| Ok(reader.count(&all, &[])?.0.map(|group| group.count).sum::<u64>() > MANY_ROWS);
        self.source.read(Question::Counts(&all, &[]), &Reading::trusting(&self.trust), count)?
    }

    pub fn read<T>(
        &self,
        question: Question<'_>,
        address: &Address,
        ask: impl FnOnce(&Reader<'_>) -> Result<T>,
    ) -> Result<Warned<T>> {
        let reading = Reading { afresh: address.get("verify").is_some(), ..Reading::trusting(&self.trust) };
        self.source.read(question, &reading, |reader| {
            let (answer, integrity) = (ask(reader), reader.integrity());
            let failure = (integrity.state == IntegrityState::Failed)
                .then(|| format!("verification failed: {}", integrity.detail));
            let warnings: Vec<_> =
                reader.damage().warning().or(failure).into_iter().chain(integrity.note_on_partial()).collect();
            let warning = (!warnings.is_empty()).then(|| warnings.join("; "));
            match (answer, warning) {
                (Err(Error::Usage(why)), Some(warning)) => Err(Error::Usage(format!("{why}; {warning}"))),
                (answer, warning) => Ok((answer?, warning)),
            }
        })?
    }
}
