//! Which locations can hold the claims of approvals.

use std::sync::Arc;

use decision_ledger::{
    Result,
    claims::{Claims, DirectoryClaims},
};

use crate::{Destination, Location, destination::Service, sink::postgres::TableClaims};

/// The claims at this location. `None` if it cannot let exactly one of several workers succeed.
pub fn claims_at(location: &Location) -> Result<Option<Arc<dyn Claims>>> {
    Ok(match location {
        Location::Directory(directory) => Some(Arc::new(DirectoryClaims::of(directory)?)),
        Location::Sink(Destination { service: Service::Postgres(table), name, .. }) => {
            Some(Arc::new(TableClaims::new(table, name)))
        }
        Location::Sink(_) => None,
    })
}
