//! Whether a line concerns a person.

use std::collections::BTreeSet;

use regex::{Regex, RegexBuilder, bytes};
use serde_json::Value;

use crate::{
    Error, Result,
    format::{Entry, line::Line},
};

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
    pub fn text(&self) -> &str {
        let (Self::User(text) | Self::Session(text) | Self::Value(text)) = self;
        text
    }
}

/// Decides for each line whether it concerns the subject.
pub(super) struct Matcher {
    pub(super) subject: Subject,
    /// Finds the text in a line's bytes, so that other lines are not parsed.
    in_bytes: bytes::Regex,
    as_words: Regex,
}

impl Matcher {
    pub(super) fn new(mut subject: Subject) -> Result<Self> {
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
    pub(super) fn may_match(&self, line: &[u8]) -> bool {
        self.in_bytes.is_match(line)
    }

    pub(super) fn matches(&self, line: &Line<'_>, entry: &Entry) -> bool {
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

    pub(super) fn is_mentioned_in(&self, line: &Line<'_>) -> bool {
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
    pub(super) fn is_in_head(&self, line: &Line<'_>) -> bool {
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
