use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use decision_ledger::keys;
use serde_json::json;

use crate::{Answer, output::Output};

/// Make a signing key, and print its public half
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger keygen worker.key > worker.pub    then set DECISION_LEDGER_KEY=worker.key
  decision-ledger keygen --public                   the public half of the key that signs here")]
pub struct Keygen {
    /// Where to write the key. An existing file is never replaced [default: the user's configuration directory]
    file: Option<PathBuf>,
    /// The name that the key's signatures carry
    #[arg(long, default_value = keys::DEFAULT_NAME)]
    name: String,
    /// Make no key: print the public half of the one that signs here
    #[arg(long, conflicts_with_all = ["file", "name"])]
    public: bool,
}

impl Keygen {
    pub fn run(self, out: &mut Output) -> Result<Answer> {
        let (key, path) = if self.public {
            (keys::existing()?.context("there is no signing key here; `decision-ledger keygen` makes one")?, None)
        } else {
            let path = self.file.or_else(keys::default_path).context("there is no home directory; name a file")?;
            ensure!(
                !path.exists(),
                "{} exists; name another file, or print its public half with --public",
                path.display()
            );
            let key = keys::generate(&self.name)?;
            keys::save(&key, &path).with_context(|| format!("cannot write {}", path.display()))?;
            writeln!(std::io::stderr(), "wrote the signing key to {}; keep it secret", path.display())?;
            (key, Some(path))
        };
        match out.json {
            true => out.json_line(&json!({"public_key": key.public().to_string(), "file": path}))?,
            false => writeln!(out, "{}", key.public())?,
        }
        Ok(Answer::Yes)
    }
}
