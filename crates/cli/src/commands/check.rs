use std::{
    io::{self, Write},
    ops::ControlFlow,
    time::Duration,
};

use anyhow::Result;
use clap::Args;
use decision_ledger_audit::{
    Filter, Integrity,
    check::{Finding, Listing, Scope, Totals},
    describe::{self, Tone, counted, moment, name, number},
};
use decision_ledger_sources::{Question, Reading};

use crate::{
    Answer,
    arguments::{During, Keys, Read, Shared, parse_age},
    output::{DIM, Output},
};

/// Find approvals that were misused, calls with no outcome, and gaps
#[derive(Args)]
#[command(after_help = "Exit status 1 means a finding. Notices do not fail.

Examples:
  decision-ledger check
  decision-ledger check --since 1h --json | jq 'select(.fails)'
  decision-ledger check --ledger postgresql://auditor@db.example.com/audit --key worker.pub --since 1d")]
pub struct Check {
    #[command(flatten)]
    during: During,
    /// Take calls younger than this to be running [default: 24h in a table or a copy, where no writer is seen]
    #[arg(long, value_name = "AGE", value_parser = parse_age)]
    grace: Option<Duration>,
    /// How many of each kind to describe, the newest first. --json gives all
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 20)]
    limit: usize,
    #[command(flatten)]
    keys: Keys,
}

impl Check {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let scope = Scope { filter: Filter::during(self.during.period()?), grace: self.grace };
        let trust = self.keys.trust()?;
        let read = shared.read(Question::Findings(&scope.filter), Reading::trusting(&trust), |reader| {
            if !out.json {
                return Ok(reader.check_newest(&scope, Listing { limit: self.limit, ..Listing::default() })?);
            }
            let mut printed = Ok(());
            let totals = reader.check(&scope, |finding| {
                printed = out.json_line(&finding);
                if printed.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            })?;
            Ok(printed.map(|()| (totals, Vec::new()))?)
        })?;
        let Read { value: (totals, findings), integrity, answer } = &read;
        if out.json {
            read.warn_unless_sound();
        } else {
            print_findings(totals, findings, out)?;
            print_summary(totals, integrity, out)?;
        }
        Ok(if totals.failures() > 0 { Answer::No } else { *answer })
    }
}

/// Failures come last, where the eye lands.
fn print_findings(totals: &Totals, findings: &[Finding], out: &mut Output) -> io::Result<()> {
    let dim = out.style(DIM);
    for (&kind, &count) in totals.kinds.iter().rev() {
        let (tone, what) =
            if kind.fails() { (out.tone(Tone::Alarm), "") } else { (out.tone(Tone::Waiting), "notice: ") };
        writeln!(out, "{tone}{what}{}{tone:#} ({})", kind.name(), number(count))?;
        let mut shown = 0;
        for finding in findings.iter().filter(|finding| finding.finding == kind) {
            let user = finding.user_id.as_deref().map(|id| format!(" of {}", name(id))).unwrap_or_default();
            let session = finding.session_id.as_deref().map(|id| format!("session {}{user}: ", name(id)));
            let session = session.unwrap_or_default();
            writeln!(out, "  {dim}{}{dim:#}  {session}{}", moment(finding.timestamp), finding.message)?;
            let streams = finding.entries.chunk_by(|a, b| a.stream == b.stream).map(|same| {
                let seqs: Vec<_> = same.iter().map(|entry| entry.seq.to_string()).collect();
                format!("{} #{}", same[0].stream, seqs.join(" #"))
            });
            let show = finding.id.as_deref().map(|id| format!("show {} · ", name(id))).unwrap_or_default();
            if !finding.entries.is_empty() {
                writeln!(out, "  {:19}  {dim}{show}{}{dim:#}", "", streams.collect::<Vec<_>>().join(", "))?;
            }
            shown += 1;
        }
        if count > shown {
            writeln!(out, "  … and {} more", number(count - shown))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn print_summary(totals: &Totals, integrity: &Integrity, out: &mut Output) -> io::Result<()> {
    let (failures, notices, unchecked) = (totals.failures(), totals.notices(), totals.unchecked());
    let tone = out.tone(if failures > 0 {
        Tone::Alarm
    } else if unchecked > 0 {
        Tone::Waiting
    } else {
        Tone::Approved
    });
    let findings = if failures == 0 { "no findings".into() } else { counted(failures, "finding", "findings") };
    let notices = if notices == 0 { String::new() } else { format!(" and {}", counted(notices, "notice", "notices")) };
    let unsigned = if totals.unsigned == 0 { String::new() } else { format!(", {} unsigned", number(totals.unsigned)) };
    let erased = if totals.erased == 0 { String::new() } else { format!(", {} erased", number(totals.erased)) };
    let entries = counted(totals.entries, "entry", "entries");
    writeln!(out, "{tone}{findings}{tone:#}{notices} in {entries}{unsigned}{erased}")?;
    if totals.prevented() > 0 {
        let (tone, calls) = (out.tone(Tone::Refused), counted(totals.prevented(), "call was", "calls were"));
        writeln!(out, "{tone}{calls} prevented from running{tone:#}")?;
    }
    if let Some(note) = describe::unchecked(unchecked) {
        let tone = out.tone(Tone::Waiting);
        writeln!(out, "{tone}{note}{tone:#}")?;
    }
    out.integrity(integrity)?;
    writeln!(out)
}
