//! A condition as SQL. Every value that came from outside is a parameter.

use super::dialect::Dialect;
use crate::condition::Condition;

/// A line with an escape or a letter beyond ASCII may spell the text in another way, which only Rust can judge.
/// In a Turkish locale, `lower` makes another letter of `I`.
pub(super) const MAY_MENTION: &str = "(STRPOS(LOWER(REPLACE(line, 'I', 'i')), ?) > 0 \
    OR OCTET_LENGTH(line) <> CHAR_LENGTH(line) \
    OR STRPOS(line, '%') > 0 OR STRPOS(LOWER(line), CHR(92) || 'u') > 0 OR STRPOS(line, CHR(92) || 'x') > 0)";

/// The parameters of one statement, whose table is called `e`.
pub(super) struct Parameters<'a> {
    dialect: &'a Dialect,
    table: String,
    pub(super) values: Vec<String>,
}

impl<'a> Parameters<'a> {
    pub(super) fn new(dialect: &'a Dialect, table: String) -> Self {
        Self { dialect, table, values: Vec::new() }
    }

    /// Returns what stands for the value in the statement.
    pub(super) fn add(&mut self, value: &str) -> String {
        // A column has the same stand-in for a NUL.
        self.values.push(value.replace('\0', "\u{fffd}"));
        format!("{}{}", self.dialect.parameter, self.values.len())
    }

    pub(super) fn sql_of(&mut self, condition: &Condition) -> String {
        let time = self.dialect.time;
        match condition {
            Condition::All(parts) => joined(parts.iter().map(|part| self.sql_of(part)), " AND ", "TRUE"),
            Condition::Any(parts) => joined(parts.iter().map(|part| self.sql_of(part)), " OR ", "FALSE"),
            Condition::Not(part) => format!("NOT COALESCE({}, FALSE)", self.sql_of(part)),
            Condition::OneOf(_, values) if values.is_empty() => "FALSE".into(),
            Condition::OneOf(column @ ("seq" | "step"), values) => {
                let numbers = values.iter().filter_map(|value| value.parse::<i64>().ok());
                joined(numbers.map(|number| format!("e.{column} = {number}")), " OR ", "FALSE")
            }
            Condition::OneOf(column, values) => {
                let values: Vec<_> = values.iter().map(|value| self.add(value)).collect();
                format!("e.{column} IN ({})", values.join(", "))
            }
            Condition::IsNull(column) => format!("e.{column} IS NULL"),
            Condition::Since(since) => format!("e.timestamp >= CAST({} AS {time})", self.add(&since.to_string())),
            Condition::Before(end) => format!("e.timestamp < CAST({} AS {time})", self.add(&end.to_string())),
            Condition::Mentions(letters) => MAY_MENTION.replace('?', &self.add(letters)),
            Condition::Erased => "e.line LIKE '% }'".into(),
            Condition::SharesInvocation(other) => {
                let other = self.sql_of(other);
                format!("e.invocation_id IN (SELECT e.invocation_id FROM {} e WHERE {other})", self.table)
            }
            Condition::Entries(runs) => joined(runs.iter().map(sql_of_run), " OR ", "FALSE"),
        }
    }
}

fn joined(parts: impl Iterator<Item = String>, by: &str, if_none: &str) -> String {
    let parts: Vec<_> = parts.collect();
    if parts.is_empty() { if_none.into() } else { format!("({})", parts.join(by)) }
}

/// Streams' names have no quotes, so they can stand in a statement.
fn sql_of_run((stream, (first, last)): &(String, (u64, u64))) -> String {
    let [first, last] = [*first, *last].map(|seq| seq.min(i64::MAX as u64));
    format!("(stream = '{stream}' AND seq BETWEEN {first} AND {last})")
}
