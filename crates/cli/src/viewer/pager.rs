//! One page of a long list.

use std::ops::Range;

use decision_ledger::Result;
use decision_ledger_audit::describe::number;
use maud::{Html, html};

use super::{address::Address, page};

/// A later page would keep too many rows in memory to find its own.
const MAX_PAGE: usize = 2000;

pub struct Pager {
    /// From 1.
    page: usize,
    size: usize,
}

impl Pager {
    pub fn new(address: &Address, size: usize) -> Result<Self> {
        Ok(Self { page: address.number("page")?.unwrap_or(1), size })
    }

    /// The positions of its rows. There are none past the last page that is allowed.
    pub fn rows(&self) -> Range<usize> {
        if self.page > MAX_PAGE { 0..0 } else { (self.page - 1) * self.size..self.page * self.size }
    }

    fn last_page(&self, total: u64) -> usize {
        (total as usize).div_ceil(self.size).clamp(1, MAX_PAGE)
    }

    fn link(address: &Address, page: usize) -> String {
        address.with(&[("page", &page.to_string())])
    }

    /// What stands in the place of the list, if it has no such page.
    pub fn beyond(&self, total: u64, address: &Address) -> Option<Html> {
        let last = self.last_page(total);
        let why = html! { "The list has " (number(total)) " in all. " a href=(Self::link(address, last)) { "Go to page " (last) } "." };
        (self.page > last).then(|| page::empty(&format!("There is no page {}", self.page), why))
    }

    /// For a list that has the newest first.
    pub fn render(&self, total: u64, address: &Address) -> Html {
        let (rows, last) = (self.rows(), self.last_page(total));
        let end = total.min(rows.end as u64);
        html! {
            @if total > 0 && self.page <= last { div.pager {
                span.muted {
                    (number(rows.start as u64 + 1)) "–" (number(end)) " of " (number(total))
                    @if self.page == last && end < total { ". For older ones, narrow the period." }
                }
                @if self.page > 1 { a.button rel="prev" href=(Self::link(address, self.page - 1)) { "Newer" } }
                @if self.page < last { a.button rel="next" href=(Self::link(address, self.page + 1)) { "Older" } }
            } }
        }
    }

    /// For a list whose length is not known. `None` if this page is all of it.
    pub fn render_open_ended(&self, has_more: bool, address: &Address) -> Option<Html> {
        (has_more || self.page > 1).then(|| html! {
            div.pager {
                span.muted { "Page " (self.page) " of the calls, " (number(self.size as u64)) " to a page. A download has them all." }
                @if self.page > 1 { a.button href=(Self::link(address, 1)) { "First" } }
                @if self.page > 1 { a.button rel="prev" href={ (Self::link(address, self.page - 1)) "#calls" } { "Previous" } }
                @if has_more { a.button rel="next" href={ (Self::link(address, self.page + 1)) "#calls" } { "Next" } }
            }
        })
    }
}
