//! What Google's clients share: addresses, credentials and errors.

use google_cloud_auth::credentials::{self, Credentials};
use google_cloud_gax::error::{Error, rpc::Code};
use url::{Host, Url};

use crate::{Failure, FailureKind};

/// An address in place of a service's usual one.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint(Url);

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

    pub fn has_path(&self) -> bool {
        self.0.path() != "/"
    }

    /// With no slash at its end.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }
}

/// Application Default Credentials. For a plain-HTTP endpoint none are sent, or even looked for.
pub(crate) fn credentials(endpoint: Option<&Endpoint>) -> Result<Credentials, Failure> {
    if endpoint.is_some_and(|endpoint| !endpoint.is_encrypted()) {
        return Ok(credentials::anonymous::Builder::new().build());
    }
    let unusable = |error| Failure::permanent(format!("Application Default Credentials are unusable: {error}"));
    credentials::Builder::default().build().map_err(unusable)
}

/// Builds one of Google's clients. They share no trait.
macro_rules! client {
    ($builder:expr, $endpoint:expr, $credentials:expr) => {{
        let mut builder = $builder.with_credentials($credentials.clone());
        if let Some(endpoint) = $endpoint {
            builder = builder.with_endpoint(endpoint.as_str());
        }
        builder.build().await.map_err(|error| Failure::caused_by(crate::FailureKind::Permanent, &error))?
    }};
}
pub(crate) use client;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let code = error.status().map(|status| status.code);
        // BigQuery reports an exhausted quota as 403, and trouble of its own as 400.
        let details = error.status().map(|status| format!("{:?}", status.details)).unwrap_or_default();
        let passes = ["rateLimitExceeded", "quotaExceeded", "backendError", "internalError"];
        let kind = match (code, error.http_status_code()) {
            _ if passes.iter().any(|reason| details.contains(reason)) => FailureKind::Passing,
            _ if error.is_authentication() && !error.is_transient_and_before_rpc() => FailureKind::Permanent,
            _ if error.is_binding() || error.is_serialization() => FailureKind::Permanent,
            (Some(Code::PermissionDenied), _) | (_, Some(403)) => FailureKind::Denied,
            (Some(Code::NotFound), _) | (_, Some(404)) => FailureKind::NotFound,
            (Some(Code::Aborted), _) => FailureKind::Passing,
            (Some(Code::AlreadyExists), _) | (_, Some(409)) => FailureKind::AlreadyExists,
            (Some(Code::Unauthenticated | Code::FailedPrecondition | Code::Unimplemented), _) | (_, Some(401)) => {
                FailureKind::Permanent
            }
            (Some(Code::InvalidArgument), _) | (_, Some(400 | 413)) => FailureKind::Rejected,
            _ => FailureKind::Passing,
        };
        match error.status() {
            Some(status) if !status.message.is_empty() => Self::new(kind, &status.message),
            _ => Self::caused_by(kind, &error),
        }
    }
}
