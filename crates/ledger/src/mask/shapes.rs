//! Secrets that can be told by their looks. Every search takes time in proportion to the text.
//!
//! Patterns are compiled on first use without a lock, which a forked child could inherit held.

use std::ops::Range;

use once_cell::race::OnceBox;
use regex::bytes::{Regex, RegexBuilder};
use regex_automata::{Input, MatchKind, PatternSet, meta, nfa::thompson::WhichCaptures, util::syntax};

use super::names::{Names, Secrecy};

/// The first group is the secret, or else the whole match is.
const SHAPES: &[&str] = &[
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?s:.*?)(?:-----END [A-Z ]*-----|\z)",
    r"PRIVATE\+KEY\+[!-~]+",
    r"(?:\b|\\[nrt]|%[[:xdigit:]]{2})(eyJ[\w-]{8,}\.[\w-]{2,}\.[\w.-]*)",
    // A token has a digit or a symbol, or is long: "bearer bonds" and "the bearer thereof" are prose.
    r"\b(?i:bearer)(?: +|%20)([\w.~+/-]{20,}=*|[\w.~+/-]*[0-9_][\w.~+/-]{4,}=*|[\w.~+/-]{4,}[0-9_][\w.~+/-]*=*)",
    r#"://[^\s/:@"']*:([^\s/"']+)@"#,
    r#"\bcurl\b[^\n]*? (?:-u|--user) *['"]?[^\s:]+:([^\s'"]+)"#,
    r#"--(?:password|api-key|token|secret) +['"]?([^\s'"-][^\s'"]*)"#,
    r#"[?&](?i:sig|signature|x-amz-signature|x-goog-signature)=([^\s&#"']{8,})"#,
    r"[?&](?:key|code)=([\w%.~/+-]{20,})",
    r"(?i:password|secret|api_?key|(?:access|refresh|id|auth)_?token)%3[dD]([\w%.~/+-]{4,})",
    r"<[\w:-]*(?i:password|secret|(?:api|access|secret)_?key|(?:access|refresh|session|auth)_?token)>([^<]+)</",
    r"hooks\.slack\.com/services/([\w/]+)",
    concat!(
        // In encoded text, `\n` or `%20` may be all that comes before a word.
        r"(?:\b|\\[nrt]|%[[:xdigit:]]{2})",
        r"((?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{10,}|GOCSPX-[\w-]{10,}|1//0[\w-]{20,}",
        r"|gh[pousr]_\w{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|xox[abeoprs]-[\w-]{10,}|xapp-[\w-]{10,}",
        r"|sk-(?:ant|proj|svcacct|admin|or|live|test)-[\w-]{10,}|sk-[A-Za-z0-9]{20,}|[sr]k_(?:live|test)_\w{10,}",
        r"|whsec_\w{16,}|SG\.[\w-]{16,}\.[\w-]{16,}|hf_[A-Za-z0-9]{30,}|npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{20,})",
    ),
];

/// Finds out quickly whether a text may assign to a secret name.
const SECRET_ASSIGNMENT: &str = concat!(
    r"(?i:pass|pwd|secret|token|key|auth|credential|cookie|jwt|bearer|cv[vc]|verifier|assertion|\bpin|otp)",
    r#"[\w.-]*\\*["']?[ \t]*[:=]"#,
);
const ANY_ASSIGNMENT: &str = r#"([A-Za-z][\w.-]*)\\*["']?[ \t]*(?:=>|:=|[:=])"#;
/// What follows an assignment: text in quotes, perhaps escaped ones, or one word after an optional HTTP scheme.
const ASSIGNED: &str = concat!(
    r#"\A[ \t]*(?:b?"((?:[^"\\]|\\.)*)|\\+"([^"\\]*)|b?'([^']*)"#,
    r#"|(?:(?i:basic|bearer|token|digest|apikey) +)?([^\s"'&,;=\[{(<][^\s"'&,;})]*))"#,
);

