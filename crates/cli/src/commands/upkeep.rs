use std::{collections::BTreeMap, io::Write};

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use decision_ledger::{
    Snapshot, Trust,
    format::{SigningKey, Timestamp, for_terminal},
    keys,
    upkeep::{Plan, Runs, Subject, plan_erasure, plan_prune},
};
use serde_json::json;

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
        self.consent.apply(shared, out, |snapshot, trust| plan_erasure(snapshot, trust, subject))
    }
}

impl Prune {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        self.consent.apply(shared, out, |snapshot, trust| plan_prune(snapshot, trust, self.before))
    }
}

impl Consent {
    fn apply(
        &self,
        shared: &Shared,
        out: &mut Output,
        plan: impl FnOnce(&Snapshot, &Trust) -> decision_ledger::Result<Plan>,
    ) -> Result<Answer> {
        let (snapshot, trust) = (shared.snapshot()?, self.keys.trust()?);
        let plan = plan(&snapshot, &trust)?;
        if self.yes && !plan.is_empty() {
            plan.carry_out(&signing_key(&snapshot, &trust)?)?;
        }
        if out.json { print_json(&plan, self.yes, out) } else { print_plan(&plan, self.yes, out) }?;
        Ok(if plan.beyond_reach == 0 && plan.skipped.is_empty() { Answer::Yes } else { Answer::No })
    }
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

fn print_json(plan: &Plan, done: bool, out: &mut Output) -> Result<()> {
    Ok(out.json_line(&json!({
        "done": done,
        "erased": total(&plan.blank),
        "finished": total(&plan.unfinished),
        "removed": plan.removed_entries,
        "sessions": plan.sessions,
        "other_mentions": plan.other_mentions,
        "beyond_reach": plan.beyond_reach,
        "skipped_streams": plan.skipped,
    }))?)
}

fn print_plan(plan: &Plan, done: bool, out: &mut Output) -> Result<()> {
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
    match (plan.is_empty(), done) {
        (true, _) => writeln!(out, "nothing to do")?,
        (false, false) => writeln!(out, "nothing was changed; add --yes to do it")?,
        (false, true) => {}
    }
    Ok(())
}
