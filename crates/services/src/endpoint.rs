//! The address of a service that speaks HTTP.

use url::{Host, Url};

/// An address in place of a service's usual one.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint(pub(crate) Url);

impl Endpoint {
    /// The error does not repeat the text, which may hold a secret.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("an endpoint is a URL such as https://host or http://127.0.0.1:9050")?;
        if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
            return Err("an endpoint has no user, password or query");
        }
        Ok(Self(url))
    }

    pub fn is_encrypted(&self) -> bool {
        self.0.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        match self.0.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        }
    }

    /// Whether the two have the same scheme, host and port.
    pub fn is_same_server(&self, other: &Self) -> bool {
        self.0.origin() == other.0.origin()
    }

    pub fn has_path(&self) -> bool {
        self.0.path() != "/"
    }

    /// With no slash at its end.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}
