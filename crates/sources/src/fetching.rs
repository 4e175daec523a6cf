//! Which rows each question needs of a table or a log, and what the database is left to count.

use std::collections::{BTreeMap, BTreeSet};

use decision_ledger::{
    Result,
    format::{Decision, Kind, Runs, Timestamp},
    stored_label,
};
use decision_ledger_audit::{
    Counted, Field, Filter, Period,
    overview::Query,
    related::{Lookup, NAMING_FIELDS, Related, Role, Wanted},
    report,
};
use decision_ledger_sinks::{Condition, Excerpt, Grouping};

use crate::{
    Question,
    conditions::{self, IDS_PER_STATEMENT, column_of, decided, during, grouping_of, of_kind},
};

/// So many ids that start alike are enough to say that there are several.
const MAX_CANDIDATES: usize = 3;
/// In a table with more decisions, an overview would wait too long for the number of all findings.
const MAX_JUDGED_UNASKED: u64 = 50_000;

pub(crate) struct Fetcher<'a> {
    rows: Rows<'a>,
    related: Related,
    counted: Counted,
}

struct Rows<'a>(&'a mut Excerpt);

impl Lookup for Rows<'_> {
    fn fetch(&mut self, wanted: &Wanted, each: &mut dyn FnMut(&[u8])) -> Result<()> {
        conditions::of_wanted(wanted).iter().try_for_each(|condition| self.0.fetch(condition, each))
    }
}

/// Whether no row can be left out of the answer, which may then as well be verified whole.
pub(crate) fn needs_everything(question: Question<'_>) -> bool {
    match question {
        Question::Entries(filter) | Question::Proofs(filter) => filter.is_empty(),
        Question::Report(options) => options.filter.is_empty() && chosen_sessions(options).is_none(),
        _ => false,
    }
}

fn chosen_sessions(options: &report::Options) -> Option<Condition> {
    let session = options.session.as_deref().map(stored_label);
    let by_id = session.map(|id| Condition::one_of("session_id", [&id]).or(Condition::one_of("invocation_id", [&id])));
    by_id.or_else(|| Some(Condition::one_of("user_id", [stored_label(options.user.as_deref()?)])))
}

/// The erased entries of an invocation that has others left.
fn erased_with_session() -> Condition {
    let is_left = Condition::ALWAYS.unless(Condition::Erased);
    Condition::Erased.and(Condition::SharesInvocation(is_left.into()))
}

impl<'a> Fetcher<'a> {
    pub(crate) fn fetch(excerpt: &'a mut Excerpt, question: Question<'_>) -> Result<Counted> {
        let related = Related::new(excerpt.has_erasures());
        let follows_links = !matches!(
            question,
            Question::Findings(_) | Question::FindingsIn(_) | Question::Sessions(_) | Question::Overview(_)
        );
        let related = if follows_links { related } else { related.without_links() };
        let mut fetcher = Self { rows: Rows(excerpt), related, counted: Counted::default() };
        match question {
            Question::Timeline(id, _) => fetcher.timeline(id),
            Question::Sessions(query) => fetcher.sessions(query),
            Question::Overview(query) => fetcher.overview(query),
            Question::Findings(filter) => fetcher.findings(filter).and_then(|()| fetcher.count_entries(filter.period)),
            Question::Entries(filter) | Question::Proofs(filter) => fetcher.entries(filter, None),
            Question::Counts(filter, fields) => fetcher.entries(filter, Some(fields)),
            Question::Report(options) => fetcher.report(options),
            Question::FindingsIn(entries) => fetcher.findings_in(entries),
        }?;
        // An answer of this kind says that there is nothing more, so it must not be silent on rows that are gone.
        let sums_up = match question {
            Question::Findings(_) | Question::Sessions(_) | Question::Overview(_) => true,
            Question::Report(options) => chosen_sessions(options).is_none(),
            Question::Timeline(..) | Question::Entries(_) | Question::Proofs(_) | Question::Counts(..) => false,
            Question::FindingsIn(_) => false,
        };
        if sums_up {
            fetcher.rows.0.look_for_deleted_rows(question.period().since)?;
        }
        Ok(fetcher.counted)
    }

    /// It returns whether there was any such row.
    fn follow(&mut self, condition: &Condition, role: Role) -> Result<bool> {
        let mut was_found = false;
        self.rows.0.fetch(condition, &mut |line| was_found |= self.related.take(line, role))?;
        Ok(was_found)
    }

    fn count(&self, condition: &Condition) -> Result<u64> {
        Ok(self.rows.0.count(condition, &[])?.iter().map(|(_, count)| count).sum())
    }

    fn count_erased(&self, condition: &Condition) -> Result<u64> {
        if self.rows.0.has_erasures() { self.count(condition) } else { Ok(0) }
    }

