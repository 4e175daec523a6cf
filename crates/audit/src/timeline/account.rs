//! The whole account of one step, as rows that a terminal and a page both lay out.

use decision_ledger::format::{Decision, Entry, Evidence, Kind, PolicyOutcome, Source, Verdict};
use decision_ledger_calls::{Grade, arguments::has_changed_answer, keys::Set, resolution_of};
use serde_json::Value;

use super::step::{Event, FirstSeen, NamedAttempt, Step};
use crate::describe::{self, Tone, name, names};

/// Values are cut to this many characters.
pub(super) const WIDTH: usize = 2000;

/// Facts under one heading. The text is escaped.
pub struct Section {
    pub title: &'static str,
    /// Whether it is for reference, and seldom needed.
    pub is_background: bool,
    pub rows: Vec<(String, String, Tone)>,
}

impl FirstSeen {
    pub(super) fn source(&self) -> String {
        let tool = self.tool.as_deref().map_or("an earlier call".into(), name);
        self.number.map_or(tool.clone(), |number| format!("step {number} ({tool})"))
    }
}

impl Step {
    /// The words around the first argument that was traced to a result, if they were kept.
    pub fn first_excerpt(&self) -> Option<String> {
        self.excerpts(|_| true).into_iter().next()
    }

    /// Those of the arguments whose paths are wanted, each once and on one line.
    pub(super) fn excerpts(&self, is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut shown = Set::default();
        let arguments = self.first_seen.iter().map(|seen| &seen.argument).filter(|path| is_wanted(path));
        let excerpts = arguments.filter_map(|path| self.untrusted_excerpts.get(path)).map(|words| words.raw());
        excerpts.filter(|words| shown.insert(*words)).map(|words| describe::quotation(words, WIDTH)).collect()
    }

