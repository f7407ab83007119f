//! The console's words on what limited a run.

use super::table::ConsoleTable;
use crate::analysis::Diagnosis;

pub fn section(table: &mut ConsoleTable, diagnosis: &Diagnosis) {
    let Some(split) = diagnosis.ttft else { return };
    table.section(if split.from_histograms {
        "Parts of the First Token"
    } else {
        "Parts of the First Token, Estimated"
    });
    table.figure("Waiting (mean ms)", Some(split.waiting_ms));
    table.figure("Prefill (mean ms)", Some(split.prefill_ms));
    split.outside_ms.into_iter().for_each(|ms| table.figure("Outside the engine (mean ms)", Some(ms)));
}

pub fn lines(table: &mut ConsoleTable, diagnosis: &Diagnosis) {
    table.line(format_args!("Limit: {} ({})", diagnosis.limit, diagnosis.evidence));
    diagnosis.advice.iter().for_each(|advice| table.line(format_args!("    Try: {advice}")));
}
