//! What each thread of a watch is given.

use std::sync::Mutex;

use decision_ledger::Trust;
use decision_ledger_services::http::Client;
use decision_ledger_sources::Source;

use crate::{Options, desk::Desk, health::Health};

pub(crate) struct Shared {
    pub(crate) source: Source,
    pub(crate) options: Options,
    pub(crate) hook: Option<Client>,
    pub(crate) desk: Mutex<Desk>,
    pub(crate) health: Health,
    /// It is held from the start of a post until that is remembered.
    pub(crate) posting: Mutex<()>,
}

impl Shared {
    /// A watch may be started before the first writer on its machine has made the key.
    pub(crate) fn trust(&self) -> Trust {
        if self.options.trust.keys.is_empty() { Trust::local() } else { self.options.trust.clone() }
    }
}
