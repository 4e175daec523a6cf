//! PostgreSQL. No statement outlives its transaction, so a pooler in transaction mode may stand in between.

mod certificate;
mod connect;
mod password;
mod server;
mod settings;
mod tls;

use std::{pin::pin, time::Duration};

use bytes::{BufMut, BytesMut};
use futures_util::{SinkExt, TryStreamExt};
pub use password::Password;
pub use server::{Server, parse_port};
pub use settings::Settings;
pub use tls::Tls;
use tokio_postgres::{
    Error,
    types::{IsNull, ToSql, Type, to_sql_checked},
};

use crate::{
    Cell, CellType, Failure, FailureKind, TextRow,
    runtime::{BRIEF, LONG, Runtime},
};

/// From this many rows on, `COPY` is worth its extra round trips.
const MANY_ROWS: usize = 200;
const COPY_CHUNK_BYTES: usize = 256 << 10;

pub struct Client {
    client: tokio_postgres::Client,
    runtime: Runtime,
}

impl Client {
    pub fn connect(server: &Server, password: Option<&Password>, tls: &Tls) -> Result<Self, Failure> {
        let runtime = Runtime::start()?;
        let client = connect::connect(&runtime, server, password, tls)?;
        Ok(Self { client, runtime })
    }

    /// Runs the statements as one transaction.
    pub fn execute(&self, statements: &str) -> Result<(), Failure> {
        self.runtime.run(LONG, async { Ok(self.client.batch_execute(statements).await?) })
    }

    pub fn has_table(&self, table: &str) -> Result<bool, Failure> {
        let query = "SELECT 1 WHERE to_regclass($1) IS NOT NULL";
        self.runtime
            .run(BRIEF, async { Ok(!self.client.query_typed(query, &[(&table, Type::TEXT)]).await?.is_empty()) })
    }

    /// False on a standby, and wherever else only reading is allowed.
    pub fn is_writable(&self) -> Result<bool, Failure> {
        let query = "SELECT 1 WHERE current_setting('transaction_read_only') = 'off'";
        self.runtime.run(BRIEF, async { Ok(!self.client.query_typed(query, &[]).await?.is_empty()) })
    }

    /// How many rows a statement would return. It is run, and rolled back.
    pub fn rehearse(&mut self, statement: &str) -> Result<u64, Failure> {
        self.runtime.run(BRIEF, async {
            let transaction = self.client.transaction().await?;
            let count = transaction.query_typed(statement, &[]).await?.len() as u64;
            transaction.rollback().await?;
            Ok(count)
        })
    }

    /// Passes on each row as it arrives. Parameters and columns are text.
    pub fn query(
        &self,
        query: &str,
        parameters: &[String],
        each: &mut dyn FnMut(TextRow) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let parameters = parameters.iter().map(|parameter| (parameter, Type::TEXT));
        let mut rows =
            pin!(self.runtime.run(LONG, async { Ok(self.client.query_typed_raw(query, parameters).await?) })?);
        while let Some(row) = self.runtime.run(LONG, async { Ok(rows.try_next().await?) })? {
            each((0..row.len()).map(|index| row.try_get(index)).collect::<Result<_, _>>()?)?;
        }
        Ok(())
    }

    /// Runs a statement that returns one column of text, in one round trip. On `Ok` what it changed is committed.
    pub fn texts_within(
        &self,
        limit: Duration,
        statement: &str,
        parameters: &[String],
    ) -> Result<Vec<String>, Failure> {
        let parameters: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        let rows = self.runtime.run(limit, async { Ok(self.client.query_typed(statement, &parameters).await?) })?;
        Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
    }

    /// On `Ok` each row is committed, or its key was there already. It needs the `INSERT` privilege only.
    pub fn insert(&mut self, table: &str, columns: &[(&str, CellType)], rows: &[&[Cell]]) -> Result<(), Failure> {
        let names: Vec<_> = columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let target = format!("{table} ({})", names.join(", "));
        let types = columns.iter().map(|(_, cell_type)| match cell_type {
            CellType::Text => (Type::TEXT, Type::TEXT_ARRAY),
            CellType::Integer => (Type::INT8, Type::INT8_ARRAY),
            CellType::Time => (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY),
        });
        let (types, array_types): (Vec<_>, Vec<_>) = types.unzip();
        self.runtime.run(BRIEF, async {
            if rows.len() >= MANY_ROWS {
                match copy(&mut self.client, &target, &types, rows).await {
                    // `COPY` cannot pass over rows that are there, and row-level security forbids it.
                    Err(error) if error.as_db_error().is_some() => {}
                    copied => return Ok(copied?),
                }
            }
            let places: Vec<_> = (1..=columns.len()).map(|number| format!("${number}")).collect();
            let insert =
                format!("INSERT INTO {target} SELECT * FROM unnest({}) ON CONFLICT DO NOTHING", places.join(","));
            let arrays: Vec<Vec<_>> = (0..columns.len()).map(|at| rows.iter().map(|row| &row[at]).collect()).collect();
            let parameters: Vec<_> = arrays.iter().map(|array| array as &(dyn ToSql + Sync)).zip(array_types).collect();
            Ok(self.client.query_typed(&insert, &parameters).await.map(drop)?)
        })
    }
}

