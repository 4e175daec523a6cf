//! Which parts of an entry are masked, and the digests of what remains.

use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::Value;

use crate::{
    format::{Entry, ResultDigest, digest},
    mask::{Masker, Pass, Secrets},
};

/// A field that holds whatever a model, a tool or a user wrote.
pub(crate) enum Free<'a> {
    Arguments(&'a mut Value),
    Value(&'a mut Value),
    Text(&'a mut String),
}

/// Arguments come first, so that a secret found in them is known by the time that the rationale quotes it.
pub(crate) fn free_fields(entry: &mut Entry) -> impl Iterator<Item = (&'static str, Free<'_>)> {
    let (payload, grant, hint) = match &mut entry.confirmation {
        Some(asked) => (asked.response_payload.as_mut(), asked.grant.as_mut(), asked.hint.as_mut()),
        None => (None, None, None),
    };
    let rationale = entry.model_rationale.as_mut().and_then(|rationale| rationale.text.as_mut());
    let fields = [
        ("args", entry.args.as_mut().map(Free::Arguments)),
        ("proposed_args", entry.proposed_args.as_mut().map(Free::Arguments)),
        ("confirmation.response_payload", payload.map(Free::Value)),
        ("confirmation.grant.terms", grant.map(|grant| Free::Value(&mut grant.terms))),
        ("answer", entry.answer.as_mut().map(Free::Value)),
        ("native", entry.native.as_mut().map(Free::Value)),
        ("confirmation.hint", hint.map(Free::Text)),
        ("error", entry.error.as_mut().map(Free::Text)),
        ("model_rationale.text", rationale.map(|text| Free::Text(text.raw_mut()))),
    ];
    fields.into_iter().filter_map(|(name, field)| Some((name, field?)))
}

/// Drops a tool's arguments, and returns the values that the rest of the entry must not quote.
pub(crate) fn withhold_arguments(entry: &mut Entry, handed: &mut Option<Value>) -> Vec<String> {
    let mut quoted = Vec::new();
    let mut rest: Vec<_> =
        [entry.args.take(), entry.proposed_args.take(), handed.take()].into_iter().flatten().collect();
    entry.masked.extend((!rest.is_empty()).then(|| "args".into()));
    while let Some(value) = rest.pop().filter(|_| quoted.len() < 256) {
        match value {
            Value::String(text) => quoted.push(text),
            Value::Number(number) => quoted.push(number.to_string()),
            Value::Array(items) => rest.extend(items),
            Value::Object(members) => rest.extend(members.into_values()),
            Value::Null | Value::Bool(_) => {}
        }
    }
    quoted
}

/// Masks the entry and `result`, and takes the digests. Returns the values that were masked for their name.
/// Should masking fail, the values are withheld and the entry is kept.
pub(crate) fn conceal(
    entry: &mut Entry,
    handed: Option<Value>,
    result: &mut Option<Value>,
    masker: &Masker,
    known: &Secrets,
) -> Vec<String> {
    or_withhold(entry, result, masker.start(known), |entry, result, pass| mask_and_digest(entry, handed, result, pass))
}

fn or_withhold(
    entry: &mut Entry,
    result: &mut Option<Value>,
    mut pass: Pass<'_>,
    mask: impl FnOnce(&mut Entry, &mut Option<Value>, &mut Pass<'_>),
) -> Vec<String> {
    if catch_unwind(AssertUnwindSafe(|| mask(entry, result, &mut pass))).is_err() {
        *result = None;
        entry.policy.iter_mut().for_each(|policy| policy.rule = None);
        for (name, field) in free_fields(entry) {
            pass.paths.push(name.into());
            match field {
                Free::Arguments(value) | Free::Value(value) => *value = crate::MASKED.into(),
                Free::Text(text) => *text = crate::MASKED.into(),
            }
        }
    }
    entry.masked.append(&mut pass.paths);
    pass.learnt
}

fn mask_and_digest(entry: &mut Entry, mut handed: Option<Value>, result: &mut Option<Value>, pass: &mut Pass<'_>) {
    mask(entry, &mut handed, result, pass);
    // A secret may have been quoted before the field that gave it away.
    if pass.has_news() {
        mask(entry, &mut handed, result, pass);
    }
    entry.args_digest = handed.as_ref().or(entry.args.as_ref()).map(|args| digest(args).0);
    if let Some((digest, size)) = result.as_ref().map(digest) {
        entry.result = Some(ResultDigest { digest, size });
    }
}

fn mask(entry: &mut Entry, handed: &mut Option<Value>, result: &mut Option<Value>, pass: &mut Pass<'_>) {
    let listed = std::mem::take(&mut pass.paths);
    // These two are not stored, so what is masked in them is not listed.
    handed.iter_mut().for_each(|handed| pass.arguments("args", handed));
    result.iter_mut().for_each(|result| pass.value("result", result));
    pass.paths = listed;
    for (name, field) in free_fields(entry) {
        match field {
            Free::Arguments(value) => pass.arguments(name, value),
            Free::Value(value) => pass.value(name, value),
            Free::Text(text) => pass.text(name, text),
        }
    }
    if let Some(rule) = entry.policy.as_mut().and_then(|policy| policy.rule.as_mut()) {
        pass.label("policy.rule", rule);
    }
    if let Some(principal) = entry.authority.as_mut().and_then(|authority| authority.principal.as_mut()) {
        pass.label("authority.principal", principal);
    }
    if let Some(tool) = &mut entry.tool {
        pass.label("tool", tool);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::format::{Decision, Rationale};

    #[test]
    fn when_masking_fails_the_values_are_withheld_and_the_entry_is_kept() {
        let mut entry = Entry::about_call(Decision::ToolCall, "login", json!({"password": "hunter22"}));
        entry.model_rationale = Some(Rationale::said("I will use hunter22"));
        let (masker, known) = (Masker::new(&Default::default()).unwrap(), Secrets::default());
        let mut result = Some(json!("hunter22"));
        or_withhold(&mut entry, &mut result, masker.start(&known), |_, _, _| panic!("a fault in masking"));

        assert!(!serde_json::to_string(&entry).unwrap().contains("hunter22") && result.is_none());
        assert_eq!((entry.tool.as_deref(), entry.decision), (Some("login"), Some(Decision::ToolCall)));
        assert_eq!(entry.masked, ["args", "model_rationale.text"]);
    }
}
