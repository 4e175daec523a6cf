//! Masking keeps keys and replaces values: by name, by shape, and by exact value.

mod names;
mod shapes;

use std::{fmt::Write, ops::Range};

use regex::Regex;
use serde::Deserialize;
use serde_json::{Map, Value};

use self::names::{Names, Secrecy};
use crate::{Error, Result};

/// Stands in for a secret.
pub const MASKED: &str = "[masked]";
/// `serde_json` reads an object with this key as something else, or not at all, so no stored object has it.
pub const RESERVED_KEY: &str = "$serde_json::private::RawValue";
/// Deeper values are left out, so that every JSON parser can read the line.
const MAX_DEPTH: usize = 64;
const MAX_PATHS: usize = 32;
const MAX_LEARNT: usize = 16;
/// A shorter value would match too much that is not the secret.
const MIN_SECRET_BYTES: usize = 4;
/// Parsed JSON can take fifty times the memory of its text. Longer text is masked as any other.
const MAX_JSON_TEXT_BYTES: usize = 2 << 20;

/// What to mask beyond the built-in names and shapes.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Masking {
    /// Names whose values are masked. Case and separators do not matter, and `ssn` also matches `customer_ssn`.
    pub names: Vec<String>,
    /// Regular expressions, in the syntax of the `regex` crate, whose matches are masked.
    pub patterns: Vec<String>,
    /// Tools whose arguments are not kept at all.
    pub no_args: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Masker {
    names: Names,
    has_added_names: bool,
    patterns: Vec<Regex>,
}

/// Exact values to mask wherever they appear.
#[derive(Clone, Debug, Default)]
pub(crate) struct Secrets {
    /// Credentials that the framework handled.
    pub(crate) handled: Vec<String>,
    /// Values that were masked for their name. A model can put anything under such a name, so these hide less.
    pub(crate) learnt: Vec<String>,
}

impl Masker {
    pub(crate) fn new(masking: &Masking) -> Result<Self> {
        if let Some(name) = masking.names.iter().find(|name| names::comparable(name).is_empty()) {
            return Err(Error::Usage(format!("the name to mask {name:?} needs a letter or a digit")));
        }
        let compile = |pattern: &String| {
            Regex::new(pattern).map_err(|error| Error::Usage(format!("the pattern to mask is not valid: {error}")))
        };
        let patterns = masking.patterns.iter().map(compile).collect::<Result<_>>()?;
        Ok(Self { names: Names::new(&masking.names), has_added_names: !masking.names.is_empty(), patterns })
    }

    pub(crate) fn start<'a>(&'a self, known: &'a Secrets) -> Pass<'a> {
        Pass { masker: self, known, in_arguments: false, learnt: Vec::new(), paths: Vec::new(), count: 0 }
    }
}

/// The way from a field of the entry to a value inside it.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Field(&'static str),
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl std::fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Field(name) => f.write_str(name),
            Self::Key(Self::Field(""), key) => write!(f, "{key:.64}"),
            Self::Key(parent, key) => write!(f, "{parent}.{key:.64}"),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

/// The masking of one entry.
pub(crate) struct Pass<'a> {
    masker: &'a Masker,
    known: &'a Secrets,
    in_arguments: bool,
    /// Values that this pass masked for their name.
    pub(crate) learnt: Vec<String>,
    /// Where something was masked.
    pub(crate) paths: Vec<String>,
    count: usize,
}

