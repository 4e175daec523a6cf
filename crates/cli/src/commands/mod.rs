//! The command line, and one module for each command.

mod check;
mod checkpoint;
mod completions;
mod doctor;
mod export;
mod find;
mod import;
mod keygen;
mod prove;
mod pull;
mod report;
mod schema;
mod serve;
mod ship;
mod show;
mod upkeep;
mod verify;
mod watch;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{Answer, arguments::Shared, output::Output};

/// Shows what an AI agent decided, and checks that the record is intact.
#[derive(Parser)]
#[command(name = "decision-ledger", bin_name = "decision-ledger", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 fine, 1 the answer is no (tampering, findings), 2 could not run.")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub shared: Shared,
}

#[derive(Subcommand)]
pub enum Command {
    Show(show::Show),
    Find(Box<find::Find>),
    Check(check::Check),
    Watch(watch::Watch),
    Export(Box<export::Export>),
    Report(report::Report),
    Serve(serve::Serve),
    Verify(verify::Verify),
    Checkpoint(checkpoint::Checkpoint),
    Keygen(keygen::Keygen),
    Prove(prove::Prove),
    Erase(upkeep::Erase),
    Prune(upkeep::Prune),
    Hold(upkeep::Hold),
    Import(import::Import),
    Ship(ship::Ship),
    Pull(pull::Pull),
    Doctor(doctor::Doctor),
    Schema(schema::Schema),
    Completions(completions::Completions),
}

impl Command {
    /// Whether it may put entries in a temporary file that has a name.
    pub fn may_make_copies(&self) -> bool {
        matches!(
            self,
            Self::Export(_) | Self::Report(_) | Self::Pull(_) | Self::Erase(_) | Self::Prune(_) | Self::Hold(_)
        )
    }

    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        match self {
            Self::Show(command) => command.run(shared, out),
            Self::Find(command) => command.run(shared, out),
            Self::Check(command) => command.run(shared, out),
            Self::Watch(command) => command.run(shared, out),
            Self::Export(command) => command.run(shared, out),
            Self::Report(command) => command.run(shared, out),
            Self::Serve(command) => command.run(shared, out),
            Self::Verify(command) => command.run(shared, out),
            Self::Checkpoint(command) => command.run(shared, out),
            Self::Keygen(command) => command.run(out),
            Self::Prove(command) => command.run(shared, out),
            Self::Erase(command) => command.run(shared, out),
            Self::Prune(command) => command.run(shared, out),
            Self::Hold(command) => command.run(shared, out),
            Self::Import(command) => command.run(shared, out),
            Self::Ship(command) => command.run(shared, out),
            Self::Pull(command) => command.run(shared, out),
            Self::Doctor(command) => command.run(shared, out),
            Self::Schema(command) => command.run(out),
            Self::Completions(command) => command.run(Cli::command(), out),
        }
    }
}
