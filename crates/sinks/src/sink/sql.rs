//! What BigQuery and PostgreSQL share: the tables, the views, and the statements that read and erase.

use std::collections::BTreeMap;

use decision_ledger::format::{Runs, SignedCheckpoint, Timestamp, UPKEEP_SUFFIX, fields::Part};
use decision_ledger_services::{Cell, CellType, Failure, TextRow};

use super::{
    dialect::Dialect,
    sql_condition::{MAY_MENTION, Parameters},
};
use crate::{
    condition::{Condition, STREAMS_PER_STATEMENT},
    row::COLUMNS,
    store::{Each, Holding, Selection, Store, StoredRow, Streams, Table, upkeep_streams},
};

pub(super) const CHECKPOINTS: &str = "_checkpoints";
pub(super) const CHECKPOINT_TABLE: &[(&str, CellType)] =
    &[("stream", CellType::Text), ("size", CellType::Integer), ("sent_at", CellType::Time), ("note", CellType::Text)];
/// Each may use those before it. The last is made last, so where it exists, everything does.
pub(super) const VIEWS: [(&str, &str); 3] = [
    ("_entries", include_str!("views/entries.sql")),
    ("_decisions", include_str!("views/decisions.sql")),
    ("_approvals", include_str!("views/approvals.sql")),
];
/// Release 0.1.0 made this view. It judged approvals, and not as `check` does, so `doctor` drops it.
pub(super) const RETIRED_VIEW: &str = "_anomalies";

/// A line's head, which ends after this key's 17 characters, 64 digits and a quote.
pub(super) const HEAD: &str = r#"SUBSTR(line, 1, STRPOS(line, ',"content_hash":"') + 81)"#;

/// Whether a view's text is that of the retired view, and not of somebody's own with the same name.
pub(super) fn is_retired_view(query: &str) -> bool {
    ["'ran_without_approval'", "'entries_missing_before'"].iter().all(|anomaly| query.contains(anomaly))
}

/// What `doctor` says of the retired view. `Err` has the reason for which it stays.
pub(super) fn retirement_remark(view: &str, dropped: Result<(), String>) -> String {
    match dropped {
        Ok(()) => format!("dropped the retired view {view} (use `pull` and then `check`)"),
        Err(why) => format!("kept the retired view {view}, whose rows can be wrong: {why}"),
    }
}

/// The reason for which the retired view stays while these use it.
pub(super) fn still_used_by(dependents: &[String]) -> String {
    format!("it is used by {}; change or drop that, and run `doctor` again", dependents.join(" and "))
}

/// A failure that also tells what was done before it.
pub(super) fn after_remarks(remarks: &[String], failure: Failure) -> Failure {
    let mut parts = remarks.to_vec();
    parts.push(failure.message);
    Failure { message: parts.join("; "), ..failure }
}

pub(super) fn checkpoint_cells(signed: &SignedCheckpoint) -> [Cell; 4] {
    let (checkpoint, now) = (&signed.checkpoint, Timestamp::now().micros());
    let size = Cell::Number(checkpoint.size as i64);
    [Cell::Text(checkpoint.stream.clone()), size, Cell::Number(now), Cell::Text(signed.note().into())]
}

pub(super) trait Sql: Send {
    const DIALECT: Dialect;

    /// The quoted name of the table of entries, or with a suffix that of another table or a view.
    fn table(&self, suffix: &str) -> String;

