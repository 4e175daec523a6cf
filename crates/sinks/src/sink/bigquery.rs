//! BigQuery. Each ledger stream has a committed write stream of its own, whose offsets store each row once.

use decision_ledger::format::SignedCheckpoint;
use decision_ledger_services::{
    Failure, FailureKind, TextRow,
    bigquery::{Address, Appended, Client},
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Memo, Sink, Written,
    sql::{CHECKPOINT_TABLE, CHECKPOINTS, Dialect, Sql, VIEWS, checkpoint_cells},
};
use crate::{
    row::{ENTRY_TABLE, Row, cells_of},
    store::Each,
};

const TO_APPEND: &str = "bigquery.tables.updateData (roles/bigquery.dataEditor) on the dataset";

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
    /// Makes the tables and views that are missing. A writer who may not look, or may not make views, goes on.
    pub(crate) fn prepared(self) -> Result<Self, Failure> {
        let (last_view, _) = VIEWS[VIEWS.len() - 1];
        match self.client.has_table(&self.name(last_view)) {
            Ok(false) => self.create()?,
            Err(failure) if failure.kind != FailureKind::Denied => return Err(failure),
            _ => {}
        }
        Ok(self)
    }

    fn create(&self) -> Result<(), Failure> {
        match (self.client.has_dataset(), &self.table.location) {
            (Ok(false), Some(location)) => {
                self.client.create_dataset(location).map_err(|failure| failure.needing("bigquery.datasets.create"))?;
            }
            (Ok(false), None) => {
                return Err(Failure::permanent(
                    "the dataset does not exist; create it, or add ?location=EU to have it made",
                ));
            }
            (Err(failure), _) if failure.kind != FailureKind::Denied => return Err(failure),
            _ => {}
        }
        self.create_tables()?;
        let create_view = |(suffix, query)| self.client.create_view(&self.name(suffix), &self.view(query));
        match VIEWS.into_iter().try_for_each(create_view) {
            Err(failure) if failure.kind != FailureKind::Denied => {
                log::warn!("BigQuery's views were not made: {failure}")
            }
            _ => {}
        }
        Ok(())
    }

    fn create_tables(&self) -> Result<(), Failure> {
        let tables = [
            ("", &ENTRY_TABLE[..], &["stream", "session_id", "tool"][..]),
            (CHECKPOINTS, CHECKPOINT_TABLE, &["stream"]),
        ];
        for (suffix, columns, clustering) in tables {
            if !self.client.has_table(&self.name(suffix))? {
                let created = self.client.create_table(&self.name(suffix), columns, clustering);
                created.map_err(|failure| failure.needing("bigquery.tables.create on the dataset"))?;
            }
        }
        Ok(())
    }

    fn name(&self, suffix: &str) -> String {
        format!("{}{suffix}", self.table.name)
    }

    fn append(&mut self, rows: &[Row], memo: &mut dyn Memo) -> Result<Written, Failure> {
        let is_resent = |batch: Batch| rows.get(..batch.count).and_then(Batch::of) == Some(batch);
        // Other rows at an offset that is in doubt could be dropped as a repeat, so they go to a new write stream.
        let mut stream = match WriteStream::deserialize(memo.get()) {
            Ok(stream) if stream.in_doubt.is_none_or(is_resent) => stream,
            _ => {
                let name = self.client.create_write_stream(&self.table.name, &ENTRY_TABLE)?;
                WriteStream { name, offset: 0, in_doubt: None }
            }
        };
        let rows = &rows[..stream.in_doubt.map_or(rows.len(), |batch| batch.count)];
        stream.in_doubt = Batch::of(rows);
        memo.save(json!(stream))?;
        let written = match self.client.append_at(&stream.name, stream.offset, &ENTRY_TABLE, &cells_of(rows))? {
            Appended::Stored => Written::all(rows),
            Appended::Refused(refused) => Written { settled: 0, refused },
            Appended::StreamUnusable => {
                memo.save(json!(null))?;
                return Err(Failure::passing("the write stream has ended"));
            }
        };
        memo.set(json!(WriteStream { offset: stream.offset + written.settled as u64, in_doubt: None, ..stream }));
        Ok(written)
    }
}

impl Sink for Connection {
    fn write(&mut self, rows: &[Row], memo: &mut dyn Memo) -> Result<Written, Failure> {
        self.append(rows, memo).map_err(|failure| failure.needing(TO_APPEND))
    }

    fn witness(&mut self, checkpoint: &SignedCheckpoint) -> Result<(), Failure> {
        let appended = self.client.append(&self.name(CHECKPOINTS), CHECKPOINT_TABLE, &[&checkpoint_cells(checkpoint)]);
        appended.map_err(|failure| failure.needing(TO_APPEND))
    }
}

impl Sql for Connection {
    const DIALECT: Dialect = Dialect {
        text: "STRING",
        time: "TIMESTAMP",
        parameter: "@p",
        microseconds: "UNIX_MICROS(e.timestamp)",
        once: "WHERE TRUE QUALIFY ROW_NUMBER() OVER (PARTITION BY stream, seq) = 1",
        to_read: "bigquery.jobs.create (roles/bigquery.jobUser) and bigquery.tables.getData (roles/bigquery.dataViewer)",
        to_change: "bigquery.jobs.create and bigquery.tables.updateData",
    };

    fn table(&self, suffix: &str) -> String {
        format!("`{}.{}.{}`", self.table.address.project, self.table.address.dataset, self.name(suffix))
    }

    fn query(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure> {
        self.client.query(query, parameters, each)
    }
}
