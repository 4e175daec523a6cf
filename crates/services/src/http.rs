//! Posts JSON, with the meanings that OTLP gives to HTTP's statuses.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use reqwest::{
    Certificate, ClientBuilder, Identity,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER},
};

use crate::{
    Endpoint, Failure, FailureKind,
    runtime::{BRIEF, Runtime},
};

const MAX_REPLY_BYTES: usize = 64 << 10;
/// A shorter word of a header's value is no secret, and may well be a word of an ordinary message.
const SHORTEST_SECRET: usize = 6;

/// How to get into a server, and how to know it.
#[derive(Clone, Default)]
pub struct Access {
    /// Their values appear in no message.
    headers: HeaderMap,
    /// A PEM file of certificates to trust in place of the system's.
    pub root: Option<PathBuf>,
    /// PEM files of the client's certificate and of its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl Access {
    pub fn set_header(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let name = HeaderName::try_from(name.trim()).map_err(|_| "a header's name is not valid")?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| "a header's value is not valid")?;
        value.set_sensitive(true);
        self.headers.insert(name, value);
        Ok(())
    }

    fn with_tls(&self, mut builder: ClientBuilder) -> Result<ClientBuilder, Failure> {
        let read = |path: &Path| {
            fs::read(path).map_err(|error| Failure::permanent(format!("cannot read {}: {error}", path.display())))
        };
        if let Some(root) = &self.root {
            builder = builder.tls_certs_only(Certificate::from_pem_bundle(&read(root)?).map_err(unusable)?);
        }
        if let Some((certificate, key)) = &self.identity {
            let both = [read(certificate)?, read(key)?].join(&b'\n');
            builder = builder.identity(Identity::from_pem(&both).map_err(unusable)?);
        }
        Ok(builder)
    }
}

fn unusable(error: reqwest::Error) -> Failure {
    Failure::caused_by(FailureKind::Permanent, &error)
}

pub struct Client {
    client: reqwest::Client,
    url: String,
    secrets: Vec<String>,
    runtime: Runtime,
}

impl Client {
    pub fn new(endpoint: &Endpoint, access: &Access) -> Result<Self, Failure> {
        // A redirect would carry the headers to another host, or turn the POST into a GET that seems to succeed.
        let builder = reqwest::Client::builder().default_headers(access.headers.clone());
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
        let builder = if endpoint.is_encrypted() {
            access.with_tls(builder)?
        } else {
            // Only a proxy could need the system's roots. Left to load them itself, the library fails if there are none.
            let roots = rustls_native_certs::load_native_certs().certs;
            let usable = roots.iter().filter(|&root| rustls::RootCertStore::empty().add(root.clone()).is_ok());
            builder.tls_certs_only(usable.filter_map(|root| Certificate::from_der(root).ok()))
        };
        let client = builder.build().map_err(unusable)?;
        let values = access.headers.values().filter_map(|value| value.to_str().ok());
        let secrets = values.flat_map(str::split_whitespace).map(String::from).collect();
        Ok(Self { client, url: endpoint.as_str().into(), secrets, runtime: Runtime::start()? })
    }

    /// For a webhook, whose whole URL is a secret and is used just as it is given. The error does not repeat it.
    pub fn of_hook(url: &str) -> Result<Self, Failure> {
        let url = url::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| Failure::permanent("expected a URL that begins with https:// or http://"))?;
        let client = Self::new(&Endpoint(url.clone()), &Access::default())?;
        let parts = url[url::Position::BeforePath..].split(['/', '?', '&', '=']).chain(url.password());
        Ok(Self { url: url.to_string(), secrets: parts.map(String::from).collect(), ..client })
    }

    /// What the server said, fit to be shown. A server may quote the credential that it refuses.
    pub fn without_secrets(&self, said: &str) -> String {
        let secrets = self.secrets.iter().filter(|word| word.len() >= SHORTEST_SECRET);
        secrets.fold(said.into(), |said, word| said.replace(word, "[masked]"))
    }

    /// Returns the start of a successful reply.
    pub fn post_json(&self, body: Vec<u8>) -> Result<Vec<u8>, Failure> {
        let broken = |error: reqwest::Error| Failure::caused_by(FailureKind::Passing, &error.without_url());
        self.runtime.run(BRIEF, async {
            let request = self.client.post(&self.url).header(CONTENT_TYPE, "application/json").body(body);
            let (mut response, mut reply) = (request.send().await.map_err(broken)?, Vec::new());
            while reply.len() < MAX_REPLY_BYTES
                && let Some(chunk) = response.chunk().await.map_err(broken)?
            {
                reply.extend_from_slice(&chunk);
            }
            let kind = match response.status().as_u16() {
                200..300 => return Ok(reply),
                400 | 413 => FailureKind::Rejected,
                401 | 403 => FailureKind::Denied,
                408 | 429 | 502..=504 => FailureKind::Passing,
                _ => FailureKind::Permanent,
            };
            let said = serde_json::from_slice::<serde_json::Value>(&reply).unwrap_or_default();
            let said = said["message"].as_str().map(|message| format!(": {}", self.without_secrets(message)));
            let said = said.unwrap_or_default();
            let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let failure = Failure::new(kind, format!("HTTP {}{said}", response.status()));
            Err(Failure { retry_after: seconds.map(Duration::from_secs), ..failure })
        })
    }
}
