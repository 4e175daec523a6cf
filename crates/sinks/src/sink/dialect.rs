//! Where BigQuery's SQL and PostgreSQL's differ.

pub(super) struct Dialect {
    pub(super) text: &'static str,
    pub(super) time: &'static str,
    /// Comes before a parameter's number.
    pub(super) parameter: &'static str,
    /// The column `timestamp` in microseconds since 1970.
    pub(super) microseconds: &'static str,
    /// Whether a query is billed for the columns that it names, on every day that it does not rule out.
    pub(super) is_billed_by_day: bool,
    /// Follows the table's name so that each entry appears once.
    pub(super) once: &'static str,
    /// The number of entries in a group, each counted once.
    pub(super) count: &'static str,
    /// The hex of the Merkle leaf hash of a line's head, for which `{head}` may stand.
    pub(super) leaf_hash: &'static str,
    /// An aggregate that changes when a group's rows do.
    pub(super) fingerprint: &'static str,
    /// The `note` of the largest checkpoint in `{checkpoints}` of each of the streams `{names}`.
    pub(super) newest_notes: &'static str,
    /// Each stream of `{table}`, with its highest `{number}` as text.
    pub(super) highest: &'static str,
    /// A text that changes soon after a row of `{table}` was changed or deleted, where the database can tell.
    pub(super) edits: Option<&'static str>,
    /// The permissions to read, and to change what is there.
    pub(super) to_read: &'static str,
    pub(super) to_change: &'static str,
}
