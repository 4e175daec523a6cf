use std::{
    collections::BTreeSet,
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::Result;
use clap::Args;
use decision_ledger::{
    Snapshot, Summary, Trust, Verification,
    format::{for_terminal, verify::Cause},
    verify_bundle,
};
use decision_ledger_sources::Reading;
use serde_json::json;

use crate::{
    Answer,
    against::Against,
    arguments::{Keys, Shared},
    output::{BAD, Bar, GOOD, NOTICE, Output, counted, print_billed, progress},
};

/// Check that nothing was changed, removed or cut off
#[derive(Args)]
#[command(after_help = "Examples:
  decision-ledger verify
  decision-ledger verify --ledger copy/ --key worker.pub --against checkpoints.txt
  decision-ledger verify --ledger postgresql://auditor@db.example.com/audit --key worker.pub
  decision-ledger verify --bundle incident.bundle --key worker.pub")]
pub struct Verify {
    #[command(flatten)]
    keys: Keys,
    #[command(flatten)]
    against: Against,
    /// Also fail for unsigned entries and incomplete erasures, which an honest crash can leave
    #[arg(long)]
    strict: bool,
    /// Check this file from `export --format bundle`, and no ledger
    #[arg(long, value_name = "FILE", conflicts_with = "against")]
    bundle: Option<PathBuf>,
}

impl Verify {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let trust = self.keys.trust()?;
        if let Some(path) = &self.bundle {
            return check_bundle(path, &trust, out);
        }
        let (source, kept, bar) = (shared.source()?, self.against.read()?, Bar::default());
        source.partial().iter().for_each(|covered| log::warn!("partial: this has only {covered}"));
        if source.is_bundle() && !self.against.is_given() {
            return check_bundle(Path::new(&shared.location()), &trust, out);
        }
        let against = |snapshot: &Snapshot| kept.for_ledger(snapshot);
        let verification =
            source.verify(&Reading { against: Some(&against), progress: &bar, ..Reading::trusting(&trust) });
        print_billed(source.take_billed());
        let verification = verification?;
        let is_clean = verification.problems().all(|problem| problem.cause == Cause::NotUnderstood);
        let passed = verification.passed() && (is_clean || !self.strict);
        if out.json {
            verification.problems().try_for_each(|problem| out.json_line(problem))?;
            let mut summary = json!(Summary { passed, ..verification.summary() });
            if let Some(covered) = source.partial() {
                summary["partial"] = covered.into();
            }
            out.json_line(&summary)?;
        } else {
            print_problems(&verification, out)?;
            print_summary(&verification, passed, out)?;
            if passed {
                print_unwitnessed(&verification, self.against.is_given(), out)?;
            }
        }
        Ok(if passed { Answer::Yes } else { Answer::No })
    }
}

fn check_bundle(path: &Path, trust: &Trust, out: &mut Output) -> Result<Answer> {
    let bar = progress("verifying", fs::metadata(path).map_or(0, |file| file.len()));
    let verification = verify_bundle(path, &trust.keys, |bytes| bar.inc(bytes))?;
    drop(bar);
    let Summary { passed, streams, entries, faults, erased: blank, .. } = verification.summary();
    let omitted = verification.total(|stream| stream.signed.saturating_sub(stream.entries));
    if out.json {
        verification.problems().try_for_each(|problem| out.json_line(problem))?;
        out.json_line(&json!({
            "passed": passed,
            "streams": streams,
            "entries": entries,
            "faults": faults,
            "without_content": blank,
            "omitted": omitted,
        }))?;
    } else {
        print_problems(&verification, out)?;
        let (good, bad) = (out.style(GOOD), out.style(BAD));
        let entries = counted(entries, "entry", "entries");
        let mut summary = format!("{entries} from {}", counted(streams, "stream", "streams"));
        summary.extend((blank > 0).then(|| format!(", {blank} with content withheld or erased")));
        match faults {
            0 if passed => {
                writeln!(out, "{good}verified{good:#}: {summary}")?;
                writeln!(out, "completeness not checked: the bundle leaves out {omitted} of those streams' entries")?;
            }
            0 => writeln!(out, "{bad}failed{bad:#}: the bundle is empty, so there is nothing to verify")?,
            _ => writeln!(out, "{bad}failed{bad:#}: {}; {summary}", counted(faults, "fault", "faults"))?,
        }
        print_help(&verification, out)?;
    }
    Ok(if passed { Answer::Yes } else { Answer::No })
}

