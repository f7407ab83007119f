//! The console's sections on the server's own metrics and its hardware.

use super::table::ConsoleTable;
use crate::analysis::{HardwareUse, Level, ServerUse};
use crate::record::{Break, Sign};
use crate::results::{AnalysedRun, BYTES_IN_A_MIB};

/// Metrics that count fewer tokens than this share of ours are not of the whole run.
const COVERED_SHARE: f64 = 0.9;

/// A figure that the server or device does not give has no row.
fn row(table: &mut ConsoleTable, label: &str, figure: Option<f64>) {
    figure.into_iter().for_each(|figure| table.figure(label, Some(figure)));
}

pub fn sections(table: &mut ConsoleTable, AnalysedRun { summary, setup, .. }: &AnalysedRun) {
    if let Some(server) = &summary.server {
        server_section(table, server, summary.inputs.is_none());
    }
    let startup_s = setup.engine.as_ref().and_then(|engine| engine.startup_s);
    if summary.hardware.is_some() || startup_s.is_some() {
        table.section("Engine and Hardware");
        row(table, "Start-up time (s)", startup_s);
        summary.hardware.iter().for_each(|hardware| hardware_rows(table, hardware));
    }
}

fn server_section(table: &mut ConsoleTable, server: &ServerUse, generates: bool) {
    table.section("The Server's Own Metrics");
    table.row("Samples within the run", server.samples);
    let levels =
        [("Running", server.running), ("Waiting", server.waiting), ("KV cache use, %", server.kv_cache_percent)];
    for (what, Level { mean, max }) in levels.into_iter().filter_map(|(what, level)| Some((what, level?))) {
        table.row(&format!("{what} (mean/max)"), format!("{mean:.1}/{max:.1}"));
    }
    let counts = [
        ("Preemptions", server.preemptions),
        ("Tokens that it generated", server.generated_tokens.filter(|_| generates)),
    ];
    counts.iter().filter_map(|(label, count)| Some((label, (*count)?))).for_each(|(label, n)| table.row(label, n));
    row(table, "Prefix cache hits (%)", server.prefix_cache_hit_percent);
    row(table, "Speculative tokens accepted (%)", server.speculative_acceptance_percent);
    row(table, "Tokens in a speculative step", server.speculative_acceptance_length);
}

fn hardware_rows(table: &mut ConsoleTable, hardware: &HardwareUse) {
    let mebibytes = |bytes: Option<u64>| bytes.map(|bytes| bytes as f64 / BYTES_IN_A_MIB);
    if let Some(accelerators) = &hardware.accelerators {
        table.row("Devices", accelerators);
        row(table, "Peak device memory (MiB)", mebibytes(hardware.peak_memory_bytes));
        let before = hardware.used_devices().map(|facts| facts.memory_before_launch_bytes).sum();
        row(table, "Of it, in use before the launch (MiB)", mebibytes(before));
        row(table, "Device utilisation (%)", hardware.utilisation_percent);
        row(table, "Mean device power (W)", hardware.mean_power_watts);
        let joules = hardware.joules_per_output_token.map(|joules| ("Joules for each output token", joules));
        let joules = joules.or(hardware.joules_per_token.map(|joules| ("Joules for each token", joules)));
        joules.into_iter().for_each(|(label, joules)| table.row(label, format!("{joules:.4}")));
    } else {
        table.row("Processor", hardware.host.cpu.as_ref().unwrap_or(&hardware.host.arch));
    }
    if let Some(processes) = &hardware.processes {
        row(table, "Peak memory of its processes (MiB)", mebibytes(Some(processes.peak_memory_bytes)));
        row(table, "Cores that they used", processes.cores_used);
    }
}

pub fn remarks(AnalysedRun { summary, settings, run, .. }: &AnalysedRun) -> Vec<String> {
    let mut remarks = Vec::new();
    let counted =
        summary.server.as_ref().and_then(|server| server.generated_tokens).filter(|_| !settings.request.fans_out());
    if let Some(counted) = counted.filter(|&counted| (counted as f64) < summary.output.total as f64 * COVERED_SHARE) {
        remarks.push(format!(
            "The server's metrics cover {counted} of the run's {} output tokens; name each engine's with --metrics-url.",
            summary.output.total
        ));
    }
    if run.facts.server.broken_by == Some(Break::Rotation) {
        remarks.push(
            "A router passes /metrics round its workers, so they are left out; name each worker's with --metrics-url."
                .into(),
        );
    } else if summary
        .server
        .as_ref()
        .is_some_and(|server| server.generated_tokens.or(server.prompt_tokens).is_none() || settings.request.fans_out())
    {
        remarks
            .push("The server's token counts could not be set against ours, so other traffic would not show.".into());
    }
    let Some(hardware) = &summary.hardware else { return remarks };
    if let Some(sign) =
        hardware.used_devices().find_map(|facts| facts.used_by_server.filter(|&sign| sign != Sign::Process))
    {
        let which = if sign == Sign::MemoryRose { "whose memory rose" } else { "that were in use" };
        remarks.push(format!("No device listed the server's processes, so the figures are of the devices {which}."));
    } else if hardware.accelerators.is_none() && !hardware.devices.is_empty() {
        remarks.push(format!("The server was not seen to use any of the {} visible devices.", hardware.devices.len()));
    }
    remarks
}
