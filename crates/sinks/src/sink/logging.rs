//! Cloud Logging. A retry repeats an entry's insert id and time, so the service shows it once.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use decision_ledger::format::{
    Runs, SignedCheckpoint, Timestamp, UPKEEP_SUFFIX,
    line::{Line, start_of_stream},
};
use decision_ledger_services::{
    Cell, CellType, Endpoint, Failure, FailureKind,
    logging::{Client, Payload, Record},
};
use serde_json::Value;

use super::{
    Memo, Sink, Written,
    logging_filter::{ENCODED_LINE, filters, may_mention, one_of},
};
use crate::{
    condition::Condition,
    database::{Database, StoredLeaf},
    row::{Row, Severity},
    store::{Each, Selection, Store, StoredRow, Streams, upkeep_streams},
};

const HOUR: i64 = 3_600_000_000;
/// No bucket keeps an entry for longer.
const LONGEST_RETENTION: i64 = 3650 * 24 * HOUR;
/// An entry is logged at most 20 hours before it is sent. The rest allows for clocks that differ.
const READ_MARGIN: i64 = 48 * HOUR;
/// A filter has at most 20,000 characters.
const STREAMS_PER_FILTER: usize = 125;

#[derive(Clone)]
pub(crate) struct Log {
    pub(crate) project: String,
    pub(crate) id: String,
    pub(crate) endpoint: Option<Endpoint>,
}

pub(crate) struct Connection {
    client: Client,
    project: String,
    log_name: String,
    /// When the oldest stream began that a selection has picked. No permit for those streams can be older.
    picked_since: Option<i64>,
}

impl Log {
    pub(crate) fn connect(&self) -> Result<Connection, Failure> {
        let log_name = format!("projects/{}/logs/{}", self.project, self.id.replace('/', "%2F"));
        let client = Client::connect(&self.project, self.endpoint.as_ref())?;
        Ok(Connection { client, project: self.project.clone(), log_name, picked_since: None })
    }
}

pub(super) fn rfc3339(microseconds: i64) -> String {
    Timestamp::from_micros(microseconds).to_string()
}

/// The service accepts an entry that is older than its bucket's retention, which may be a day, and does not store it.
/// So an entry from too far off is logged under the present hour. Its own time is in the payload.
fn log_time(microseconds: i64) -> i64 {
    let now = Timestamp::now().micros();
    if (now - microseconds).abs() < 20 * HOUR { microseconds } else { now - now % HOUR }
}

/// A stream's ids are in the order of its entries.
fn insert_id(stream: &str, seq: u64) -> String {
    format!("{stream}-{seq:012}")
}

pub(super) fn entry_record(row: &Row, project: Option<&str>) -> Record {
    let member = |(name, cell_type, cell): (&str, _, &Cell)| match (cell_type, cell.number()) {
        // Collectors of standard output give `timestamp` a meaning of their own.
        (CellType::Time, Some(time)) => ("entry_time".into(), rfc3339(time).into()),
        (_, Some(number)) => (name.into(), number.into()),
        // And they give one to `stream`.
        _ => (if name == "stream" { "ledger_stream" } else { name }.into(), cell.text().into()),
    };
    let in_project = |id: &str| project.map_or_else(|| id.into(), |project| format!("projects/{project}/traces/{id}"));
    Record {
        insert_id: insert_id(row.stream(), row.seq),
        microseconds: log_time(row.microseconds()),
        severity: match row.severity {
            Severity::Info => "INFO",
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
            Severity::Error => "ERROR",
        },
        trace: row.hex_id("trace_id", 32).map(in_project),
        span_id: row.hex_id("span_id", 16).map(String::from),
        payload: [("message".into(), row.summary().into())].into_iter().chain(row.named().map(member)).collect(),
    }
}

pub(super) fn checkpoint_record(signed: &SignedCheckpoint) -> Record {
    let (stream, size) = (signed.checkpoint.stream.as_str(), signed.checkpoint.size);
    let message = format!("checkpoint of {size} entries");
    let members = [("message", message.as_str()), ("ledger_stream", stream), ("kind", "checkpoint")];
    let members = members.into_iter().chain([("checkpoint", signed.note())]);
    Record {
        insert_id: format!("{stream}-checkpoint-{size}"),
        microseconds: Timestamp::now().micros(),
        severity: "INFO",
        trace: None,
        span_id: None,
        payload: members.map(|(name, value)| (name.into(), value.into())).collect(),
    }
}