fn print_problems(verification: &Verification, out: &mut Output) -> Result<()> {
    for stream in &verification.streams {
        for problem in &stream.problems {
            let style = out.style(if problem.cause.is_fault() { BAD } else { NOTICE });
            let is_consistent = problem.cause == Cause::SignerNotTrusted && stream.is_consistent();
            let cause =
                format!("{}{}", if is_consistent { "consistent, " } else { "" }, problem.cause).replace('_', " ");
            let entry = problem.seq.map(|seq| format!(", entry {seq}")).unwrap_or_default();
            let (name, detail) = (for_terminal(&stream.stream), for_terminal(&problem.detail));
            writeln!(out, "{style}{cause}{style:#}: stream {name}{entry}: {detail}")?;
        }
        let listed = stream.problems.iter().filter(|problem| problem.cause.is_fault()).count() as u64;
        if stream.faults > listed {
            writeln!(out, "… and {} more in that stream", stream.faults - listed)?;
        }
    }
    Ok(())
}

fn print_summary(verification: &Verification, passed: bool, out: &mut Output) -> Result<()> {
    let Summary { streams, entries, faults, unsigned, erased, pruned, .. } = verification.summary();
    let mut summary = format!("{} in {}", counted(entries, "entry", "entries"), counted(streams, "stream", "streams"));
    for (count, what) in [(unsigned, "unsigned"), (erased, "erased on purpose"), (pruned, "more pruned on purpose")] {
        summary.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    let (good, bad) = (out.style(GOOD), out.style(BAD));
    match faults {
        0 if passed => writeln!(out, "{good}verified{good:#}: {summary}")?,
        0 if !verification.passed() => {
            writeln!(out, "{bad}failed{bad:#}: the ledger is empty, so there is nothing to verify")?
        }
        0 => writeln!(out, "{bad}failed{bad:#} under --strict: {summary}")?,
        faults => writeln!(out, "{bad}failed{bad:#}: {}; {summary}", counted(faults, "fault", "faults"))?,
    }
    print_help(verification, out)
}

/// Says how many streams no outside checkpoint vouches for, and why.
fn print_unwitnessed(verification: &Verification, has_against: bool, out: &mut Output) -> Result<()> {
    let count = verification.summary().streams_without_outside_checkpoint;
    let why = match count {
        0 => return Ok(()),
        _ if !has_against => "a rollback or a deleted stream shows only with --against",
        1 => "what you gave to --against has no checkpoint of it",
        _ => "what you gave to --against has no checkpoint of them",
    };
    Ok(writeln!(out, "completeness not checked for {}: {why}", counted(count, "stream", "streams"))?)
}

fn print_help(verification: &Verification, out: &mut Output) -> Result<()> {
    let has = |cause| verification.problems().any(|problem| problem.cause == cause);
    let stated: BTreeSet<_> = verification.streams.iter().filter_map(|stream| stream.untrusted_key.as_ref()).collect();
    if !stated.is_empty() {
        writeln!(
            out,
            "help: whoever rewrites a stream can sign it with a new key. Trust a key only if you know it was yours:"
        )?;
        stated.iter().try_for_each(|key| writeln!(out, "  --key {}", for_terminal(key)))?;
    } else if has(Cause::SignerNotTrusted) {
        writeln!(out, "help: if that key is yours, give its public half with --key")?;
    }
    if has(Cause::ErasureIncomplete) {
        writeln!(out, "help: run the erase or the prune again to finish it")?;
    }
    Ok(())
}