    fn query(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure>;

    /// The bytes that the queries so far were billed for, where queries are billed.
    fn billed_bytes(&self) -> Option<u64> {
        None
    }

    fn view(&self, template: &str) -> String {
        let named = [CHECKPOINTS].into_iter().chain(VIEWS.map(|(suffix, _)| suffix));
        let query = template.replace("{table}", &self.table("")).replace("{once}", Self::DIALECT.once);
        named.fold(query, |query, suffix| query.replace(&format!("{{{}}}", &suffix[1..]), &self.table(suffix)))
    }

    fn read(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure> {
        self.query(query, parameters, each).map_err(|failure| failure.needing(Self::DIALECT.to_read))
    }

    /// [`read`](Self::read) of the query that `write` makes.
    fn ask(&self, write: impl FnOnce(&mut Parameters<'_>) -> String, each: Each<'_, TextRow>) -> Result<(), Failure> {
        let dialect = Self::DIALECT;
        let mut parameters = Parameters::new(&dialect, self.table(""));
        let query = write(&mut parameters);
        self.read(&query, &parameters.values, each)
    }

    /// Runs `statement` for these entries, by stream.
    fn change(&self, statement: &str, entries: &BTreeMap<String, Runs>) -> Result<(), Failure> {
        let dialect = Self::DIALECT;
        for condition in Condition::entries(entries) {
            let condition = Parameters::new(&dialect, self.table("")).sql_of(&condition);
            let changed = self.query(&format!("{statement} WHERE {condition}"), &[], &mut |_| Ok(()));
            changed.map_err(|failure| failure.needing(dialect.to_change))?;
        }
        Ok(())
    }
}

/// Streams' names have no quotes, so they can stand in a statement.
fn conditions(streams: Streams<'_>) -> Vec<String> {
    match streams {
        Streams::All => vec!["TRUE".into()],
        Streams::Upkeep => vec![format!("stream LIKE '%{UPKEEP_SUFFIX}'")],
        Streams::Named(names) => {
            names.chunks(STREAMS_PER_STATEMENT).map(|names| format!("stream IN ('{}')", names.join("', '"))).collect()
        }
    }
}

pub(super) fn first(row: TextRow) -> String {
    row.into_iter().next().flatten().unwrap_or_default()
}

impl<T: Sql> Store for T {
    fn streams(&mut self, selection: &Selection, each: Each<'_, String>) -> Result<(), Failure> {
        let time = |time: Option<Timestamp>| time.map(|time| time.to_string());
        let tests = [
            ("session_id = ?".into(), selection.session.clone()),
            (format!("e.timestamp >= CAST(? AS {})", T::DIALECT.time), time(selection.since)),
            (format!("e.timestamp < CAST(? AS {})", T::DIALECT.time), time(selection.until)),
            (MAY_MENTION.into(), selection.mentions.clone()),
        ];
        let (tests, parameters): (Vec<String>, Vec<_>) =
            tests.into_iter().filter_map(|(test, value)| Some((test, value?))).unzip();
        let numbered =
            tests.iter().zip(1..).map(|(test, at)| test.replace('?', &format!("{}{at}", T::DIALECT.parameter)));
        let (table, condition) = (self.table(""), numbered.collect::<Vec<_>>().join(" AND "));
        let mut query = format!("SELECT DISTINCT stream FROM {table} e WHERE {condition}");
        if selection.mentions.is_some() {
            // A call's outcome is erased with it, and may lie in another stream.
            query += &format!(" OR attempt_id IN (SELECT attempt_id FROM {table} e WHERE {condition})");
        }
        self.read(&query, &parameters, &mut |row| each(first(row)))
    }

    fn checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure> {
        conditions(streams).iter().try_for_each(|condition| {
            let query = format!("SELECT note FROM {} WHERE {condition}", self.table(CHECKPOINTS));
            self.read(&query, &[], &mut |row| each(first(row)))
        })
    }

    fn rows(&mut self, streams: Streams<'_>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        let names = match streams {
            Streams::All => return self.whole_rows(&Condition::ALWAYS, each),
            Streams::Upkeep => &upkeep_streams(self)?,
            Streams::Named(names) => names,
        };
        let mut statements = names.chunks(STREAMS_PER_STATEMENT);
        statements.try_for_each(|names| self.whole_rows(&Condition::one_of("stream", names), each))
    }

    fn rows_from(&mut self, starts: &BTreeMap<String, u64>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        let rest = |(name, start): (&String, &u64)| (name.clone(), Runs::from(vec![(*start, u64::MAX)]));
        let entries: BTreeMap<_, _> = starts.iter().map(rest).collect();
        Condition::entries(&entries).iter().try_for_each(|rows| self.whole_rows(rows, each))
    }

    fn holdings(&mut self, streams: Streams<'_>) -> Result<BTreeMap<String, Holding>, Failure> {
        let (entries, checkpoints, text) = (self.table(""), self.table(CHECKPOINTS), T::DIALECT.text);
        let number = |row: &TextRow, at: usize| row.get(at)?.as_ref()?.parse::<u64>().ok();
        let mut holdings = BTreeMap::<String, Holding>::new();
        for condition in conditions(streams) {
            // Checkpoints are read first, as in a pull.
            let query = format!(
                "SELECT stream, CAST(MAX(size) AS {text}) AS size_text FROM {checkpoints} WHERE {condition} GROUP BY stream"
            );
            self.read(&query, &[], &mut |row| {
                let size = number(&row, 1);
                holdings.entry(first(row)).or_default().signed = size;
                Ok(())
            })?;
            // Along a run of entries with no hole, `seq` less its rank stays the same.
            let query = format!(
                "SELECT stream, CAST(MIN(seq) AS {text}) AS first_text, CAST(MAX(seq) AS {text}) AS last_text FROM (\
                 SELECT stream, seq, seq - DENSE_RANK() OVER (PARTITION BY stream ORDER BY seq) AS run \
                 FROM {entries} WHERE {condition}) ranked GROUP BY stream, run"
            );
            self.read(&query, &[], &mut |row| {
                let run = number(&row, 1).zip(number(&row, 2));
                holdings.entry(first(row)).or_default().entries.add(run);
                Ok(())
            })?;
        }
        Ok(holdings)
    }

    fn count_with_content(&mut self, entries: &BTreeMap<String, Runs>) -> Result<u64, Failure> {
        let mut count = 0;
        for entries in Condition::entries(entries) {
            let groups = self.count(&entries.unless(Condition::Erased), &[])?;
            count += groups.iter().map(|(_, count)| count).sum::<u64>();
        }
        Ok(count)
    }

    fn as_table(&self) -> Option<&dyn Table> {
        Some(self)
    }

    fn blank(&mut self, entries: &BTreeMap<String, Runs>) -> Result<(), Failure> {
        let assignments = COLUMNS.iter().filter_map(|column| match (column.part, column.name) {
            (Part::Head, _) => None,
            (Part::Content, name) => Some(format!("{name} = NULL, ")),
            (Part::Either, name) => {
                Some(format!(r#"{name} = CASE WHEN STRPOS({HEAD}, ',"{name}":') > 0 THEN {name} END, "#))
            }
        });
        let update = format!("UPDATE {} SET {}line = {HEAD} || ' }}'", self.table(""), assignments.collect::<String>());
        self.change(&update, entries)
    }

    fn remove(&mut self, sizes: &BTreeMap<String, u64>) -> Result<(), Failure> {
        let start = |(stream, size): (&String, &u64)| (stream.clone(), Runs::of(0..*size));
        self.change(&format!("DELETE FROM {}", self.table("")), &sizes.iter().map(start).collect())
    }
}
