//! A page's path and parameters, which hold all of its state.

use decision_ledger::{Error, Result};
use decision_ledger_audit::{EntryId, Field, Filter, Period};
use url::form_urlencoded;

#[derive(Clone)]
pub struct Address {
    /// The path under which a proxy shows the viewer. It is empty, or begins with a slash.
    prefix: String,
    /// Without the prefix.
    pub path: String,
    parameters: Vec<(String, String)>,
}

impl Address {
    /// A proxy may pass the prefix on, or take it off.
    pub fn parse(url: &str, prefix: &str) -> Self {
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let rest = path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        // Nothing else is a page, and nothing else may reach a `Location` header.
        let is_allowed = |c: &char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-');
        let name: String = rest.unwrap_or(path).chars().filter(is_allowed).collect();
        let parameters = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Self { prefix: prefix.into(), path: format!("/{name}"), parameters }
    }

    /// The first value of a parameter. An empty one is absent.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.all(name).next()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let given = self.parameters.iter().filter(move |(key, value)| key == name && !value.trim().is_empty());
        given.map(|(_, value)| value.as_str())
    }

    /// The names that a page with filters has no use for, which may be misspelt filters.
    pub fn unknown_names(&self) -> Vec<&String> {
        let others = ["page", "findings", "finding", "all", "download", "verify", "token"];
        let is_known = |name: &str| filter_names().chain(others).any(|known| known == name);
        self.parameters.iter().map(|(name, _)| name).filter(|name| !is_known(name)).collect()
    }

    /// A number that counts from 1.
    pub fn number(&self, name: &str) -> Result<Option<usize>> {
        let parse = |text: &str| text.trim().parse().ok().filter(|number| *number > 0);
        let refusal = || Error::Usage(format!("{name}: expected a number from 1 on"));
        self.get(name).map(|text| parse(text).ok_or_else(refusal)).transpose()
    }

    /// The entry that the page is about.
    pub fn entry(&self) -> Result<Option<EntryId>> {
        self.get("at").map(str::parse).transpose()
    }

    /// The filter, without the fields that the page uses in another way.
    pub fn filter(&self, except: &[Field]) -> Result<Filter> {
        let mut filter = Filter::during(Period::parse(self.get("since"), self.get("until"))?);
        self.all("value").try_for_each(|text| filter.require_text(text))?;
        for &field in Field::ALL.iter().filter(|field| !except.contains(field)) {
            self.all(field.name()).try_for_each(|value| filter.accept(field, value.trim()))?;
        }
        Ok(filter)
    }

    /// The parameters that make the filter, to take along to another page.
    pub fn filter_parameters(&self) -> Vec<(&'static str, &str)> {
        filter_names().flat_map(|name| self.all(name).map(move |value| (name, value))).collect()
    }

    /// The same, with some parameters replaced. An empty value removes one.
    pub fn changed(&self, changes: &[(&str, &str)]) -> Self {
        let mut changed = self.clone();
        changed.parameters.retain(|(key, _)| changes.iter().all(|(name, _)| name != key));
        changed.parameters.extend(changes.iter().map(|&(name, value)| (name.into(), value.into())));
        changed
    }

    /// A link to this page, with some parameters replaced.
    pub fn with(&self, changes: &[(&str, &str)]) -> String {
        let changed = self.changed(changes);
        let parameters: Vec<_> = changed.parameters.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        self.link(&self.path, &parameters)
    }

    /// A link to any page.
    pub fn link(&self, path: &str, parameters: &[(&str, &str)]) -> String {
        let given = parameters.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
        let separator = if query.is_empty() { "" } else { "?" };
        format!("{}{path}{separator}{query}", self.prefix)
    }

    /// The lasting link to an entry, and to the step that has it.
    /// With the id of its `approval`, it still leads to the step once that entry is pruned.
    pub fn link_to(&self, entry: &EntryId, approval: Option<&str>) -> String {
        self.link("/entry", &[("at", &entry.to_string()), ("approval", approval.unwrap_or_default())])
    }
}

fn filter_names() -> impl Iterator<Item = &'static str> {
    ["value", "since", "until"].into_iter().chain(Field::ALL.iter().map(|field| field.name()))
}

/// The parameters that choose one of the sessions that share an id.
pub fn owner<'a>(user: &'a Option<String>, app: &'a Option<String>) -> [(&'static str, &'a str); 4] {
    let [user, app] = [user, app].map(|name| name.as_deref().unwrap_or_default());
    let flag = |is_set: bool| if is_set { "1" } else { "" };
    [("user", user), ("app", app), ("no-user", flag(user.is_empty())), ("no-app", flag(app.is_empty()))]
}
