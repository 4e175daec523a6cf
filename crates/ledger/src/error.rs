//! What can go wrong.

use std::{io, path::Path};

use decision_ledger_calls::enforcement::Prevention;
use rustix::io::Errno;

use crate::format::InvalidEntry;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// An option, a key or a location is wrong. The message names the fix.
    #[error("{0}")]
    Usage(String),
    /// The entry was not recorded, because it contradicts itself.
    #[error(transparent)]
    Entry(#[from] InvalidEntry),
    /// Reading or writing failed. The message names the place and the cause.
    #[error("{0}")]
    Storage(String),
    /// The call must not run, and a `tool_refused` was recorded in its place. The message is fit for a model.
    #[error("{0}")]
    Prevented(Prevention),
}

impl Error {
    /// Whether it is about a disk or a quota that is full. An I/O error ends its message with its number.
    pub(crate) fn is_disk_full(&self) -> bool {
        let ends_with = |errno: Errno| self.to_string().ends_with(&format!("(os error {})", errno.raw_os_error()));
        ends_with(Errno::NOSPC) || ends_with(Errno::DQUOT)
    }
}

/// Turns an I/O error into one that says what was being done, and to which file.
pub(crate) fn cannot<'a>(action: &'a str, path: &'a Path) -> impl FnOnce(io::Error) -> Error + 'a {
    move |error| Error::Storage(format!("cannot {action} {}: {error}", path.display()))
}
