//! PostgreSQL. The primary key `(stream, seq)` makes every batch idempotent.

use decision_ledger::format::SignedCheckpoint;
use decision_ledger_services::{
    CellType, Failure, FailureKind, TextRow, Tls,
    postgres::{Client, Server},
};

use super::{
    Memo, Sink, Written,
    sql::{CHECKPOINT_TABLE, CHECKPOINTS, Dialect, Sql, VIEWS, checkpoint_cells},
};
use crate::{
    row::{ENTRY_TABLE, Row, cells_of},
    store::Each,
};

/// Each index's column, and the rows that it covers.
const INDEXES: [(&str, &str); 6] = [
    ("timestamp", "TRUE"),
    ("session_id", "session_id IS NOT NULL"),
    ("user_id", "user_id IS NOT NULL"),
    ("attempt_id", "attempt_id IS NOT NULL"),
    ("confirmation_id", "confirmation_id IS NOT NULL"),
    ("tool", "kind = 'decision'"),
];

#[derive(Clone)]
pub(crate) struct Table {
    pub(crate) server: Server,
    pub(crate) password: Option<String>,
    pub(crate) tls: Tls,
    pub(crate) schema: Option<String>,
    pub(crate) name: String,
}

pub(crate) struct Connection {
    client: Client,
    table: Table,
}

impl Table {
    pub(crate) fn connect(&self) -> Result<Connection, Failure> {
        Ok(Connection {
            client: Client::connect(&self.server, self.password.as_deref(), &self.tls)?,
            table: self.clone(),
        })
    }
}

impl Connection {
    /// Makes the tables, indexes and views, all or none. Where the table exists, it needs no privilege.
    pub(crate) fn prepared(self) -> Result<Self, Failure> {
        let entries = self.table("");
        if self.client.has_table(&entries)? {
            return Ok(self);
        }
        let mut statements = vec![
            create_table(&entries, &ENTRY_TABLE, "stream, seq"),
            create_table(&self.table(CHECKPOINTS), CHECKPOINT_TABLE, "stream, size"),
        ];
        statements
            .extend(INDEXES.map(|(column, rows)| format!("CREATE INDEX ON {entries} (\"{column}\") WHERE {rows}")));
        let view = |(suffix, query)| format!("CREATE OR REPLACE VIEW {} AS {}", self.table(suffix), self.view(query));
        statements.extend(VIEWS.map(view));
        // Workers that start together take turns. A statement after the lock sees what the one before made.
        let once = format!(
            "SELECT pg_advisory_xact_lock(hashtext('decision-ledger')); \
             DO $ledger$ BEGIN IF to_regclass('{entries}') IS NULL THEN {}; END IF; END $ledger$",
            statements.join(";\n")
        );
        match self.client.execute(&once) {
            Err(_) if self.client.has_table(&entries)? => Ok(self),
            made => made.map(|()| self).map_err(|failure| {
                failure.needing("CREATE on the schema, or the tables made beforehand by `decision-ledger doctor`")
            }),
        }
    }
}

fn create_table(name: &str, columns: &[(&str, CellType)], key: &str) -> String {
    let columns = columns.iter().map(|&(name, cell_type)| {
        let sql_type = match cell_type {
            // Ids are compared as bytes, which is several times faster to index.
            CellType::Text if name == "stream" || name.ends_with("_id") => "text COLLATE \"C\"",
            CellType::Text => "text",
            CellType::Integer => "bigint",
            CellType::Time => "timestamptz",
        };
        format!("\"{name}\" {sql_type}, ")
    });
    format!("CREATE TABLE IF NOT EXISTS {name} ({}PRIMARY KEY ({key}))", columns.collect::<String>())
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
}

impl Sql for Connection {
    const DIALECT: Dialect = Dialect {
        text: "text",
        time: "timestamptz",
        parameter: "$",
        microseconds: "CAST(EXTRACT(EPOCH FROM e.timestamp) * 1000000 AS bigint)",
        once: "",
        to_read: "SELECT on the table and on that of its checkpoints",
        to_change: "UPDATE on the table to erase, and DELETE to prune",
    };

    fn table(&self, suffix: &str) -> String {
        let schema = self.table.schema.as_ref().map(|schema| format!("\"{schema}\".")).unwrap_or_default();
        format!("{schema}\"{}{suffix}\"", self.table.name)
    }

    fn query(&self, query: &str, parameters: &[String], each: Each<'_, TextRow>) -> Result<(), Failure> {
        self.client.query(query, parameters, each).map_err(|failure| match failure.kind {
            FailureKind::NotFound => Failure::permanent(format!("{failure}; name the ledger's table with ?table=")),
            _ => failure,
        })
    }
}
