//! Whether two entries have the same arguments, and what differs if they do not.

use decision_ledger_format::{Check, Entry, Evidence, Hash, MASKED, Verdict, digest};
use serde::Serialize;
use serde_json::Value;

/// One value that differs. `None` is a value that is absent.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// Such as `amount` or `to[0].address`.
    pub path: String,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// What differs, leaving out what masking, or cutting if there was any, may explain.
pub fn changes(before: &Value, after: &Value, was_cut: bool) -> Vec<Change> {
    let mut found = Vec::new();
    add_changes(String::new(), Some(before), Some(after), &mut found);
    let is_cut = |value: &Value| was_cut && value.to_string().contains(" cut]…");
    found.retain(|change| !change.before.iter().chain(&change.after).any(is_cut));
    found
}

/// What can be seen to differ between the arguments that two entries store.
pub fn changes_between(before: &Entry, after: &Entry) -> Vec<Change> {
    match (&before.args, &after.args) {
        (Some(old), Some(new)) => changes(old, new, are_cut(before) || are_cut(after)),
        _ => Vec::new(),
    }
}

pub fn are_cut(entry: &Entry) -> bool {
    entry.cut.keys().any(|field| field.ends_with("args"))
}

/// A list of masked paths that was cut may have lost those of the arguments.
pub(crate) fn are_masked(entry: &Entry) -> bool {
    entry.masked.iter().any(|path| path.starts_with("args")) || entry.cut.contains_key("masked")
}

/// The guards that were seen to edit the arguments.
pub fn changers(entry: &Entry) -> Vec<String> {
    let checks = entry.checks.iter().flatten();
    let changing = checks.filter(|check| check.verdict == Verdict::Changed && !has_changed_answer(entry, check));
    changing.map(|check| check.by.clone()).collect()
}

/// Whether it was the approver's answer that this one of the entry's checks changed, and not the arguments.
pub fn has_changed_answer(entry: &Entry, check: &Check) -> bool {
    let guard = entry.native.as_ref().and_then(|native| native["answer_changed_by"].as_str());
    let changed_it = |other: &&Check| other.verdict == Verdict::Changed && Some(other.by.as_str()) == guard;
    // The answer is changed before any guard sees the call, and the same guard may then edit the arguments too.
    entry.checks.iter().flatten().find(changed_it).is_some_and(|first| std::ptr::eq(first, check))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Same,
    Different,
    /// They may differ under a mask.
    Masked,
    NotRecorded,
}

/// Compares the arguments of an entry with those of a later run, as they were before masking and cutting.
pub fn compare(earlier: &Entry, run: &Entry) -> Comparison {
    let as_handed = compare_as_handed(earlier, run);
    // A session may spell a value otherwise than it was shown, and the tool's coercion then undoes that.
    let body_got_the_same =
        || !are_masked(earlier) && digest_in_body(run).is_some_and(|it| Some(it) == earlier.args_digest);
    if as_handed == Comparison::Different && body_got_the_same() { Comparison::Same } else { as_handed }
}

/// That of the arguments which the tool's body got, if the entry has them whole.
pub(crate) fn digest_in_body(run: &Entry) -> Option<Hash> {
    let is_whole = run.evidence == Some(Evidence::Entered) && !are_masked(run) && !are_cut(run);
    run.args.as_ref().filter(|_| is_whole).map(|args| digest(args).0)
}

fn compare_as_handed(earlier: &Entry, run: &Entry) -> Comparison {
    let by_digests = |one, other| if one == other { Comparison::Same } else { Comparison::Different };
    if let (Some(one), Some(other)) = (&earlier.args_hmac, &run.args_hmac)
        && one.key_id == other.key_id
    {
        return by_digests(one.digest, other.digest);
    }
    let has_mask = are_masked(earlier) || are_masked(run);
    match earlier.args_digest.zip(run.args_digest) {
        None => compare_stored(earlier, run, has_mask),
        Some((one, other)) if !has_mask => by_digests(one, other),
        Some((one, other)) if one != other && differ_beside_masks(earlier, run) => Comparison::Different,
        Some(_) => Comparison::Masked,
    }
}

/// Another emitter may store arguments with no digest.
fn compare_stored(earlier: &Entry, run: &Entry, has_mask: bool) -> Comparison {
    let (Some(shown), Some(executed)) = (&earlier.args, &run.args) else {
        return if has_mask { Comparison::Masked } else { Comparison::NotRecorded };
    };
    let holds_mask = |arguments: &Value| arguments.to_string().contains(MASKED);
    if visibly_differ(earlier, run) {
        Comparison::Different
    } else if has_mask || holds_mask(shown) || holds_mask(executed) {
        Comparison::Masked
    } else if are_cut(earlier) || are_cut(run) {
        Comparison::NotRecorded
    } else {
        Comparison::Same
    }
}

/// Their digests differ. A secret that was learnt between the two is masked in only one, and that may explain it.
fn differ_beside_masks(earlier: &Entry, run: &Entry) -> bool {
    let was_cut = are_cut(earlier) || are_cut(run);
    (was_cut && earlier.masked == run.masked) || visibly_differ(earlier, run)
}

/// Whether the stored arguments differ where neither is masked or cut.
fn visibly_differ(earlier: &Entry, run: &Entry) -> bool {
    let was_cut = are_cut(earlier) || are_cut(run);
    let (Some(shown), Some(executed)) = (&earlier.args, &run.args) else { return false };
    // A tool may have coerced what it was handed, which is then what the model sent.
    let handed = run.proposed_args.as_ref().filter(|_| changers(run).is_empty()).unwrap_or(executed);
    let differs = |other| !changes(shown, other, was_cut).is_empty();
    differs(executed) && differs(handed)
}

fn add_changes(path: String, before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Change>) {
    match (before, after) {
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in old.keys().chain(new.keys().filter(|key| !old.contains_key(*key))) {
                let path = if path.is_empty() { key.clone() } else { format!("{path}.{key}") };
                add_changes(path, old.get(key), new.get(key), found);
            }
        }
        (Some(Value::Array(old)), Some(Value::Array(new))) => {
            for index in 0..old.len().max(new.len()) {
                add_changes(format!("{path}[{index}]"), old.get(index), new.get(index), found);
            }
        }
        (Some(old), Some(new)) if is_same(old, new) || could_mask(old, new) || could_mask(new, old) => {}
        _ => found.push(Change { path, before: before.cloned(), after: after.cloned() }),
    }
}

/// As digests see it: `5` equals `5.0`.
fn is_same(one: &Value, other: &Value) -> bool {
    one == other || (one.is_number() && digest(one) == digest(other))
}

/// Whether masking `other` could give `masked`: the text around each mask must be there, in order.
fn could_mask(masked: &Value, other: &Value) -> bool {
    let Some((start, rest)) = masked.as_str().and_then(|text| text.split_once(MASKED)) else { return false };
    let (middle, end) = rest.rsplit_once(MASKED).unwrap_or(("", rest));
    let inner = other.as_str().and_then(|text| text.strip_prefix(start)?.strip_suffix(end));
    let holds_middle = |text| middle.split(MASKED).try_fold(text, |text: &str, part| Some(text.split_once(part)?.1));
    masked == MASKED || inner.and_then(holds_middle).is_some()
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
