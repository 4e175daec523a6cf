//! The `decision-ledger` command, as a library so that the Python package can carry it.

mod against;
mod answer;
mod arguments;
mod commands;
mod filters;
mod http;
mod interruption;
mod output;
mod public_url;
mod viewer;

use std::{ffi::OsString, io};

use clap::Parser;

use crate::{
    answer::{Altered, Answer},
    commands::Cli,
    output::Output,
};

/// Runs the command line, whose first word is the program's name, and returns the exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let cli = match Cli::try_parse_from(arguments) {
        Ok(cli) => cli,
        Err(usage) => {
            // It quotes the word that it did not expect, which may be a URL with a password.
            let text = usage.to_string();
            match decision_ledger::without_credentials(&text) {
                masked if usage.use_stderr() && masked != text => eprint!("{masked}"),
                _ => drop(usage.print()),
            }
            return if usage.use_stderr() { 2 } else { 0 };
        }
    };
    output::log_to_stderr();
    if cli.command.may_make_copies() {
        interruption::clean_up_first();
    }
    let mut out = Output::new(cli.shared.json);
    let answer = cli.command.run(&cli.shared, &mut out);
    let flushed = io::Write::flush(&mut out);
    let is_closed_pipe = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
    match answer.and_then(|answer| {
        Ok(flushed.or_else(|e| if is_closed_pipe(&e) { Ok(()) } else { Err(e) }).map(|()| answer)?)
    }) {
        Ok(Answer::Yes) => 0,
        Ok(Answer::No) => 1,
        // As if SIGPIPE had ended it: quiet, and never mistaken for a pass.
        Err(error) if error.downcast_ref().is_some_and(is_closed_pipe) => 141,
        Err(error) => {
            output::print_error(&error);
            if error.is::<Altered>() { 1 } else { 2 }
        }
    }
}
