//! Claims in PostgreSQL. The primary key `(approval, position)` lets only one worker add the next mark, and a worker
//! needs no right but to select and to insert.

use std::{
    fmt,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use backon::{BlockingRetryable, ExponentialBuilder};
use decision_ledger::{
    Error, Result,
    claims::{ClaimStore, Claims, Mark},
    format::{Hash, Timestamp},
    parallel::lock,
};
use decision_ledger_services::{Failure, FailureKind};

use super::{Connection, Table, tables::CLAIMS};
use crate::sink::sql::Sql;

/// A connection that has gone silent is given up after so long, and another is tried.
const LONGEST_TRY: Duration = Duration::from_secs(10);
const LONGEST_COUNT: Duration = Duration::from_mins(30);

const READ: &str = "SELECT mark FROM {claims} WHERE approval = $1 OR step = $1 \
    ORDER BY CASE WHEN step = $1 THEN made_at END NULLS FIRST, position";

/// One statement, and so one round trip. `$5` is empty, or the id of the mark that has to be the last.
const APPEND: &str = "WITH known AS (SELECT position, id, mark FROM {claims} WHERE approval = $1), \
    added AS (INSERT INTO {claims} (approval, position, id, step, made_at, mark) \
        SELECT $1, COALESCE(MAX(position) + 1, 0), $2, NULLIF($3, ''), now(), $4 FROM known \
        HAVING bool_or(id = $2) IS NOT TRUE \
            AND ($5 = '' OR $5 = (SELECT id FROM known ORDER BY position DESC LIMIT 1)) \
        ON CONFLICT DO NOTHING RETURNING position, id, mark) \
    SELECT mark FROM (SELECT * FROM known UNION ALL SELECT * FROM added) marks ORDER BY position";

#[derive(Clone)]
pub(crate) struct TableClaims {
    table: Table,
    /// The URL without its secrets.
    name: String,
}

impl TableClaims {
    pub(crate) fn new(table: &Table, name: &str) -> Self {
        Self { table: table.clone(), name: name.into() }
    }

    fn error(&self, failure: Failure) -> Error {
        Error::Storage(format!("the claims in {}: {failure}", self.name))
    }
}

impl fmt::Debug for TableClaims {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Claims for TableClaims {
    fn open(&self) -> Box<dyn ClaimStore> {
        Box::new(Store { claims: self.clone(), connection: Mutex::default() })
    }
}

struct Store {
    claims: TableClaims,
    /// Every thread sends its statements down this one, without waiting for the others' replies.
    connection: Mutex<Option<Arc<Connection>>>,
}

impl Store {
    fn marks(&self, statement: &str, parameters: &[String], deadline: Instant) -> Result<Vec<Mark>> {
        let pauses = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(10))
            .with_max_delay(Duration::from_millis(500))
            .with_jitter()
            .without_max_times();
        let may_pass = |failure: &Failure| failure.kind == FailureKind::Passing && Instant::now() < deadline;
        let texts = (|| self.try_once(statement, parameters, deadline)).retry(pauses).when(may_pass).call();
        let parse = |text: &String| {
            serde_json::from_str(text).map_err(|error| Failure::permanent(format!("a mark cannot be read: {error}")))
        };
        texts.and_then(|texts| texts.iter().map(parse).collect()).map_err(|failure| self.claims.error(failure))
    }

    fn try_once(&self, statement: &str, parameters: &[String], deadline: Instant) -> Result<Vec<String>, Failure> {
        let connection = self.connected()?;
        let table = connection.table(CLAIMS);
        let statement = statement.replace("{claims}", &table);
        let limit = deadline.saturating_duration_since(Instant::now()).min(LONGEST_TRY);
        let run = || connection.client.texts_within(limit, &statement, parameters);
        let texts = match run() {
            Err(failure) if failure.kind == FailureKind::NotFound => connection.create_claims().and_then(|()| run()),
            texts => texts,
        };
        if texts.as_ref().is_err_and(|failure| failure.kind == FailureKind::Passing) {
            lock(&self.connection).take_if(|current| Arc::ptr_eq(current, &connection));
        }
        texts.map_err(|failure| failure.needing(&format!("SELECT and INSERT on {table}")))
    }

    fn connected(&self) -> Result<Arc<Connection>, Failure> {
        if let Some(connection) = lock(&self.connection).clone() {
            return Ok(connection);
        }
        let fresh = Arc::new(self.claims.table.connect()?);
        Ok(lock(&self.connection).get_or_insert(fresh).clone())
    }

    fn prune_table(&self, before: Timestamp, removes: bool) -> Result<u64, Failure> {
        let connection = self.connected()?;
        let table = connection.table(CLAIMS);
        let number = |query: &str| {
            let texts = connection.client.texts_within(LONGEST_COUNT, query, &[])?;
            Ok::<u64, Failure>(texts.first().and_then(|text| text.parse().ok()).unwrap_or(0))
        };
        // Every role may ask this, so whoever prunes a ledger that enforces nothing needs no right on the table.
        if number(&format!("SELECT COALESCE(pg_relation_size(to_regclass('{table}')), 0)::text"))? == 0 {
            return Ok(0);
        }
        let old = format!("SELECT approval FROM {table} GROUP BY approval HAVING MAX(made_at) < '{before}'");
        let counted = number(&format!("SELECT COUNT(*)::text FROM ({old}) approvals"));
        let count = counted.map_err(|failure| failure.needing(&format!("SELECT on {table}")))?;
        if removes && count > 0 {
            // With the lock, no mark is added to a list while its earlier ones are being removed.
            let remove = format!("LOCK TABLE {table} IN EXCLUSIVE MODE; DELETE FROM {table} WHERE approval IN ({old})");
            connection.client.execute(&remove).map_err(|failure| failure.needing(&format!("DELETE on {table}")))?;
        }
        Ok(count)
    }
}

impl ClaimStore for Store {
    fn read(&self, key: Hash, deadline: Instant) -> Result<Vec<Mark>> {
        self.marks(READ, &[key.to_string()], deadline)
    }

    fn append(&self, mark: &Mark, after: Option<&str>, deadline: Instant) -> Result<Vec<Mark>> {
        let step = mark.step.map(|step| step.to_string()).unwrap_or_default();
        let text = serde_json::to_string(mark).expect("a mark is plain JSON");
        let parameters = [mark.approval.to_string(), mark.id.clone(), step, text, after.unwrap_or_default().into()];
        self.marks(APPEND, &parameters, deadline)
    }

    fn prune(&self, before: Timestamp, removes: bool) -> Result<u64> {
        self.prune_table(before, removes).map_err(|failure| self.claims.error(failure))
    }
}
