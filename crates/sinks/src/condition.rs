//! Which rows a sink is asked for.

use decision_ledger::format::{Runs, Timestamp};

/// So many runs of entries stand in one statement.
pub(crate) const RUNS_PER_STATEMENT: usize = 500;
/// So many streams are named in one statement.
pub(crate) const STREAMS_PER_STATEMENT: usize = 5000;

/// A sink that cannot test a part of it takes that part to be true, so it may give too many rows and never too few.
#[derive(Clone, Debug)]
pub enum Condition {
    /// With no parts, it is true.
    All(Vec<Self>),
    /// With no parts, it is false.
    Any(Vec<Self>),
    Not(Box<Self>),
    /// A column, and the values that it may have.
    OneOf(&'static str, Vec<String>),
    IsNull(&'static str),
    Since(Timestamp),
    Before(Timestamp),
    /// Lower-case ASCII letters and digits that the line holds, in any case, unless it has an escape or is not ASCII.
    Mentions(String),
    Erased,
    /// The row has the `invocation_id` of one that meets this.
    SharesInvocation(Box<Self>),
    /// The valid name of a stream, with the first and the last `seq` of a run of its entries.
    Entries(Vec<(String, (u64, u64))>),
}

impl Condition {
    pub const ALWAYS: Self = Self::All(Vec::new());

    pub fn one_of<T: ToString>(column: &'static str, values: impl IntoIterator<Item = T>) -> Self {
        Self::OneOf(column, values.into_iter().map(|value| value.to_string()).collect())
    }

    /// One for each statement. Together they pick these entries of each stream, in the same order.
    pub(crate) fn entries<'a>(entries: impl IntoIterator<Item = (&'a String, &'a Runs)>) -> Vec<Self> {
        let runs = entries.into_iter().flat_map(|(stream, runs)| runs.ranges().map(|run| (stream.clone(), run)));
        Vec::from_iter(runs).chunks(RUNS_PER_STATEMENT).map(|runs| Self::Entries(runs.into())).collect()
    }

    pub fn during(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self::All(since.map(Self::Since).into_iter().chain(until.map(Self::Before)).collect())
    }

    pub fn and(self, other: Self) -> Self {
        Self::All(vec![self, other])
    }

    pub fn or(self, other: Self) -> Self {
        Self::Any(vec![self, other])
    }

    pub fn unless(self, other: Self) -> Self {
        self.and(Self::Not(other.into()))
    }

    /// The same, but that `erased` says which rows are erased.
    pub(crate) fn with_erased(&self, erased: &Self) -> Self {
        self.replaced(false, &|test, _| matches!(test, Self::Erased).then(|| erased.clone()))
    }

    /// One that looks at no line, and picks at least the same rows.
    pub(crate) fn by_columns_alone(&self) -> Self {
        self.replaced(false, &|test, is_negated| {
            let lets_all_pass = if is_negated { Self::Any(Vec::new()) } else { Self::ALWAYS };
            matches!(test, Self::Erased | Self::Mentions(_)).then_some(lets_all_pass)
        })
    }

    /// `replace` is given each single test, and whether it stands under an odd number of `Not`.
    fn replaced(&self, is_negated: bool, replace: &dyn Fn(&Self, bool) -> Option<Self>) -> Self {
        let each = |parts: &[Self]| parts.iter().map(|part| part.replaced(is_negated, replace)).collect();
        match self {
            Self::All(parts) => Self::All(each(parts)),
            Self::Any(parts) => Self::Any(each(parts)),
            Self::Not(part) => Self::Not(part.replaced(!is_negated, replace).into()),
            Self::SharesInvocation(other) => Self::SharesInvocation(other.replaced(is_negated, replace).into()),
            test => replace(test, is_negated).unwrap_or_else(|| test.clone()),
        }
    }
}

/// What rows are counted by.
#[derive(Clone, Copy)]
pub enum Grouping {
    Column(&'static str),
    /// The start of the stretch of so many seconds that holds the row's time, in microseconds since 1970.
    Time(i64),
}

impl Grouping {
    pub const DAY: Self = Self::Time(24 * 3600);
}
