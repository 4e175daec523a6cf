//! Erasing in the other places that hold a ledger's entries: its sinks, and this host's spools.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use decision_ledger::{
    Snapshot,
    format::for_terminal,
    keys,
    upkeep::{Plan, Subject, plan_erasure},
};
use decision_ledger_sinks::{Copy, Destination, Registered, Shipper};
use serde::Serialize;

use super::{Consent, total};
use crate::output::{Output, counted};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Serialize)]
pub(super) struct CopyReport {
    name: String,
    /// Entries whose content was erased there, or would be.
    pub(super) erased: u64,
    /// Why content may remain there.
    pub(super) remains: Option<String>,
}

impl CopyReport {
    fn of(name: String, plan: Result<Plan>) -> Self {
        let erased = plan.as_ref().map_or(0, |plan| total(&plan.blank) + total(&plan.unfinished));
        let remains = match plan {
            Ok(plan) if plan.beyond_reach == 0 => None,
            Ok(plan) => {
                Some(format!("the text is in {} that cannot be erased", counted(plan.beyond_reach, "line", "lines")))
            }
            Err(error) => Some(format!("{error:#}").trim_start_matches(&format!("{name}: ")).into()),
        };
        Self { name, erased, remains }
    }

    fn unreached(name: String, why: String) -> Self {
        Self { name, erased: 0, remains: Some(why) }
    }

    pub(super) fn print(&self, done: bool, out: &mut Output) -> std::io::Result<()> {
        let (name, erase) = (for_terminal(&self.name), if done { "erased" } else { "would erase" });
        match (self.erased, &self.remains) {
            (0, None) => return writeln!(out, "{name}: nothing to erase"),
            (0, Some(_)) => {}
            (count, _) => writeln!(out, "{name}: {erase} the content of {}", counted(count, "entry", "entries"))?,
        }
        self.remains.iter().try_for_each(|why| writeln!(out, "{name}: a copy may remain: {}", for_terminal(why)))
    }
}

pub(super) struct Eraser<'a> {
    pub(super) subject: &'a Subject,
    pub(super) consent: &'a Consent,
    /// The directories on this host whose entries went to the sinks.
    pub(super) local: Vec<PathBuf>,
}

impl Eraser<'_> {
    pub(super) fn in_directory(&self, directory: &Path) -> Result<Plan> {
        let (snapshot, trust) = (Snapshot::open(directory)?, self.consent.keys.trust()?);
        let plan = plan_erasure(&snapshot, &trust, self.subject.clone())?;
        self.consent.key_for(&plan, &snapshot)?.map(|key| plan.carry_out(&key)).transpose()?;
        Ok(plan)
    }

    pub(super) fn in_spools(&self) -> Vec<CopyReport> {
        let report =
            |spool: &PathBuf| CopyReport::of(format!("the spool {}", spool.display()), self.in_directory(spool));
        self.local.iter().map(report).filter(|report| report.erased > 0 || report.remains.is_some()).collect()
    }

    /// The local directories must be done first, or their followers could send what was just erased here.
    pub(super) fn in_sink(&self, sink: &Destination) -> Result<Plan> {
        let can_erase = self.consent.yes && sink.can_be_changed();
        for ledger in self.local.iter().filter(|_| can_erase) {
            // This delivers the permits, and outwaits a batch that was read before the erasure.
            if Registered::all(ledger)?.iter().any(|listed| listed.id == sink.id()) {
                Shipper::new(ledger, sink.clone(), keys::existing()?)?.drain(PATIENCE)?;
            }
        }
        let mut copy = Copy::about(sink, self.subject)?;
        let plan = plan_erasure(&copy.snapshot, &self.consent.keys.trust()?, self.subject.clone())?;
        if can_erase && let Some(key) = self.consent.key_for(&plan, &copy.snapshot)? {
            copy.carry_out(&plan, &key)?;
        }
        Ok(plan)
    }

    /// Erases in each sink that is `given` or that a local directory lists, but for the one that is `done`.
    /// Unless `may_have_been_sent`, a sink that cannot be read is known not to have had the subject from here.
    pub(super) fn in_sinks(
        &self,
        given: Vec<Destination>,
        done: Option<&Destination>,
        may_have_been_sent: bool,
    ) -> Result<Vec<CopyReport>> {
        let mut sinks = BTreeMap::new();
        for ledger in &self.local {
            let listed = Registered::all(ledger)?.into_iter().filter(|listed| listed.with_content);
            sinks.extend(listed.map(|listed| (listed.id.clone(), (listed.destination(), listed.name, false))));
        }
        sinks.extend(given.into_iter().map(|sink| (sink.id(), (Some(sink.clone()), sink.to_string(), true))));
        sinks.retain(|id, _| done.is_none_or(|done| done.id() != *id));

        let report = |(sink, name, is_given): (Option<Destination>, String, bool)| {
            let forget = format!("once it is dealt with, run `decision-ledger ship --forget '{name}'`");
            let Some(sink) = sink.filter(Destination::can_be_read) else {
                let why = format!("it cannot be reached from here; {forget}");
                return (may_have_been_sent || is_given).then(|| CopyReport::unreached(name, why));
            };
            let plan = self.in_sink(&sink);
            let lacks_login = plan.is_err() && !is_given;
            let mut report = CopyReport::of(name, plan);
            if lacks_login {
                report.remains = report.remains.map(|why| format!("{why}; to log in, give its URL with --sink"));
            } else if report.erased > 0 && !sink.can_be_changed() {
                let entries = counted(report.erased, "entry", "entries");
                report =
                    CopyReport::unreached(report.name, format!("it keeps {entries} until its retention period ends"));
            }
            Some(report)
        };
        Ok(sinks.into_values().filter_map(report).collect())
    }
}
