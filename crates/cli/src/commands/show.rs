use std::{
    collections::HashSet,
    io::{self, Write},
};

use anyhow::Result;
use clap::Args;
use decision_ledger::format::for_terminal;
use decision_ledger_audit::{
    Field, Filter, Integrity,
    describe::{self, Tone, counted, cut, moment, name, names},
    overview::{Overview, Query},
    timeline::{Options, Step, Subject, Timeline},
};
use decision_ledger_sources::{Question, Reading};

use crate::{
    Answer,
    arguments::{During, Keys, Read, Shared},
    output::{BOLD, DIM, Output},
};

/// The width of a label such as `APPROVAL ASKED`.
const LABEL: usize = 15;
const TEXT: usize = 96;

/// Show the recent sessions, or the timeline of a session, invocation, call or trace
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger show                    the recent sessions
  decision-ledger show s1                 one timeline; the start of an id is enough
  decision-ledger show s1 --user alice    one of several sessions with that id
  decision-ledger show s1 --step 3        the whole account of one call")]
pub struct Show {
    /// The id of a session, invocation, call or trace, or the start of one
    id: Option<String>,
    /// Give the whole account of this step of the timeline
    #[arg(long, value_name = "NUMBER", requires = "id")]
    step: Option<usize>,
    /// Only the sessions of this user. With an id, "" stands for no user
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only the sessions of this app
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// Verify every entry now: use no index, and read all of a table
    #[arg(long)]
    verify: bool,
    /// How many sessions to list
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20, conflicts_with = "id")]
    limit: usize,
    #[command(flatten)]
    during: During,
    #[command(flatten)]
    keys: Keys,
}

impl Show {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let (period, trust) = (self.during.period()?, self.keys.trust()?);
        let reading = Reading { afresh: self.verify, ..Reading::trusting(&trust) };
        let Some(id) = &self.id else {
            let mut filter = Filter::during(period);
            self.user.iter().try_for_each(|user| filter.accept(Field::User, user))?;
            self.app.iter().try_for_each(|app| filter.accept(Field::App, app))?;
            let query = Query { filter, only_with_findings: false, skip: 0, limit: self.limit };
            let read = shared.read(Question::Sessions(&query), reading, |reader| Ok(reader.overview(&query)?))?;
            if out.json {
                read.warn_unless_sound();
                read.value.sessions.iter().try_for_each(|session| out.json_line(session))?;
            } else {
                print_sessions(&read.value, &read.integrity, out)?;
            }
            return Ok(read.answer);
        };
        let options = Options { period, user: self.user, app: self.app, ..Options::default() };
        let Read { value: mut timeline, answer, .. } =
            shared.read(Question::Timeline(id, period), reading, |reader| Ok(reader.timeline(id, &options)?))?;
        if let Some(number) = self.step {
            timeline.steps.retain(|step| step.number == number);
            anyhow::ensure!(!timeline.steps.is_empty(), "that timeline has no step {number}");
        }
        if out.json {
            out.json_line(&timeline)?;
        } else {
            print_timeline(&timeline, self.step.is_some() || timeline.subject == Subject::Call, out)?;
        }
        Ok(answer)
    }
}

fn print_sessions(overview: &Overview, integrity: &Integrity, out: &mut Output) -> io::Result<()> {
    let rows = overview.sessions.iter().map(|session| {
        let [app, user] =
            [&session.app, &session.user_id].map(|text| cut(&text.as_deref().map_or("-".into(), name), 28));
        let counts = [
            session.counts.calls,
            session.counts.refusals,
            session.counts.requests,
            session.findings,
            session.unchecked,
        ];
        let counts = counts.map(|count| if count == 0 { "-".into() } else { describe::number(count) });
        let cells = [moment(session.ended), name(&session.id), app, user].into_iter().chain(counts);
        let tone = match (session.findings, session.unchecked) {
            (0, 0) => Tone::Plain,
            (0, _) => Tone::Waiting,
            _ => Tone::Alarm,
        };
        (cells.collect(), tone)
    });
    let titles = ["LAST SEEN (UTC)", "SESSION", "APP", "USER", "CALLS", "REFUSED", "ASKED", "FINDINGS", "UNCHECKED"];
    if !overview.sessions.is_empty() {
        out.table(&titles, 4, rows.collect())?;
    }
    let (dim, total) = (out.style(DIM), counted(overview.total, "session", "sessions"));
    match overview.sessions.len() {
        0 => writeln!(out, "no sessions")?,
        shown => writeln!(out, "{dim}{shown} of {total}; `decision-ledger show ID` opens one{dim:#}")?,
    }
    if overview.unattached > 0 {
        let decisions = counted(overview.unattached, "decision names", "decisions name");
        writeln!(out, "{dim}{decisions} no session; `decision-ledger find` lists them{dim:#}")?;
    }
    if let Some(note) = overview.note_on_erased() {
        writeln!(out, "{dim}{note}{dim:#}")?;
    }
    out.integrity(integrity)?;
    writeln!(out)
}

