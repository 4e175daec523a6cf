//! How a call's arguments changed between the model, the approver and the tool.

use std::fmt;

use decision_ledger::{
    MASKED,
    format::{Entry, Verdict},
};
use serde::Serialize;
use serde_json::Value;

use crate::words;

/// One value that differs. `None` is a value that is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// Such as `amount` or `to[0].address`.
    pub path: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let texts = [&self.before, &self.after].map(|value| value.as_ref().and_then(Value::as_str).unwrap_or_default());
        // Long texts are shown from just before they part.
        let shared = texts[0].chars().zip(texts[1].chars()).take_while(|(a, b)| a == b).count();
        let show = |value: &Option<Value>| match value {
            Some(Value::String(text)) if shared > 32 => {
                words::value(&['…'].into_iter().chain(text.chars().skip(shared - 16)).collect::<String>().into(), 48)
            }
            Some(value) => words::value(value, 48),
            None => "absent".into(),
        };
        let path = if self.path.is_empty() { "arguments".into() } else { words::name(&self.path) };
        write!(f, "{path} {} → {}", show(&self.before), show(&self.after))
    }
}

/// What differs, leaving out what masking, or cutting if there was any, may explain.
pub(crate) fn changes(before: &Value, after: &Value, was_cut: bool) -> Vec<Change> {
    let mut found = Vec::new();
    compare(String::new(), Some(before), Some(after), &mut found);
    let is_cut = |value: &Value| was_cut && value.to_string().contains(" cut]…");
    found.retain(|change| ![&change.before, &change.after].into_iter().flatten().any(is_cut));
    found
}

pub(crate) fn is_cut(entry: &Entry) -> bool {
    entry.cut.keys().any(|field| field.ends_with("args"))
}

fn compare(path: String, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Change>) {
    match (before, after) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                compare(path, old.get(key), new.get(key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            for index in 0..old.len().max(new.len()) {
                compare(format!("{path}[{index}]"), old.get(index), new.get(index), found);
            }
        }
        (Some(old), Some(new)) if is_same(old, new) || could_mask(old, new) || could_mask(new, old) => {}
        _ => found.push(Change { path, before: before.cloned(), after: after.cloned() }),
    }
}

/// As digests see it: `5` equals `5.0`.
fn is_same(a: &Value, b: &Value) -> bool {
    a == b || (a.is_number() && decision_ledger::format::digest(a) == decision_ledger::format::digest(b))
}

/// Whether masking `other` could give `masked`: the text around each mask must be there, in order.
fn could_mask(masked: &Value, other: &Value) -> bool {
    let Some((start, rest)) = masked.as_str().and_then(|text| text.split_once(MASKED)) else { return false };
    let (middle, end) = rest.rsplit_once(MASKED).unwrap_or(("", rest));
    let inner = other.as_str().and_then(|text| text.strip_prefix(start)?.strip_suffix(end));
    let holds_middle = |text| middle.split(MASKED).try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    masked == MASKED || inner.and_then(holds_middle).is_some()
}

/// The guards that were seen to edit the arguments.
pub(crate) fn changers(entry: &Entry) -> Vec<String> {
    let checks = entry.checks.iter().flatten();
    checks.filter(|check| check.verdict == Verdict::Changed).map(|check| check.by.clone()).collect()
}

/// `None` unless the tool is known to have been handed other arguments than were approved. The list is empty if the
/// difference lies in a part that was cut.
pub(crate) fn unapproved_changes(approved: &Entry, call: &Entry) -> Option<Vec<Change>> {
    if approved.args_digest? == call.args_digest? {
        return None;
    }
    let (shown, executed) = (approved.args.as_ref()?, call.args.as_ref()?);
    let is_masked = |entry: &Entry| entry.masked.iter().any(|path| path.starts_with("args"));
    let was_cut = is_cut(approved) || is_cut(call);
    // A secret that was learnt between the two entries is masked in one of them only, so their digests differ.
    let handed = call.proposed_args.as_ref().filter(|_| changers(call).is_empty()).unwrap_or(executed);
    let found = changes(shown, executed, was_cut);
    let is_explained =
        (is_masked(approved) || is_masked(call)) && (found.is_empty() || changes(shown, handed, was_cut).is_empty());
    (!is_explained || (was_cut && approved.masked == call.masked)).then_some(found)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn differences_have_paths_and_a_mask_hides_only_what_it_covers() {
        let before =
            json!({"to": ["a", "b"], "n": 5, "key": "k-1", "note": "pay k-1 to Ann", "memo": "pay k-1 to Ann"});
        let after =
            json!({"to": ["a"], "n": 5.0, "key": MASKED, "note": "pay [masked] to Ann", "memo": "pay [masked] to Eve"});
        let paths: Vec<_> = changes(&before, &after, false).into_iter().map(|change| change.path).collect();
        assert_eq!(paths, ["to[1]", "memo"]);
    }
}
