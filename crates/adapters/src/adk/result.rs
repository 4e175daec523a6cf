//! The errors that stand in the place of a tool's result.

use decision_ledger::format::{Basis, Policy, Source};
use decision_ledger_calls::{
    enforcement::Prevention,
    reading::reads_as_error,
    tracker::{Call, Stop, policy},
};
use serde_json::Value;

const AWAITS_APPROVAL: &str = "This tool call requires confirmation, please approve or reject.";
const REJECTED: &str = "This tool call is rejected.";
pub(super) const UNKNOWN_TOOL: &str = "unknown_tool";

/// Whether the result only says that the call waits for approval, did not get it, or was prevented by a remote agent's ledger.
pub(super) fn is_about_approval(result: &Value) -> bool {
    [AWAITS_APPROVAL, REJECTED].iter().any(|words| result["error"] == *words)
        || result["error"].as_str().is_some_and(Prevention::is_told_as)
}

/// Why ADK did not run the call, if the result is in ADK's own words. A tool could return the same, so `basis` is
/// `Observed` only where the tool was seen not to start.
pub fn own_refusal(call: &Call, result: &Value, basis: Basis) -> Option<Stop> {
    let (error, told) = (result["error"].as_str()?, Some(result.clone()));
    if error == REJECTED && (call.about.confirmation_id.is_some() || call.resolution().is_some()) {
        return Some(Stop::Answer { basis, told });
    }
    let tool = call.about.tool.as_deref().unwrap_or_default();
    let rule = if error.contains("failed as no tool with that name") {
        UNKNOWN_TOOL
    } else if error.contains("mandatory input parameters are not present") {
        "missing_argument"
    } else if error.starts_with(&format!("Invoking `{tool}()` failed")) {
        "invalid_argument"
    } else {
        return None;
    };
    Some(Stop::Denied { policy: Policy { rule: Some(rule.into()), ..policy(Source::Framework, basis) }, told })
}

/// Whether the result is an error in the forms in which ADK's guards refuse. A tool's failure then looks the same.
pub(super) fn may_be_refusal(result: &Value) -> bool {
    let status = result["status"].as_str().unwrap_or_default().to_lowercase();
    ["error", "denied", "blocked", "refused"].contains(&status.as_str())
        || (!result["error"].is_null() && reads_as_error(result))
}