fn print_timeline(timeline: &Timeline, in_full: bool, out: &mut Output) -> io::Result<()> {
    print_header(timeline, out)?;
    let title = |step: &Step| {
        let tool = step.tool.as_deref().map_or("-".into(), name);
        format!("{}{}", "  ".repeat(step.depth.min(8)), cut(&tool, 36))
    };
    let width = timeline.steps.iter().map(|step| title(step).chars().count()).max().unwrap_or(0);
    let digits = timeline.steps.last().map_or(1, |step| step.number.to_string().len());
    let indent = " ".repeat(digits + 2);

    let (dim, bold) = (out.style(DIM), out.style(BOLD));
    let clock_starts = if timeline.spans_days() { 0 } else { "2027-01-02 ".len() };
    let clock_width = "2027-01-02 08:30:00".len() - clock_starts;
    let (mut said, mut quoted) = (None, HashSet::new());

    for step in &timeline.steps {
        writeln!(out)?;
        for (index, event) in step.events.iter().filter(|event| !event.is_implied).enumerate() {
            let time = moment(event.timestamp);
            let (number, title) = if index == 0 { (step.number.to_string(), title(step)) } else { Default::default() };
            let (tone, unsigned) = (out.tone(event.tone), describe::marks(event.unsigned, event.altered));
            let (clock, label, detail) = (&time[clock_starts..], event.label, &event.detail);
            write!(out, "{number:>digits$}  {dim}{clock}{dim:#}  {bold}{title:width$}{bold:#}  ")?;
            match format!("{detail}{unsigned}").trim_start() {
                "" => writeln!(out, "{tone}{label}{tone:#}")?,
                rest => writeln!(out, "{tone}{label:LABEL$}{tone:#}  {rest}")?,
            }
        }
        let is_whole = in_full && step.depth == timeline.steps[0].depth;
        let indent = if is_whole {
            indent.clone()
        } else {
            format!("{indent}{:1$}", "", clock_width + 4 + 2 * step.depth.min(8))
        };
        if timeline.owners.len() > 1 && !step.is_remote {
            writeln!(out, "{indent}{bold}{}{bold:#}", step.session_name.describe(Some(&timeline.id)))?;
        }
        if !is_whole {
            let agent = step
                .agent
                .as_deref()
                .filter(|_| step.agent != timeline.steps[0].agent)
                .map(|agent| format!("agent {}", name(agent)));
            agent.iter().try_for_each(|agent| writeln!(out, "{indent}{dim}{agent}{dim:#}"))?;
            step.brief_arguments(TEXT).iter().try_for_each(|arguments| writeln!(out, "{indent}{arguments}"))?;
            if let Some(note) = step.change_note().filter(|_| step.approved_args.is_none()) {
                let changes: Vec<_> =
                    step.changes.iter().take(3).map(|change| format!("{}, ", describe::change(change))).collect();
                writeln!(out, "{indent}not as proposed: {}{note}", changes.concat())?;
            }
            step.leads().try_for_each(|lead| writeln!(out, "{indent}{dim}{lead}{dim:#}"))?;
            if let Some(excerpt) = step.first_excerpt().filter(|excerpt| quoted.insert(excerpt.clone())) {
                writeln!(out, "{indent}{dim}which said (untrusted):{dim:#}")?;
                wrap(&excerpt, TEXT - 24).try_for_each(|part| writeln!(out, "{indent}{dim}│ {part}{dim:#}"))?;
            }
        }
        for finding in &step.findings {
            let (mark, tone) =
                if finding.fails { ("!", out.tone(Tone::Alarm)) } else { ("note:", out.tone(Tone::Waiting)) };
            writeln!(out, "{indent}{tone}{mark} {}{tone:#}", finding.message)?;
        }
        if is_whole {
            print_account(step, timeline, out)?;
        } else if let Some(text) = step.untrusted_rationale.as_ref().filter(|text| said != Some(*text)) {
            let (speaker, text) = (step.speaker().to_lowercase(), describe::quotation(text.raw(), TEXT - 24));
            writeln!(out, "{indent}{dim}{speaker} (untrusted): {text}{dim:#}")?;
        }
        said = step.untrusted_rationale.as_ref();
    }
    if !in_full {
        writeln!(out, "\n{dim}add --step NUMBER for the whole account of a call{dim:#}")?;
    }
    Ok(())
}

