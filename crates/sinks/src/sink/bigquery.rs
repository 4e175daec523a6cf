//! BigQuery. Each ledger stream has a committed write stream of its own, whose offsets store each row once.

mod tables;

use std::time::Duration;

use decision_ledger::format::{SignedCheckpoint, Timestamp};
use decision_ledger_services::{
    Failure, FailureKind, TextRow,
    bigquery::{Address, Appended, Client},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Memo, Sink, Written,
    dialect::Dialect,
    sql::{CHECKPOINT_TABLE, CHECKPOINTS, Sql, checkpoint_cells},
};
use crate::{
    row::{ENTRY_TABLE, Row, cells_of},
    store::Each,
};

/// No predefined role is named, because each that may append may also delete the table.
const TO_APPEND: &str = "bigquery.tables.updateData and bigquery.tables.get on the table and on that of its \
    checkpoints; put just those in a custom role, and grant it to a service account that only the agent uses";
/// For so long after a table was made, the Storage Write API may not know it.
const TIME_TO_APPEAR: Duration = Duration::from_secs(5 * 60);
/// A project may make 10,000 write streams an hour, and a table that fits none of them must not use those up.
const MICROSECONDS_BETWEEN_REPLACEMENTS: i64 = 30_000_000;

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) address: Address,
    pub(crate) name: String,
    /// Where to make the dataset if it is missing. Nobody else should choose in which country the data lies.
    pub(crate) location: Option<String>,
}

pub(crate) struct Connection {
    client: Client,
    table: Table,
}

/// The memo.
#[derive(Serialize, Deserialize)]
struct WriteStream {
    name: String,
    offset: u64,
    /// The rows that were sent at that offset, with no answer yet.
    in_doubt: Option<Batch>,
    /// When it took the place of an unusable write stream, if it has stored nothing since.
    replaced_at: Option<Timestamp>,
}

impl WriteStream {
    fn may_be_replaced(&self) -> bool {
        let has_waited =
            |time: Timestamp| (Timestamp::now().micros() - time.micros()).abs() > MICROSECONDS_BETWEEN_REPLACEMENTS;
        self.replaced_at.is_none_or(has_waited)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Batch {
    count: usize,
    first: u64,
    last: u64,
}

impl Batch {
    fn of(rows: &[Row]) -> Option<Self> {
        Some(Self { count: rows.len(), first: rows.first()?.seq, last: rows.last()?.seq })
    }
}

impl Table {
    pub(crate) fn connect(&self) -> Result<Connection, Failure> {
        Ok(Connection { client: Client::connect(&self.address)?, table: self.clone() })
    }
}

impl Connection {
    fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.table.name)
    }

    fn append(&mut self, rows: &[Row], memo: &mut dyn Memo) -> Result<Written, Failure> {
        let is_resent = |batch: Batch| rows.get(..batch.count).and_then(Batch::of) == Some(batch);
        // Other rows at an offset that is in doubt could be dropped as a repeat, so they go to a new write stream.
        let mut stream = match WriteStream::deserialize(memo.get()) {
            Ok(stream) if stream.in_doubt.is_none_or(is_resent) => stream,
            _ => self.new_write_stream(None)?,
        };
        let rows = &rows[..stream.in_doubt.map_or(rows.len(), |batch| batch.count)];
        let written = loop {
            stream.in_doubt = Batch::of(rows);
            memo.save(json!(stream))?;
            match self.client.append_at(&stream.name, stream.offset, &ENTRY_TABLE, &cells_of(rows))? {
                Appended::Stored => break Written::all(rows),
                Appended::Refused(refused) => break Written { settled: 0, refused },
                Appended::StreamUnusable(_) if stream.may_be_replaced() => {
                    stream = self.new_write_stream(Some(Timestamp::now()))?;
                }
                Appended::StreamUnusable(failure) => return Err(failure),
            }
        };
        let offset = stream.offset + written.settled as u64;
        memo.set(json!(WriteStream { name: stream.name, offset, in_doubt: None, replaced_at: None }));
        Ok(written)
    }

