//! The address at which people reach the viewer.

use std::str::FromStr;

use url::Url;

/// The viewer's port, unless another is given.
pub const DEFAULT_PORT: u16 = 7400;
pub const VARIABLE: &str = "DECISION_LEDGER_PUBLIC_URL";

#[derive(Clone)]
pub struct PublicUrl(Url);

impl FromStr for PublicUrl {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("expected a URL such as https://ledger.example.com or https://example.com/ledger")?;
        let has_login = !url.username().is_empty() || url.password().is_some();
        if has_login || url.query().is_some() || url.fragment().is_some() {
            return Err("it stands in every link, so it has no user, password, token or query");
        }
        if url.path().contains(';') || url.path().contains("//") {
            return Err("its path has no `;` and no `//`");
        }
        Ok(Self(url))
    }
}

impl PublicUrl {
    /// With no slash at its end.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    /// It is empty, or begins with a slash and does not end with one.
    pub fn prefix(&self) -> &str {
        self.0.path().trim_end_matches('/')
    }

    pub fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default()
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }
}
