//! A read-only viewer. Pages are made here, where every value is escaped; the script only handles keys and updates.

mod access;
mod account;
mod address;
mod chart;
mod entry;
mod filters;
mod findings;
mod page;
mod pager;
mod reading;
mod report;
mod response;
mod sessions;
mod steps;
mod timeline;
mod verification;

use std::sync::Arc;

pub use access::{Access, TOKEN_VARIABLE, Token};
use address::Address;
use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{Request, State},
    http::{HeaderValue, Method, StatusCode, header},
    response::Response,
};
use decision_ledger::{
    Error, Result, Trust,
    format::{Hash, for_terminal},
};
use decision_ledger_sources::Source;
use maud::html;
use page::{Page, Reply};
use reading::Ledger;
use response::{HTML, TEXT, reply, with};
use tokio::sync::Semaphore;

use crate::output::print_billed;

/// Each read may use every core, and has its own memory. Further requests wait their turn.
const READS_AT_ONCE: usize = 4;
const MAX_FORM_BYTES: usize = 64 << 10;
const UNKNOWN_HOST: &str = "The viewer does not answer to this host name. Start it with --public-url set to the address \
    that people open, and have the proxy pass on the Host header.";

pub struct Viewer {
    ledger: Ledger,
    access: Access,
    turns: Arc<Semaphore>,
}

impl Viewer {
    pub fn new(source: Source, trust: Trust, access: Access) -> Self {
        Self { ledger: Ledger { source, trust }, access, turns: Arc::new(Semaphore::new(READS_AT_ONCE)) }
    }

    pub fn into_routes(self) -> Router {
        let respond = async |State(viewer): State<Arc<Self>>, request: Request| viewer.respond(request).await;
        Router::new().fallback(respond).with_state(Arc::new(self))
    }

    async fn respond(self: Arc<Self>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        if !self.access.knows_host(&head.headers) {
            return reply(StatusCode::FORBIDDEN, TEXT, UNKNOWN_HOST);
        }
        let address = Address::parse(head.uri.path_and_query().map_or("/", |it| it.as_str()), self.access.prefix());
        if head.method == Method::POST && address.path == "/sign-in" {
            return self.sign_in(body).await;
        }
        if !matches!(head.method, Method::GET | Method::HEAD) {
            let refusal = reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "The viewer only reads.");
            return with(refusal, header::ALLOW, "GET, HEAD");
        }
        if let Some(asset) = asset(&address.path) {
            return asset;
        }
        if address.get("token").is_some_and(|token| self.access.is_token(token)) {
            return self.access.sign_in(&address);
        }
        if !self.access.admits(&head.headers) {
            return self.access.ask_for_token(&address, address.get("token").is_some());
        }
        let known_version = head.headers.get(header::IF_NONE_MATCH).cloned();
        let turn = self.turns.clone().acquire_owned().await;
        let reading = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            self.read(&address, known_version)
        });
        let failed = |_| reply(StatusCode::INTERNAL_SERVER_ERROR, TEXT, "The viewer failed; its output says why.");
        reading.await.unwrap_or_else(failed)
    }

    async fn sign_in(&self, body: Body) -> Response {
        let form = to_bytes(body, MAX_FORM_BYTES).await.unwrap_or_default();
        let field = |wanted: &str| {
            let found = url::form_urlencoded::parse(&form).find(|(name, _)| name == wanted);
            found.map(|(_, value)| value).unwrap_or_default()
        };
        let next = Address::parse(&field("next"), self.access.prefix());
        match self.access.is_token(&field("token")) {
            true => self.access.sign_in(&next),
            false => self.access.ask_for_token(&next, true),
        }
    }

    fn read(&self, address: &Address, known_version: Option<HeaderValue>) -> Response {
        let answer = self.answer(address).unwrap_or_else(|error| Reply::Page(problem(&error, address)));
        print_billed(self.ledger.source.take_billed());
        match answer {
            Reply::Redirect(link) => response::redirect(&link),
            Reply::Download { file, name, content_type } => response::download(file, name, content_type),
            Reply::Page(page) => {
                let status = page.status;
                let html = page.render(address);
                // A proxy that compresses a page keeps only a tag of this form.
                let version = format!("W/\"{}\"", Hash::of(&[html.as_bytes()]));
                match status.is_success() && known_version.is_some_and(|known| known == version) {
                    true => reply(StatusCode::NOT_MODIFIED, HTML, ""),
                    false => with(reply(status, HTML, html), header::ETAG, &version),
                }
            }
        }
    }

    fn answer(&self, address: &Address) -> Result<Reply> {
        let ledger = &self.ledger;
        match address.path.as_str() {
            "/" => sessions::page(ledger, address).map(Reply::Page),
            "/findings" => findings::page(ledger, address).map(Reply::Page),
            "/verification" => verification::page(ledger, address).map(Reply::Page),
            "/timeline" => timeline::page(ledger, address),
            "/entry" => entry::page(ledger, address),
            "/report" => report::page(ledger, address),
            "/sign-in" => Ok(Reply::Redirect(address.link("/", &[]))),
            _ => {
                Ok(Reply::Page(Page::not_found("There is no such page", None, html! { "The link may be cut short." })))
            }
        }
    }
}

/// These hold nothing of any ledger, and the page that asks for the token needs them.
fn asset(path: &str) -> Option<Response> {
    let (content_type, text) = match path {
        "/viewer.css" => {
            ("text/css", [include_str!("assets/viewer.css"), decision_ledger_audit::report::STYLE].concat())
        }
        "/viewer.js" => ("text/javascript", include_str!("assets/viewer.js").into()),
        "/icon.svg" => ("image/svg+xml", include_str!("assets/icon.svg").into()),
        _ => return None,
    };
    Some(reply(StatusCode::OK, &format!("{content_type}; charset=utf-8"), text))
}

/// A page that has a form keeps it, so that what was typed can be put right.
fn problem(error: &Error, address: &Address) -> Page {
    const TITLE: &str = "Cannot show that";
    let status =
        if matches!(error, Error::Usage(_)) { StatusCode::BAD_REQUEST } else { StatusCode::INTERNAL_SERVER_ERROR };
    let body = html! {
        main {
            @if page::has_filters(&address.path) { (filters::form(address)) }
            (page::empty(TITLE, html! { (for_terminal(&error.to_string())) }))
        }
    };
    Page { status, ..Page::new(TITLE, None, body) }
}
