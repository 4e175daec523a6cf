//! Reading entries from Python.

use std::{ops::ControlFlow, path::PathBuf};

use decision_ledger::{Block, Error, Result, Snapshot, format::Entry, scan};
use pyo3::prelude::*;
use serde_json::Value;

use crate::{convert::json_to_python, errors};

/// Every entry, as its line has it.
#[pyfunction]
pub fn read_entries(py: Python<'_>, directory: PathBuf) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let parse = |block: &Block<'_>| -> Result<Vec<Value>> {
        let value = |raw| {
            let (line, _): (_, Entry) = (block.split(raw)?, block.entry(raw)?);
            let head = line.is_erased().then(|| line.without_content());
            serde_json::from_slice(head.as_deref().unwrap_or(line.bytes())).map_err(|e| Error::Storage(e.to_string()))
        };
        block.lines().map(value).collect()
    };
    let read = || -> Result<Vec<Value>> {
        let mut blocks = Vec::new();
        scan(&Snapshot::open(&directory)?.streams, parse, |_, _, block| {
            blocks.push(block);
            ControlFlow::Continue(())
        })?;
        Ok(blocks.into_iter().collect::<Result<Vec<_>>>()?.concat())
    };
    let entries = if directory.exists() { py.detach(read).map_err(errors::to_python)? } else { Vec::new() };
    entries.iter().map(|entry| json_to_python(py, entry)).collect()
}
