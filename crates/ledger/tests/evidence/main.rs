//! The ledger as evidence: every change shows, and no honest history raises an alarm.

mod bench;
mod histories;
mod hostile;
mod tampering;
