//! The queries with which BigQuery and PostgreSQL filter, group and hash. None of them judges an approval.

use std::collections::BTreeMap;

use decision_ledger::format::{Runs, Timestamp, fields::columns::Type, line::is_stream_name};
use decision_ledger_services::{Failure, TextRow};

use super::{
    sql::{CHECKPOINTS, HEAD, Sql, first},
    sql_condition::Parameters,
};
use crate::{
    condition::{Condition, Grouping, STREAMS_PER_STATEMENT},
    database::{Database, StoredLeaf},
    row::COLUMNS,
    store::{Each, Extent, Fingerprint, StoredRow, Streams, Table},
};

const DAY_MICROSECONDS: i64 = 24 * 3_600_000_000;
/// More stretches of days would take too many parameters, so the days between them are then read too.
const MAX_STRETCHES: usize = 200;
const IN_ORDER: &str = "ORDER BY e.stream, e.seq";

/// A row that cannot be part of a finding by itself. Whatever this does not recognise is fetched, for Rust to judge.
const IS_PLAIN: &str = r#"COALESCE(e.confirmation_id IS NULL AND e.resolution IS NULL AND CASE e.kind
    WHEN 'outcome' THEN e.status IN ('returned', 'raised', 'cancelled', 'pending')
    WHEN 'decision' THEN e.decision IN ('tool_call', 'tool_substituted')
        AND e.policy_source IN ('none', 'unknown', 'plugin', 'callback', 'framework')
        AND STRPOS(e.line, '"required":true') = 0 AND STRPOS(e.line, '"resolution":') = 0
        AND (STRPOS(e.line, '"confirmation":{"required":false') > 0 OR e.line LIKE '% }')
    ELSE e.kind IN ('proposal', 'out_of_view', 'link', 'attestation') END, FALSE)"#;
/// An attempt's id, and everything that it may be unique within.
const ATTEMPT: &str = "e.stream, e.attempt_id, e.invocation_id, e.step, e.session_id, e.user_id";
const SESSION: &str = "COALESCE(e.session_id, e.invocation_id)";

fn stored_row(row: TextRow) -> StoredRow {
    let mut cells = row.into_iter().map(Option::unwrap_or_default);
    let [stream, seq, line] = std::array::from_fn(|_| cells.next().unwrap_or_default());
    StoredRow { stream, seq: seq.parse().unwrap_or(u64::MAX), line: line.into(), columns: None }
}

fn number(cell: Option<Option<String>>) -> u64 {
    cell.flatten().and_then(|text| text.parse().ok()).unwrap_or(0)
}

/// The columns that [`stored_row`] reads.
fn place_and<T: Sql>(value: &str) -> String {
    format!("e.stream, CAST(e.seq AS {}) AS seq_text, {value} AS value_text", T::DIALECT.text)
}

/// Reads these values of the rows that meet the condition. `end` follows that in the query.
fn select<T: Sql>(
    sql: &T,
    values: &str,
    condition: &Condition,
    end: &str,
    each: Each<'_, TextRow>,
) -> Result<(), Failure> {
    let Some(condition) = within_its_days(sql, condition)? else { return Ok(()) };
    sql.ask(|with| format!("SELECT {values} FROM {} e WHERE {} {end}", sql.table(""), with.sql_of(&condition)), each)
}

/// Lines are most of what a query is billed for, so the short columns are first asked on which days the rows lie.
/// `None` means that there is no such row.
fn within_its_days<T: Sql>(sql: &T, condition: &Condition) -> Result<Option<Condition>, Failure> {
    if !T::DIALECT.is_billed_by_day || matches!(condition, Condition::All(parts) if parts.is_empty()) {
        return Ok(Some(condition.clone()));
    }
    let groups = sql.count(&condition.by_columns_alone(), &[Grouping::DAY])?;
    let starts = groups.into_iter().map(|(values, _)| first(values).parse().ok().filter(|start| *start > 0));
    let Some(mut starts) = starts.collect::<Option<Vec<i64>>>() else { return Ok(Some(condition.clone())) };
    starts.sort_unstable();
    let mut stretches: Vec<_> = starts.chunk_by(|day, next| next - day == DAY_MICROSECONDS).collect();
    if stretches.len() > MAX_STRETCHES {
        stretches = vec![&starts];
    }
    let during = |days: &&[i64]| {
        let end = days.last().map(|start| start + DAY_MICROSECONDS);
        Condition::during(days.first().copied().map(Timestamp::from_micros), end.map(Timestamp::from_micros))
    };
    let days = Condition::Any(stretches.iter().map(during).collect());
    Ok((!stretches.is_empty()).then(|| days.and(condition.clone())))
}

