mod copies;

use std::{collections::BTreeMap, io::Write};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use decision_ledger::{
    Snapshot, Trust,
    format::{Runs, SigningKey, Timestamp, for_terminal},
    keys,
    upkeep::{Plan, Subject, plan_prune},
};
use decision_ledger_sinks::{Copy, Location, Registered, spools_of};
use serde_json::json;

use self::copies::{CopyReport, Eraser};
use crate::{
    Answer,
    arguments::{Keys, Shared, parse_time},
    output::{Output, counted},
};

/// Forget a person: blank the content of their entries, so that the ledger still verifies
#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true)), after_help = "Examples:
  decision-ledger erase --user alice                  show what would be erased
  decision-ledger erase --value ada@example.com --yes")]
pub struct Erase {
    /// Entries whose caller, principal or approver has this id
    #[arg(long, group = "subject", value_name = "ID")]
    user: Option<String>,
    /// The entries of this session
    #[arg(long, group = "subject", value_name = "ID")]
    session: Option<String>,
    /// Entries that hold this text anywhere in their content, as whole words and in any case
    #[arg(long, group = "subject", value_name = "TEXT")]
    value: Option<String>,
    /// Also erase in this sink, or log in so to one that the ledger lists. May be repeated
    #[arg(long = "sink", value_name = "URL")]
    sinks: Vec<String>,
    #[command(flatten)]
    consent: Consent,
}

/// Remove what is older than a retention period, so that the ledger still verifies
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger prune --before 180d                 show what would be removed
  decision-ledger prune --before 2026-07-01 --yes")]
pub struct Prune {
    /// A date or time, in UTC unless it has an offset, or an age such as 180d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    before: Timestamp,
    #[command(flatten)]
    consent: Consent,
}

#[derive(Args)]
struct Consent {
    /// Do it. This cannot be undone
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    keys: Keys,
}

impl Erase {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let subject = self.user.map(Subject::User).or(self.session.map(Subject::Session));
        let subject = subject.or(self.value.map(Subject::Value)).context("say whom to erase")?;
        let given = self.sinks.iter().map(|sink| Location::parse(sink)?.into_sink()).collect::<Result<_, _>>()?;
        let eraser = |local| Eraser { subject: &subject, consent: &self.consent, local };
        let (plan, copies) = match Location::parse(&shared.location())? {
            Location::Directory(directory) => {
                let eraser = eraser(vec![directory.clone()]);
                let plan = eraser.in_directory(&directory)?;
                let had_upkeep = || Snapshot::open(&directory).map(|now| now.streams.iter().any(|s| s.is_upkeep()));
                let copies = eraser.in_sinks(given, None, !plan.is_empty() || had_upkeep()?)?;
                (plan, copies)
            }
            Location::Sink(sink) => {
                ensure!(
                    sink.can_be_changed(),
                    "the entries in {sink} cannot be changed; its retention period ends them"
                );
                let eraser = eraser(spools_of(&sink));
                let mut copies = eraser.in_spools();
                let plan = eraser.in_sink(&sink)?;
                copies.extend(eraser.in_sinks(given, Some(&sink), true)?);
                (plan, copies)
            }
        };
        report(&plan, &copies, self.consent.yes, out)
    }
}

impl Prune {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let trust = self.consent.keys.trust()?;
        let Location::Sink(sink) = Location::parse(&shared.location())? else {
            let snapshot = shared.snapshot()?;
            let plan = plan_prune(&snapshot, &trust, self.before)?;
            if is_needed_by_a_sink(&plan, &snapshot, out)? {
                return Ok(Answer::No);
            }
            self.consent.key_for(&plan, &snapshot)?.map(|key| plan.carry_out(&key)).transpose()?;
            return report(&plan, &[], self.consent.yes, out);
        };
        ensure!(
            !sink.is_file(),
            "a file is not pruned in place; run `decision-ledger pull '{sink}' --into DIRECTORY`, and prune that"
        );
        ensure!(sink.can_be_changed(), "the entries in {sink} cannot be deleted; its retention period ends them");
        let mut copy = Copy::before(&sink, self.before)?;
        let plan = plan_prune(&copy.snapshot, &trust, self.before)?;
        self.consent.key_for(&plan, &copy.snapshot)?.map(|key| copy.carry_out(&plan, &key)).transpose()?;
        report(&plan, &[], self.consent.yes, out)
    }
}

