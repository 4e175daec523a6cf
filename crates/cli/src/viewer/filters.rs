//! The form of filters, which the sessions, the findings and the report share.

use decision_ledger::format::Decision;
use decision_ledger_audit::{Field, describe::names};
use maud::{Html, html};

use super::address::Address;

/// Any other field is in the form only while the address has it.
const USUAL_FIELDS: [Field; 4] = [Field::Decision, Field::Tool, Field::User, Field::Guard];

fn text_field(address: &Address, name: &str, label: &str, example: &str) -> Html {
    html! { label data-name=(name) { span { (label) } input name=(name) value=[address.get(name)] placeholder=(example); } }
}

/// It shows what the address has, also where that is wrong.
pub fn form(address: &Address) -> Html {
    let is_filtered = !address.filter_parameters().is_empty() || address.get("findings").is_some();
    let others = Field::ALL.iter().filter(|field| !USUAL_FIELDS.contains(field) && address.get(field.name()).is_some());
    let parameters = address.filter_parameters();
    let repeated = parameters.chunk_by(|one, next| one.0 == next.0).flat_map(|same| &same[1..]);
    let unknown = address.unknown_names();
    html! {
        @if !unknown.is_empty() { p.banner.waiting { "There is no filter named " (names(unknown)) ", so that is not applied." } }
        form.filters action=(address.link(&address.path, &[])) autocomplete="off" {
            (text_field(address, "value", "Any value", "an address or account"))
            label { span { "Decision" } select name="decision" {
                option value="" { "any" }
                @for decision in Decision::ALL {
                    option value=(decision) selected[address.get("decision") == Some(decision.as_str())] { (decision.as_str().replace('_', " ")) }
                }
            } }
            (text_field(address, "tool", "Tool", "any"))
            (text_field(address, "user", "User", "any"))
            (text_field(address, "guard", "Guard", "any"))
            @for field in others { (text_field(address, field.name(), field.name(), "any")) }
            @for (name, value) in repeated { label { span { (name) } input name=(name) value=(value); } }
            (text_field(address, "since", "Since (UTC)", "e.g. 2h"))
            (text_field(address, "until", "Until (UTC)", "now"))
            @match address.path.as_str() {
                "/" => label.check { input type="checkbox" name="findings" value="1" checked[address.get("findings").is_some()]; "With findings" },
                "/report" => input type="hidden" name="all" value="1";,
                _ => @if let Some(kind) = address.get("finding") { input type="hidden" name="finding" value=(kind); },
            }
            button.primary { "Filter" }
            @if is_filtered { a.button href=(address.link(&address.path, &[])) { "Clear" } }
        }
    }
}
