//! Finds the entries that concern a person.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::ControlFlow,
};

use regex::{Regex, RegexBuilder, bytes};
use serde_json::Value;

use super::Plan;
use crate::{
    Block, Error, Result, Snapshot, Trust,
    format::{
        Entry, ErasureReason,
        line::{Content, Line},
    },
    read::Upkeep,
    scan,
};

const MAX_LISTED_SESSIONS: usize = 100;

/// Whom or what to forget.
#[derive(Clone, Debug)]
pub enum Subject {
    /// Entries whose caller, principal or approver this is.
    User(String),
    Session(String),
    /// Entries whose content holds this text as whole words, in any case.
    Value(String),
}

impl Subject {
    fn text(&self) -> &str {
        let (Self::User(text) | Self::Session(text) | Self::Value(text)) = self;
        text
    }
}

/// Decides for each line whether it concerns the subject.
pub struct Matcher {
    subject: Subject,
    /// Finds the text in a line's bytes, so that other lines are not parsed.
    in_bytes: bytes::Regex,
    as_words: Regex,
}

impl Matcher {
    pub fn new(mut subject: Subject) -> Result<Self> {
        if subject.text().trim().is_empty() {
            return Err(Error::Usage("say what to erase: the text is empty".into()));
        }
        match &mut subject {
            Subject::User(id) | Subject::Session(id) => _ = crate::record::cut_label(id),
            Subject::Value(text) => *text = text.trim().into(),
        }
        let text = subject.text();
        let too_long = |_| Error::Usage("the text to erase is too long; give a part that only it has".into());
        let spelt: String = text.chars().map(spellings).collect();
        // Scripts without spaces have no word edges to ask for. `\n` and `%20` may precede a word in encoded text.
        let edge = |c: Option<char>, pattern| if c.is_some_and(|c| c.is_ascii_alphanumeric()) { pattern } else { "" };
        let before = edge(text.chars().next(), r"(?:^|[^a-z0-9]|\\[nrt]|\\u[0-9a-f]{4}|%[0-9a-f]{2})");
        let as_words = format!("{before}{spelt}{}", edge(text.chars().last(), "(?:$|[^a-z0-9])"));
        Ok(Self {
            in_bytes: bytes::RegexBuilder::new(&spelt).case_insensitive(true).build().map_err(too_long)?,
            as_words: RegexBuilder::new(&as_words).case_insensitive(true).build().map_err(too_long)?,
            subject,
        })
    }

    /// Whether the line could concern the subject. It parses nothing.
    pub fn may_match(&self, line: &[u8]) -> bool {
        self.in_bytes.is_match(line)
    }

    pub fn matches(&self, line: &Line<'_>, entry: &Entry) -> bool {
        match &self.subject {
            Subject::Session(id) => entry.session_id.as_ref() == Some(id),
            Subject::User(id) => {
                let in_authority =
                    entry.authority.iter().flat_map(|authority| [&authority.principal, &authority.subject]);
                let approver = entry.confirmation.iter().map(|confirmation| &confirmation.approver);
                in_authority.chain(approver).chain([&entry.user_id]).any(|name| name.as_ref() == Some(id))
            }
            Subject::Value(_) => self.is_mentioned_in(line),
        }
    }

    fn is_mentioned_in(&self, line: &Line<'_>) -> bool {
        let content = [b"{", line.content().get(1..).unwrap_or_default(), b"}"].concat();
        let Ok(Value::Object(fields)) = serde_json::from_slice(&content) else { return false };
        let is_ours = |field: &str| matches!(field, "salt" | "args_digest" | "result" | "cut");
        let has_free_keys = |field: &str| matches!(field, "args" | "proposed_args" | "answer" | "native");
        fields.iter().any(|(field, value)| !is_ours(field) && self.is_in(value, has_free_keys(field)))
    }

    /// The format's own keys name nobody, so only keys that someone else chose are searched.
    fn is_in(&self, value: &Value, in_keys: bool) -> bool {
        match value {
            Value::String(text) => self.as_words.is_match(text),
            Value::Number(number) => self.as_words.is_match(&number.to_string()),
            Value::Array(items) => items.iter().any(|item| self.is_in(item, in_keys)),
            Value::Object(members) => members.iter().any(|(key, member)| {
                (in_keys && self.as_words.is_match(key))
                    || self.is_in(member, in_keys || matches!(key.as_str(), "response_payload" | "terms"))
            }),
            Value::Null | Value::Bool(_) => false,
        }
    }

    /// Whether the text is in a name that the application gave to a rule, a guard or a tool.
    fn is_in_head(&self, line: &Line<'_>) -> bool {
        let Ok(head) = serde_json::from_slice::<Entry>(&line.without_content()) else { return false };
        let in_policy = head.policy.iter().flat_map(|p| [&p.rule, &p.by, &p.location, &p.revision]);
        let names = in_policy.chain([&head.tool, &head.replaced_by]).flatten();
        names.chain(head.checks.iter().flatten().map(|check| &check.by)).any(|name| self.as_words.is_match(name))
    }
}

