use std::io::Write;

use anyhow::{Result, ensure};
use clap::Args;
use decision_ledger::{
    Snapshot,
    claims::ClaimStore,
    format::{Timestamp, for_terminal},
    upkeep::{Plan, plan_prune_under},
};
use decision_ledger_audit::describe::moment;
use decision_ledger_sinks::{Copy, Destination, Lack, Location, Registered, claims_at};
use serde_json::json;

use super::{
    consent::Consent,
    listed::{Logins, binding_holds, sinks_of},
    outcome::Outcome,
};
use crate::{
    Answer,
    arguments::{Shared, parse_time},
    output::Output,
};

/// Remove what is older than a retention period, so that the ledger still verifies
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger prune --before 180d                 show what would be removed
  decision-ledger prune --before 2026-07-01 --reason 'retention policy 4' --yes")]
pub struct Prune {
    /// A date or time, in UTC unless it has an offset, or an age such as 180d
    #[arg(long, value_name = "TIME", value_parser = parse_limit)]
    before: Timestamp,
    /// Where enforced approvals are claimed, if the writers were given another place than this ledger
    #[arg(long, value_name = "PATH|URL")]
    claims: Option<String>,
    #[command(flatten)]
    logins: Logins,
    #[command(flatten)]
    consent: Consent,
}

/// Elsewhere `6m` is six minutes. Whoever prunes may well mean months, and could not undo the difference.
fn parse_limit(text: &str) -> Result<Timestamp, String> {
    match text.trim().strip_suffix(['m', 'M']).map(str::trim).filter(|count| count.parse::<u32>().is_ok()) {
        Some(count) => Err(format!("write {count}mo for months, or {count}min for minutes")),
        None => parse_time(text),
    }
}

impl Prune {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let (given, trust) = (self.logins.parse(&shared.location())?, self.consent.keys.trust()?);
        let claims = self.claims_of(shared)?;
        // They are counted first, so that a missing right shows before anything is changed.
        let mut old_claims = prune_claims(&claims, self.before, false)?;
        let plan = match Location::parse(&shared.location())? {
            Location::Directory(directory) => {
                let snapshot = Snapshot::open(&directory)?;
                let local = [directory];
                let holds = binding_holds(&local, &sinks_of(&local, &given)?, &trust)?;
                let mut plan = plan_prune_under(&snapshot, &trust, self.before, &holds)?;
                if is_needed_by_a_sink(&plan, &snapshot, &given, out)? {
                    return Ok(Answer::No);
                }
                if let Some(key) = self.consent.approve(&mut plan, &snapshot)? {
                    plan.carry_out(&key)?;
                    decision_ledger_audit::index::forget(&snapshot.directory);
                }
                plan
            }
            Location::Sink(sink) => {
                ensure!(
                    !sink.is_file(),
                    "a file is not pruned in place; run `decision-ledger pull '{sink}' --into DIRECTORY`, and prune that"
                );
                ensure!(
                    sink.can_be_changed(),
                    "the entries in {sink} cannot be deleted; its retention period ends them"
                );
                let mut copy = Copy::before(&sink, self.before)?;
                let copies: Vec<_> = given.into_iter().chain([sink]).collect();
                let holds = binding_holds(&[], &sinks_of(&[], &copies)?, &trust)?;
                let mut plan = plan_prune_under(&copy.snapshot, &trust, self.before, &holds)?;
                if let Some(key) = self.consent.approve(&mut plan, &copy.snapshot)? {
                    copy.carry_out(&plan, &key)?;
                }
                plan
            }
        };
        if self.consent.yes && old_claims > 0 {
            old_claims = prune_claims(&claims, self.before, true)?;
        }
        if !out.json && !self.consent.yes {
            writeln!(out, "looking at entries from before {}", moment(self.before))?;
        }
        Outcome { plan: &plan, copies: &[], subject: None, old_claims, done: self.consent.yes }.report(out)
    }

    fn claims_of(&self, shared: &Shared) -> Result<Option<Box<dyn ClaimStore>>> {
        let location = Location::parse(self.claims.as_ref().unwrap_or(&shared.location()))?;
        if let (Some(_), Location::Directory(directory)) = (&self.claims, &location) {
            ensure!(directory.is_dir(), "--claims: there is no directory {}", directory.display());
        }
        let claims = claims_at(&location)?;
        ensure!(claims.is_some() || self.claims.is_none(), "--claims takes a directory or a PostgreSQL URL");
        Ok(claims.map(|claims| claims.open()))
    }
}

fn prune_claims(claims: &Option<Box<dyn ClaimStore>>, before: Timestamp, removes: bool) -> Result<u64> {
    Ok(claims.as_ref().map_or(Ok(0), |claims| claims.prune(before, removes))?)
}

/// Says so, if a sink lacks something that the plan would take away, or cannot be asked.
fn is_needed_by_a_sink(plan: &Plan, snapshot: &Snapshot, given: &[Destination], out: &mut Output) -> Result<bool> {
    let mut behind = Vec::new();
    let mut altered = Vec::new();
    let mut unasked = Vec::new();
    for listed in Registered::all(&snapshot.directory)? {
        match listed.lack_of(plan, snapshot, given.iter().find(|given| listed.is(given))) {
            Ok(None) => {}
            Ok(Some(Lack::Absent)) => behind.push(listed.name),
            Ok(Some(Lack::Altered { stream, seq })) => {
                altered.push(format!("entry {seq} of stream {stream} is altered in {}", listed.name))
            }
            Err(error) => unasked.push(error.to_string()),
        }
    }
    if behind.is_empty() && altered.is_empty() && unasked.is_empty() {
        return Ok(false);
    }
    if out.json {
        out.json_line(&json!({"done": false, "undelivered_to": behind, "altered": altered, "not_asked": unasked}))?;
        return Ok(true);
    }
    for name in behind.iter().map(|name| for_terminal(name)) {
        writeln!(out, "nothing was changed, because {name} lacks some of these entries")?;
        let deliver = match name.starts_with("callback:") {
            true => "start a writer with that function".into(),
            false => format!("run `decision-ledger ship --to '{name}'`"),
        };
        writeln!(out, "help: {deliver}, or run `ship --forget` if that sink is gone")?;
    }
    for what in altered.iter().map(|what| for_terminal(what)) {
        writeln!(out, "nothing was changed, because {what}")?;
        writeln!(
            out,
            "help: `pull` and `verify` list all such rows. Once they are deleted there, `ship` replaces them"
        )?;
    }
    for why in unasked.iter().map(|why| for_terminal(why)) {
        writeln!(out, "nothing was changed, because a sink could not be asked whether it has these entries: {why}")?;
        writeln!(out, "help: give --sink a URL for it that may read, or run `ship --forget` if that sink is gone")?;
    }
    Ok(true)
}