/// Reads `value` of these entries, each stream's in order.
fn read_entries<T: Sql>(
    sql: &T,
    value: &str,
    entries: &BTreeMap<String, Runs>,
    each: Each<'_, StoredRow>,
) -> Result<(), Failure> {
    let values = place_and::<T>(value);
    for entries in Condition::entries(entries) {
        select(sql, &values, &entries, IN_ORDER, &mut |row| each(stored_row(row)))?;
    }
    Ok(())
}

fn read_whole_rows<T: Sql>(
    sql: &T,
    condition: &Condition,
    end: &str,
    each: Each<'_, StoredRow>,
) -> Result<(), Failure> {
    let as_text = COLUMNS.iter().map(|column| {
        let value = if column.of_type == Type::Time { T::DIALECT.microseconds } else { column.name };
        format!("CAST({value} AS {}) AS {}_text, ", T::DIALECT.text, column.name)
    });
    select(sql, &(as_text.collect::<String>() + "line"), condition, end, &mut |mut columns| {
        let line = columns.pop().flatten().unwrap_or_default().into();
        let [stream, seq] = [0, 1].map(|at| columns.get(at).cloned().flatten().unwrap_or_default());
        each(StoredRow { stream, seq: seq.parse().unwrap_or(u64::MAX), line, columns: Some(columns) })
    })
}

