//! Finds entries, and counts them by field.

use std::{ops::ControlFlow, path::Path};

use decision_ledger::{
    Error, LinkedSession, Result, Snapshot, called_sessions,
    format::{
        Entry,
        line::{Line, LineView},
    },
    stored_label,
    text::Search,
};
use decision_ledger_calls::{
    Owner, Place, Session,
    keys::{Map, SessionId},
};
use memchr::memmem::Finder;
use serde_json::Value;

use crate::{
    EntryId, Field, Period, Reader,
    describe::{name, names},
    needle,
    reader::{GO_ON, Row, Unreadable},
};

/// Counting refuses to use more memory than about this.
const MAX_GROUP_BYTES: usize = 160 << 20;
const BYTES_PER_GROUP: usize = 120;

/// Which entries are wanted. An entry must match every field that is named, in any of the values given for it.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    pub period: Period,
    terms: Vec<(Field, Vec<String>)>,
    texts: Vec<Text>,
    /// The users of the sessions that other services ran for the wanted users, by each session's id.
    called: Map<String, Vec<Option<String>>>,
}

/// Text to look for, in any spelling.
#[derive(Clone, Debug)]
struct Text {
    search: Search,
    typed: String,
}

impl Filter {
    pub fn during(period: Period) -> Self {
        Self { period, ..Self::default() }
    }

    pub fn of_entry(id: &EntryId) -> Self {
        let terms = vec![(Field::Stream, vec![id.stream.clone()]), (Field::Seq, vec![id.seq.to_string()])];
        Self { terms, ..Self::default() }
    }

    /// Also accepts this value of the field. A word that the field can never have is an error.
    pub fn accept(&mut self, field: Field, value: impl Into<String>) -> Result<()> {
        let value = value.into();
        field.validate(&value).map_err(|why| Error::Usage(format!("{}: {why}", field.name())))?;
        // This release cuts a long id, and another writer may not.
        let mut spellings = vec![stored_label(&value), value];
        spellings.dedup();
        match self.terms.iter_mut().find(|(known, _)| *known == field) {
            Some((_, values)) => values.extend(spellings),
            None => self.terms.push((field, spellings)),
        }
        Ok(())
    }

    /// Also requires this text somewhere in the entry, in any spelling that `erase` would match. A digest must be
    /// given whole, and an id as whole words.
    pub fn require_text(&mut self, text: &str) -> Result<()> {
        self.texts.push(Text { search: Search::new(text)?, typed: text.trim().into() });
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.period == Period::default() && self.asks_only_for_time()
    }

    pub fn asks_only_for_time(&self) -> bool {
        self.terms.is_empty() && self.texts.is_empty()
    }

    /// What it asks for beside the period, such as `tool pay; the text "a b"`.
    pub fn describe(&self) -> String {
        let terms = self.terms.iter().map(|(field, values)| format!("{} {}", field.name(), names(values)));
        let texts = self.texts.iter().map(|text| format!("the text {}", name(&text.typed)));
        terms.chain(texts).collect::<Vec<_>>().join("; ")
    }

    /// Whether any text that it asks for is in this value.
    pub(crate) fn has_text_in(&self, value: &Value) -> bool {
        self.texts.iter().any(|text| text.is_in(value, true))
    }

    /// The values that are accepted of a field, if it is named.
    pub(crate) fn values_of(&self, field: Field) -> Option<&[String]> {
        self.terms.iter().find(|(named, _)| *named == field).map(|(_, values)| &values[..])
    }

    /// Whether the field is not named, or `is_it` holds of a value that is accepted of it.
    pub(crate) fn allows(&self, field: Field, is_it: impl Fn(&str) -> bool) -> bool {
        self.values_of(field).is_none_or(|values| values.iter().any(|value| is_it(value)))
    }

    /// Whether a session that is named, perhaps in part, may have entries with the ids that are asked for.
    pub(crate) fn may_have(&self, session: Session) -> bool {
        self.allows(Field::Session, |id| SessionId::of_text(id) == session.id)
            && self.allows(Field::User, |user| Owner::named(Some(user), None).may_be(session.owner))
            && self.allows(Field::App, |app| Owner::named(None, Some(app)).may_be(session.owner))
    }

    /// Each field that is named, with the values that are accepted of it.
    pub fn terms(&self) -> &[(Field, Vec<String>)] {
        &self.terms
    }

