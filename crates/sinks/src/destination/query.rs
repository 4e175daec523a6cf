//! The parameters of a sink's URL.

use decision_ledger_services::Endpoint;
use percent_encoding::percent_decode_str;

/// Parameters whose values appear in no name and no file.
const SECRET: [&str; 2] = ["password", "header"];

pub(super) fn decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into()
}

/// Names, and values as they were written. A `+` stays a `+`, as in libpq.
pub(super) struct Query<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Query<'a> {
    /// Refuses a name that is not in `known`. Every sink also knows `content`.
    pub(super) fn parse(text: &'a str, known: &[&str]) -> Result<Self, String> {
        let mut pairs = Vec::new();
        for pair in text.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            if name != "content" && !known.contains(&name) {
                // What looks like a parameter may be a piece of a secret that holds a `?` or an `&`.
                let is_safe = !text.contains('@') && !pairs.iter().any(|(name, _)| SECRET.contains(name));
                let which = if is_safe { format!("the parameter {name:?}") } else { "a parameter".into() };
                return Err(format!("{which} is unknown; use {}", [known, &["content"]].concat().join(", ")));
            }
            if name != "header" && pairs.iter().any(|(other, _)| *other == name) {
                return Err(format!("the parameter {name:?} is given twice"));
            }
            pairs.push((name, value));
        }
        Ok(Self(pairs))
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = String> {
        self.0.iter().filter(move |pair| pair.0 == name).map(|pair| decode(pair.1))
    }

    pub(super) fn get(&self, name: &str) -> Option<String> {
        self.all(name).next()
    }

    pub(super) fn with_content(&self) -> Result<bool, String> {
        match self.get("content").map(|value| value.to_lowercase()).as_deref() {
            None | Some("true") => Ok(true),
            Some("false") => Ok(false),
            Some(_) => Err("`content` is true or false".into()),
        }
    }

    /// An address for one of Google's services.
    pub(super) fn google_endpoint(&self, name: &str) -> Result<Option<Endpoint>, String> {
        let endpoint = self.get(name).map(|text| Endpoint::parse(&text)).transpose()?;
        match &endpoint {
            Some(endpoint) if !endpoint.is_encrypted() && !endpoint.is_loopback() => {
                Err(format!("`{name}` must be https://, unless it is on this machine"))
            }
            _ => Ok(endpoint),
        }
    }

    /// `?a=1&b=2` of the parameters that `keep` picks, and never of a secret one. Empty if there are none.
    pub(super) fn written(&self, keep: impl Fn(&str) -> bool) -> String {
        let kept = self.0.iter().filter(|(name, _)| keep(name) && !SECRET.contains(name));
        kept.enumerate()
            .map(|(at, (name, value))| format!("{}{name}={value}", if at == 0 { '?' } else { '&' }))
            .collect()
    }
}
