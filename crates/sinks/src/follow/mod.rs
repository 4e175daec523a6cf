//! The follower: it reads the local log from a cursor, and offers it to a sink until the sink has it.
//!
//! ```text
//! ledger/.sinks/<id>               the sink's URL without secrets, so that `erase` and `prune` know of it
//! ledger/<stream>/<id>.cursor      how far that sink is; locked while a batch is on its way
//! ledger/<stream>/ended            the writer has let go of the stream
//! ledger/<stream>/withheld/…       the signed permit that a copy without content needs
//! ```

mod backoff;
mod cursor;
mod link;
mod live;
mod registry;
mod setup;
mod ship;
mod spool;
mod threads;

pub(crate) use cursor::Held;
pub(crate) use link::Link;
pub use registry::Registered;
pub use setup::recorder;
pub use ship::{Shipment, Shipper};
pub use spool::{SPOOL_VARIABLE, spools_of};