/// ASCII classes keep the automata small and fast. Matches still end between characters, as every class that admits
/// one non-ASCII byte admits them all and repeats.
fn ascii(compiled: &'static OnceBox<Regex>, pattern: &str) -> &'static Regex {
    compiled.get_or_init(|| RegexBuilder::new(pattern).unicode(false).build().expect("the pattern is valid").into())
}

/// Every shape, and last the assignment. Their first letters are so common that skipping ahead to them only slows it.
fn suspects() -> &'static meta::Regex {
    static COMPILED: OnceBox<meta::Regex> = OnceBox::new();
    COMPILED.get_or_init(|| {
        let patterns: Vec<_> = SHAPES.iter().chain([&SECRET_ASSIGNMENT]).collect();
        let search = meta::Config::new().auto_prefilter(false).match_kind(MatchKind::All).utf8_empty(false);
        let syntax = syntax::Config::new().unicode(false).utf8(false);
        let built = meta::Builder::new()
            .configure(search.which_captures(WhichCaptures::None))
            .syntax(syntax)
            .build_many(&patterns);
        built.expect("the patterns are valid").into()
    })
}

/// Whether [`find_shapes`] or [`find_assignments`] could find anything under the built-in names.
pub(crate) fn is_suspect(text: &str) -> bool {
    // Most keys and many values are one short word, which no shape fits.
    let is_word = text.len() < 16 && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    !is_word && suspects().is_match(text.as_bytes())
}

pub(crate) fn find_shapes(text: &str, found: &mut Vec<Range<usize>>) {
    static COMPILED: [OnceBox<Regex>; SHAPES.len()] = [const { OnceBox::new() }; SHAPES.len()];
    let mut present = PatternSet::new(suspects().pattern_len());
    suspects().which_overlapping_matches(&Input::new(text), &mut present);
    for index in present.iter().map(|pattern| pattern.as_usize()).filter(|&index| index < SHAPES.len()) {
        let matches = ascii(&COMPILED[index], SHAPES[index]).captures_iter(text.as_bytes());
        found.extend(matches.map(|groups| groups.get(1).unwrap_or_else(|| groups.get_match()).range()));
    }
}

/// Finds the values in `password=…`, `Authorization: …` and `"api_key": "…"`.
pub(crate) fn find_assignments(text: &str, names: &Names, found: &mut Vec<Range<usize>>) {
    static NAME: OnceBox<Regex> = OnceBox::new();
    static VALUE: OnceBox<Regex> = OnceBox::new();
    let mut from = 0;
    while let Some(assignment) = ascii(&NAME, ANY_ASSIGNMENT).find_at(text.as_bytes(), from) {
        from = assignment.end();
        let name = &text[assignment.range()];
        let secrecy = names.secrecy(name);
        let rest = &text[from..];
        // "Reset your password: https://…" is prose, and where it points is evidence.
        let is_prose = |start| name.ends_with(':') && rest.trim_start_matches([' ', '\t']).starts_with(start);
        // In `/token=?page` the path of a URL ends with an empty value, and its query begins.
        let is_empty = secrecy == Secrecy::Likely && rest.starts_with('?');
        if secrecy == Secrecy::Ordinary || is_empty || ["https://", "http://", r"\n"].into_iter().any(is_prose) {
            continue;
        }
        let value = if name.to_ascii_lowercase().ends_with("cookie:") {
            // A cookie header has many values, up to the end of its line.
            Some(
                rest.len() - rest.trim_start_matches(' ').len()
                    ..rest.find(['\r', '\n', '"', '\'']).unwrap_or(rest.len()),
            )
        } else {
            let groups = ascii(&VALUE, ASSIGNED).captures(rest.as_bytes());
            groups.and_then(|groups| Some(groups.iter().skip(1).flatten().next()?.range()))
        };
        let is_secret = |value: &str| secrecy.covers(value) && !matches!(value, "null" | "None" | "true" | "false");
        if let Some(value) = value.filter(|value| rest.get(value.clone()).is_some_and(is_secret)) {
            found.push(from + value.start..from + value.end);
            from += value.end;
        }
    }
}
