//! The tables of a report, and their form as CSV and JSON.

use std::{borrow::Cow, io};

use decision_ledger::format::Timestamp;
use serde_json::Value;

use super::{Report, calls};
use crate::{check::Finding, csv_row};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TableName {
    Findings,
    Tools,
    Refusals,
    Approvers,
    Writers,
    Unseen,
    Calls,
}

impl TableName {
    pub const ALL: [Self; 7] =
        [Self::Calls, Self::Findings, Self::Tools, Self::Refusals, Self::Approvers, Self::Writers, Self::Unseen];

    pub fn name(self) -> &'static str {
        ["findings", "tools", "refusals", "approvers", "writers", "unseen", "calls"][self as usize]
    }
}

pub struct Table {
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<Cell<'static>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell<'a> {
    Empty,
    /// Not escaped.
    Text(Cow<'a, str>),
    Count(u64),
    Seconds(f64),
    /// From 0 to 1.
    Share(f64),
    Time(Timestamp),
}

impl<'a> Cell<'a> {
    pub(super) fn text(text: Option<impl Into<Cow<'a, str>>>) -> Self {
        text.map_or(Self::Empty, |text| Self::Text(text.into()))
    }

    pub(super) fn plain(&self) -> Cow<'_, str> {
        match self {
            Self::Empty => "".into(),
            Self::Text(text) => text.as_ref().into(),
            Self::Count(count) => count.to_string().into(),
            Self::Seconds(number) | Self::Share(number) => format!("{number:.3}").into(),
            Self::Time(time) => time.to_string().into(),
        }
    }

    fn json(&self) -> Value {
        match self {
            Self::Empty => Value::Null,
            Self::Count(count) => (*count).into(),
            Self::Seconds(number) | Self::Share(number) => ((number * 1000.0).round() / 1000.0).into(),
            Self::Text(_) | Self::Time(_) => self.plain().into(),
        }
    }
}

pub(super) fn findings(findings: &[Finding]) -> Table {
    let row = |finding: &Finding| {
        let severity = if finding.fails { "finding" } else { "notice" };
        let texts = [
            Some(severity.into()),
            Some(finding.finding.name().into()),
            finding.session_id.clone(),
            Some(finding.message.clone()),
        ];
        [Cell::Time(finding.timestamp)].into_iter().chain(texts.map(Cell::text)).collect()
    };
    Table { columns: &["time", "severity", "finding", "session", "message"], rows: findings.iter().map(row).collect() }
}

impl Report<'_> {
    pub fn write_csv(&self, name: TableName, out: &mut dyn io::Write) -> io::Result<()> {
        let mut titles = Vec::new();
        csv_row(self.columns(name), &mut titles);
        out.write_all(&titles)?;
        self.write_rows(name, |row, out| csv_row(row.iter().map(Cell::plain), out), out)
    }

    /// One object a line, which names its table.
    pub fn write_json(&self, name: TableName, out: &mut dyn io::Write) -> io::Result<()> {
        let columns = self.columns(name);
        let render = |row: &[Cell<'_>], out: &mut Vec<u8>| {
            let members = [("table", name.name().into())]
                .into_iter()
                .chain(columns.iter().copied().zip(row.iter().map(Cell::json)));
            out.extend(format!("{}\n", members.collect::<Value>()).into_bytes());
        };
        self.write_rows(name, render, out)
    }

    fn columns(&self, name: TableName) -> &'static [&'static str] {
        self.tables.get(&name).map_or(&calls::COLUMNS, |table| table.columns)
    }

    pub(super) fn write_rows(
        &self,
        name: TableName,
        render: impl Fn(&[Cell<'_>], &mut Vec<u8>) + Sync,
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        let Some(table) = self.tables.get(&name) else { return self.write_calls(render, out) };
        let mut bytes = Vec::new();
        table.rows.iter().for_each(|row| render(row, &mut bytes));
        out.write_all(&bytes)
    }
}
