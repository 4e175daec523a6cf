//! What each thread of a watch is given.

use std::sync::Mutex;

use decision_ledger_sources::Source;

use crate::{Options, desk::Desk, health::Health};

pub(crate) struct Shared {
    pub(crate) source: Source,
    pub(crate) options: Options,
    pub(crate) desk: Mutex<Desk>,
    pub(crate) health: Health,
    /// It is held from the start of a post until that is remembered.
    pub(crate) posting: Mutex<()>,
}
