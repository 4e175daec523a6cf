use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args};
use decision_ledger::{Snapshot, upkeep::Subject};
use decision_ledger_sinks::{Location, spools_of};

use super::{
    consent::Consent,
    copies::Eraser,
    listed::{Logins, binding_holds, sinks_of},
    outcome::Outcome,
};
use crate::{Answer, arguments::Shared, output::Output};

/// Forget a person: blank the content of their entries, so that the ledger still verifies
#[derive(Args)]
#[command(group(ArgGroup::new("subject").required(true).multiple(true)), after_help = "Examples:
  decision-ledger erase --user alice                  show what would be erased
  decision-ledger erase --value ada@example.com --reason 'request 118' --yes")]
pub struct Erase {
    /// Entries whose caller, principal or approver has this id. With --session, whose session it is
    #[arg(long, group = "subject", value_name = "ID")]
    user: Option<String>,
    /// The entries of this session
    #[arg(long, group = "subject", value_name = "ID")]
    session: Option<String>,
    /// With --session, the app whose session it is
    #[arg(long, value_name = "NAME", requires = "session")]
    app: Option<String>,
    /// Entries that hold this text anywhere in their content, as whole words or a whole address, in any case
    #[arg(long, group = "subject", value_name = "TEXT", conflicts_with_all = ["user", "session"])]
    value: Option<String>,
    #[command(flatten)]
    logins: Logins,
    #[command(flatten)]
    consent: Consent,
}

impl Erase {
    pub fn run(mut self, shared: &Shared, out: &mut Output) -> Result<Answer> {
        let subject = match (self.session, self.user, self.app) {
            (Some(id), None, None) => Some(Subject::Session(id)),
            (Some(id), user, app) => Some(Subject::SessionOf { id, user, app }),
            (None, user, _) => user.map(Subject::User),
        };
        let subject = subject.or(self.value.map(Subject::Value)).context("say whom to erase")?;
        self.consent.reason = self.consent.reason.map(|reason| reason.without(&subject)).transpose()?;
        let (mut given, trust) = (self.logins.parse(&shared.location())?, self.consent.keys.trust()?);
        let location = Location::parse(&shared.location())?;
        let local = match &location {
            Location::Directory(directory) => vec![directory.clone()],
            Location::Sink(sink) => {
                ensure!(
                    sink.can_be_changed(),
                    "the entries in {sink} cannot be changed; its retention period ends them"
                );
                given.insert(0, sink.clone());
                spools_of(sink)
            }
        };
        let sinks = sinks_of(&local, &given)?;
        // A hold in any copy keeps its entries in all of them.
        let holds = binding_holds(&local, &sinks, &trust)?;
        let mut eraser = Eraser { subject: &subject, consent: &self.consent, holds, local };
        let (plan, copies) = match &location {
            Location::Directory(directory) => {
                let plan = eraser.in_directory(directory)?;
                let had_upkeep = Snapshot::open(directory)?.streams.iter().any(|stream| stream.is_upkeep());
                let copies = eraser.in_sinks(&sinks, !plan.is_empty() || had_upkeep);
                (plan, copies)
            }
            Location::Sink(sink) => {
                let mut copies = eraser.in_spools(sink)?;
                let plan = eraser.in_sink(sink)?;
                copies.extend(eraser.in_sinks(&sinks[1..], true));
                (plan, copies)
            }
        };
        Outcome { plan: &plan, copies: &copies, subject: Some(&subject), old_claims: 0, done: self.consent.yes }
            .report(out)
    }
}
