//! The JSON Schema of a line as it is written. The types give the fields, and this module says when each is there.

use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::{Decision, Entry, Kind, VERSION};

/// Every other field is left out where it has no value.
const NULLABLE: [&str; 5] = ["prev", "invocation_id", "step", "tool", "args"];

/// The schema (draft 2020-12) of one line, with its content or erased.
pub fn json_schema() -> Value {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<Entry>().to_value();
    let fields = schema["properties"].as_object_mut().expect("an entry is an object");
    for (name, field) in fields.iter_mut() {
        field.as_object_mut().and_then(|field| field.shift_remove("default"));
        if !NULLABLE.contains(&name.as_str()) {
            forbid_null(field);
        }
    }
    fields["v"]["const"] = VERSION.into();
    fields["stream"]["pattern"] = "^[A-Za-z0-9_-]{1,64}$".into();
    fields["salt"]["pattern"] = "^[0-9a-f]{32}$".into();
    fields["step"]["minimum"] = 1.into();
    // `Entry` declares the content's fields after `salt`. An erased line has none of them.
    let content = fields.keys().skip_while(|name| *name != "salt").skip(1);
    let needs_salt: Map<_, _> = content.map(|name| (name.clone(), json!(["salt"]))).collect();

    schema["title"] = format!("Decision ledger entry, format {VERSION}").into();
    schema["description"] = "One line of a ledger. A line without `salt` has had its content erased.".into();
    schema["required"] = json!(["v", "stream", "seq", "prev", "timestamp", "kind", "content_hash"]);
    schema["dependentRequired"] = needs_salt.into();
    let kinds = Kind::ALL.iter().copied().map(kind_rule);
    schema["allOf"] = kinds.chain(Decision::ALL.iter().copied().map(decision_rule)).collect();
    schema
}

fn forbid_null(field: &mut Value) {
    let Some(field) = field.as_object_mut() else { return };
    if let Some(Value::Array(mut types)) = field.get("type").cloned() {
        field["type"] = types.swap_remove(0);
    }
    if let Some(Value::Array(choices)) = field.shift_remove("anyOf") {
        field.extend(choices.into_iter().take(1).filter_map(|choice| choice.as_object().cloned()).flatten());
    }
}

fn kind_rule(kind: Kind) -> Value {
    // The field that only this kind has, what its head needs, and what it needs until it is erased.
    let (own, head, intact): (_, &[&str], &[&str]) = match kind {
        Kind::Decision => (
            Some("decision"),
            &["decision", "step", "policy"],
            &["invocation_id", "tool", "authority", "confirmation", "model_rationale"],
        ),
        Kind::Outcome => (Some("status"), &["status"], &["attempt_id"]),
        Kind::Proposal => (None, &[], &["attempt_id", "tool"]),
        Kind::Attestation => (Some("attestation"), &[], &["attempt_id", "attestation"]),
        Kind::Setup => (Some("setup"), &[], &["setup"]),
        Kind::OutOfView => (Some("boundary"), &["boundary"], &[]),
        Kind::Gap => (Some("gap"), &["gap"], &[]),
        Kind::Erasure => (Some("erasure"), &["erasure"], &[]),
        Kind::Prune => (Some("prune"), &["prune"], &[]),
    };
    let mut rule = json!({
        "if": {"properties": {"kind": {"const": kind}}},
        "then": {"required": head, "dependentRequired": {"salt": intact}},
    });
    if let Some(own) = own {
        rule["else"] = json!({"not": {"required": [own]}});
    }
    rule
}

fn decision_rule(decision: Decision) -> Value {
    let mut then = json!({});
    if let Some(outcome) = decision.policy_outcome() {
        then["properties"]["policy"] = json!({"properties": {"outcome": {"const": outcome}}});
    }
    if matches!(decision, Decision::ToolCall | Decision::ToolRefused | Decision::ToolSubstituted) {
        then["properties"]["tool"] = json!({"type": "string"});
        then["dependentRequired"]["salt"] = json!(["attempt_id"]);
    }
    match decision {
        Decision::ToolCall => then["dependentRequired"]["salt"] = json!(["attempt_id", "args", "evidence"]),
        Decision::ConfirmationResolved => then["properties"]["confirmation"] = json!({"required": ["resolution"]}),
        _ => {}
    }
    json!({"if": {"required": ["decision"], "properties": {"decision": {"const": decision}}}, "then": then})
}
