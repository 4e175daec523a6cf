//! A call of a run with several ledgers starts only if each of them lets it.

use decision_ledger::{claims::Prevention, format::Decision};
use decision_ledger_calls::tracker::Report;

use super::writer::Writer;

/// Claims the call's approval in each ledger that enforces it. If one refuses, the reports become that refusal, in all.
pub fn admit(writer: &Writer, reports: &mut Vec<(usize, Report)>) -> Result<(), Prevention> {
    let claim = |(ledger, report): &mut (usize, Report)| {
        writer.recorder(*ledger).claim(&mut report.entry, &mut report.observed)
    };
    let Err(prevention) = reports.iter_mut().try_for_each(claim) else { return Ok(()) };
    give_back(writer, reports);
    reports.retain(|(_, report)| report.entry.decision == Some(Decision::ToolCall));
    for (_, report) in reports {
        *report = Report {
            entry: prevention.refusal(std::mem::take(&mut report.entry)),
            observed: std::mem::take(&mut report.observed),
        };
        report.observed.after_the_fact = true;
    }
    Err(prevention)
}

/// For reports that will not be stored as calls.
pub fn give_back(writer: &Writer, reports: &[(usize, Report)]) {
    for (ledger, report) in reports.iter().filter(|(_, report)| report.observed.is_admitted) {
        writer.recorder(*ledger).give_back(report.entry.attempt_id.as_deref().unwrap_or_default());
    }
}
