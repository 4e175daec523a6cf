//! Asks a table again and again how far its streams go, over one connection.

use std::collections::BTreeMap;

use decision_ledger_services::Failure;

use crate::{Destination, database::Database, store::Extent};

pub struct Lookout {
    destination: Destination,
    database: Option<Box<dyn Database>>,
}

/// What a table says of itself.
pub struct Look {
    pub extents: BTreeMap<String, Extent>,
    /// It is another soon after any row was changed or deleted, where the table can tell.
    pub edits: String,
    /// The bytes that BigQuery billed for this look.
    pub billed: u64,
}

impl Lookout {
    /// It connects to nothing yet.
    pub fn new(destination: Destination) -> Self {
        Self { destination, database: None }
    }

    /// After a failure, the next look connects again.
    pub fn look(&mut self) -> Result<Look, Failure> {
        let looked = self.ask();
        looked.map_err(|failure| {
            self.database = None;
            Failure { message: self.destination.error(&failure).to_string(), ..failure }
        })
    }

    fn ask(&mut self) -> Result<Look, Failure> {
        if self.database.is_none() {
            self.database = self.destination.open_database(None)?;
        }
        let table = self.database.as_ref().and_then(|database| database.as_table());
        let table =
            table.ok_or_else(|| Failure::permanent("it is no table, and only a table or a directory is watched"))?;
        let billed_before = table.billed().unwrap_or(0);
        let (extents, edits) = (table.extents()?, table.edits()?);
        Ok(Look { extents, edits, billed: table.billed().unwrap_or(0) - billed_before })
    }
}