impl Connection {
    fn send(&self, records: Vec<Record>) -> Result<Vec<(usize, String)>, Failure> {
        let send = || {
            // Only what is wrong with an entry itself sets it aside.
            let refusal = |(index, failure): (usize, Failure)| match failure.kind {
                FailureKind::Rejected => Ok((index, failure.message)),
                _ => Err(failure),
            };
            self.client.write(&self.log_name, records)?.into_iter().map(refusal).collect::<Result<_, _>>()
        };
        send().map_err(|failure| failure.needing("logging.logEntries.create (roles/logging.logWriter)"))
    }

    /// Lists what was sent from `since` on, and maybe more. The service searches the whole span that it is given, and
    /// even a page that comes back empty counts against the 60 a minute that it allows.
    fn list(&self, since: i64, condition: &str, each: Each<'_, Payload>) -> Result<(), Failure> {
        let now = Timestamp::now().micros();
        let start = rfc3339(since.clamp(now - LONGEST_RETENTION, now) - READ_MARGIN);
        let filter = format!("logName=\"{}\" AND timestamp>=\"{start}\" AND {condition}", self.log_name);
        let mut token = String::new();
        loop {
            let listed = self.client.list(&filter, &token);
            let (page, next) =
                listed.map_err(|failure| failure.needing("logging.logEntries.list (roles/logging.viewer)"))?;
            page.into_iter().try_for_each(&mut *each)?;
            if next.is_empty() {
                return Ok(());
            }
            token = next;
        }
    }

    /// Lists the entries that have `field`, in those streams.
    fn list_in(&self, streams: Streams<'_>, field: &str, each: Each<'_, Payload>) -> Result<(), Failure> {
        let mut list = |since: Option<i64>, names: &str| {
            let condition = format!("jsonPayload.ledger_stream{names} AND jsonPayload.{field}:*");
            self.list(since.unwrap_or(0), &condition, each)
        };
        match streams {
            Streams::All => list(None, ":*"),
            Streams::Upkeep => list(self.picked_since, &format!(":\"{UPKEEP_SUFFIX}\"")),
            Streams::Named(names) => names.chunks(STREAMS_PER_FILTER).try_for_each(|names| {
                let since = names.iter().map(|name| start_of(name)).min();
                list(since, &format!("=(\"{}\")", names.join("\" OR \"")))
            }),
        }
    }
}

/// When a stream began, in microseconds since 1970. It is 0 if the name does not say, as another writer's need not.
fn start_of(stream: &str) -> i64 {
    start_of_stream(stream).map_or(0, Timestamp::micros)
}

impl Sink for Connection {
    fn write(&mut self, rows: &[Row], _: &mut dyn Memo) -> Result<Written, Failure> {
        let records = rows.iter().map(|row| entry_record(row, Some(&self.project))).collect();
        Ok(Written { settled: rows.len(), refused: self.send(records)? })
    }

    fn witness(&mut self, checkpoint: &SignedCheckpoint) -> Result<(), Failure> {
        self.send(vec![checkpoint_record(checkpoint)])?.pop().map_or(Ok(()), |(_, why)| Err(Failure::permanent(why)))
    }

    /// The service may call a request with no entries invalid, and that is an answer too.
    fn probe(&mut self) -> Result<(), Failure> {
        self.send(Vec::new())
            .map(drop)
            .or_else(|failure| if failure.kind == FailureKind::Rejected { Ok(()) } else { Err(failure) })
    }
}

fn text(payload: &Payload, field: &str) -> String {
    payload.get(field).and_then(Value::as_str).unwrap_or_default().into()
}

/// A line that cannot be decoded is passed on as it is, for `verify` to find.
fn line(payload: &Payload) -> Vec<u8> {
    if !payload.contains_key(ENCODED_LINE) {
        return text(payload, "line").into();
    }
    let encoded = text(payload, ENCODED_LINE);
    BASE64_STANDARD.decode(&encoded).unwrap_or_else(|_| encoded.into())
}

impl Store for Connection {
    fn streams(&mut self, selection: &Selection, each: Each<'_, String>) -> Result<(), Failure> {
        let time = |time: &Option<Timestamp>| time.map(|time| time.to_string());
        let conditions = [
            ("session_id=", selection.session.clone()),
            ("entry_time>=", time(&selection.since)),
            ("entry_time<", time(&selection.until)),
        ];
        let condition =
            |(test, value): (&str, Option<String>)| Some(format!("jsonPayload.{test}{}", Value::from(value?)));
        let mut conditions: Vec<_> = conditions.into_iter().filter_map(condition).collect();
        conditions.extend(selection.mentions.as_deref().map(may_mention));
        let mut starts = Vec::from_iter(self.picked_since);
        self.list(selection.since.map_or(0, Timestamp::micros), &conditions.join(" AND "), &mut |payload| {
            let stream = text(&payload, "ledger_stream");
            starts.push(start_of(&stream));
            each(stream)
        })?;
        self.picked_since = starts.into_iter().min();
        Ok(())
    }