/// A pattern for a character as it is, and as JSON inside a string or a URL would spell it.
fn spellings(c: char) -> String {
    if c.is_ascii_alphanumeric() {
        return c.into();
    }
    let mut forms = vec![format!(r"\\*{}", regex::escape(&c.to_string()))];
    for c in BTreeSet::from_iter(c.to_lowercase().chain(c.to_uppercase()).filter(|c| !c.is_ascii()).chain([c])) {
        forms.push(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u{unit:04x}")).collect());
        forms.push(c.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect());
    }
    if c.is_whitespace() {
        return format!(r"(?:{}|\s|\+|\\+[nrt])+", forms.join("|"));
    }
    forms.extend(c.is_control().then(|| r"\\+[bf]".into()));
    format!("(?:{})", forms.join("|"))
}

#[derive(Default)]
struct Found {
    /// With the session and the attempt of each.
    matches: Vec<(u64, Option<String>, Option<String>)>,
    unfinished: Vec<u64>,
    torn: Option<(u64, usize)>,
    other_mentions: u64,
    beyond_reach: u64,
}

/// Plans to blank the content of every entry that concerns `subject`, and to finish any erasure that was interrupted.
pub fn plan_erasure(snapshot: &Snapshot, trust: &Trust, subject: Subject) -> Result<Plan> {
    let (matcher, upkeep) = (Matcher::new(subject)?, Upkeep::read(snapshot, trust)?);
    let search = |block: &Block<'_>| {
        let (mut found, permit) = (Found::default(), upkeep.trusted.for_stream(&block.stream.name));
        for raw in block.lines() {
            let line = Line::split(raw.bytes);
            if let Some(line) = line.as_ref().ok().filter(|line| permit.allows_blank(line.seq)) {
                found.unfinished.extend((line.check_content() != Content::Blank).then_some(line.seq));
                found.beyond_reach += u64::from(matcher.may_match(line.head()) && matcher.is_in_head(line));
            } else if matcher.may_match(raw.bytes) {
                let Ok((line, entry)) = line.and_then(|line| Ok((line, line.entry()?))) else {
                    found.beyond_reach += 1;
                    continue;
                };
                found.beyond_reach += u64::from(matcher.is_in_head(&line));
                if matcher.matches(&line, &entry) {
                    if line.check_content() == Content::Altered {
                        log::warn!("entry {} of stream {} was altered; erasing it hides that", line.seq, line.stream);
                    }
                    found.matches.push((line.seq, entry.session_id, entry.attempt_id));
                } else {
                    let by_value = matches!(matcher.subject, Subject::Value(_));
                    found.other_mentions += u64::from(!by_value && matcher.is_mentioned_in(&line));
                }
            }
        }
        let torn = block.torn().filter(|torn| matcher.may_match(torn.bytes) && block.stream.is_finished());
        Found { torn: torn.map(|torn| (torn.offset, torn.bytes.len())), ..found }
    };
    let (mut plan, mut attempts) = (Plan::new(snapshot.clone(), ErasureReason::Request), HashSet::new());
    scan(snapshot.streams.iter().filter(|stream| !stream.is_upkeep()), search, |stream, segment, found| {
        for (seq, session, attempt) in found.matches {
            plan.blank.entry(stream.name.clone()).or_default().insert(seq);
            plan.sessions.extend(session.filter(|_| plan.sessions.len() < MAX_LISTED_SESSIONS));
            attempts.extend(attempt);
        }
        for seq in found.unfinished {
            plan.unfinished.entry(stream.name.clone()).or_default().insert(seq);
        }
        plan.torn.extend(found.torn.map(|(offset, length)| (segment.path.clone(), offset, length)));
        plan.other_mentions += found.other_mentions;
        plan.beyond_reach += found.beyond_reach;
        ControlFlow::Continue(())
    })?;
    if matches!(matcher.subject, Subject::Value(_)) {
        add_outcomes(&mut plan, snapshot, &attempts)?;
    }
    Ok(plan)
}

/// An outcome does not name the person, but its digest of the result would confirm a guess at their data.
fn add_outcomes(plan: &mut Plan, snapshot: &Snapshot, attempts: &HashSet<String>) -> Result<()> {
    let needle = memchr::memmem::Finder::new(r#","kind":"outcome""#);
    let search = |block: &Block<'_>| -> Vec<u64> {
        let outcomes = block.lines_with(&needle).filter_map(|line| block.entry(line).ok()).filter(|e| !e.is_erased());
        outcomes.filter(|e| e.attempt_id.as_ref().is_some_and(|id| attempts.contains(id))).map(|e| e.seq).collect()
    };
    // A call's outcome is in a later stream if the writer was closed in between.
    let mut found = BTreeMap::<&String, Vec<u64>>::new();
    scan(snapshot.streams.iter().filter(|_| !attempts.is_empty()), search, |stream, _, outcomes| {
        found.entry(&stream.name).or_default().extend(outcomes);
        ControlFlow::Continue(())
    })?;
    for (stream, outcomes) in found.into_iter().filter(|(_, outcomes)| !outcomes.is_empty()) {
        let runs = plan.blank.entry(stream.clone()).or_default();
        *runs = runs.iter().chain(outcomes).collect();
    }
    Ok(())
}
