//! Writes one table of a report as CSV or JSON.

use std::{
    io,
    ops::{ControlFlow, Range},
};

use serde_json::Value;

use super::{
    Report, calls,
    table::{Cell, TableName},
};
use crate::{csv_row, reader::Row};

impl Report<'_> {
    pub fn write_csv(&self, name: TableName, out: &mut dyn io::Write) -> io::Result<()> {
        let mut titles = Vec::new();
        csv_row(self.columns(name), &mut titles);
        out.write_all(&titles)?;
        self.write_rows(name, |row, out| csv_row(row.iter().map(Cell::plain), out), out)
    }

    /// One object a line, which names its table.
    pub fn write_json(&self, name: TableName, out: &mut dyn io::Write) -> io::Result<()> {
        let columns = self.columns(name);
        let render = |row: &[Cell<'_>], out: &mut Vec<u8>| {
            let cells = columns.iter().copied().zip(row.iter().map(Cell::json));
            let members = [("table", name.name().into())].into_iter().chain(cells);
            out.extend(format!("{}\n", members.collect::<Value>()).into_bytes());
        };
        self.write_rows(name, render, out)
    }

    fn columns(&self, name: TableName) -> &'static [&'static str] {
        self.tables.get(&name).map_or(&calls::COLUMNS, |table| table.columns)
    }

    fn write_rows(
        &self,
        name: TableName,
        render: impl Fn(&[Cell<'_>], &mut Vec<u8>) + Sync,
        out: &mut dyn io::Write,
    ) -> io::Result<()> {
        let Some(table) = self.tables.get(&name) else { return self.write_calls(0..usize::MAX, render, out).map(drop) };
        let mut bytes = Vec::new();
        table.rows.iter().for_each(|row| render(row, &mut bytes));
        out.write_all(&bytes)
    }

    /// Writes the rows with these positions, writer by writer and each in its own order. It returns whether there are more.
    pub(super) fn write_calls(
        &self,
        wanted: Range<usize>,
        render: impl Fn(&[Cell<'_>], &mut Vec<u8>) + Sync,
        out: &mut dyn io::Write,
    ) -> io::Result<bool> {
        let (scope, notes) = (&self.scope, &self.notes);
        let render_row = |rendered: &mut Rendered, row: &Row<'_>| {
            if !calls::may_have_row(row.bytes) {
                return Ok(());
            }
            row.view(|view| {
                let entry = row.summary_of(view)?;
                if (scope.covers(&entry) || (scope.follows_answers && notes.has_note(entry.place)))
                    && let Some(cells) = notes.row(&entry, row.bytes, view)
                {
                    rendered.starts.push(rendered.bytes.len());
                    render(&cells, &mut rendered.bytes);
                }
                Ok(())
            })
        };
        let mut written = Ok(());
        let mut rows_so_far = 0;
        let write_block = |rendered: Rendered| {
            let [first, end] = [wanted.start, wanted.end].map(|row| rendered.start_of(row.saturating_sub(rows_so_far)));
            written = out.write_all(&rendered.bytes[first..end]);
            rows_so_far += rendered.starts.len();
            let goes_on = written.is_ok() && rows_so_far <= wanted.end;
            Ok(if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        };
        let scanned = self.reader.within(self.part.as_ref(), |reader| reader.scan(None, render_row, write_block));
        written.and(scanned.map_err(io::Error::other))?;
        Ok(rows_so_far > wanted.end)
    }
}

/// The rows of one block.
#[derive(Default)]
struct Rendered {
    bytes: Vec<u8>,
    starts: Vec<usize>,
}

impl Rendered {
    fn start_of(&self, row: usize) -> usize {
        self.starts.get(row).copied().unwrap_or(self.bytes.len())
    }
}
