//! A step's arguments at each of its stages, as rows that a terminal and a page both lay out.

use std::ops::Range;

use decision_ledger::format::MASKED;
use decision_ledger_calls::{FindingKind, arguments::changes, keys::Set};
use serde_json::Value;

use super::{
    account::WIDTH,
    difference::{Piece, differences, pieces},
    step::Step,
};
use crate::{
    Filter,
    describe::{self, name, names},
};

/// With more stages, those that follow each other with one value share a line.
const MAX_UNJOINED: usize = 6;

pub struct ArgumentTable {
    /// Such as `proposed, approved, executed`.
    pub stages: String,
    pub rows: Vec<ArgumentRow>,
    /// Who changed the arguments, or why a change might not show.
    pub note: Option<String>,
}

/// One argument. The text is escaped.
pub struct ArgumentRow {
    pub name: String,
    /// There is only one if it is the same at every stage.
    pub values: Vec<ArgumentValue>,
    pub is_marked: bool,
    pub first_seen: Option<String>,
    /// The words around its value where that was first seen. Nobody vouches for them.
    pub excerpts: Vec<String>,
}

pub struct ArgumentValue {
    pub stage: String,
    /// Whether it is not what was approved for it, or else not what it was before.
    pub has_changed: bool,
    /// They hold every part that differs from another stage, however long the value is.
    pub pieces: Vec<Piece>,
}

impl ArgumentRow {
    pub fn has_changed(&self) -> bool {
        self.values.len() > 1
    }
}

impl ArgumentValue {
    pub fn text(&self) -> String {
        self.pieces.iter().map(|piece| piece.text.as_str()).collect()
    }
}

fn text_of(value: Option<&Value>) -> String {
    value.map_or("absent".into(), |value| describe::value(value, usize::MAX))
}

fn from_first_to_last(titles: &[&str]) -> String {
    match titles {
        [first, .., last] => format!("{first} to {last}"),
        _ => titles.concat(),
    }
}

impl Step {
    /// An argument that holds a text which `marks` asks for is not cut.
    pub fn argument_table(&self, marks: &Filter) -> ArgumentTable {
        let keys = self.stages.iter().flat_map(|stage| match &stage.args {
            Value::Object(members) => members.keys().map(|key| Some(key.as_str())).collect(),
            _ => vec![None],
        });
        let mut seen = Set::default();
        let rows: Vec<_> = keys.filter(|key| seen.insert(*key)).map(|key| self.argument_row(key, marks)).collect();
        let titles: Vec<_> = self.stages.iter().map(|stage| stage.title.as_str()).collect();
        let stages = if titles.len() > MAX_UNJOINED { from_first_to_last(&titles) } else { titles.join(", ") };
        ArgumentTable { stages, note: self.note_on(&rows), rows }
    }

    /// With no key, it is of the arguments as a whole.
    fn argument_row(&self, key: Option<&str>, marks: &Filter) -> ArgumentRow {
        let values: Vec<_> =
            self.stages.iter().map(|stage| key.map_or(Some(&stage.args), |key| stage.args.get(key))).collect();
        let is_within = |path: &str| {
            let rest = key.and_then(|key| path.strip_prefix(key));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        let first_seen = self.first_seen.iter().find(|seen| is_within(&seen.argument));
        let is_marked = values.iter().flatten().any(|value| marks.has_text_in(value));
        ArgumentRow {
            name: key.map_or("all".into(), name),
            values: self.argument_values(&values, is_marked),
            is_marked,
            first_seen: first_seen.map(|seen| format!("first seen in the result of {}", seen.source())),
            excerpts: self.excerpts(is_within),
        }
    }

    /// `values` has the argument at each stage.
    fn argument_values(&self, values: &[Option<&Value>], is_whole: bool) -> Vec<ArgumentValue> {
        let was_cut = self.was_cut();
        let has_changed = |at: usize| match (values[self.stages[at].basis], values[at]) {
            (Some(before), Some(after)) => !changes(before, after, was_cut).is_empty(),
            (before, after) => before != after,
        };
        let stages: Vec<_> = (0..values.len()).map(|at| (at, has_changed(at))).collect();
        let shown = |at: usize, stage: String, has_changed: bool, ranges: Vec<Range<usize>>| {
            let text = text_of(values[at]);
            let pieces = match ranges.is_empty() {
                true => vec![Piece {
                    text: describe::cut(&text, if is_whole { usize::MAX } else { WIDTH }),
                    differs: false,
                }],
                false => pieces(&text, ranges),
            };
            ArgumentValue { stage, has_changed, pieces }
        };
        if stages.iter().all(|(_, has_changed)| !has_changed) {
            return vec![shown(0, String::new(), false, Vec::new())];
        }

        let may_join = values.len() > MAX_UNJOINED;
        let lines = stages.chunk_by(|one, next| may_join && one.1 == next.1 && values[one.0] == values[next.0]);
        let mut ranges = vec![Vec::new(); values.len()];
        for (at, _) in lines.clone().map(|line| line[0]).filter(|(_, has_changed)| *has_changed) {
            let basis = self.stages[at].basis;
            let [before, after] = differences(&text_of(values[basis]), &text_of(values[at]));
            ranges[basis].extend(before);
            ranges[at].extend(after);
        }
        // Stages with one value show the same parts of it, so that they can be seen to agree.
        let compared: Vec<_> = (0..values.len()).filter(|at| !ranges[*at].is_empty()).collect();
        let line_of = |line: &[(usize, bool)]| {
            let (first, has_changed) = line[0];
            let titles: Vec<_> = line.iter().map(|(at, _)| self.stages[*at].title.as_str()).collect();
            let alike = compared.iter().filter(|other| values[**other] == values[first]);
            shown(first, from_first_to_last(&titles), has_changed, alike.flat_map(|at| ranges[*at].clone()).collect())
        };
        lines.map(line_of).collect()
    }

    fn note_on(&self, rows: &[ArgumentRow]) -> Option<String> {
        let is_edit = |value: &ArgumentValue| value.stage.starts_with("approved") && self.was_edited();
        let mut changed = rows.iter().flat_map(|row| &row.values).filter(|value| value.has_changed).peekable();
        let is_accused = self.findings.iter().any(|finding| finding.finding == FindingKind::ChangedAfterApproval);
        let is_masked = || self.stages.iter().any(|stage| stage.args.to_string().contains(MASKED));
        if !self.changed_by.is_empty() {
            Some(format!("changed by {}", names(&self.changed_by)))
        } else if changed.peek().is_some() {
            Some(if changed.all(is_edit) { "edited in the answer" } else { "no guard was seen to change them" }.into())
        } else if is_accused {
            Some("what is stored of them is the same, and yet the call was not the one that was approved".into())
        } else if self.stages.len() > 1 && (self.was_cut() || is_masked()) {
            Some("what is masked or cut cannot be compared here".into())
        } else {
            None
        }
    }
}
