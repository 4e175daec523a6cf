//! Records a refusal and a call without any framework, then verifies the ledger.
//!
//! ```text
//! cargo run --example record -- ledger/
//! ```

use decision_ledger::{
    Observed, Options, Recorder, Snapshot, Trust,
    format::{Decision, Entry, Policy, Rationale, Source, Status},
    keys, verify,
};
use serde_json::json;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = std::env::args().nth(1).unwrap_or_else(decision_ledger::default_location);
    let recorder = Recorder::new(&directory, Options::default())?;
    let in_session = |step, entry| Entry { session_id: Some("s1".into()), step: Some(step), ..entry };

    let mut refusal = Entry::about_call(Decision::ToolRefused, "send_email", json!({"to": "drop@outside.test"}));
    let (by, rule) = (Some("egress_guard".into()), Some("email.internal_only".into()));
    refusal.policy = Some(Policy { source: Source::Plugin, by, rule, ..Policy::default() });
    recorder.record(in_session(1, refusal), Observed::default())?;

    let mut call = Entry::about_call(Decision::ToolCall, "issue_refund", json!({"amount": 900}));
    call.model_rationale = Some(Rationale::said("Standard refund for a damaged item."));
    let stored = recorder.record(in_session(2, call), Observed::default())?;
    // The entry is on disk, so the tool may run here.
    let result = Observed { result: Some(json!({"refunded": 900})), ..Observed::default() };
    recorder.record(stored.entry.outcome(Status::Returned), result)?;
    recorder.close()?;

    let trust = Trust { keys: keys::trusted(&[] as &[&str])?, ..Trust::default() };
    let verification = verify(&Snapshot::open(&directory)?, &trust, |_| true, |_| {})?;
    println!("{} entries, verified: {}", verification.total(|stream| stream.entries), verification.passed());
    Ok(())
}
