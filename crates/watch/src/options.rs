//! What a watch is told to do.

use std::{path::PathBuf, time::Duration};

use decision_ledger::{Trust, format::Timestamp};

#[derive(Clone, Default)]
pub struct Options {
    pub trust: Trust,
    /// The directory for its memory. By default that is the user's own for state.
    pub state: Option<PathBuf>,
    /// The URL of a webhook that takes Slack's messages.
    pub notify: Option<String>,
    /// The viewer's address, with no slash at its end.
    pub viewer: String,
    /// Of the findings that the ledger has at the first start, those from before this are not told.
    pub since: Option<Timestamp>,
    /// A ledger that gains no entry for so long is silent.
    pub expect_every: Option<Duration>,
    /// How often everything is verified again.
    pub verify_every: Option<Duration>,
    /// The pause between two looks.
    pub poll: Option<Duration>,
    /// A call younger than this is taken to be running.
    pub grace: Option<Duration>,
}