    /// For each text that is required, the letters and digits that a line holds unless it spells them in another way.
    pub fn mentions(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| text.search.ascii_part())
    }

    /// Bytes that every matching line holds.
    pub(crate) fn needle(&self) -> Option<Finder<'static>> {
        let single = self.terms.iter().filter(|(field, values)| field.is_string() && values.len() == 1);
        let single = single.filter(|(field, _)| *field != Field::User || self.called.is_empty());
        // Fixed words are the least selective, whatever their length.
        let (_, values) = single.max_by_key(|(field, values)| (field.validate("").is_ok(), values[0].len()))?;
        needle::for_string(&values[0])
    }

    /// What `visit` makes of the row, if it matches.
    pub(crate) fn select<T>(
        &self,
        row: &Row<'_>,
        visit: impl FnOnce(&LineView<'_>) -> T,
    ) -> Result<Option<T>, Unreadable> {
        if !row.is_hit || !self.texts.iter().all(|text| text.search.may_be_in(row.bytes)) {
            return Ok(None);
        }
        row.view(|view| Ok(self.matches(row, view)?.then(|| visit(view))))
    }

    /// Whether the row does not match as it is, and might have before its content was erased.
    pub(crate) fn cannot_search(&self, row: &Row<'_>) -> bool {
        let may_have_matched = |view: &LineView<'_>| {
            let may_match = |(field, values): &(Field, Vec<String>)| {
                field.matches(view, values) || (field.is_erasable() && field.of(view).is_none())
            };
            let is_possible = self.period.range().contains(&view.time()) && self.terms.iter().all(may_match);
            Ok(is_possible && !self.matches(row, view)?)
        };
        row.is_erased() && row.view(may_have_matched).unwrap_or(false)
    }

    pub(crate) fn matches(&self, row: &Row<'_>, view: &LineView<'_>) -> Result<bool, Unreadable> {
        let matches = self.period.range().contains(&view.time())
            && self.terms.iter().all(|(field, values)| field.matches(view, values) || self.is_called(*field, view))
            && self.texts.iter().all(|text| text.search.may_be_in(row.bytes));
        if !matches || self.texts.is_empty() {
            return Ok(matches);
        }
        let line = Line::split(row.bytes).map_err(|_| Unreadable)?.readable();
        let members: serde_json::Map<_, _> = serde_json::from_slice(&line).map_err(|_| Unreadable)?;
        Ok(self.texts.iter().all(|text| members.iter().any(|(name, value)| text.is_in_member(name, value))))
    }

    fn is_called(&self, field: Field, view: &LineView<'_>) -> bool {
        let users = || self.called.get(view.session_id().text()?.as_ref());
        let is_its_user = |user: &Option<String>| user.as_deref() == view.user_id().text().as_deref();
        field == Field::User && !self.called.is_empty() && users().is_some_and(|users| users.iter().any(is_its_user))
    }

    /// The same, with a user standing also for the sessions that other services ran for that user.
    fn with_called_sessions(&self, snapshot: &Snapshot) -> Result<Self> {
        let mut filter = self.clone();
        if let Some(users) = self.values_of(Field::User) {
            let is_wanted = |entry: &Entry| entry.user_id.as_ref().is_some_and(|user| users.contains(user));
            for LinkedSession { session_id, user_id, .. } in called_sessions(snapshot, |_, entry| is_wanted(entry))? {
                filter.called.entry(session_id.unwrap_or_default()).or_default().push(user_id);
            }
        }
        Ok(filter)
    }
}

impl Text {
    fn is_in_member(&self, name: &str, value: &Value) -> bool {
        let is =
            |value: &Value| value.as_str().is_some_and(|id| id.len() == self.typed.len()) && self.is_in(value, false);
        let has_words = |value: &Value| value.as_str().is_some_and(|id| !self.search.whole_matches(id).is_empty());
        match name {
            "v" | "seq" | "step" | "timestamp" | "prev" | "content_hash" | "salt" | "cut" => false,
            "public_key" | "subtrees" => false,
            "session_id" | "user_id" => self.is_in(value, false),
            "result" | "args_hmac" => is(&value["digest"]),
            "stream" | "args_digest" => is(value),
            // An id that a client chose may name a person.
            _ if name.ends_with("_id") => has_words(value),
            _ => self.is_in(value, Entry::has_free_keys(name)),
        }
    }

    fn is_in(&self, value: &Value, in_keys_too: bool) -> bool {
        let holds = |text: &str| self.search.is_in(text);
        match value {
            Value::String(text) => holds(text),
            Value::Number(number) => holds(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.is_in(item, in_keys_too)),
            Value::Object(members) => members.iter().any(|(key, member)| {
                (in_keys_too && holds(key)) || self.is_in(member, in_keys_too || Entry::has_free_keys(key))
            }),
            Value::Null | Value::Bool(_) => false,
        }
    }
}

/// An entry that a filter matched.
pub struct Found {
    /// Its exact bytes, without the newline. Erased content is left out.
    pub line: Vec<u8>,
    /// Whether it lies beyond its stream's checkpoint.
    pub unsigned: bool,
    /// Whether it is not as it was signed.
    pub altered: bool,
}

impl Found {
    pub fn entry(&self) -> Entry {
        Line::split(&self.line).and_then(|line| line.entry()).expect("it was parsed when it was found")
    }
}

/// The entries that share their values of some fields.
#[derive(Debug, PartialEq)]
pub struct Group {
    pub values: Vec<Option<String>>,
    pub count: u64,
}

#[derive(Default)]
struct CountsOfBlock {
    /// Where each row's key is built.
    key: Vec<u8>,
    counts: Map<Box<[u8]>, u64>,
    unsearched: u64,
}

