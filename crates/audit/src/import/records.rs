//! The JSON records in a file, however it was saved: one a line, pretty-printed, in an array, or as server-sent events.

use std::{
    fmt,
    io::{self, Read},
};

use serde_json::{Deserializer, Value, value::RawValue};

/// An input is held in memory, so that it can be checked to its end before anything is written.
pub const MAX_INPUT_BYTES: u64 = 1 << 30;

/// One file to import.
pub struct Input {
    pub name: String,
    text: String,
}

/// A place in an input that could not be read.
#[derive(Clone, Debug)]
pub struct Unreadable {
    pub file: String,
    pub line: usize,
    pub why: String,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}: {}", self.file, self.line, self.why)
    }
}

impl Input {
    /// Reads UTF-8, or what a byte order mark names.
    pub fn read(name: String, from: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if from.take(MAX_INPUT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_INPUT_BYTES {
            return Err(io::Error::other("it is larger than 1 GiB; split it"));
        }
        let (text, encoding, damaged) = encoding_rs::UTF_8.decode(&bytes);
        if damaged {
            let line = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().matches('\n').count() + 1;
            return Err(io::Error::other(format!("line {line} is not {}", encoding.name())));
        }
        Ok(Self { name, text: text.into_owned() })
    }

    /// Calls `visit` with each record and the line where it begins, or with why a line is not JSON.
    pub(super) fn each<E>(
        &self,
        mut visit: impl FnMut(usize, Result<Value, String>) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut lines = Lines { text: &self.text, offset: 0, line: 1 };
        let mut rest = self.text.as_str();
        loop {
            rest = rest.trim_start();
            rest = rest.strip_prefix("data:").unwrap_or(rest).trim_start();
            let mut values = Deserializer::from_str(rest).into_iter::<&RawValue>();
            match values.next() {
                None => return Ok(()),
                Some(Ok(value)) => {
                    for record in serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value]) {
                        let parsed = serde_json::from_str(record.get()).map_err(|error| cause(&error));
                        visit(lines.at(record.get()), parsed)?;
                    }
                    rest = &rest[values.byte_offset()..];
                }
                Some(Err(error)) => {
                    // A record begins in the first column. What is indented belongs to the one that is broken.
                    let starts = rest.match_indices('\n').map(|(newline, _)| &rest[newline + 1..]);
                    let next = { starts }.find(|line| line.starts_with(['{', '[']) || line.starts_with("data:"));
                    let broken = &rest[..rest.len() - next.map_or(0, str::len)];
                    let within = error.line().min(broken.trim_end().lines().count()).max(1);
                    visit(lines.at(rest) + within - 1, Err(cause(&error)))?;
                    rest = &rest[broken.len()..];
                }
            }
        }
    }
}

fn cause(error: &serde_json::Error) -> String {
    let message = error.to_string();
    format!("this is not JSON ({})", message.split(" at line ").next().unwrap_or_default())
}

/// Counts lines up to ever later parts of one text.
struct Lines<'a> {
    text: &'a str,
    offset: usize,
    line: usize,
}

impl Lines<'_> {
    fn at(&mut self, part: &str) -> usize {
        let offset = part.as_ptr().addr() - self.text.as_ptr().addr();
        self.line += self.text[self.offset..offset].matches('\n').count();
        self.offset = offset;
        self.line
    }
}
