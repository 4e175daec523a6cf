//! What every page shares: its frame and a few small parts.

use std::fs::File;

use axum::http::StatusCode;
use decision_ledger::format::for_terminal;
use decision_ledger_audit::{
    Integrity,
    describe::{Tone, noun, number},
};
use maud::{DOCTYPE, Html, html};

use super::address::Address;

const TABS: [(&str, &str, &str); 4] = [
    ("/", "Sessions", "s"),
    ("/findings", "Findings", "f"),
    ("/verification", "Verification", "v"),
    ("/report", "Report", "r"),
];
const KEYS: [(&str, &str); 6] = [
    ("j k", "next and previous, also ↓ ↑"),
    ("Enter", "open"),
    ("/", "go to an id"),
    ("s f v r", "switch page"),
    ("t", "light or dark"),
    ("?", "this list"),
];

/// What a request is answered with.
pub enum Reply {
    Page(Page),
    Redirect(String),
    Download { file: File, name: &'static str, content_type: &'static str },
}

pub struct Page {
    pub status: StatusCode,
    pub title: String,
    /// It stays in sight, however far the page is scrolled.
    pub warning: Option<String>,
    pub body: Html,
}

impl Page {
    pub fn new(title: impl Into<String>, warning: Option<String>, body: Html) -> Self {
        Self { status: StatusCode::OK, title: title.into(), warning, body }
    }

    pub fn not_found(title: &str, warning: Option<String>, why: Html) -> Self {
        Self { status: StatusCode::NOT_FOUND, ..Self::new(title, warning, html! { main { (empty(title, why)) } }) }
    }

    pub fn render(self, address: &Address) -> String {
        let current = if address.path == "/timeline" { "/" } else { &address.path };
        let filters = if has_filters(&address.path) { address.filter_parameters() } else { Vec::new() };
        let body = html! {
            header.top {
                a.brand href=(address.link("/", &[])) { img src=(address.link("/icon.svg", &[])) alt=""; "Decision ledger" }
                nav { @for (path, title, key) in TABS {
                    a href=(address.link(path, if has_filters(path) { &filters } else { &[] })) data-key=(key)
                        aria-current=[(path == current).then_some("page")] { (title) }
                } }
                form.jump action=(address.link("/timeline", &[])) role="search" {
                    input #jump name="id" required placeholder="Session, invocation, call or trace id" aria-label="Go to an id" autocomplete="off";
                    kbd { "/" }
                }
                button.icon #theme data-key="t" title="Light or dark (t)" aria-label="Light or dark" { "◐" }
                button.icon popovertarget="keys" data-key="?" title="Keys (?)" aria-label="Keys" { "?" }
            }
            div #content {
                @if let Some(warning) = self.warning {
                    p.banner.alarm.warning role="alert" { a href=(address.link("/verification", &[])) { "Verification" } (for_terminal(&warning)) }
                }
                (self.body)
            }
            dl #keys popover { @for (keys, what) in KEYS { dt { @for key in keys.split(' ') { kbd { (key) } } } dd { (what) } } }
        };
        document(&self.title, address, body)
    }
}

/// Whether the page has the form of filters. Such pages pass its values on to each other.
pub fn has_filters(path: &str) -> bool {
    matches!(path, "/" | "/findings" | "/report")
}

pub fn document(title: &str, address: &Address, body: Html) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Decision ledger" }
                link rel="icon" href=(address.link("/icon.svg", &[]));
                link rel="stylesheet" href=(address.link("/viewer.css", &[]));
                script src=(address.link("/viewer.js", &[])) {}
            }
            body { (body) }
        }
    };
    page.into_string()
}

pub fn badge(tone: Tone, text: &str) -> Html {
    html! { span.badge.(tone.name()) { (text) } }
}

pub fn integrity(integrity: &Integrity, address: &Address) -> Html {
    let (label, tone) = integrity.label();
    html! { a.plain.integrity href=(address.link("/verification", &[])) { (badge(tone, label)) span.muted { (integrity.detail) } } }
}

pub fn empty(title: &str, why: Html) -> Html {
    html! { div.empty { h2 { (title) } p.muted { (why) } } }
}

pub fn figures(figures: &[(u64, &str, Tone)]) -> Html {
    html! {
        ul.figures { @for (count, what, tone) in figures {
            li.(if *count > 0 { tone.name() } else { "plain" }) { b { (number(*count)) } span { (noun(*count, what)) } }
        } }
    }
}

/// What an answer could not look into.
pub fn caveats(notes: impl IntoIterator<Item = Option<String>>) -> Html {
    html! { @for note in notes.into_iter().flatten() { p.banner.waiting.caveat { (note) "." } } }
}
