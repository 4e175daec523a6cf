use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use decision_ledger::Snapshot;
use decision_ledger_audit::{
    Filter, IntegrityState,
    report::{self, Options, TableName},
};
use decision_ledger_sources::{Question, Reading};

use crate::{
    Answer,
    against::Against,
    arguments::{During, Keys, Read, Shared},
    output::{Output, to_file},
};

/// Write a report for an auditor: every call with its authority and approval, refusals, and coverage
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger report --since 2027-01-01 --until 2027-03-31 -o q1.html
  decision-ledger report --tool issue_refund --format csv > refunds.csv
  decision-ledger report --format csv --table approvers")]
pub struct Report {
    /// [default: csv for a --table or a .csv file, or else html]
    #[arg(long, conflicts_with = "json")]
    format: Option<Format>,
    /// Which table to write as CSV or JSON [default: calls]
    #[arg(long, value_parser = table_names())]
    table: Option<TableName>,
    /// Leave the list of calls out of the HTML
    #[arg(long, conflicts_with_all = ["table", "json"])]
    summary: bool,
    /// Write to this file, in place of standard output
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    during: During,
    /// Only this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only the sessions of this user
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only the sessions of this app
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Only this tool. May be repeated
    #[arg(long, value_name = "NAME")]
    tool: Vec<String>,
    /// Verify every entry now: use no index, and read all of a table
    #[arg(long)]
    verify: bool,
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    against: Against,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Html,
    Csv,
}

fn table_names() -> impl TypedValueParser<Value = TableName> {
    let named = |name: String| TableName::ALL.into_iter().find(|table| table.name() == name).ok_or("no such table");
    PossibleValuesParser::new(TableName::ALL.map(TableName::name)).try_map(named)
}

impl Report {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let has_csv_name =
            self.output.as_ref().and_then(|path| path.extension()).is_some_and(|end| end.eq_ignore_ascii_case("csv"));
        let is_csv = self.format.map_or(has_csv_name || self.table.is_some(), |format| format == Format::Csv);
        ensure!(is_csv || self.table.is_none(), "the HTML has every table; --table is for --format csv");
        ensure!(!(is_csv && self.summary), "CSV holds one table; choose it with --table");
        let (period, trust, json) = (self.during.period()?, self.keys.trust()?, out.json);
        let kept = self.against.read()?;
        let filter = Filter::during(period);
        let options =
            Options { filter, session: self.session, user: self.user, app: self.app, tools: self.tool, trust };
        let table = self.table.unwrap_or(TableName::Calls);
        let write = |report: &report::Report<'_>, out: &mut dyn Write| match (json, is_csv) {
            (true, _) => report.write_json(table, out),
            (false, true) => report.write_csv(table, out),
            (false, false) => report.write_html(!self.summary, out),
        };
        let against = |snapshot: &Snapshot| kept.for_ledger(snapshot);
        let against = self.against.is_given().then_some(&against as _);
        let reading = Reading { afresh: self.verify, against, ..Reading::trusting(&options.trust) };
        let Read { value: integrity, answer, .. } = shared.read(Question::Report(&options), reading, |reader| {
            let report = reader.report(&options)?;
            match self.output.as_deref().filter(|path| *path != "-") {
                None => write(&report, out)?,
                Some(path) => to_file(path, reader, |file| Ok(write(&report, file)?))
                    .with_context(|| format!("cannot write {}", path.display()))?,
            }
            Ok(report.integrity)
        })?;
        if ![IntegrityState::Verified, IntegrityState::Authentic, IntegrityState::Failed].contains(&integrity.state) {
            log::warn!("{}: {}", integrity.label().0, integrity.detail);
        }
        Ok(answer)
    }
}