fn all_rows<T: Sql>(sql: &T, write: impl FnOnce(&mut Parameters<'_>) -> String) -> Result<Vec<TextRow>, Failure> {
    let mut rows = Vec::new();
    sql.ask(write, &mut |row| {
        rows.push(row);
        Ok(())
    })?;
    Ok(rows)
}

impl<T: Sql> Database for T {
    fn select(&mut self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        select(self, &place_and::<T>("e.line"), condition, "", &mut |row| each(stored_row(row)))
    }

    fn upkeep(&mut self) -> Result<Vec<String>, Failure> {
        let kinds = "'erasure', 'prune', 'hold', 'release'";
        let query = format!("SELECT DISTINCT stream FROM {} e WHERE kind IN ({kinds})", self.table(""));
        let mut names: Vec<_> = all_rows(self, |_| query)?.into_iter().map(first).collect();
        names.retain(|name| is_stream_name(name) && Streams::Upkeep.include(name));
        names.sort();
        Ok(names)
    }

    fn newest_checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure> {
        let table = self.table(CHECKPOINTS);
        let mut pass_on = |row| each(first(row));
        let Streams::Named(names) = streams else {
            let largest = format!("SELECT stream, MAX(size) AS size FROM {table} GROUP BY stream");
            let query =
                format!("SELECT note FROM {table} c JOIN ({largest}) n ON n.stream = c.stream AND n.size = c.size");
            return self.read(&query, &[], &mut pass_on);
        };
        names.chunks(STREAMS_PER_STATEMENT).try_for_each(|names| {
            let query = T::DIALECT.newest_notes.replace("{checkpoints}", &table);
            self.read(&query.replace("{names}", &format!("'{}'", names.join("', '"))), &[], &mut pass_on)
        })
    }

    fn heads(&mut self, entries: &BTreeMap<String, Runs>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        read_entries(self, &format!("{HEAD} || ' }}'"), entries, each)
    }

    fn leaves(&mut self, entries: &BTreeMap<String, Runs>, each: Each<'_, StoredLeaf>) -> Result<(), Failure> {
        read_entries(self, &T::DIALECT.leaf_hash.replace("{head}", HEAD), entries, &mut |row| {
            let hash = str::from_utf8(&row.line).ok().and_then(|hex| hex.parse().ok());
            hash.map_or(Ok(()), |hash| each(StoredLeaf { stream: row.stream, seq: row.seq, hash }))
        })
    }
}

impl<T: Sql> Table for T {
    fn count(&self, condition: &Condition, by: &[Grouping]) -> Result<Vec<(TextRow, u64)>, Failure> {
        let (text, microseconds) = (T::DIALECT.text, T::DIALECT.microseconds);
        let value = |(grouping, position): (&Grouping, u32)| match grouping {
            Grouping::Column(column) => format!("CAST(e.{column} AS {text}) AS value{position}, "),
            Grouping::Time(seconds) => {
                format!("CAST({microseconds} - MOD({microseconds}, {seconds}000000) AS {text}) AS value{position}, ")
            }
        };
        let values: String = by.iter().zip(1..).map(value).collect();
        let positions: Vec<_> = (1..=by.len()).map(|position| position.to_string()).collect();
        let groups = if by.is_empty() { String::new() } else { format!(" GROUP BY {}", positions.join(", ")) };
        let start =
            format!("SELECT {values}CAST({} AS {text}) AS count_text FROM {} e", T::DIALECT.count, self.table(""));
        let rows = all_rows(self, |with| format!("{start} WHERE {}{groups}", with.sql_of(condition)))?;
        Ok(rows.into_iter().map(|mut row| (number(row.pop()), row)).map(|(count, values)| (values, count)).collect())
    }

    fn eventful(&self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        let (entries, checkpoints) = (self.table(""), self.table(CHECKPOINTS));
        let Some(condition) = within_its_days(self, condition)? else { return Ok(()) };
        let count = |rows: &str| format!("COUNT(CASE WHEN {rows} THEN 1 END)");
        let [calls, outcomes, proposals] =
            ["e.decision = 'tool_call'", "e.kind = 'outcome'", "e.kind = 'proposal'"].map(count);
        let query = |with: &mut Parameters<'_>| {
            let (values, condition) = (place_and::<T>("e.line"), with.sql_of(&condition));
            let signed = format!("SELECT stream AS name, MAX(size) AS size FROM {checkpoints} GROUP BY stream");
            let uneven = format!(
                "SELECT DISTINCT e.attempt_id AS id, COALESCE(e.session_id, '') AS of_session FROM {entries} e \
                 WHERE {condition} GROUP BY {ATTEMPT} \
                 HAVING {calls} <> {outcomes} OR {calls} > 1 OR {proposals} > {calls}"
            );
            format!(
                "SELECT {values} FROM {entries} e LEFT JOIN ({signed}) c ON c.name = e.stream \
                 LEFT JOIN ({uneven}) u ON u.id = e.attempt_id AND u.of_session = COALESCE(e.session_id, '') \
                 WHERE {condition} AND (u.id IS NOT NULL OR e.seq >= COALESCE(c.size, 0) OR NOT {IS_PLAIN} \
                 OR (e.attempt_id IS NULL AND e.kind IN ('decision', 'outcome', 'proposal')))"
            )
        };
        self.ask(query, &mut |row| each(stored_row(row)))
    }

    fn sessions(
        &self,
        condition: &Condition,
        live: &Condition,
        newest: Option<usize>,
    ) -> Result<(Vec<String>, u64), Failure> {
        let table = self.table("");
        let query = |with: &mut Parameters<'_>| {
            let matches = with.sql_of(condition);
            let has_match = match matches.as_str() {
                "TRUE" => "TRUE".into(),
                _ => format!("{SESSION} IN (SELECT {SESSION} FROM {table} e WHERE {matches})"),
            };
            // A session ended no earlier than its last match, and no later than the last row with its id.
            let is_new_enough = newest.map_or("TRUE".into(), |count| {
                let last_wanted =
                    format!("SELECT last_match FROM ids ORDER BY 1 DESC LIMIT 1 OFFSET {}", count.saturating_sub(1));
                format!("last_row >= COALESCE(({last_wanted}), last_row)")
            });
            include_str!("sessions.sql")
                .replace("{table}", &table)
                .replace("{text}", T::DIALECT.text)
                .replace("{session}", SESSION)
                .replace("{live}", &with.sql_of(live))
                .replace("{matches}", &matches)
                .replace("{has_match}", &has_match)
                .replace("{is_new_enough}", &is_new_enough)
        };
        let mut rows = all_rows(self, query)?;
        let total = number(rows.first_mut().and_then(Vec::pop));
        Ok((rows.into_iter().map(first).collect(), total))
    }

    fn short_streams(&self, since: Option<Timestamp>) -> Result<Vec<String>, Failure> {
        let (entries, checkpoints) = (self.table(""), self.table(CHECKPOINTS));
        let query = |with: &mut Parameters<'_>| {
            let is_earlier = since.map_or("FALSE".into(), |since| {
                format!("sent_at < CAST({} AS {})", with.add(&since.to_string()), T::DIALECT.time)
            });
            let signed = format!(
                "SELECT stream AS name, MAX(CASE WHEN {is_earlier} THEN size ELSE 0 END) AS earlier, MAX(size) AS size \
                 FROM {checkpoints} GROUP BY stream"
            );
            let present = format!(
                "SELECT c.name, {} AS present FROM signed c \
                 JOIN {entries} e ON e.stream = c.name AND e.seq >= c.earlier AND e.seq < c.size GROUP BY c.name",
                T::DIALECT.count
            );
            format!(
                "WITH signed AS ({signed}) SELECT c.name FROM signed c LEFT JOIN ({present}) p ON p.name = c.name \
                 WHERE COALESCE(p.present, 0) < c.size - c.earlier"
            )
        };
        Ok(all_rows(self, query)?.into_iter().map(first).collect())
    }

    fn values_starting(&self, column: &str, start: &str, limit: usize) -> Result<Vec<String>, Failure> {
        let query = |with: &mut Parameters<'_>| {
            let condition = format!("STARTS_WITH({column}, {})", with.add(start));
            format!("SELECT DISTINCT {column} FROM {} e WHERE {condition} ORDER BY 1 LIMIT {limit}", self.table(""))
        };
        Ok(all_rows(self, query)?.into_iter().map(first).collect())
    }

    fn rows_in_order(&self, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        read_whole_rows(self, &Condition::ALWAYS, IN_ORDER, each)
    }

    fn whole_rows(&self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        read_whole_rows(self, condition, "", each)
    }

    fn fingerprints(&self, condition: &Condition) -> Result<BTreeMap<String, Fingerprint>, Failure> {
        let values = [("MAX(seq)", "last"), (T::DIALECT.count, "rows"), (T::DIALECT.fingerprint, "sum")];
        let values =
            values.map(|(value, name)| format!("CAST({value} AS {}) AS {name}_text", T::DIALECT.text)).join(", ");
        let start = format!("SELECT stream, {values} FROM {} e", self.table(""));
        let rows = all_rows(self, |with| format!("{start} WHERE {} GROUP BY stream", with.sql_of(condition)))?;
        let fingerprint = |mut row: TextRow| {
            let sum = row.pop().flatten().unwrap_or_default();
            let (rows, last) = (number(row.pop()), number(row.pop()));
            (first(row), Fingerprint { last, rows, sum })
        };
        Ok(rows.into_iter().map(fingerprint).collect())
    }

    fn extents(&self) -> Result<BTreeMap<String, Extent>, Failure> {
        let highest = |suffix: &str, number: &str| {
            let query = T::DIALECT.highest.replace("{table}", &self.table(suffix)).replace("{number}", number);
            let rows = all_rows(self, |_| query)?.into_iter();
            let typed = rows.filter_map(|mut row| Some((row.pop()??.parse::<u64>().ok()?, first(row))));
            Ok::<_, Failure>(typed.filter(|(_, stream)| is_stream_name(stream)).collect::<Vec<_>>())
        };
        // Checkpoints are read first, so that they cover no row that arrives later.
        let mut extents = BTreeMap::<String, Extent>::new();
        for (size, stream) in highest(CHECKPOINTS, "size")? {
            extents.entry(stream).or_default().signed = size;
        }
        for (seq, stream) in highest("", "seq")? {
            extents.entry(stream).or_default().end = seq + 1;
        }
        Ok(extents)
    }

    fn edits(&self) -> Result<String, Failure> {
        let Some(query) = T::DIALECT.edits else { return Ok(String::new()) };
        let mut edits = Vec::new();
        for suffix in ["", CHECKPOINTS] {
            edits.extend(all_rows(self, |_| query.replace("{table}", &self.table(suffix)))?.into_iter().map(first));
        }
        Ok(edits.join(" "))
    }

    fn billed(&self) -> Option<u64> {
        self.billed_bytes()
    }
}
