//! One module for each command.

mod checkpoint;
mod keygen;
mod schema;
mod upkeep;
mod verify;

use anyhow::Result;
use clap::Subcommand;

use crate::{Answer, arguments::Shared, output::Output};

#[derive(Subcommand)]
pub enum Command {
    Verify(verify::Verify),
    Checkpoint(checkpoint::Checkpoint),
    Keygen(keygen::Keygen),
    Erase(upkeep::Erase),
    Prune(upkeep::Prune),
    Schema(schema::Schema),
}

impl Command {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        match self {
            Self::Verify(command) => command.run(shared, out),
            Self::Checkpoint(command) => command.run(shared, out),
            Self::Keygen(command) => command.run(out),
            Self::Erase(command) => command.run(shared, out),
            Self::Prune(command) => command.run(shared, out),
            Self::Schema(command) => command.run(out),
        }
    }
}
