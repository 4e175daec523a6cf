//! Says what an erasure or a prune did, or would do, and what it left.

use std::io::Write;

use anyhow::Result;
use decision_ledger::{
    format::for_terminal,
    upkeep::{Plan, Subject},
};
use serde_json::json;

use super::{
    copy_report::CopyReport,
    counts::{entries, print_spellings, total},
    held::Held,
};
use crate::{
    Answer,
    output::{Output, counted},
};

pub(super) struct Outcome<'a> {
    pub(super) plan: &'a Plan,
    pub(super) copies: &'a [CopyReport],
    /// `None` for a prune.
    pub(super) subject: Option<&'a Subject>,
    /// The approvals whose claims a prune clears.
    pub(super) old_claims: u64,
    pub(super) done: bool,
}

impl Outcome<'_> {
    pub(super) fn report(&self, out: &mut Output) -> Result<Answer> {
        if out.json { self.print_json(out) } else { self.print(out) }?;
        Ok(if self.leaves_something() { Answer::No } else { Answer::Yes })
    }

    fn leaves_something(&self) -> bool {
        let Self { plan, copies, .. } = self;
        let in_copy = copies.iter().any(|copy| copy.remains.is_some() || !copy.held.is_empty());
        plan.beyond_reach > 0 || !plan.skipped.is_empty() || plan.held().next().is_some() || in_copy
    }

    fn print_json(&self, out: &mut Output) -> Result<()> {
        let plan = self.plan;
        Ok(out.json_line(&json!({
            "done": self.done,
            "erased": total(&plan.blank),
            "finished": total(&plan.unfinished),
            "removed": plan.removed_entries,
            "claims_removed": self.old_claims,
            "sessions": plan.sessions,
            "matched": plan.spellings,
            "held": Held::all(plan),
            "other_mentions": plan.other_mentions,
            "beyond_reach": plan.beyond_reach,
            "skipped_streams": plan.skipped,
            "untrusted_keys": plan.untrusted_keys,
            "copies": self.copies,
        }))?)
    }

    fn print(&self, out: &mut Output) -> Result<()> {
        self.print_changes(out)?;
        self.print_what_stays(out)?;
        self.copies.iter().try_for_each(|copy| copy.print(self.done, out))?;
        let changes_nothing =
            self.plan.is_empty() && self.old_claims == 0 && self.copies.iter().all(|copy| copy.erased == 0);
        match (changes_nothing, self.done) {
            (true, _) if self.leaves_something() => {}
            (true, _) => writeln!(out, "nothing to do")?,
            (false, false) => writeln!(out, "nothing was changed; add --yes to do it")?,
            (false, true) => {}
        }
        Ok(())
    }

    fn print_changes(&self, out: &mut Output) -> Result<()> {
        let plan = self.plan;
        let (erase, remove) = if self.done { ("erased", "removed") } else { ("would erase", "would remove") };
        if !plan.remove.is_empty() {
            let segments = counted(plan.remove.len() as u64, "segment", "segments");
            writeln!(out, "{remove} {} in {segments}", entries(plan.removed_entries))?;
        }
        if self.old_claims > 0 {
            writeln!(out, "{remove} the claims of {}", counted(self.old_claims, "approval", "approvals"))?;
        }
        if !plan.blank.is_empty() {
            let streams = counted(plan.blank.len() as u64, "stream", "streams");
            writeln!(out, "{erase} the content of {} in {streams}", entries(total(&plan.blank)))?;
        }
        if !self.done {
            print_spellings(&plan.spellings, out)?;
            plan.sessions.iter().try_for_each(|session| writeln!(out, "  session {}", for_terminal(session)))?;
        }
        if !plan.unfinished.is_empty() {
            writeln!(
                out,
                "{erase} the content of {} that a signed erasure already covered",
                entries(total(&plan.unfinished))
            )?;
        }
        Ok(())
    }

    fn print_what_stays(&self, out: &mut Output) -> Result<()> {
        let plan = self.plan;
        for held in Held::all(plan) {
            writeln!(out, "{}", held.describe())?;
        }
        let others = entries(plan.other_mentions);
        match self.subject.filter(|_| plan.other_mentions > 0) {
            Some(Subject::Value(_)) => {
                writeln!(
                    out,
                    "that text is also inside a longer word or address in {others}; `find --value` shows those"
                )?;
            }
            Some(_) => writeln!(out, "that text is also in the content of {others} more; --value erases those")?,
            None => {}
        }
        if plan.beyond_reach > 0 {
            let lines = counted(plan.beyond_reach, "line", "lines");
            writeln!(
                out,
                "that text stays in {lines}: it is in a rule's name, which is signed, or the line is damaged"
            )?;
        }
        for stream in &plan.skipped {
            writeln!(out, "stream {} is left alone, because it does not verify", for_terminal(stream))?;
        }
        for key in &plan.untrusted_keys {
            writeln!(out, "help: if you know that this key was yours, add --key {}", for_terminal(key))?;
        }
        Ok(())
    }
}
