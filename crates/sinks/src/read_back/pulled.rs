//! What a pull brought, and what it found wrong.

use serde::Serialize;

const MAX_PROBLEMS: usize = 100;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Pulled {
    pub streams: u64,
    pub entries: u64,
    /// How many rows the sink sent. A table or a log sends none again that an earlier pull brought.
    pub fetched: u64,
    /// The bytes that BigQuery billed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed: Option<u64>,
    /// Streams that were left as they are, because the directory has their originals.
    pub already_here: u64,
    /// Whether the selection picked nothing. Erasures, prunes and holds come all the same.
    #[serde(skip)]
    pub picked_nothing: bool,
    /// Entries whose content a signed erasure covers, and which an earlier pull or the sink still had. It is blank here.
    pub erased: u64,
    /// Those among them that the sink still has whole, as after it was restored from a backup.
    pub unerased_in_sink: u64,
    /// Entries that the sink has pruned since an earlier pull. They were kept.
    pub pruned_since: u64,
    /// Streams that were left as they are, because the sink has pruned what would join them to their later entries.
    pub cannot_continue: Vec<String>,
    /// What is wrong in the sink, or differs from an earlier pull. At most a hundred are listed.
    pub problems: Vec<String>,
}

impl Pulled {
    pub(super) fn note(&mut self, problem: String) {
        self.problems.extend((self.problems.len() < MAX_PROBLEMS).then_some(problem));
    }
}
