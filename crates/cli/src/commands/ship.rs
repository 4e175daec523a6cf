use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args};
use decision_ledger::{format::for_terminal, keys};
use decision_ledger_sinks::{Destination, Location, Registered, Shipment, Shipper, spools_of};
use serde_json::json;

use crate::{
    Answer,
    arguments::Shared,
    output::{Output, counted},
};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);
const MAX_LISTED_REASONS: usize = 20;

/// Deliver to a sink whatever it lacks: a backlog, what dead writers left, or what it has lost
#[derive(Args)]
#[command(group(ArgGroup::new("action").required(true)), after_help = "Examples:
  decision-ledger ship --to postgresql://ledger@db.example.com/audit
  decision-ledger ship --ledger ledger/ --to bigquery://project/dataset/table --follow")]
pub struct Ship {
    /// A URL, a .jsonl file, or stdout. This host's spools for that sink are delivered too
    #[arg(long, group = "action", value_name = "SINK")]
    to: Option<String>,
    /// Keep delivering as the ledger grows, and through any outage
    #[arg(long, requires = "to")]
    follow: bool,
    /// Give up after this many seconds without progress
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    /// Deliver nothing, and stop listing this sink as a copy of the ledger, for `erase` and `prune`
    #[arg(long, group = "action", value_name = "SINK")]
    forget: Option<String>,
}

impl Ship {
    pub fn run(self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let ledger = Location::parse(&shared.location())?;
        let Some(to) = &self.to else { return forget(&ledger, &self.forget.unwrap_or_default(), out) };
        let destination = Location::parse(to)?.into_sink()?;
        let directory = match ledger {
            Location::Directory(directory) => Some(directory),
            Location::Sink(sink) if sink.id() == destination.id() => None,
            Location::Sink(sink) => {
                bail!("`ship` reads a directory; first run `decision-ledger pull '{sink}' --into DIRECTORY`")
            }
        };
        if let Some(covered) = directory.as_deref().and_then(decision_ledger::partial::coverage) {
            log::warn!("partial: this has only {covered}, and the sink will not say so");
        }
        let mut shippers = BTreeMap::new();
        if self.follow {
            self.follow(&mut shippers, directory.as_deref(), &destination);
        }
        self.drain(&mut shippers, directory.as_deref(), &destination)?;
        if let Some(directory) = directory {
            ensure!(!shippers.is_empty(), "there is no ledger at {}, and no spool for that sink", directory.display());
        }
        let shipments: Vec<_> = shippers.values().map(Shipper::shipment).collect();
        let total = Shipment {
            delivered: shipments.iter().map(|shipment| shipment.delivered).sum(),
            refilled: shipments.iter().map(|shipment| shipment.refilled).sum(),
            lost: shipments.iter().map(|shipment| shipment.lost).sum(),
            unerased: shipments.iter().map(|shipment| shipment.unerased).sum(),
            unchecked: shipments.iter().find_map(|shipment| shipment.unchecked.clone()),
            refused: shipments.iter().map(|shipment| shipment.refused).sum(),
            reasons: shipments.into_iter().flat_map(|shipment| shipment.reasons).take(MAX_LISTED_REASONS).collect(),
        };
        match destination.is_stdout() {
            true => print(&total, &destination, out.json, &mut std::io::stderr())?,
            false => print(&total, &destination, out.json, out)?,
        }
        Ok(if total.refused + total.lost == 0 { Answer::Yes } else { Answer::No })
    }

    fn drain(
        &self,
        shippers: &mut BTreeMap<PathBuf, Shipper>,
        directory: Option<&Path>,
        to: &Destination,
    ) -> Result<()> {
        for ledger in
            directory.filter(|directory| directory.is_dir()).map(Path::to_owned).into_iter().chain(spools_of(to))
        {
            if !shippers.contains_key(&ledger) {
                shippers.insert(ledger.clone(), Shipper::new(&ledger, to.clone(), keys::existing()?)?);
            }
        }
        shippers.values_mut().try_for_each(|shipper| Ok(shipper.drain(Duration::from_secs(self.timeout.into()))?))
    }

    /// It may start before the ledger exists. Ending it at any moment is safe.
    fn follow(&self, shippers: &mut BTreeMap<PathBuf, Shipper>, directory: Option<&Path>, to: &Destination) -> ! {
        let mut failures = 0;
        loop {
            failures = match self.drain(shippers, directory, to) {
                Ok(()) => 0,
                Err(error) => {
                    log::warn!("{error}");
                    failures + 1
                }
            };
            thread::sleep(FOLLOW_INTERVAL * (1 << failures.min(6)));
        }
    }
}

fn print(shipment: &Shipment, to: &Destination, json: bool, out: &mut dyn Write) -> std::io::Result<()> {
    if json {
        return writeln!(out, "{}", json!(shipment));
    }
    writeln!(
        out,
        "delivered {} to {}",
        counted(shipment.delivered, "entry", "entries"),
        for_terminal(&to.to_string())
    )?;
    if shipment.refilled > 0 {
        writeln!(out, "it had taken {} of them before", shipment.refilled)?;
    }
    if shipment.lost > 0 {
        writeln!(
            out,
            "it has lost {} whose content is no longer here either",
            counted(shipment.lost, "entry", "entries")
        )?;
    }
    if shipment.unerased > 0 {
        let entries = counted(shipment.unerased, "entry", "entries");
        writeln!(out, "it has the content of {entries} that a signed erasure covers; run that `erase` with --sink")?;
    }
    if let Some(why) = &shipment.unchecked {
        writeln!(out, "it could not be asked which rows it has: {}", for_terminal(why))?;
    }
    if shipment.refused > 0 {
        writeln!(out, "not delivered, and kept in the ledger: {}", counted(shipment.refused, "entry", "entries"))?;
    }
    shipment.reasons.iter().try_for_each(|reason| writeln!(out, "  {}", for_terminal(reason)))
}

fn forget(ledger: &Location, sink: &str, out: &mut Output) -> Result<Answer> {
    let ledgers = match ledger {
        Location::Directory(directory) => vec![directory.clone()],
        Location::Sink(first) => spools_of(first),
    };
    let id = Location::parse(sink).and_then(Location::into_sink).map(|sink| sink.id()).ok();
    let (mut forgotten, mut others) = (None, Vec::new());
    for ledger in &ledgers {
        for listed in Registered::all(ledger)? {
            if listed.name == sink || Some(&listed.id) == id.as_ref() {
                listed.forget(ledger)?;
                forgotten = Some(listed.name);
            } else {
                others.push(listed.name);
            }
        }
    }
    let Some(name) = forgotten else { bail!("that sink is not listed; the ledger lists [{}]", others.join(", ")) };
    match out.json {
        true => out.json_line(&json!({"forgotten": name}))?,
        false => writeln!(out, "{} is no longer listed; nothing in it was changed", for_terminal(&name))?,
    }
    Ok(Answer::Yes)
}
