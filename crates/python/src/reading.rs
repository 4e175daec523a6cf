//! Reading a ledger from Python. Answers cross as plain values, and Python gives them their types.

use std::{ffi::CString, ops::ControlFlow, path::PathBuf, time::Duration};

use decision_ledger::{Error, Recorder, Result, Trust, format::SignedCheckpoint, keys};
use decision_ledger_audit::{Filter, IntegrityState, Period, Reader, check::Scope, timeline::Options};
use decision_ledger_sinks::Location;
use decision_ledger_sources::{Question, Reading, Source};
use pyo3::{exceptions::PyRuntimeWarning, prelude::*};
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    convert::to_python,
    errors::{self, LedgerError},
    logging,
};

type Bounds = (Option<String>, Option<String>);

/// Where a ledger is read.
#[pyclass(frozen, module = "agent_decision_ledger._native")]
pub struct Readable(Source);

impl Readable {
    /// The directory, if one is listed. A spool has only what is on its way, so then a sink is read.
    pub fn of(recorder: &Recorder, locations: &[Location]) -> Result<Self> {
        let sink = |location: &Location| location.clone().into_sink().ok();
        let Some(sinks) = locations.iter().map(sink).collect::<Option<Vec<_>>>() else {
            return Ok(Self(Source::of_directory(recorder.directory())));
        };
        let unreadable = || Error::Usage(format!("the sink {} cannot be read back; list a directory too", sinks[0]));
        let sink = sinks.iter().find(|sink| sink.can_be_read()).ok_or_else(unreadable)?;
        recorder.flush()?;
        Ok(Self(Source::of_sink(sink.clone())))
    }
}

#[pymethods]
impl Readable {
    /// No error shows a password.
    #[new]
    fn new(location: PathBuf) -> PyResult<Self> {
        if location.is_dir() {
            return Ok(Self(Source::of_directory(location)));
        }
        let source =
            Source::new(&location.to_string_lossy()).map_err(|error| LedgerError::new_err(error.to_string()))?;
        match source.directory().filter(|directory| !directory.is_dir()) {
            Some(missing) => Err(LedgerError::new_err(format!("there is no ledger at {}", missing.display()))),
            None => Ok(Self(source)),
        }
    }
}

fn trust_in(keys: &[String]) -> PyResult<Trust> {
    // Reading must not depend on having a key of one's own.
    let keys = if keys.is_empty() { Trust::local().keys } else { keys::trusted(keys).map_err(errors::to_python)? };
    Ok(Trust { keys, against: Vec::new() })
}

/// Asks without the GIL, and warns of damaged lines, of tampering and of a partial copy.
fn ask<'py, T: Serialize + Send>(
    py: Python<'py>,
    ledger: &Readable,
    (keys, afresh): (&[String], bool),
    question: Question<'_>,
    answer: impl FnOnce(&Reader<'_>) -> Result<T> + Send,
) -> PyResult<Bound<'py, PyAny>> {
    let (source, trust) = (&ledger.0, trust_in(keys)?);
    let read = py.detach(|| {
        let reading = Reading { afresh, ..Reading::trusting(&trust) };
        source.read(question, &reading, |reader| (answer(reader), reader.integrity(), reader.damage().warning()))
    });
    log_billed(py, source);
    let (answer, integrity, damage) = read.map_err(errors::to_python)?;
    let failure =
        (integrity.state == IntegrityState::Failed).then(|| format!("verification failed: {}", integrity.detail));
    for warning in damage.or(failure).into_iter().chain(integrity.note_on_partial()) {
        PyErr::warn(py, &py.get_type::<PyRuntimeWarning>(), &CString::new(warning)?, 2)?;
    }
    to_python(py, &answer.map_err(errors::to_python)?)
}

fn log_billed(py: Python<'_>, source: &Source) {
    source.take_billed().into_iter().for_each(|bytes| log::info!("BigQuery billed {bytes} bytes"));
    logging::pass_on(py);
}

fn period((since, until): &Bounds) -> Result<Period> {
    Period::parse(since.as_deref(), until.as_deref())
}

#[pyfunction]
pub fn default_location() -> String {
    decision_ledger::default_location()
}

fn filter_of(bounds: &Bounds, terms: Vec<(String, String)>) -> Result<Filter> {
    let mut filter = Filter::during(period(bounds)?);
    for (name, value) in terms {
        match name.as_str() {
            "value" => filter.require_text(&value)?,
            field => filter.accept(field.parse().map_err(Error::Usage)?, value)?,
        }
    }
    Ok(filter)
}

/// The matching entries, as their lines have them, and a note on the erased ones that could not be searched.
#[pyfunction]
pub fn read_entries<'py>(
    py: Python<'py>,
    ledger: &Readable,
    keys: Vec<String>,
    bounds: Bounds,
    terms: Vec<(String, String)>,
) -> PyResult<Bound<'py, PyAny>> {
    let filter = filter_of(&bounds, terms).map_err(errors::to_python)?;
    ask(py, ledger, (&keys, false), Question::Entries(&filter), |reader| {
        let mut entries = Vec::<Value>::new();
        let unsearched = reader.find(&filter, |found| {
            entries.extend(serde_json::from_slice(&found.line));
            ControlFlow::Continue(())
        })?;
        Ok((entries, decision_ledger_audit::describe::unsearched(unsearched)))
    })
}

#[pyfunction]
pub fn read_timeline<'py>(
    py: Python<'py>,
    ledger: &Readable,
    keys: Vec<String>,
    id: &str,
    verify: bool,
    user: Option<String>,
    app: Option<String>,
) -> PyResult<Bound<'py, PyAny>> {
    let options = Options { user, app, ..Options::default() };
    ask(py, ledger, (&keys, verify), Question::Timeline(id, options.period), |reader| reader.timeline(id, &options))
}

#[pyfunction]
pub fn read_findings<'py>(
    py: Python<'py>,
    ledger: &Readable,
    keys: Vec<String>,
    bounds: Bounds,
    grace: Option<Duration>,
) -> PyResult<Bound<'py, PyAny>> {
    let scope = Scope { filter: Filter::during(period(&bounds).map_err(errors::to_python)?), grace };
    ask(py, ledger, (&keys, false), Question::Findings(&scope.filter), |reader| {
        let mut findings = Vec::new();
        reader.check(&scope, |finding| {
            findings.push(finding);
            ControlFlow::Continue(())
        })?;
        Ok(findings)
    })
}

#[pyfunction]
pub fn verify<'py>(
    py: Python<'py>,
    ledger: &Readable,
    keys: Vec<String>,
    against: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let source = &ledger.0;
    let verification = py.detach(|| {
        let witnessed = SignedCheckpoint::parse_all(against.unwrap_or_default())
            .map_err(|why| Error::Usage(format!("against: {why}")))?;
        if against.is_some() && witnessed.is_empty() {
            return Err(Error::Usage("against: it holds no checkpoint".into()));
        }
        source.verify(&Reading::trusting(&Trust { keys: keys::trusted(&keys)?, against: witnessed }))
    });
    log_billed(py, source);
    let verification = verification.map_err(errors::to_python)?;
    let mut answer = json!(verification.summary());
    answer["problems"] = json!(verification.problems().collect::<Vec<_>>());
    answer["partial"] = source.partial().into();
    to_python(py, &answer)
}
