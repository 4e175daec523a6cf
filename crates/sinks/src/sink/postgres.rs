//! PostgreSQL. The primary key `(stream, seq)` makes every batch idempotent.

mod claims;
mod tables;

pub(crate) use claims::TableClaims;
use decision_ledger::format::{SignedCheckpoint, line::is_stream_name};
use decision_ledger_services::{
    Failure, FailureKind, TextRow,
    postgres::{Client, Password, Server, Tls},
};

use super::{
    Memo, Sink, Written,
    dialect::Dialect,
    sql::{CHECKPOINT_TABLE, CHECKPOINTS, Sql, checkpoint_cells},
};
use crate::{
    row::{ENTRY_TABLE, Row, cells_of},
    store::Each,
};

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) server: Server,
    pub(crate) password: Option<Password>,
    pub(crate) tls: Tls,
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

pub(crate) struct Connection {
    client: Client,
    table: Table,
}

impl Table {
    /// Whether both are tables of one name in databases of one name, on whichever servers.
    pub(crate) fn has_same_name(&self, other: &Self) -> bool {
        let schema = |table: &Self| table.schema.clone().unwrap_or_else(|| "public".into());
        self.name == other.name && schema(self) == schema(other) && self.server.has_same_database(&other.server)
    }

    pub(crate) fn connect(&self) -> Result<Connection, Failure> {
        Ok(Connection {
            client: Client::connect(&self.server, self.password.as_ref(), &self.tls)?,
            table: self.clone(),
        })
    }
}

impl Sink for Connection {
    fn write(&mut self, rows: &[Row], _: &mut dyn Memo) -> Result<Written, Failure> {
        let table = self.table("");
        let inserted = self.client.insert(&table, &ENTRY_TABLE, &cells_of(rows));
        inserted.map(|()| Written::all(rows)).map_err(|failure| failure.needing(&format!("INSERT on {table}")))
    }

    fn witness(&mut self, checkpoint: &SignedCheckpoint) -> Result<(), Failure> {
        let table = self.table(CHECKPOINTS);
        let inserted = self.client.insert(&table, CHECKPOINT_TABLE, &[&checkpoint_cells(checkpoint)]);
        inserted.map_err(|failure| failure.needing(&format!("INSERT on {table}")))
    }

    fn probe(&mut self) -> Result<(), Failure> {
        if self.client.is_writable()? { Ok(()) } else { Err(Failure::passing("the server takes no writes")) }
    }

    fn has_entry(&mut self, stream: &str, seq: u64) -> Result<Option<bool>, Failure> {
        self.has_row("", stream, "seq, line", &format!("{seq}, ''"))
    }

    fn has_checkpoint(&mut self, stream: &str, size: u64) -> Result<Option<bool>, Failure> {
        self.has_row(CHECKPOINTS, stream, "size, sent_at, note", &format!("{size}, now(), ''"))
    }
}

impl Connection {
    /// It needs no `SELECT`: a row that could be inserted is not there.
    fn has_row(&mut self, suffix: &str, stream: &str, columns: &str, values: &str) -> Result<Option<bool>, Failure> {
        if !is_stream_name(stream) {
            return Ok(None);
        }
        let table = self.table(suffix);
        let insert = format!(
            "INSERT INTO {table} (stream, {columns}) VALUES ('{stream}', {values}) ON CONFLICT DO NOTHING RETURNING 1"
        );
        match self.client.rehearse(&insert) {
            Ok(inserted) => Ok(Some(inserted == 0)),
            Err(failure) if failure.kind == FailureKind::Passing => Err(failure),
            // A policy or a trigger may refuse this row and take real ones.
            Err(_) => Ok(None),
        }
    }
}

impl Sql for Connection {
    const DIALECT: Dialect = Dialect {
        text: "text",
        time: "timestamptz",
        parameter: "$",
        microseconds: "CAST(EXTRACT(EPOCH FROM e.timestamp) * 1000000 AS bigint)",
        is_billed_by_day: false,
        once: "",
        count: "COUNT(*)",
        // The head is cut from the line's bytes, which is twice as fast as counting its characters.
        leaf_hash: "encode(sha256(decode('00', 'hex') || substr(convert_to(line, 'UTF8'), 1, \
            position(',\"content_hash\":\"'::bytea IN convert_to(line, 'UTF8')) + 81)), 'hex')",
        fingerprint: "SUM(hashtextextended(CAST(e AS text), 0))",
        // Each is one look into the primary key, however many checkpoints a stream has.
        newest_notes: "SELECT note FROM unnest(ARRAY[{names}]) AS wanted(name), \
            LATERAL (SELECT note FROM {checkpoints} WHERE stream = name ORDER BY size DESC LIMIT 1) newest",
        // It goes from one stream to the next in the primary key, however many rows each has.
        highest: "WITH RECURSIVE names(name) AS (SELECT MIN(stream) FROM {table} UNION ALL \
            SELECT (SELECT MIN(stream) FROM {table} WHERE stream > name) FROM names WHERE name IS NOT NULL) \
            SELECT name, CAST((SELECT MAX({number}) FROM {table} WHERE stream = name) AS text) \
            FROM names WHERE name IS NOT NULL",
        // Every role may read these statistics. `TRUNCATE` and a restore give the table another file.
        edits: Some(
            "SELECT concat(SUM(pg_stat_get_tuples_updated(relid) + pg_stat_get_tuples_deleted(relid)), ' ', \
            SUM(CAST(pg_relation_filenode(relid) AS bigint))) \
            FROM (SELECT relid FROM pg_partition_tree('{table}') UNION SELECT CAST('{table}' AS regclass)) parts",
        ),
        to_read: "SELECT on the table and on that of its checkpoints, and USAGE on their schema",
        to_change: "UPDATE on the table to erase, and DELETE to prune",
    };

    fn table(&self, suffix: &str) -> String {
        let schema = self.table.schema.as_ref().map(|schema| format!("\"{schema}\".")).unwrap_or_default();
        format!("{schema}\"{}{suffix}\"", self.table.name)
    }

    fn query(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure> {
        self.client.query(query, parameters, each).map_err(|failure| match failure.kind {
            FailureKind::NotFound => Failure::permanent(format!(
                "{failure}; name the ledger's table with ?table=, and grant USAGE on its schema"
            )),
            _ => failure,
        })
    }
}
