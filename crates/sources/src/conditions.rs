//! Puts what a reader wants in the terms of a sink's columns.

use decision_ledger::{
    format::{Decision, Kind},
    text::Search,
};
use decision_ledger_audit::{Field, Filter, Period, related::Wanted};
use decision_ledger_sinks::{Condition, Grouping};

/// BigQuery takes 10,000 parameters in one statement.
pub(crate) const IDS_PER_STATEMENT: usize = 9000;
/// For more contexts, every link is fetched.
const MAX_CONTEXTS: usize = 20;

/// The column that has exactly the field's value, if any does.
pub(crate) fn column_of(field: Field) -> Option<&'static str> {
    Some(match field {
        Field::Authority => "authority_mode",
        Field::User => "user_id",
        Field::Rule => "policy_rule",
        Field::Source => "policy_source",
        Field::Session => "session_id",
        Field::Invocation => "invocation_id",
        Field::Call => "call_id",
        Field::Attempt => "attempt_id",
        Field::Confirmation => "confirmation_id",
        Field::Trace => "trace_id",
        Field::Decision | Field::Tool | Field::Principal | Field::Approver | Field::Resolution => field.name(),
        Field::Agent | Field::App | Field::Step | Field::Kind | Field::Status | Field::Framework => field.name(),
        Field::Stream | Field::Seq => field.name(),
        Field::Guard | Field::Setup | Field::Day | Field::Hour => return None,
    })
}

pub(crate) fn grouping_of(field: Field) -> Option<Grouping> {
    match field {
        Field::Day => Some(Grouping::DAY),
        Field::Hour => Some(Grouping::Time(3600)),
        Field::Guard => None,
        _ => column_of(field).map(Grouping::Column),
    }
}

pub(crate) fn during(period: Period) -> Condition {
    Condition::during(period.since, period.until)
}

pub(crate) fn of_kind(kind: Kind) -> Condition {
    Condition::one_of("kind", [kind.as_str()])
}

pub(crate) fn decided(any_of: &[Decision]) -> Condition {
    Condition::one_of("decision", any_of.iter().map(|decision| decision.as_str()))
}

fn mentions(text: &str) -> Condition {
    Search::new(text).map_or(Condition::ALWAYS, |search| Condition::Mentions(search.ascii_part().into()))
}

fn term(field: Field, values: &[String]) -> Condition {
    match (field, column_of(field)) {
        // The head of an erased answer still has its resolution, and the column does not.
        (Field::Resolution, Some(column)) => {
            let is_answer = decided(&[Decision::ConfirmationResolved]);
            Condition::one_of(column, values).or(is_answer.and(Condition::IsNull(column)).and(Condition::Erased))
        }
        (_, Some(column)) => Condition::one_of(column, values),
        (Field::Day | Field::Hour, None) => Condition::ALWAYS,
        (_, None) => Condition::Any(values.iter().map(|value| mentions(value)).collect()),
    }
}

/// It picks every entry that the filter matches, but for those of other services' sessions.
pub(crate) fn of_filter(filter: &Filter) -> Condition {
    let terms = filter.terms().iter().map(|(field, values)| term(*field, values));
    let texts = filter.mentions().map(|letters| Condition::Mentions(letters.into()));
    let parts: Vec<_> = terms.chain(texts).collect();
    if parts.is_empty() { during(filter.period) } else { during(filter.period).and(Condition::All(parts)) }
}

/// Whether [`of_filter`] picks no other entries.
pub(crate) fn is_exact(filter: &Filter) -> bool {
    let has_column = |(field, _): &(Field, _)| column_of(*field).is_some() && *field != Field::Resolution;
    filter.terms().iter().all(has_column) && filter.mentions().next().is_none()
}

/// The erased entries that [`of_filter`] does not pick, and that might have matched.
pub(crate) fn unsearched(filter: &Filter) -> Condition {
    let may_match = |(field, values): &(Field, Vec<String>)| match column_of(*field) {
        Some(column) if field.is_erasable() => term(*field, values).or(Condition::IsNull(column)),
        _ => term(*field, values),
    };
    let terms = Condition::All(filter.terms().iter().map(may_match).collect());
    during(filter.period).and(Condition::Erased).and(terms).unless(of_filter(filter))
}

/// One for each statement. They are as few as can be, since BigQuery bills each for all that it looks through.
pub(crate) fn of_wanted(wanted: &Wanted) -> Vec<Condition> {
    let mut parts = Vec::new();
    parts.extend(wanted.gaps.then(|| (0, of_kind(Kind::Gap))));
    parts.extend(wanted.every_setup.then(|| (0, of_kind(Kind::Setup))));
    if wanted.unlinked {
        let lacks_id = ["attempt_id", "invocation_id", "step"].map(Condition::IsNull);
        parts.push((0, Condition::Erased.and(Condition::Any(lacks_id.into()))));
    }
    match wanted.contexts.len() {
        0 => {}
        1..=MAX_CONTEXTS => {
            let contexts = Condition::Any(wanted.contexts.iter().map(|id| mentions(id)).collect());
            parts.push((0, of_kind(Kind::Link).and(contexts)));
        }
        _ => parts.push((0, of_kind(Kind::Link))),
    }
    for streams in Vec::from_iter(&wanted.setups_of).chunks(IDS_PER_STATEMENT) {
        parts.push((streams.len(), of_kind(Kind::Setup).and(Condition::one_of("stream", streams))));
    }
    for (column, ids) in wanted.ids.iter().filter_map(|(field, ids)| Some((column_of(*field)?, Vec::from_iter(ids)))) {
        parts.extend(ids.chunks(IDS_PER_STATEMENT).map(|ids| (ids.len(), Condition::one_of(column, ids))));
    }

    let mut statements = Vec::<(usize, Vec<Condition>)>::new();
    for (count, part) in parts {
        match statements.last_mut().filter(|(so_far, _)| so_far + count <= IDS_PER_STATEMENT) {
            Some((so_far, parts)) => {
                *so_far += count;
                parts.push(part);
            }
            None => statements.push((count, vec![part])),
        }
    }
    statements.into_iter().map(|(_, parts)| Condition::Any(parts)).collect()
}