async fn copy(
    client: &mut tokio_postgres::Client,
    target: &str,
    types: &[Type],
    rows: &[&[Cell]],
) -> Result<(), Error> {
    let transaction = client.transaction().await?;
    let mut sink = pin!(transaction.copy_in(&format!("COPY {target} FROM STDIN (FORMAT binary)")).await?);
    // The library's own writer hands each 4 KiB to the connection's thread and waits, which costs more than encoding.
    let mut data = BytesMut::from(&b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0"[..]);
    for row in rows {
        data.put_i16(row.len() as i16);
        row.iter().zip(types).for_each(|(cell, of)| put_field(&mut data, cell, of));
        if data.len() >= COPY_CHUNK_BYTES {
            sink.send(data.split().freeze()).await?;
            data.reserve(2 * COPY_CHUNK_BYTES);
        }
    }
    data.put_i16(-1);
    sink.send(data.freeze()).await?;
    sink.finish().await?;
    transaction.commit().await
}

/// A field of `COPY`'s binary format: its length, or -1 for null, and then its bytes.
fn put_field(data: &mut BytesMut, cell: &Cell, of: &Type) {
    match cell {
        Cell::Null => data.put_i32(-1),
        Cell::Text(text) => {
            data.put_i32(text.len() as i32);
            data.put_slice(text.as_bytes());
        }
        Cell::Number(number) => {
            data.put_i32(8);
            data.put_i64(on_the_wire(*number, of));
        }
    }
}

/// PostgreSQL counts microseconds from the year 2000.
fn on_the_wire(number: i64, of: &Type) -> i64 {
    if *of == Type::TIMESTAMPTZ { number - 946_684_800_000_000 } else { number }
}

impl ToSql for Cell {
    fn to_sql(&self, of: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn std::error::Error + Sync + Send>> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Text(text) => text.to_sql(of, out),
            Self::Number(number) => on_the_wire(*number, of).to_sql(of, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            let failure = Self::caused_by(FailureKind::Passing, &error);
            return match tls::handshake_error(&error).and_then(tls::advice).or_else(|| advice(&failure.message)) {
                Some(advice) => Self::permanent(format!("{failure}; {advice}")),
                None => failure,
            };
        };
        if refusal.code().code() == "3F000" {
            // The server passes over a schema in the search path that the role may not use.
            return Self::permanent(format!(
                "{}; the schema must exist, and the role needs USAGE on it",
                refusal.message()
            ));
        }
        let kind = match refusal.code().code() {
            "42501" => FailureKind::Denied,
            "42P01" => FailureKind::NotFound,
            code => match code.get(..2) {
                Some("22" | "23" | "54" | "P0") => FailureKind::Rejected,
                Some("0A" | "28" | "3D" | "3F" | "42") => FailureKind::Permanent,
                _ => FailureKind::Passing,
            },
        };
        // The detail is left out, because it quotes the row.
        Self::new(kind, refusal.message())
    }
}

/// The way out of a failure on the client's side that will not pass. The library tells those apart only in words.
fn advice(message: &str) -> Option<&'static str> {
    let known = [
        ("password missing", "give it in the URL, in $PGPASSWORD, or in a ~/.pgpass that only its owner can read"),
        ("invalid configuration", "correct the URL"),
        ("does not support TLS", "on a network that you trust, add ?sslmode=disable"),
        ("unsupported authentication method", "let this role log in with a password or a certificate"),
        ("did not use channel binding", "channel_binding=require needs TLS and a SCRAM password"),
        (
            "invalid dns name",
            "TLS needs a DNS name or an address as the host; give the address, with sslmode=verify-ca",
        ),
    ];
    known.into_iter().find(|(symptom, _)| message.contains(symptom)).map(|(_, advice)| advice)
}