fn print_header(timeline: &Timeline, out: &mut Output) -> io::Result<()> {
    let (bold, alarm) = (out.style(BOLD), out.tone(Tone::Alarm));
    write!(out, "{bold}{} {}{bold:#}", timeline.subject.name(), name(&timeline.id))?;
    let sessions = (timeline.subject != Subject::Session).then_some(("session", &timeline.sessions));
    for (what, list) in sessions.into_iter().chain([("app", &timeline.apps), ("user", &timeline.users)]) {
        if !list.is_empty() {
            write!(out, " · {what} {}", cut(&names(list), TEXT))?;
        }
    }
    let workers = counted(timeline.streams.len() as u64, "worker", "workers");
    writeln!(out, " · {} UTC · {workers}", moment(timeline.started))?;

    out.integrity(&timeline.integrity)?;
    writeln!(out, "{}", if timeline.gaps.is_empty() { " · no known gaps" } else { "" })?;
    for gap in timeline.gaps.iter().take(10) {
        let tone = out.tone(describe::gap_tone(gap));
        writeln!(out, "{tone}gap{tone:#}: {}", describe::gap(gap))?;
    }
    let waiting = out.tone(Tone::Waiting);
    if let Some(note) = timeline.note_on_owners() {
        writeln!(out, "{waiting}{note}{waiting:#}; choose one with --user or --app")?;
    }
    timeline.remarks().iter().try_for_each(|remark| writeln!(out, "{remark}"))?;
    if let Some(note) = describe::unchecked(timeline.unchecked()) {
        writeln!(out, "{waiting}{note}{waiting:#}")?;
    }
    if timeline.omitted > 0 {
        writeln!(out, "{} not shown; give --until", counted(timeline.omitted, "earlier entry", "earlier entries"))?;
    }
    match timeline.findings().filter(|finding| finding.fails).count() as u64 {
        0 => Ok(()),
        count => writeln!(out, "{alarm}{}{alarm:#}, marked ! below", counted(count, "finding", "findings")),
    }
}

fn print_account(step: &Step, timeline: &Timeline, out: &mut Output) -> io::Result<()> {
    let (bold, dim) = (out.style(BOLD), out.style(DIM));
    let table = step.argument_table(&Filter::default());
    let mut rows = Vec::new();
    for argument in table.rows {
        let stage_width = argument.values.iter().map(|value| value.stage.len().max(8)).max().unwrap_or(0);
        let has_changed = argument.has_changed();
        let values = argument.values.iter().map(|value| {
            let text =
                if has_changed { format!("{:stage_width$}  {}", value.stage, value.text()) } else { value.text() };
            (text, if value.has_changed { Tone::Alarm } else { Tone::Plain })
        });
        let mut label = Some(argument.name);
        let lines = values.chain(argument.first_seen.map(|lead| (lead, Tone::Quiet)));
        let lines = lines
            .chain(argument.excerpts.iter().map(|words| (format!("which said (untrusted): {words}"), Tone::Waiting)));
        rows.extend(lines.map(|(text, tone)| (label.take().unwrap_or_default(), text, tone)));
    }
    if !rows.is_empty() {
        let note = table.note.map(|note| format!("; {note}")).unwrap_or_default();
        writeln!(out, "\n{bold}Arguments{bold:#} as {}{note}", table.stages)?;
        print_rows(&rows, out)?;
    }
    for section in step.account(&timeline.setups) {
        writeln!(out, "\n{bold}{}{bold:#}", section.title)?;
        print_rows(&section.rows, out)?;
    }
    writeln!(out, "\n{bold}{}{bold:#} (untrusted: evidence of what it wrote, not of why it acted)", step.speaker())?;
    let Some(text) = &step.untrusted_rationale else { return writeln!(out, "  {}", step.why_no_rationale()) };
    for line in text.raw().lines() {
        wrap(&for_terminal(line), 74).try_for_each(|part| writeln!(out, "  {dim}│ {part}{dim:#}"))?;
    }
    Ok(())
}

fn print_rows(rows: &[(String, String, Tone)], out: &mut Output) -> io::Result<()> {
    let width = rows.iter().map(|(label, ..)| label.chars().count().min(32)).max().unwrap_or(0);
    for (label, text, tone) in rows {
        let (tone, mut label) = (out.tone(*tone), Some(label.as_str()));
        for part in wrap(text, TEXT) {
            let (label, more) = label.take().map_or(("", "  "), |label| (label, ""));
            writeln!(out, "  {label:width$}  {more}{tone}{part}{tone:#}")?;
        }
    }
    Ok(())
}

/// Breaks after a space where there is one.
fn wrap(mut text: &str, width: usize) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let limit = text.char_indices().nth(width).map(|(at, _)| at);
        let end = limit.map_or(text.len(), |limit| text[..limit].rfind(' ').map_or(limit, |space| space + 1));
        let part;
        (part, text) = text.split_at(end);
        (!part.is_empty()).then(|| part.trim_end())
    })
}