/// Says so, if a sink still lacks something that the plan would take away.
fn is_needed_by_a_sink(plan: &Plan, snapshot: &Snapshot, out: &mut Output) -> Result<bool> {
    let mut behind = Registered::all(&snapshot.directory)?;
    behind.retain(|sink| sink.streams_lost_by(plan, snapshot) > 0);
    let names: Vec<_> = behind.iter().map(|sink| &sink.name).collect();
    if out.json && !names.is_empty() {
        out.json_line(&json!({"done": false, "undelivered_to": names}))?;
    }
    for name in names.iter().map(|name| for_terminal(name)).filter(|_| !out.json).collect::<Vec<_>>() {
        writeln!(out, "nothing was changed, because {name} lacks some of these entries")?;
        writeln!(out, "help: run `decision-ledger ship --to '{name}'`, or `ship --forget` if that sink is gone")?;
    }
    Ok(!names.is_empty())
}

impl Consent {
    /// The key that signs for the plan, or `None` if the plan is not to be carried out.
    fn key_for(&self, plan: &Plan, snapshot: &Snapshot) -> Result<Option<SigningKey>> {
        (self.yes && !plan.is_empty()).then(|| signing_key(snapshot, &self.keys.trust()?)).transpose()
    }
}

fn report(plan: &Plan, copies: &[CopyReport], done: bool, out: &mut Output) -> Result<Answer> {
    if out.json { print_json(plan, copies, done, out) } else { print_plan(plan, copies, done, out) }?;
    let is_complete =
        plan.beyond_reach == 0 && plan.skipped.is_empty() && copies.iter().all(|copy| copy.remains.is_none());
    Ok(if is_complete { Answer::Yes } else { Answer::No })
}

/// An erasure signed by a stranger would read as tampering to everyone who trusts the ledger's own keys.
fn signing_key(snapshot: &Snapshot, trust: &Trust) -> Result<SigningKey> {
    let variable = keys::KEY_VARIABLE;
    let key = keys::existing()?.with_context(|| format!("there is no key here to sign this; set ${variable}"))?;
    let mut checkpoints = snapshot.streams.iter().flat_map(|stream| stream.checkpoint.iter().flatten());
    ensure!(
        checkpoints.any(|checkpoint| checkpoint.is_signed_by(&trust.keys) == Some(true)),
        "this ledger was signed by other keys than the one here; set ${variable} to a key that its verifiers trust, \
         or give the writers' public keys with --key to sign with this one"
    );
    Ok(key)
}

fn total(entries: &BTreeMap<String, Runs>) -> u64 {
    entries.values().map(Runs::count).sum()
}

fn print_json(plan: &Plan, copies: &[CopyReport], done: bool, out: &mut Output) -> Result<()> {
    Ok(out.json_line(&json!({
        "done": done,
        "erased": total(&plan.blank),
        "finished": total(&plan.unfinished),
        "removed": plan.removed_entries,
        "sessions": plan.sessions,
        "other_mentions": plan.other_mentions,
        "beyond_reach": plan.beyond_reach,
        "skipped_streams": plan.skipped,
        "copies": copies,
    }))?)
}

fn print_plan(plan: &Plan, copies: &[CopyReport], done: bool, out: &mut Output) -> Result<()> {
    let entries = |count| counted(count, "entry", "entries");
    let (erase, finish, remove) =
        if done { ("erased", "finished", "removed") } else { ("would erase", "would finish", "would remove") };
    if !plan.remove.is_empty() {
        let segments = counted(plan.remove.len() as u64, "segment", "segments");
        writeln!(out, "{remove} {} in {segments}", entries(plan.removed_entries))?;
    }
    if !plan.blank.is_empty() {
        let streams = counted(plan.blank.len() as u64, "stream", "streams");
        writeln!(out, "{erase} the content of {} in {streams}", entries(total(&plan.blank)))?;
    }
    if !done {
        plan.sessions.iter().try_for_each(|session| writeln!(out, "  session {}", for_terminal(session)))?;
    }
    if !plan.unfinished.is_empty() {
        writeln!(out, "{finish} an interrupted erasure of {}", entries(total(&plan.unfinished)))?;
    }
    if plan.other_mentions > 0 {
        writeln!(
            out,
            "that text is also in the content of {} more; --value erases those",
            entries(plan.other_mentions)
        )?;
    }
    if plan.beyond_reach > 0 {
        let lines = counted(plan.beyond_reach, "line", "lines");
        writeln!(out, "that text stays in {lines}: it is in a rule's name, which is signed, or the line is damaged")?;
    }
    for stream in &plan.skipped {
        writeln!(out, "stream {} is left alone, because it does not verify", for_terminal(stream))?;
    }
    copies.iter().try_for_each(|copy| copy.print(done, out))?;
    match (plan.is_empty() && copies.iter().all(|copy| copy.erased == 0), done) {
        (true, _) if copies.iter().any(|copy| copy.remains.is_some()) => {}
        (true, _) => writeln!(out, "nothing to do")?,
        (false, false) => writeln!(out, "nothing was changed; add --yes to do it")?,
        (false, true) => {}
    }
    Ok(())
}