    fn timeline(&mut self, typed: &str) -> Result<()> {
        let spellings = BTreeSet::from([stored_label(typed), stored_label(typed.trim())]);
        for id in spellings.iter().rev().filter(|id| !id.is_empty()) {
            if self.related.fetch_around(id, &mut self.rows)? {
                return Ok(());
            }
        }
        for start in spellings.iter().filter(|start| !start.is_empty()) {
            for column in NAMING_FIELDS.iter().copied().flatten().filter_map(|field| column_of(*field)) {
                let ids = self.rows.0.values_starting(column, start, MAX_CANDIDATES)?;
                if !ids.is_empty() {
                    self.follow(&Condition::one_of(column, ids), Role::Named)?;
                }
            }
        }
        self.counted.unsearched = self.count_erased(&Condition::Erased)?;
        self.related.fetch_rest(&mut self.rows)
    }

    /// Where the filter asks for more than a period, every entry that it matches is fetched.
    fn findings(&mut self, filter: &Filter) -> Result<()> {
        if filter.asks_only_for_time() {
            self.eventful(filter.period)?;
        } else {
            self.follow(&conditions::of_filter(filter), Role::Judged)?;
            self.counted.unsearched = self.count_erased(&conditions::unsearched(filter))?;
        }
        self.related.want_every_setup();
        self.related.fetch_rest(&mut self.rows)
    }

    fn eventful(&mut self, period: Period) -> Result<()> {
        self.rows.0.fetch_eventful(&during(period), &mut |line| _ = self.related.take(line, Role::Judged))?;
        if period != Period::default() && self.rows.0.is_table() {
            // A call that looks plain may follow a request or a refusal from outside the period.
            let leading = [Decision::ConfirmationRequired, Decision::ConfirmationResolved, Decision::ToolRefused];
            let outside = decided(&leading).unless(during(period));
            let calls = during(period).and(decided(&[Decision::ToolCall]));
            self.follow(&calls.and(Condition::SharesInvocation(outside.into())), Role::Judged)?;
        }
        Ok(())
    }

    fn findings_in(&mut self, entries: &BTreeMap<String, Runs>) -> Result<()> {
        self.rows.0.fetch_entries(entries, &mut |line| _ = self.related.take(line, Role::Judged))?;
        self.related.fetch_rest(&mut self.rows)
    }

    fn count_entries(&mut self, period: Period) -> Result<()> {
        if self.rows.0.is_table() {
            let erased = self.count_erased(&during(period).and(Condition::Erased))?;
            self.counted.entries = Some((self.count(&during(period))?, erased));
        }
        Ok(())
    }

    fn sessions(&mut self, query: &Query) -> Result<()> {
        self.want_sessions(query, Some(query.skip.saturating_add(query.limit)))?;
        self.related.fetch_rest(&mut self.rows)
    }

    /// It also sums up the sessions that it does not list.
    fn overview(&mut self, query: &Query) -> Result<()> {
        if !self.rows.0.is_table() || !query.filter.is_empty() || query.only_with_findings {
            self.want_sessions(query, None)?;
            if self.rows.0.has_erasures() {
                self.follow(&conditions::of_filter(&query.filter).and(Condition::Erased), Role::Judged)?;
            }
            return self.related.fetch_rest(&mut self.rows);
        }
        self.want_sessions(query, Some(query.skip.saturating_add(query.limit)))?;
        let groupings = [Grouping::Time(60), Grouping::Column("decision")];
        let groups = self.rows.0.count(&decided(Decision::ALL), &groupings)?;
        let typed = |(values, count): (Vec<Option<String>>, u64)| {
            let decision = Decision::ALL.iter().find(|decision| Some(decision.as_str()) == values[1].as_deref())?;
            Some((values[0].as_ref()?.parse().ok()?, *decision, count))
        };
        self.counted.decisions = groups.into_iter().filter_map(typed).collect();
        self.counted.lacks_findings =
            self.counted.decisions.iter().map(|(.., count)| count).sum::<u64>() > MAX_JUDGED_UNASKED;
        if self.counted.lacks_findings {
            return self.related.fetch_rest(&mut self.rows);
        }
        // The other decisions are all fetched, and the reader counts them better.
        self.counted.decisions.retain(|(_, decision, _)| *decision == Decision::ToolCall);
        self.findings(&query.filter)
    }

