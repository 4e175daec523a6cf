//! Posts JSON, with the meanings that OTLP gives to HTTP's statuses.

use std::time::Duration;

use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};

use crate::{
    Endpoint, Failure, FailureKind,
    runtime::{BRIEF, Runtime},
};

const MAX_REPLY_BYTES: usize = 64 << 10;

/// Its values appear in no message.
#[derive(Clone, Default)]
pub struct Headers(HeaderMap);

impl Headers {
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), &'static str> {
        let name = HeaderName::try_from(name.trim()).map_err(|_| "a header's name is not valid")?;
        let mut value = HeaderValue::try_from(value.trim()).map_err(|_| "a header's value is not valid")?;
        value.set_sensitive(true);
        self.0.insert(name, value);
        Ok(())
    }
}

pub struct Client {
    client: reqwest::Client,
    url: String,
    runtime: Runtime,
}

impl Client {
    pub fn new(endpoint: &Endpoint, headers: &Headers) -> Result<Self, Failure> {
        // A redirect would carry the headers to another host, or turn the POST into a GET that seems to succeed.
        let builder = reqwest::Client::builder().default_headers(headers.0.clone());
        let builder = builder.redirect(reqwest::redirect::Policy::none());
        let builder = if endpoint.is_loopback() { builder.no_proxy() } else { builder };
        let client = builder.build().map_err(|error| Failure::caused_by(FailureKind::Permanent, &error))?;
        Ok(Self { client, url: endpoint.as_str().into(), runtime: Runtime::start()? })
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
            let said = said["message"].as_str().map(|message| format!(": {message}")).unwrap_or_default();
            let seconds = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let failure = Failure::new(kind, format!("HTTP {}{said}", response.status()));
            Err(Failure { retry_after: seconds.map(Duration::from_secs), ..failure })
        })
    }
}