    /// Whose words the rationale is known to be.
    pub fn speaker(&self) -> &'static str {
        if self.is_rationale_from_session { "Saved session says" } else { "Model said" }
    }

    /// The arguments on one line: those that ran, or else the last that are known.
    pub fn brief_arguments(&self, width: usize) -> Option<String> {
        let args = self.executed_args.as_ref().or(self.approved_args.as_ref()).or(self.proposed_args.as_ref())?;
        let mut runs = self.all(Decision::ToolCall).filter_map(|run| run.entry.args.as_ref());
        let which =
            if self.executed_args.is_none() || runs.all(|other| other == args) { "" } else { "in the last run, " };
        let text = describe::arguments(args, width);
        (!text.is_empty()).then(|| format!("{which}{text}"))
    }

    /// What stands in the place of the model's words where the step has none.
    pub fn why_no_rationale(&self) -> &'static str {
        let may_have_had_them =
            |event: &Event| event.summary.is_erased && (event.summary.is_attempt() || event.summary.is_request());
        if self.events.iter().any(may_have_had_them) { "erased" } else { "nothing that was recorded" }
    }

    /// For each result, the arguments that were first seen in it.
    pub fn leads(&self) -> impl Iterator<Item = String> {
        self.first_seen.chunk_by(|a, b| a.source() == b.source()).map(|same| {
            let arguments: Vec<_> = same.iter().map(|seen| format!("`{}`", name(&seen.argument))).collect();
            let arguments = describe::cut(&arguments.join(", "), 60);
            format!("{arguments} first seen in the result of {}", same[0].source())
        })
    }

    /// Who changed the arguments, if they changed.
    pub fn change_note(&self) -> Option<String> {
        match (self.changed_by.is_empty(), self.changes.is_empty()) {
            (false, _) => Some(format!("changed by {}", names(&self.changed_by))),
            (true, false) => Some("no guard was seen to change them".into()),
            (true, true) => None,
        }
    }

    /// Everything but the arguments and the model's words. A section with nothing to say is left out.
    pub fn account(&self, setups: &[Entry]) -> Vec<Section> {
        let sections = [
            ("Attempts", self.several_attempts()),
            ("Guards", self.guards()),
            ("Approval", self.approval()),
            (if self.attempts.len() > 1 { "Last authority" } else { "Authority" }, self.authority()),
            ("Outcome", self.outcome()),
            ("Configuration", self.configuration(setups)),
            ("Record", self.record()),
        ];
        let sections = sections.into_iter().filter(|(_, rows)| !rows.0.is_empty());
        sections
            .map(|(title, rows)| Section {
                title,
                is_background: matches!(title, "Configuration" | "Record"),
                rows: rows.0,
            })
            .collect()
    }

    fn entries(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.events.iter().map(|event| &event.entry)
    }

    /// The other sections say all of a single attempt.
    fn several_attempts(&self) -> Rows {
        let mut rows = Rows::default();
        for attempt in self.attempts.iter().filter(|_| self.attempts.len() > 1) {
            let event = &self.events[attempt.event];
            let (verdict, tone) = attempt.verdict.map_or(("", event.tone), verdict_of);
            let moment = describe::moment(event.timestamp);
            let parts = [&moment, &event.label.to_lowercase(), &event.detail, verdict];
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            rows.0.push((attempt.title.clone(), parts.join(" · "), tone));
        }
        rows
    }

    /// Those of the last pass that they could be seen in, and any that only an earlier pass met.
    fn guards(&self) -> Rows {
        let mut rows = Rows::default();
        let is_verdict = |e: &&Entry| e.decision.is_some_and(|decision| decision != Decision::ConfirmationResolved);
        let verdicts = || self.entries().rev().filter(is_verdict);
        let Some(last) = verdicts().next() else { return rows };
        let checks = verdicts().find_map(|entry| entry.checks.as_ref());
        let mut met: Set<_> = checks.into_iter().flatten().map(|check| (&check.by, check.verdict)).collect();
        let earlier =
            verdicts().flat_map(|entry| entry.checks.iter().flatten()).filter(|c| met.insert((&c.by, c.verdict)));
        let earlier = earlier.map(|check| (check, ", on an earlier attempt"));
        for (check, when) in earlier.chain(checks.into_iter().flatten().map(|check| (check, ""))) {
            let (verdict, tone) = match check.verdict {
                Verdict::Passed => ("passed", Tone::Plain),
                Verdict::Changed if self.entries().any(|entry| has_changed_answer(entry, check)) => {
                    ("changed the approver's answer", Tone::Alarm)
                }
                Verdict::Changed => ("changed the arguments", Tone::Waiting),
                Verdict::Escalated => ("asked for approval", Tone::Waiting),
                Verdict::Stopped => ("stopped the call", Tone::Refused),
                Verdict::Raised => ("raised", Tone::Refused),
                Verdict::NotUnderstood => ("its verdict is not understood", Tone::Waiting),
            };
            rows.0.push((name(&check.by), format!("{verdict}{when}"), tone));
        }
        let policy = last.policy.clone().unwrap_or_default();
        let verdict = match policy.source {
            Source::None if checks.is_none() => "none recorded, and guards could not be seen".into(),
            Source::None if rows.0.is_empty() => "none: no guard saw the call".into(),
            Source::None => "none: nobody objected, which is not a rule allowing it".into(),
            Source::Unknown => "unknown".into(),
            Source::ApprovalTool => "the call itself asks for approval".into(),
            Source::Confirmation if last.decision == Some(Decision::ConfirmationRequired) => "needs approval".into(),
            _ => {
                let otherwise = if last.decision == Some(Decision::ToolSubstituted) { "answered" } else { "decided" };
                let outcome = policy.outcome.map_or(otherwise, |outcome| match outcome {
                    PolicyOutcome::Allow => "allowed",
                    PolicyOutcome::Deny => "denied",
                    PolicyOutcome::Escalate => "escalated",
                    PolicyOutcome::NotUnderstood => "decided in a way that is not understood",
                });
                format!("{outcome} {}", describe::decider(last))
            }
        };
        rows.add("decision", Some(verdict));
        rows.add("basis", policy.basis.map(|basis| basis.to_string()));
        rows.name("location", &policy.location);
        rows.value("guard's answer", last.answer.as_ref());
        rows
    }

    fn approval(&self) -> Rows {
        let mut rows = Rows::default();
        for event in &self.events {
            let confirmation = event.entry.confirmation.clone().unwrap_or_default();
            if event.summary.is(Decision::ConfirmationRequired) {
                rows.add("asked", Some(describe::moment(event.timestamp)));
                rows.value("prompt (may quote the model)", confirmation.hint.clone().map(Value::from).as_ref());
            } else if event.summary.is(Decision::ConfirmationResolved) {
                rows.0.push((resolution_of(&event.entry).to_string(), event.detail.clone(), event.tone));
                rows.add("channel", confirmation.channel.map(|channel| channel.to_string()));
                rows.value("payload (the client's claim)", confirmation.response_payload.as_ref());
                rows.value("grant", confirmation.grant.as_ref().map(|grant| &grant.terms));
            }
            if event.summary.kind == Kind::OutOfView {
                rows.value("client's result (untrusted)", event.entry.answer.as_ref());
            }
            rows.name("standing grant", &event.entry.grant_id);
        }
        rows.0.extend(self.verdict.map(|grade| {
            let (text, tone) = verdict_of(grade);
            ("verdict".into(), text.into(), tone)
        }));
        rows
    }

    fn authority(&self) -> Rows {
        let mut rows = Rows::default();
        let Some(call) = self.all(Decision::ToolCall).next_back() else { return rows };
        if call.summary.is_erased {
            rows.add("mode", Some("erased".into()));
            return rows;
        }
        let authority = call.entry.authority.clone().unwrap_or_default();
        rows.add("mode", Some(authority.mode.to_string()));
        rows.name("principal", &authority.principal);
        rows.add("basis", authority.basis.map(|basis| basis.to_string()));
        rows.name("credential", &authority.scheme);
        rows.name("client", &authority.client_id);
        rows.name("acting as", &authority.subject);
        rows.add("scopes", (!authority.scopes.is_empty()).then(|| names(&authority.scopes)));
        for event in self.events.iter().filter(|event| event.summary.kind == Kind::Attestation) {
            rows.add("attested", Some(event.detail.clone()));
        }
        rows
    }

    fn outcome(&self) -> Rows {
        let mut rows = Rows::default();
        let evidence = self.all(Decision::ToolCall).next_back().and_then(|call| call.entry.evidence);
        let evidence = evidence.map(|evidence| match evidence {
            Evidence::Entered => "the function's body was entered",
            Evidence::Dispatched => "the call was handed to the tool",
            Evidence::Reported => "reported to the recorder, which did not see it",
            Evidence::NotUnderstood => "not understood",
        });
        rows.add("evidence", evidence.map(Into::into));
        for outcome in self.entries().filter(|entry| entry.kind == Kind::Outcome) {
            let is_its_call =
                |attempt: &&NamedAttempt| self.events[attempt.event].entry.attempt_id == outcome.attempt_id;
            let attempt = self.attempts.iter().find(is_its_call).filter(|_| self.attempts.len() > 1);
            rows.add(attempt.map_or("status", |attempt| &attempt.title), Some(describe::outcome(outcome)));
            rows.add("result", outcome.result.as_ref().map(|result| describe::counted(result.size, "byte", "bytes")));
        }
        rows
    }

    fn configuration(&self, setups: &[Entry]) -> Rows {
        let mut rows = Rows::default();
        let id = self.entries().rev().find_map(|entry| entry.setup_id.as_ref());
        let Some(entry) = setups.iter().find(|setup| setup.setup_id.as_ref() == id) else { return rows };
        let Some(setup) = &entry.setup else { return rows };
        rows.name("agent", &entry.agent);
        rows.name("model", &setup.model);
        rows.add("instruction", setup.instruction_digest.map(|digest| format!("digest {digest}")));
        rows.add(
            "framework",
            setup.framework_version.as_ref().map(|v| names(entry.framework.iter().chain([v])).replace(',', "")),
        );
        rows.add("guards", Some(names(setup.guards.iter().map(|guard| &guard.name))).filter(|list| !list.is_empty()));
        setup.limits.iter().for_each(|limit| rows.value("out of view", Some(&limit.as_str().into())));
        rows
    }

    fn record(&self) -> Rows {
        let mut rows = Rows::default();
        let distinct = |of: &dyn Fn(&Entry) -> Vec<String>| {
            let values: std::collections::BTreeSet<_> = self.entries().flat_map(of).collect();
            (!values.is_empty()).then(|| names(&values))
        };
        rows.add("invocation", distinct(&|entry| entry.invocation_id.iter().cloned().collect()));
        rows.add("call", distinct(&|entry| entry.call_id.iter().cloned().collect()));
        rows.add("attempt", distinct(&|entry| entry.attempt_id.iter().cloned().collect()));
        rows.add("trace", distinct(&|entry| entry.trace_id.iter().cloned().collect()));
        rows.add(
            "result digest",
            distinct(&|entry| entry.result.iter().map(|result| result.digest.to_string()).collect()),
        );
        rows.add("masked", distinct(&|entry| entry.masked.clone()));
        rows.add("cut to fit", distinct(&|entry| entry.cut.keys().cloned().collect()));
        for same in self.events.chunk_by(|a, b| a.entry.stream == b.entry.stream) {
            let seqs: Vec<_> = same.iter().map(|event| event.entry.seq.to_string()).collect();
            rows.add("entries", Some(format!("{} of stream {}", seqs.join(", "), same[0].entry.stream)));
        }
        rows
    }
}

fn verdict_of(grade: Grade) -> (&'static str, Tone) {
    match grade {
        Grade::Approved => ("it ran as it was approved", Tone::Approved),
        Grade::Unchecked => ("it could not be checked", Tone::Waiting),
        Grade::Violated => ("no approval allows what ran", Tone::Alarm),
    }
}

/// A row whose value is unknown is left out.
#[derive(Default)]
struct Rows(Vec<(String, String, Tone)>);

impl Rows {
    fn add(&mut self, label: &str, text: Option<String>) {
        self.0.extend(text.map(|text| (label.into(), text, Tone::Plain)));
    }

    fn name(&mut self, label: &str, text: &Option<String>) {
        self.add(label, text.as_deref().map(name));
    }

    fn value(&mut self, label: &str, value: Option<&Value>) {
        self.add(label, value.map(|value| describe::value(value, WIDTH)));
    }
}
