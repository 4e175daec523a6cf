use std::io::Write;

use anyhow::Result;
use clap::Args;
use decision_ledger::format::json_schema;

use crate::{Answer, output::Output};

/// Print the JSON Schema that every line of a ledger fits
#[derive(Args)]
#[command(after_help = "Example:\n  decision-ledger schema > entry.schema.json")]
pub struct Schema {}

impl Schema {
    pub fn run(self, out: &mut Output) -> Result<Answer> {
        match out.json {
            true => out.json_line(&json_schema())?,
            false => writeln!(out, "{:#}", json_schema())?,
        }
        Ok(Answer::Yes)
    }
}
