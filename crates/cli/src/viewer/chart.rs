//! Decisions over time, as stacked bars. A bar leads to the sessions of its time.

use decision_ledger_audit::{
    describe::{duration, moment, number},
    overview::Overview,
};
use maud::{Html, html};

use super::address::Address;

/// With fewer bars, the chart is padded on the left, so that one bar does not fill it.
const MIN_SLOTS: usize = 36;

pub fn chart(overview: &Overview, address: &Address) -> Html {
    let bars = &overview.activity;
    let Some(((first, _), (last, _))) = bars.first().zip(bars.last()) else { return html! {} };
    let tallest = bars.iter().map(|(_, counts)| counts.total()).max().unwrap_or(1);
    let (slots, length) = (bars.len().max(MIN_SLOTS), jiff::SignedDuration::from_secs(overview.bar_seconds));
    let start = first.instant().checked_sub(length * (slots - bars.len()) as i32).unwrap_or(first.instant());
    let minute = |time: jiff::Timestamp| moment(time.into())[..16].to_owned();
    let end = |time: jiff::Timestamp| minute(time.checked_add(length).unwrap_or(time));
    let each = duration(length.as_secs_f64());
    html! {
        figure.chart {
            svg viewBox={ "0 0 " (slots * 10) " 100" } preserveAspectRatio="none" role="img" aria-label="Decisions over time" {
                @for ((time, counts), slot) in bars.iter().zip(slots - bars.len()..).filter(|((_, counts), _)| counts.total() > 0) {
                    @let (since, until) = (minute(time.instant()), end(time.instant()));
                    a href=(address.with(&[("since", &since), ("until", &until), ("page", "")])) tabindex="-1" {
                        title { (since) ": " (counts.calls) " calls, " (counts.refusals) " refusals, " (counts.requests) " approvals asked" }
                        rect.slot x=(slot * 10) y="0" width="10" height="100" {}
                        @let height = |count: u64| if count == 0 { 0.0 } else { (96.0 * count as f64 / tallest as f64).max(1.5) };
                        @let parts = [(counts.calls, "quiet"), (counts.refusals, "refused"), (counts.requests, "waiting")];
                        @for (at, (count, tone)) in parts.iter().enumerate() {
                            @let top = 100.0 - parts[..=at].iter().map(|(count, _)| height(*count)).sum::<f64>();
                            rect.(tone) x=(slot * 10 + 1) y=(format!("{top:.1}")) width="8" height=(format!("{:.1}", height(*count))) {}
                        }
                    }
                }
            }
            figcaption {
                span { (minute(start)) }
                span { "a bar is " (each.strip_suffix(" 0 s").or(each.strip_suffix(" 0 min")).or(each.strip_suffix(" 0 h")).unwrap_or(&each)) "; the tallest has " (number(tallest)) }
                span { (end(last.instant())) " UTC" }
            }
        }
    }
}