    fn checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure> {
        self.list_in(streams, "checkpoint", &mut |payload| each(text(&payload, "checkpoint")))
    }

    fn rows(&mut self, streams: Streams<'_>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        self.list_in(streams, "entry_time", &mut |payload| each(stored_row(&payload)))
    }

    fn rows_from(&mut self, starts: &BTreeMap<String, u64>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        let rest = |(name, start): &(&String, &u64)| {
            format!("(jsonPayload.ledger_stream=\"{name}\" AND jsonPayload.seq>={start})")
        };
        for starts in Vec::from_iter(starts).chunks(STREAMS_PER_FILTER) {
            let since = starts.iter().map(|(name, _)| start_of(name)).min().unwrap_or(0);
            let condition = format!("({})", Vec::from_iter(starts.iter().map(rest)).join(" OR "));
            self.list(since, &condition, &mut |payload| each(stored_row(&payload)))?;
        }
        Ok(())
    }

    fn is_immutable(&self) -> bool {
        true
    }
}

fn stored_row(payload: &Payload) -> StoredRow {
    let seq = payload.get("seq").and_then(Value::as_f64).unwrap_or_default() as u64;
    StoredRow { stream: text(payload, "ledger_stream"), seq, line: line(payload), columns: None }
}

impl Connection {
    /// Has later questions look no further back than this, but for proofs.
    pub(crate) fn looking_back_to(self, since: Timestamp) -> Self {
        Self { picked_since: Some(since.micros()), ..self }
    }
}

impl Database for Connection {
    fn select(&mut self, condition: &Condition, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        for mut clauses in BTreeSet::from_iter(filters(condition)) {
            clauses.push("jsonPayload.entry_time:*".into());
            self.list(self.picked_since.unwrap_or(0), &clauses.join(" AND "), &mut |payload| {
                each(stored_row(&payload))
            })?;
        }
        Ok(())
    }

    fn upkeep(&mut self) -> Result<Vec<String>, Failure> {
        upkeep_streams(self)
    }

    fn newest_checkpoints(&mut self, streams: Streams<'_>, each: Each<'_, String>) -> Result<(), Failure> {
        self.checkpoints(streams, each)
    }

    fn heads(&mut self, entries: &BTreeMap<String, Runs>, each: Each<'_, StoredRow>) -> Result<(), Failure> {
        for (stream, seqs) in entries {
            let ids: Vec<_> = seqs.iter().map(|seq| insert_id(stream, seq)).collect();
            for clause in one_of("insertId", &ids) {
                self.list(start_of(stream), &clause, &mut |payload| each(stored_row(&payload)))?;
            }
        }
        Ok(())
    }

    /// The service hashes nothing, so the lines are fetched.
    fn leaves(&mut self, entries: &BTreeMap<String, Runs>, each: Each<'_, StoredLeaf>) -> Result<(), Failure> {
        for (stream, runs) in entries {
            let mut leaves = Vec::new();
            // A request costs as much as a page of entries, so runs that lie close together are fetched as one.
            let mut joined = Runs::default();
            joined.add(
                runs.ranges()
                    .zip(runs.ranges().skip(1))
                    .map(|(one, next)| (one.1, next.0))
                    .filter(|(a, b)| b - a < 1000),
            );
            joined.add(runs.ranges());
            for (first, last) in joined.ranges() {
                let range = format!(
                    "insertId>=\"{}\" AND insertId<\"{}\"",
                    insert_id(stream, first),
                    insert_id(stream, last + 1)
                );
                self.list(start_of(stream), &range, &mut |payload| {
                    let row = stored_row(&payload);
                    leaves.extend(Line::split(&row.line).map(|line| (row.seq, line.leaf_hash())));
                    Ok(())
                })?;
            }
            leaves.sort_by_key(|(seq, _)| *seq);
            leaves.into_iter().try_for_each(|(seq, hash)| each(StoredLeaf { stream: stream.clone(), seq, hash }))?;
        }
        Ok(())
    }
}