impl Reader<'_> {
    /// Whether the filter matches the line at a place that a scan gave.
    pub(crate) fn is_match(&self, filter: &Filter, place: Place) -> Result<bool> {
        Ok(self.reread(place, |row, view| filter.matches(row, view))? == Some(true))
    }

    /// Calls `visit` with each matching entry, stream by stream. Damaged lines are left out and [counted](Self::damage).
    /// It returns how many erased entries it could not look into.
    pub fn find(&self, filter: &Filter, visit: impl FnMut(Found) -> ControlFlow<()>) -> Result<u64> {
        self.find_after(None, filter, visit)
    }

    /// [`find`](Self::find) among the entries that an earlier snapshot did not have.
    pub fn find_after(
        &self,
        earlier: Option<&Snapshot>,
        filter: &Filter,
        mut visit: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<u64> {
        let filter = &filter.with_called_sessions(self.snapshot)?;
        let segments = earlier.iter().flat_map(|snapshot| &snapshot.streams).flat_map(|stream| &stream.segments);
        let seen: Map<&Path, u64> = segments.map(|segment| (segment.path.as_path(), segment.bytes)).collect();
        let bytes_seen = |segment| earlier.and_then(|_| seen.get(self.segment(segment).path.as_path()).copied());
        let collect = |(found, unsearched): &mut (Vec<Found>, u64), row: &Row<'_>| {
            if bytes_seen(row.place.segment).is_some_and(|seen| row.place.offset + u64::from(row.place.length) < seen) {
                return Ok(());
            }
            *unsearched += u64::from(filter.cannot_search(row));
            if let Some(unsigned) = filter.select(row, |_| !row.is_signed())? {
                let line = Line::split(row.bytes).ok().filter(|line| line.entry().is_ok()).ok_or(Unreadable)?;
                found.push(Found {
                    line: line.readable().into(),
                    unsigned,
                    altered: self.is_altered(row.stream, &line),
                });
            }
            Ok(())
        };
        let has_grown = |segment| self.segment(segment).bytes > bytes_seen(segment).unwrap_or(0);
        let mut all_unsearched = self.grounds.counted.unsearched;
        self.scan_segments(has_grown, filter.needle().as_ref(), collect, |(found, unsearched)| {
            all_unsearched += unsearched;
            Ok(found.into_iter().try_for_each(&mut visit))
        })?;
        Ok(all_unsearched)
    }

    /// Counts the matching entries by their values of `fields`: in order of time if the first is `day` or `hour`, and
    /// otherwise largest first. It also returns how many erased entries it could not look into.
    pub fn count(&self, filter: &Filter, fields: &[Field]) -> Result<(impl Iterator<Item = Group> + use<>, u64)> {
        // Neither byte occurs in UTF-8.
        const END: u8 = 0xff;
        const ABSENT: u8 = 0xfe;
        let filter = &filter.with_called_sessions(self.snapshot)?;
        let tally = |CountsOfBlock { key, counts, unsearched }: &mut CountsOfBlock, row: &Row<'_>| {
            *unsearched += u64::from(filter.cannot_search(row));
            key.clear();
            let make_key = |view: &LineView<'_>| {
                for field in fields {
                    key.extend_from_slice(field.of(view).as_ref().map_or(&[ABSENT], |value| value.as_bytes()));
                    key.push(END);
                }
            };
            let Some(()) = filter.select(row, make_key)? else { return Ok(()) };
            match counts.get_mut(key.as_slice()) {
                Some(count) => *count += 1,
                None => drop(counts.insert(key.as_slice().into(), 1)),
            }
            Ok(())
        };
        let (mut totals, mut bytes) = (Map::<Box<[u8]>, u64>::default(), 0);
        for (values, count) in self.grounds.counted.groups.iter().flatten() {
            let key = values.iter().flat_map(|value| [value.as_ref().map_or(&[ABSENT][..], String::as_bytes), &[END]]);
            totals.insert(key.flatten().copied().collect(), *count);
        }
        let mut unsearched = self.grounds.counted.unsearched;
        let is_uncounted = |_| self.grounds.counted.groups.is_none();
        self.scan_segments(is_uncounted, filter.needle().as_ref(), tally, |block| {
            unsearched += block.unsearched;
            for (key, count) in block.counts {
                let cost = key.len() + BYTES_PER_GROUP;
                let total = totals.entry(key).or_insert(0);
                if *total == 0 {
                    bytes += cost;
                }
                *total += count;
            }
            let too_many = || format!("there are over {} groups to count; narrow the filter", totals.len() - 1);
            if bytes > MAX_GROUP_BYTES { Err(Error::Usage(too_many())) } else { GO_ON }
        })?;
        let mut totals: Vec<_> = totals.into_iter().collect();
        let by_time = matches!(fields.first(), Some(Field::Day | Field::Hour));
        totals.sort_unstable_by(|a, b| if by_time { a.cmp(b) } else { (b.1, &a.0).cmp(&(a.1, &b.0)) });
        let groups = totals.into_iter().map(|(key, count)| {
            let value = |bytes: &[u8]| str::from_utf8(&bytes[..bytes.len() - 1]).ok().map(String::from);
            Group { values: key.split_inclusive(|&byte| byte == END).map(value).collect(), count }
        });
        Ok((groups, unsearched))
    }
}
