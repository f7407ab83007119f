//! A fitted model, and how it did on its checks.

use crate::analysis::Checked;
use crate::render::html::{Chart, ChartSeries, Mark, Scale};
use crate::render::table::Table;
use crate::results::{FittedEngine, FoundFit};
use crate::sim::{Scheduling, Sizes};
use crate::words::{percent, rounded};
use indicatif::HumanCount;

/// The length of the sequences whose steps are shown.
const SHOWN_TOKENS: f64 = 256.0;

pub fn tables(found: &FoundFit) -> Vec<Table> {
    vec![model(&found.engine), checks(found)]
}

fn model(FittedEngine { model, probed, .. }: &FittedEngine) -> Table {
    let Sizes { sequences, step_tokens, context_tokens, held_tokens, .. } = *probed;
    let limit = |limit: Option<u64>, seen: u64| {
        limit.map_or(format!("{} or more", HumanCount(seen)), |limit| HumanCount(limit).to_string())
    };
    let prompt = (step_tokens as f64).min(context_tokens as f64).min(1024.0);
    let step_ms = |sequences: u64| format!("{} ms", rounded(model.costs.decoding_ms(sequences as f64, SHOWN_TOKENS)));
    let scheduling = match model.scheduling {
        Scheduling::Mixed => "share steps with replies",
        Scheduling::PrefillFirst => "stop the replies",
    };
    let rows = [
        ("Slots".to_owned(), limit(model.slots.map(u64::from), sequences)),
        ("Tokens in a step".into(), limit(model.batch_tokens.map(u64::from), step_tokens)),
        ("KV cache (tokens)".into(), limit(model.kv_cache_tokens, held_tokens)),
        (
            "Prefix cache".into(),
            model.cache_block_tokens.map_or("not seen".into(), |block| format!("in blocks of {block}")),
        ),
        ("Prompts".into(), scheduling.into()),
        ("A step of 1 sequence".into(), step_ms(1)),
        (format!("A step of {sequences} sequences"), step_ms(sequences)),
        (format!("A step of {prompt} prompt tokens"), format!("{} ms", rounded(model.costs.prefill_ms(prompt)))),
        ("Outside the steps".into(), format!("{} ms", rounded(model.request_ms))),
        ("Longest request probed (tokens)".into(), HumanCount(context_tokens).to_string()),
    ];
    let mut table = Table::new("The model", "A limit with \"or more\" was not met by any probe.");
    table.add("Of the engine", false, rows.iter().map(|row| Some(row.0.clone())));
    table.add("Found", true, rows.iter().map(|row| Some(row.1.clone())));
    table
}

fn checks(found: &FoundFit) -> Table {
    let rows = || found.probes.iter().filter_map(|probe| Some((&probe.words, probe.check?)));
    let mut table = Table::new("Checks", "Measured figures, and how far the model is from each.");
    table.add("Load", false, rows().map(|(words, _)| Some(words.clone())));
    let mut add = |heading, of: fn(Checked) -> (f64, f64)| {
        table.add(
            heading,
            true,
            rows()
                .map(|(_, check)| of(check))
                .map(|(figure, error)| Some(format!("{} ({})", rounded(figure), percent(error)))),
        );
    };
    add("Output (tok/s)", |check| (check.measured.output_throughput, check.error().output_throughput));
    add("TPOT (ms)", |check| (check.measured.mean_tpot_ms, check.error().mean_tpot));
    add("TTFT (ms)", |check| (check.measured.mean_ttft_ms, check.error().mean_ttft));
    table
}

pub fn charts(FoundFit { engine, .. }: &FoundFit) -> Vec<Chart> {
    let chart = |title, unit, most: u64, ms: &dyn Fn(f64) -> f64| {
        let sizes = std::iter::successors(Some(1.0), |size| Some(size * 2.0)).take_while(|&size| size < most as f64);
        let line =
            ChartSeries::new("c0", Mark::Line, sizes.chain([most as f64]).map(|size| (size, ms(size))).collect());
        Chart::new(title, (unit, Scale::FromZero), ("ms", Scale::FromZero), vec![line])
    };
    let costs = &engine.model.costs;
    let longest = engine.probed.step_tokens.min(engine.probed.context_tokens);
    let charts = [
        chart("A step that decodes", "sequences", engine.probed.sequences, &|size| {
            costs.decoding_ms(size, SHOWN_TOKENS)
        }),
        chart("A step with one prompt", "tokens", longest, &|size| costs.prefill_ms(size)),
    ];
    charts.into_iter().flatten().collect()
}
