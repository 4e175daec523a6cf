//! An entry as an event of OCSF's API Activity class, with the `security_control` and `trace` profiles.

use decision_ledger::format::{Decision, Entry, Kind, Policy, PolicyOutcome, Source, Status, for_terminal};
use serde::Serialize;
use serde_json::{Value, json, value::RawValue};

use super::Chosen;

const VERSION: &str = "1.8.0";
const API_ACTIVITY: u32 = 6003;
/// Nothing tells whether a tool creates, reads, updates or deletes.
const OTHER_ACTIVITY: u32 = 99;

/// A member of one of OCSF's enums: its id and its caption.
type Word = (u8, &'static str);

#[derive(Serialize)]
struct Event<'a> {
    #[serde(flatten)]
    mapped: Value,
    unmapped: Unmapped<'a>,
}

/// The whole entry, where the model's words stay beside their label.
#[derive(Serialize)]
struct Unmapped<'a> {
    unsigned: bool,
    entry: &'a RawValue,
}

pub(super) fn write_event(out: &mut Vec<u8>, chosen: &Chosen<'_>) {
    let entry = serde_json::from_str(chosen.line).expect("it was parsed when it was chosen");
    let event = Event { mapped: mapped(&chosen.entry), unmapped: Unmapped { unsigned: chosen.unsigned, entry } };
    serde_json::to_writer(&mut *out, &event).expect("an event is JSON");
    out.push(b'\n');
}

fn mapped(entry: &Entry) -> Value {
    let activity = entry.decision.map_or(entry.kind.as_str(), Decision::as_str);
    let summary = [Some(activity), entry.tool.as_deref(), entry.status.map(Status::as_str)];
    let ((action_id, action), (disposition_id, disposition)) = (action(entry).unzip(), disposition(entry).unzip());
    let ((status_id, status), (severity_id, severity)) = (status(entry).unzip(), severity(entry));
    let decided = entry.policy.as_ref().filter(|policy| has_decided(policy));
    let mut event = json!({
        "time": entry.timestamp.map_or(0, |time| time.instant().as_millisecond()),
        "category_uid": API_ACTIVITY / 1000, "category_name": "Application Activity",
        "class_uid": API_ACTIVITY, "class_name": "API Activity",
        "activity_id": OTHER_ACTIVITY, "activity_name": activity,
        "type_uid": API_ACTIVITY * 100 + OTHER_ACTIVITY,
        "message": for_terminal(&summary.into_iter().flatten().collect::<Vec<_>>().join(" ")),
        "severity_id": severity_id, "severity": severity,
        "action_id": action_id, "action": action,
        "disposition_id": disposition_id, "disposition": disposition,
        "status_id": status_id, "status": status, "status_code": entry.status,
        "metadata": {
            "version": VERSION,
            "profiles": ["security_control", "trace"],
            "product": {"name": "agent-decision-ledger", "version": env!("CARGO_PKG_VERSION")},
            "uid": format!("{}/{}", entry.stream, entry.seq),
            "log_name": entry.stream,
            "sequence": entry.seq,
            "correlation_uid": entry.invocation_id,
        },
        "actor": {
            "app_name": entry.app.as_deref().or(entry.framework.as_deref()).unwrap_or("unknown"),
            "user": {"uid": entry.user_id},
            "session": {"uid": entry.session_id},
        },
        "src_endpoint": {"instance_uid": entry.stream, "svc_name": entry.agent},
        "api": {"operation": entry.tool.as_deref().unwrap_or(activity), "request": {"uid": entry.attempt_id}},
        "policy": decided.map(|policy| {
            json!({"type": policy.source, "name": policy.by, "uid": policy.rule, "version": policy.revision})
        }),
        "trace": {"uid": entry.trace_id},
    });
    drop_absent(&mut event);
    event
}

/// OCSF has no null, and most of its objects may not be empty. Returns whether anything is left.
fn drop_absent(value: &mut Value) -> bool {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| drop_absent(member));
            !members.is_empty()
        }
        other => !other.is_null(),
    }
}

fn has_decided(policy: &Policy) -> bool {
    !matches!(policy.source, Source::None | Source::Unknown)
}

/// A call that nothing decided on was observed, and not allowed. So was an answer, which may yet be ignored.
fn action(entry: &Entry) -> Option<Word> {
    Some(match entry.decision? {
        Decision::ToolCall if entry.policy.as_ref().is_some_and(has_decided) => (1, "Allowed"),
        Decision::ToolRefused | Decision::ContentRefused => (2, "Denied"),
        Decision::ToolCall | Decision::ConfirmationRequired | Decision::ConfirmationResolved => (3, "Observed"),
        Decision::ToolSubstituted => (4, "Modified"),
    })
}

fn disposition(entry: &Entry) -> Option<Word> {
    Some(match (entry.decision?, entry.policy.as_ref().and_then(|policy| policy.outcome)) {
        (Decision::ToolCall, _) => (1, "Allowed"),
        (Decision::ToolRefused | Decision::ContentRefused, _) => (2, "Blocked"),
        (Decision::ConfirmationRequired, _) => (14, "Delayed"),
        (Decision::ConfirmationResolved, Some(PolicyOutcome::Allow)) => (8, "Approved"),
        (Decision::ConfirmationResolved, Some(PolicyOutcome::Deny)) => (25, "Rejected"),
        (Decision::ConfirmationResolved, _) => (0, "Unknown"),
        (Decision::ToolSubstituted, _) => (99, "Substituted"),
    })
}

fn status(entry: &Entry) -> Option<Word> {
    Some(match entry.status? {
        Status::Returned => (1, "Success"),
        Status::Raised | Status::NotStarted => (2, "Failure"),
        Status::Cancelled | Status::Pending => (0, "Unknown"),
    })
}

fn severity(entry: &Entry) -> Word {
    match (entry.kind, entry.decision) {
        (Kind::Gap, _) => (3, "Medium"),
        (_, Some(Decision::ToolRefused | Decision::ContentRefused)) => (2, "Low"),
        _ => (1, "Informational"),
    }
}