    /// Wants at least so many of the newest sessions that match, or all of them.
    fn want_sessions(&mut self, query: &Query, newest: Option<usize>) -> Result<()> {
        let (filter, matching) = (&query.filter, conditions::of_filter(&query.filter));
        if !self.rows.0.is_table() {
            return self.follow(&matching, Role::Named).map(drop);
        }
        let table_can_choose = !query.only_with_findings && conditions::is_exact(filter);
        let limit = newest.filter(|_| table_can_choose).map(|count| count.min(i64::MAX as usize));
        let (ids, total) = self.rows.0.sessions(&self.or_by_erased(&matching, filter)?, limit)?;
        ids.iter().for_each(|id| self.related.want_session(id));
        // Where every session is fetched, the reader counts them.
        self.counted.sessions = limit.filter(|limit| ids.len() >= *limit).and(Some(total));
        self.counted.unsearched = self.count_erased(&conditions::unsearched(filter))?;
        if self.rows.0.has_erasures() {
            self.erased_without_session()?;
        }
        let lacks_ids = Condition::IsNull("session_id").and(Condition::IsNull("invocation_id"));
        self.follow(&matching.and(lacks_ids).and(of_kind(Kind::Decision)), Role::Judged).map(drop)
    }

    /// A session also matches by an erased entry, which only its invocation ties to it.
    fn or_by_erased(&self, matching: &Condition, filter: &Filter) -> Result<Condition> {
        if filter.is_empty() || !self.rows.0.has_erasures() {
            return Ok(matching.clone());
        }
        let by_invocation = [Grouping::Column("invocation_id")];
        let groups = self.rows.0.count(&matching.clone().and(erased_with_session()), &by_invocation)?;
        if groups.len() > IDS_PER_STATEMENT {
            let erased = matching.clone().and(Condition::Erased);
            return Ok(matching.clone().or(Condition::SharesInvocation(erased.into())));
        }
        let invocations = groups.into_iter().filter_map(|(mut values, _)| values.pop()?);
        Ok(matching.clone().or(Condition::one_of("invocation_id", invocations)))
    }

    /// Counts them, and fetches those that may make a finding.
    fn erased_without_session(&mut self) -> Result<()> {
        let placed = self.count(&erased_with_session())?;
        self.counted.unplaced = Some(self.count(&Condition::Erased)?.saturating_sub(placed));
        self.rows.0.fetch_eventful(&Condition::Erased, &mut |line| _ = self.related.take(line, Role::Judged))
    }

    /// With `counted_by`, the entries are only counted.
    fn entries(&mut self, filter: &Filter, counted_by: Option<&[Field]>) -> Result<()> {
        let mut has_called_others = false;
        if let Some((_, users)) = filter.terms().iter().find(|(field, _)| *field == Field::User) {
            let links = of_kind(Kind::Link).and(Condition::one_of("user_id", users));
            has_called_others = self.follow(&links, Role::Following)?;
            if has_called_others {
                self.related.fetch_rest(&mut self.rows)?;
            }
        }
        self.counted.unsearched = self.count_erased(&conditions::unsearched(filter))?;
        if let Some(fields) = counted_by.filter(|fields| !has_called_others && self.can_count(filter, fields)) {
            self.count_groups(filter, fields)?;
        }
        if self.counted.groups.is_some() {
            Ok(())
        } else {
            self.rows.0.fetch(&conditions::of_filter(filter), &mut |_| {})
        }
    }

    /// Whether the columns give the same counts as the lines. They may still have what an erasure was to take.
    fn can_count(&self, filter: &Filter, fields: &[Field]) -> bool {
        let mut named = fields.iter().chain(filter.terms().iter().map(|(field, _)| field));
        let may_be_erased = self.rows.0.has_erasures() && named.any(|field| field.is_erasable());
        let has_columns = fields.iter().all(|field| grouping_of(*field).is_some());
        self.rows.0.is_table() && conditions::is_exact(filter) && has_columns && !may_be_erased
    }

    fn count_groups(&mut self, filter: &Filter, fields: &[Field]) -> Result<()> {
        let groupings: Vec<_> = fields.iter().filter_map(|field| grouping_of(*field)).collect();
        let mut groups = self.rows.0.count(&conditions::of_filter(filter), &groupings)?;
        for (value, field) in groups.iter_mut().flat_map(|(values, _)| values.iter_mut().zip(fields)) {
            let form = match field {
                Field::Day => "2027-01-02",
                Field::Hour => "2027-01-02T08",
                _ => continue,
            };
            let time = value.take().and_then(|micros| micros.parse().ok()).map(Timestamp::from_micros);
            *value = time.map(|time| time.to_string()[..form.len()].into());
        }
        // A column has this character in the place of a NUL, and only the line can tell which it was.
        let mut values = groups.iter().flat_map(|(values, _)| values.iter().flatten());
        self.counted.groups = (!values.any(|value| value.contains(char::REPLACEMENT_CHARACTER))).then_some(groups);
        Ok(())
    }

    fn report(&mut self, options: &report::Options) -> Result<()> {
        let Some(sessions) = chosen_sessions(options) else {
            if options.filter.asks_only_for_time() {
                self.rows.0.fetch(&during(options.filter.period), &mut |_| {})?;
            }
            return self.findings(&options.filter);
        };
        self.follow(&sessions, Role::Judged)?;
        self.related.want_every_setup();
        self.related.fetch_rest(&mut self.rows)
    }
}
