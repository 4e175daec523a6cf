//! Who may read: whoever has the token, and reaches the viewer by a name that it knows.

use std::net::IpAddr;

use anyhow::{Result, ensure};
use axum::{
    http::{HeaderMap, HeaderName, StatusCode, header, uri::Authority},
    response::Response,
};
use decision_ledger::{format::Hash, random_id};
use maud::html;

use super::{
    address::Address,
    page,
    response::{HTML, redirect, reply, with},
};
use crate::public_url::PublicUrl;

pub const TOKEN_VARIABLE: &str = "DECISION_LEDGER_TOKEN";
const SHORTEST_TOKEN: usize = 16;
/// Somebody who is paged need not look for the team's token again within this time.
const SECONDS_SIGNED_IN: u32 = 30 * 24 * 3600;

pub struct Token {
    text: String,
    was_given: bool,
}

impl Token {
    /// It makes one if the variable is not set.
    pub fn from_environment() -> Result<Self> {
        let Some(given) = std::env::var_os(TOKEN_VARIABLE) else {
            return Ok(Self { text: random_id(), was_given: false });
        };
        let text = given.to_string_lossy().trim().to_owned();
        ensure!(
            text.len() >= SHORTEST_TOKEN,
            "${TOKEN_VARIABLE} needs at least {SHORTEST_TOKEN} characters; `openssl rand -hex 32` makes a good one"
        );
        Ok(Self { text, was_given: true })
    }

    /// `None` if it was given.
    pub fn made(&self) -> Option<&str> {
        (!self.was_given).then_some(&self.text)
    }
}

pub struct Access {
    token: Token,
    public_url: Option<PublicUrl>,
    /// Browsers send a host's cookies to all its ports, so the name has the port.
    cookie_name: String,
    cookie_value: String,
}

/// Hashes are compared, so the time taken says nothing of the secret.
fn is_same_secret(one: &str, other: &str) -> bool {
    Hash::of(&[one.as_bytes()]) == Hash::of(&[other.as_bytes()])
}

fn values(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &str> {
    headers.get_all(name).into_iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok())
}

impl Access {
    pub fn new(token: Token, public_url: Option<PublicUrl>, port: u16) -> Self {
        let cookie_value = Hash::of(&[b"cookie ", token.text.as_bytes()]).to_string();
        Self { token, public_url, cookie_name: format!("decision-ledger-{port}"), cookie_value }
    }

    pub fn prefix(&self) -> &str {
        self.public_url.as_ref().map_or("", PublicUrl::prefix)
    }

    /// A page whose own name was made to point here must not read ours. A tunnel may change the port.
    pub fn knows_host(&self, headers: &HeaderMap) -> bool {
        let authority = values(headers, header::HOST).next().and_then(|host| host.parse::<Authority>().ok());
        authority.is_some_and(|authority| {
            let is_host = |name: &str| authority.host().eq_ignore_ascii_case(name);
            let is_number = authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
            is_number || is_host("localhost") || self.public_url.as_ref().is_some_and(|url| is_host(url.host()))
        })
    }

    /// A browser has a cookie. A proxy that has itself signed the user in may add the token as a bearer's.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let cookies = values(headers, header::COOKIE).flat_map(|cookies| cookies.split(';'));
        let mut cookies = cookies.filter_map(|pair| pair.trim().split_once('='));
        let mut logins = values(headers, header::AUTHORIZATION).filter_map(|login| login.split_once(' '));
        cookies.any(|(name, value)| name == self.cookie_name && is_same_secret(value, &self.cookie_value))
            || logins.any(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && self.is_token(token))
    }

    pub fn is_token(&self, text: &str) -> bool {
        is_same_secret(text.trim(), &self.token.text)
    }

    /// Sets the cookie, and leads on to the page.
    pub fn sign_in(&self, next: &Address) -> Response {
        let path = Some(self.prefix()).filter(|prefix| !prefix.is_empty()).unwrap_or("/");
        let mut cookie = format!("{}={}; Path={path}; HttpOnly; SameSite=Lax", self.cookie_name, self.cookie_value);
        if self.token.was_given {
            cookie += &format!("; Max-Age={SECONDS_SIGNED_IN}");
        }
        if self.public_url.as_ref().is_some_and(PublicUrl::is_encrypted) {
            cookie += "; Secure";
        }
        with(redirect(&next.with(&[("token", "")])), header::SET_COOKIE, &cookie)
    }

    /// The page that says how to get in. It then leads on to `next`.
    pub fn ask_for_token(&self, next: &Address, was_wrong: bool) -> Response {
        let body = html! {
            main.sign-in {
                h1 { "Decision ledger" }
                @if was_wrong { p.banner.alarm role="alert" { "That is not this viewer’s token." } }
                @if self.token.was_given {
                    p { "This viewer needs its token. Ask whoever runs it for the value of " code { (TOKEN_VARIABLE) } "." }
                } @else {
                    p {
                        "This viewer needs its token. That follows " code { "token=" } " in the address that "
                        code { "decision-ledger serve" } " printed when it last started."
                    }
                }
                form method="post" action=(next.link("/sign-in", &[])) {
                    input type="hidden" name="next" value=(next.with(&[("token", "")]));
                    input type="password" name="token" aria-label="Token" placeholder="Token" required autofocus;
                    button.primary { "Open" }
                }
            }
        };
        reply(StatusCode::FORBIDDEN, HTML, page::document("Sign in", next, body))
    }
}