impl Pass<'_> {
    /// Whether this pass has learnt a secret that the session did not know.
    pub(crate) fn has_news(&self) -> bool {
        self.learnt.iter().any(|secret| !self.known.learnt.contains(secret))
    }

    pub(crate) fn arguments(&mut self, field: &'static str, value: &mut Value) {
        self.in_arguments = true;
        self.value(field, value);
        self.in_arguments = false;
    }

    pub(crate) fn value(&mut self, field: &'static str, value: &mut Value) {
        self.walk(value, Secrecy::Ordinary, &Path::Field(field), 0);
    }

    pub(crate) fn text(&mut self, field: &'static str, text: &mut String) {
        self.mask_text_at(text, &Path::Field(field), 0);
    }

    /// Masks only what is surely a credential. A rule may well be called `token:rotation`.
    pub(crate) fn label(&mut self, field: &'static str, text: &mut String) {
        let mut found = Vec::new();
        if shapes::is_suspect(text) {
            shapes::find_shapes(text, &mut found);
        }
        find_exact(text, &self.known.handled, &mut found);
        found.retain(|range| text.get(range.clone()) != Some(MASKED));
        if replace(text, found) {
            self.note(&Path::Field(field));
        }
    }

    fn note(&mut self, path: &Path<'_>) {
        self.count += 1;
        if self.paths.len() < MAX_PATHS {
            let path = path.to_string();
            if !self.paths.contains(&path) {
                self.paths.push(path);
            }
        }
    }

    fn learn(&mut self, secret: &str) {
        let wanted = (MIN_SECRET_BYTES..4096).contains(&secret.len()) && self.learnt.len() < MAX_LEARNT;
        if wanted && secret != MASKED && !self.learnt.iter().any(|known| known == secret) {
            self.learnt.push(secret.into());
        }
    }

    fn walk(&mut self, value: &mut Value, secrecy: Secrecy, path: &Path<'_>, depth: usize) {
        match value {
            Value::String(text) if secrecy.covers(text) => {
                self.learn(&std::mem::replace(text, MASKED.into()));
                self.note(path);
            }
            Value::Number(number) if secrecy == Secrecy::Certain => {
                self.learn(&number.to_string());
                *value = MASKED.into();
                self.note(path);
            }
            Value::String(text) => self.mask_text_at(text, path, depth),
            Value::Array(_) | Value::Object(_) if depth >= MAX_DEPTH => {
                *value = "[too deep]".into();
                self.note(path);
            }
            Value::Array(items) => {
                // A header or a variable, given as a pair.
                let of_second = match &items[..] {
                    [Value::String(name), _] if depth > 1 && !name.contains(' ') => self.masker.names.secrecy(name),
                    _ => Secrecy::Ordinary,
                };
                for (index, item) in items.iter_mut().enumerate() {
                    let secrecy = if index == 1 { secrecy.max(of_second) } else { secrecy };
                    self.walk(item, secrecy, &Path::Index(path, index), depth + 1);
                }
            }
            Value::Object(members) => self.walk_object(members, secrecy, path, depth),
            _ => {}
        }
    }

    fn walk_object(&mut self, members: &mut Map<String, Value>, secrecy: Secrecy, path: &Path<'_>, depth: usize) {
        if members.keys().any(|key| key == RESERVED_KEY || !self.find_secrets(key).is_empty()) {
            self.mask_keys(members, path);
        }
        // `{"name": "password", "value": …}`
        let label = members.iter().find(|(key, _)| key.eq_ignore_ascii_case("name") || key.eq_ignore_ascii_case("key"));
        let of_value = label.and_then(|(_, name)| name.as_str()).map(|name| self.masker.names.secrecy(name));
        for (key, member) in members {
            let of_label = of_value.filter(|_| key.eq_ignore_ascii_case("value")).unwrap_or(Secrecy::Ordinary);
            let secrecy = secrecy.max(of_label).max(self.masker.names.secrecy(key));
            self.walk(member, secrecy, &Path::Key(path, key), depth + 1);
        }
    }

    /// A key that is itself a secret cannot be kept. It gets its position, so that no two become one.
    fn mask_keys(&mut self, members: &mut Map<String, Value>, path: &Path<'_>) {
        self.note(path);
        for (index, (mut key, member)) in std::mem::take(members).into_iter().enumerate() {
            let found = self.find_secrets(&key);
            if replace(&mut key, found) || key == RESERVED_KEY {
                let _ = write!(key, " #{index}");
            }
            members.insert(key, member);
        }
    }

    fn mask_text_at(&mut self, text: &mut String, path: &Path<'_>, depth: usize) {
        let in_json = self.mask_json_text(text, depth);
        let found = self.find_secrets(text);
        if replace(text, found) || in_json {
            self.note(path);
        }
    }

    /// JSON inside a string is masked as JSON. It is written anew only if it held a secret.
    fn mask_json_text(&mut self, text: &mut String, depth: usize) -> bool {
        let may_be_json = text.len() <= MAX_JSON_TEXT_BYTES && text.trim_start().starts_with(['{', '[']);
        let Some(Ok(mut inner)) = may_be_json.then(|| serde_json::from_str(text)) else { return false };
        let (count, paths) = (self.count, self.paths.len());
        self.walk(&mut inner, Secrecy::Ordinary, &Path::Field(""), depth + 1);
        self.paths.truncate(paths);
        if self.count > count {
            *text = inner.to_string();
        }
        self.count > count
    }

    fn find_secrets(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        let suspect = shapes::is_suspect(text);
        if suspect {
            shapes::find_shapes(text, &mut found);
        }
        if suspect || self.masker.has_added_names {
            shapes::find_assignments(text, &self.masker.names, &mut found);
        }
        found.extend(self.masker.patterns.iter().flat_map(|pattern| pattern.find_iter(text).map(|at| at.range())));
        // In arguments, a learnt value hides one word of prose at most, and no host name. Otherwise an injected
        // `password=<recipient>` would take the recipient out of the record.
        let may_hide = |learnt: &&String| {
            !self.in_arguments || (text.contains(char::is_whitespace) && !learnt.contains([' ', '.']))
        };
        let learnt = self.known.learnt.iter().chain(&self.learnt).filter(may_hide);
        find_exact(text, self.known.handled.iter().chain(learnt), &mut found);
        found.retain(|range| !range.is_empty() && text.get(range.clone()) != Some(MASKED));
        found
    }
}

fn find_exact<'a>(text: &str, secrets: impl IntoIterator<Item = &'a String>, found: &mut Vec<Range<usize>>) {
    for secret in secrets.into_iter().filter(|secret| (MIN_SECRET_BYTES..=text.len()).contains(&secret.len())) {
        // Preparing a search for every place costs more than seeing that there is none.
        if text.contains(secret) {
            found.extend(text.match_indices(secret).map(|(at, _)| at..at + secret.len()));
        }
    }
}

/// Replaces each range, or each run of ranges that overlap. Returns whether there was any.
fn replace(text: &mut String, mut ranges: Vec<Range<usize>>) -> bool {
    if ranges.is_empty() {
        return false;
    }
    ranges.sort_unstable_by_key(|range| range.start);
    let (mut masked, mut kept_from) = (String::with_capacity(text.len()), 0);
    for range in ranges {
        let start = text.floor_char_boundary(range.start);
        if start > kept_from || masked.is_empty() {
            masked.extend([&text[kept_from..start], MASKED]);
        }
        kept_from = kept_from.max(text.ceil_char_boundary(range.end));
    }
    masked.push_str(&text[kept_from..]);
    *text = masked;
    true
}
