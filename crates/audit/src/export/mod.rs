//! Writes the entries that a filter matches in a form for other tools, in memory that does not depend on their number.

mod bundle;
mod columns;
mod ocsf;
mod parquet;

use std::{
    borrow::Cow,
    io::{self, Write},
    ops::ControlFlow,
};

use decision_ledger::{
    Trust,
    format::{Entry, line::Line},
};

use crate::{
    Filter, Reader, csv_row,
    reader::{GO_ON, Row, Unreadable},
};

#[derive(Clone, Copy, Debug)]
pub enum Format<'a> {
    /// The exact lines.
    Jsonl,
    Csv,
    Parquet,
    /// OCSF API Activity events, one a line.
    Ocsf,
    /// The exact lines with their proofs. `Trust` is for the prunes that streams may have had.
    Bundle(&'a Trust),
}

/// What to export, and how.
#[derive(Clone, Copy)]
pub struct Export<'a> {
    pub filter: &'a Filter,
    pub format: Format<'a>,
    /// Filters still see the content.
    pub withhold_content: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Exported {
    pub entries: u64,
    /// Matching entries beyond their checkpoint. A bundle leaves them out, and every other format has them.
    pub unsigned: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Ledger(#[from] decision_ledger::Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

/// A matching entry, with as much of its content as may leave.
struct Chosen<'a> {
    line: &'a str,
    entry: Entry,
    unsigned: bool,
}

impl Export<'_> {
    /// Only a bundle is verified as it is written.
    pub fn write(&self, reader: &Reader<'_>, out: &mut impl Write) -> Result<Exported, ExportError> {
        let mut lines = |render: fn(&mut Vec<u8>, &Chosen<'_>), header: Vec<u8>| {
            out.write_all(&header)?;
            self.each_block(reader, render, |text| Ok(out.write_all(&text)?))
        };
        match self.format {
            Format::Jsonl => lines(jsonl, Vec::new()),
            Format::Ocsf => lines(ocsf::write_event, Vec::new()),
            Format::Csv => {
                // Without this mark, Excel reads the file in a legacy encoding.
                let mut header = "\u{feff}".into();
                csv_row(columns::columns().map(|(name, _)| name), &mut header);
                lines(csv, header)
            }
            Format::Parquet => parquet::write(self, reader, out),
            Format::Bundle(trust) => bundle::write(self, reader, trust, out),
        }
    }

    /// The line as it may leave.
    fn shown<'l>(&self, line: &Line<'l>) -> Cow<'l, [u8]> {
        if self.withhold_content { line.without_content().into() } else { line.readable() }
    }

    /// Calls `render` with each chosen entry, on every core, and `write` with what each block gave, in order.
    fn each_block<T: Default + Send>(
        &self,
        reader: &Reader<'_>,
        render: impl Fn(&mut T, &Chosen<'_>) + Sync,
        mut write: impl FnMut(T) -> Result<(), ExportError>,
    ) -> Result<Exported, ExportError> {
        let visit = |(rendered, counts): &mut (T, Exported), row: &Row<'_>| {
            let Some(unsigned) = self.filter.select(row, |glance| !row.is_signed(glance))? else { return Ok(()) };
            let shown = self.shown(&Line::split(row.bytes).map_err(|_| Unreadable)?);
            let line = str::from_utf8(&shown).map_err(|_| Unreadable)?;
            let entry = serde_json::from_str(line).map_err(|_| Unreadable)?;
            render(rendered, &Chosen { line, entry, unsigned });
            (counts.entries, counts.unsigned) = (counts.entries + 1, counts.unsigned + u64::from(unsigned));
            Ok(())
        };
        let mut total = Exported::default();
        self.scan(reader, visit, |(rendered, counts)| {
            (total.entries, total.unsigned) = (total.entries + counts.entries, total.unsigned + counts.unsigned);
            write(rendered)
        })?;
        Ok(total)
    }

    /// A scan that ends at the first failure to write.
    fn scan<T: Default + Send>(
        &self,
        reader: &Reader<'_>,
        visit: impl Fn(&mut T, &Row<'_>) -> Result<(), Unreadable> + Sync,
        mut write: impl FnMut(T) -> Result<(), ExportError>,
    ) -> Result<(), ExportError> {
        let mut written = Ok(());
        reader.scan(self.filter.needle().as_ref(), visit, |block| {
            written = write(block);
            if written.is_ok() { GO_ON } else { Ok(ControlFlow::Break(())) }
        })?;
        written
    }
}

fn jsonl(out: &mut Vec<u8>, chosen: &Chosen<'_>) {
    out.extend_from_slice(chosen.line.as_bytes());
    out.push(b'\n');
}

fn csv(out: &mut Vec<u8>, chosen: &Chosen<'_>) {
    csv_row(columns::cells(chosen).map(columns::text), out);
}
