//! Blocking clients for the services to which a ledger is delivered.