    fn new_write_stream(&mut self, replaced_at: Option<Timestamp>) -> Result<WriteStream, Failure> {
        let name = self.client.create_write_stream(&self.table.name, &ENTRY_TABLE)?;
        Ok(WriteStream { name, offset: 0, in_doubt: None, replaced_at })
    }

    /// Says more of a failure to append to the table with this suffix.
    fn explained(&self, failure: Failure, suffix: &str) -> Failure {
        // BigQuery has one answer for a table that it hides and for one that it does not know yet.
        let may_be_unknown = failure.kind == FailureKind::Denied && failure.message.contains("may not exist");
        let is_new = || match self.client.describe(&self.name(suffix)) {
            Ok(Some(table)) => table.age() < TIME_TO_APPEAR,
            Ok(None) => true,
            Err(_) => false,
        };
        if may_be_unknown && is_new() {
            let advice = format!("a new table may take minutes to appear. If it lasts, this needs {TO_APPEND}");
            return Failure::new(FailureKind::NotFound, format!("{failure}; {advice}"));
        }
        match self.table.address.ignored_proxy() {
            Some(advice) if failure.kind == FailureKind::Passing => Failure::passing(format!("{failure}; {advice}")),
            _ => failure.needing(TO_APPEND),
        }
    }
}

impl Sink for Connection {
    fn write(&mut self, rows: &[Row], memo: &mut dyn Memo) -> Result<Written, Failure> {
        self.append(rows, memo).map_err(|failure| self.explained(failure, ""))
    }

    /// A writer need not be allowed to look at the table, so a denial is an answer too, and so is a stream that is not there.
    fn probe(&mut self) -> Result<(), Failure> {
        match self.client.look_at_default_stream(&self.table.name, &ENTRY_TABLE) {
            Err(failure) if !matches!(failure.kind, FailureKind::Denied | FailureKind::NotFound) => {
                Err(self.explained(failure, ""))
            }
            _ => Ok(()),
        }
    }

    fn witness(&mut self, checkpoint: &SignedCheckpoint) -> Result<(), Failure> {
        let appended = self.client.append(&self.name(CHECKPOINTS), CHECKPOINT_TABLE, &[&checkpoint_cells(checkpoint)]);
        appended.map_err(|failure| self.explained(failure, CHECKPOINTS))
    }
}

impl Sql for Connection {
    const DIALECT: Dialect = Dialect {
        text: "STRING",
        time: "TIMESTAMP",
        parameter: "@p",
        microseconds: "UNIX_MICROS(e.timestamp)",
        is_billed_by_day: true,
        // A filter on time passes through a window, and so skips partitions, only if the window is divided by time.
        once: "WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY stream, seq, timestamp) = 1",
        count: "COUNT(DISTINCT CONCAT(e.stream, '/', CAST(e.seq AS STRING)))",
        // A string is hashed as its UTF-8. `CHR(0)` would be the empty string.
        leaf_hash: "TO_HEX(SHA256(CONCAT(SAFE_CONVERT_BYTES_TO_STRING(FROM_HEX('00')), {head})))",
        // It shows an erasure. To show an edit, it would be billed for every line.
        fingerprint: "COUNT(session_id)",
        newest_notes: "SELECT note FROM {checkpoints} WHERE stream IN ({names}) \
            QUALIFY ROW_NUMBER() OVER (PARTITION BY stream ORDER BY size DESC) = 1",
        highest: "SELECT stream, CAST(MAX({number}) AS STRING) AS highest_text FROM {table} GROUP BY stream",
        edits: None,
        to_read: "bigquery.jobs.create (roles/bigquery.jobUser) and bigquery.tables.getData (roles/bigquery.dataViewer)",
        to_change: "bigquery.jobs.create and bigquery.tables.updateData",
    };

    fn table(&self, suffix: &str) -> String {
        format!("`{}.{}.{}`", self.table.address.project, self.table.address.dataset, self.name(suffix))
    }

    fn billed_bytes(&self) -> Option<u64> {
        Some(self.client.billed())
    }

    fn query(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure> {
        self.client.query(query, parameters, each)
    }
}
