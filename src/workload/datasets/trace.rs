//! Traces of real traffic: times, lengths and shared blocks. Their prompts are random words.

use super::FileFacts;
use super::block_size::{MOONCAKE_BLOCK, fits, likeliest};
use super::context::{Context, Loaded, or_usual};
use super::python_random::pandas_sample;
use super::replay::Trace;
use super::sharing::are_repeated;
use super::timestamps::{Times, Timestamps};
use super::trace_columns::OtherColumns;
use super::trace_rows::{Offsets, TraceRow, TraceRows};
use crate::error::{Result, require};
use crate::record::Column;
use crate::settings::{DatasetName, MOST_TOKENS, TraceSettings};
use crate::workload::Source;
use crate::workload::files::{DataFile, DataRow, Expect, GO_ON, Span, Spans, member, structured, whole_number};
use serde_json::Value;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::Path;

const LONGEST_SPAN_S: f64 = 100.0 * 365.0 * 86_400.0;
const TIME_COLUMNS: [&str; 6] = ["timestamp", "timestamp_ms", "timestamp_s", "arrived_at", "arrival_time", "time"];
const BURSTGPT_INPUT: &str = "Request tokens";
const INPUT_COLUMNS: [&str; 7] = [
    "input_length",
    "ContextTokens",
    BURSTGPT_INPUT,
    "input_tokens",
    "prompt_tokens",
    "input_len",
    "num_prefill_tokens",
];
const OUTPUT_COLUMNS: [&str; 7] = [
    "output_length",
    "GeneratedTokens",
    "Response tokens",
    "output_tokens",
    "completion_tokens",
    "output_len",
    "num_decode_tokens",
];
/// SGLang's client adds a request for a story, and a chat template of about this length.
const TOKENS_AROUND_BLOCKS: u32 = 40;
const BILLION: i128 = 1_000_000_000;

/// What the pass over the file has gathered.
struct Reader<'a> {
    context: &'a Context<'a>,
    /// For the time, the input length, the output length and the blocks.
    names: [Vec<&'a str>; 4],
    others: OtherColumns<'a>,
    rows: TraceRows,
    spans: Spans,
    timestamps: Timestamps,
    first: Option<DataRow>,
}

pub fn load(context: &Context, path: &Path) -> Result<Loaded> {
    let mut reader = Reader::new(context);
    let mut notes = Vec::new();
    let mut file = DataFile::open(path, Expect::Columns(&reader.names.concat()))?;
    let mut facts = FileFacts::of(&file.content.name);
    file.scan(|span, row| {
        facts.rows += 1;
        if let Some(reason) = reader.add(span, row).map_err(|why| file.content.error(span, why))? {
            facts.skip(reason, || file.content.place(span));
        }
        GO_ON
    })?;
    facts.sha256 = file.sha256();
    let Reader { mut rows, spans, timestamps, first, names, others, .. } = reader;
    notes.extend(others.note());
    let Some(first) = first.filter(|_| rows.len() > 0) else { return Err(facts.nothing_usable("")) };

    let settings = &context.settings.trace;
    let block_tokens = block_size(&rows, settings, &file.content.name, &mut notes)?;
    let mut offsets = Offsets::default();
    if context.self_timed {
        let times = timestamps.finish().map_err(|(row, why)| file.content.error(spans.get(row), why))?;
        let column = member(&first.members, &names[0]).map_or("", |(name, _)| name);
        let is_mooncake = fits(lengths_and_ids(&rows), MOONCAKE_BLOCK) && rows.has_blocks();
        let unit = seconds_in_unit(settings, &times, column, is_mooncake, first.get(&[BURSTGPT_INPUT]).is_some());
        let (unit_s, reason) = unit.map_err(|why| file.content.error(spans.get(0), why))?;
        offsets = Offsets::new(times.nanos, unit_s);
        if let Some(row) = offsets.iter().position(|offset| offset.as_secs() > LONGEST_SPAN_S) {
            return Err(file
                .content
                .error(spans.get(row), "this time is over 100 years after the first; check the column and its unit"));
        }
        let span_s = offsets.iter().max().unwrap_or_default().as_secs();
        notes.push(format!("the trace's times are read as {reason}, so it spans {span_s:.1} s"));
    }
    drop(spans);
    let (places, most_arrivals) = pick(context, rows.len(), &offsets, &mut notes);
    if !places.iter().eq(0..rows.len()) {
        rows = rows.select(places.iter());
        offsets = offsets.select(places.iter().filter(|_| context.self_timed));
    }
    facts.rows_used = rows.len() as u64;
    let trace = Trace { shared_blocks: shared_blocks(&rows), rows, offsets, block_tokens };
    Ok(Loaded { source: Source::Trace(Box::new(trace)), most_arrivals, facts, notes })
}

impl<'a> Reader<'a> {
    fn new(context: &'a Context) -> Self {
        let settings = &context.settings.trace;
        let names = [
            or_usual(&settings.timed_trace_label_timestamp, &TIME_COLUMNS),
            or_usual(&settings.timed_trace_label_input_length, &INPUT_COLUMNS),
            or_usual(&settings.timed_trace_label_output_length, &OUTPUT_COLUMNS),
            or_usual(&settings.timed_trace_label_hash_ids, &["hash_ids"]),
        ];
        let timestamps = Timestamps::new(settings.timed_trace_date_format.as_deref());
        let mut used = names.concat();
        // Sampling takes the lengths alone, as vLLM does, and picks its rows by their model.
        let is_sampled = context.settings.dataset_name == DatasetName::Burstgpt && !context.self_timed;
        used.extend(is_sampled.then_some(["Model", "Session ID"]).into_iter().flatten());
        let others = OtherColumns::new(used, &settings.timed_trace_ignore_columns, context.self_timed);
        Self { context, names, others, rows: TraceRows::default(), spans: Spans::default(), timestamps, first: None }
    }

    /// Returns why the row is skipped, if it is.
    fn add(&mut self, span: Span, row: DataRow) -> Result<Option<&'static str>, String> {
        let context = self.context;
        let [time_names, input_names, output_names, block_names] = &self.names;
        let cell = |names: &[&str], what: &str, label: &str| match member(&row.members, names) {
            None => Err(format!(
                "found no {what} among {}; name its column with --timed-trace-label-{label}",
                row.column_names()
            )),
            Some((name, value)) => Ok(Some((name, value)).filter(|_| !value.is_null())),
        };
        self.others.check(&row, row.get(block_names).is_some())?;
        let input = cell(input_names, "prompt length", "input-length")?;
        let given = if context.api.generates() { context.settings.output_len } else { Some(0) };
        let output = match cell(output_names, "reply length", "output-length") {
            Err(why) if given.is_none() => return Err(format!("{why}, or give --output-len")),
            found => found.unwrap_or_default(),
        };
        let time = context.self_timed.then(|| cell(time_names, "time", "timestamp")).transpose()?;
        if self.first.is_none() && context.settings.trace.timed_trace_label_hash_ids.is_some() {
            cell(block_names, "hash ids", "hash-ids")?;
        }
        let (Some(input), true, None | Some(Some(_))) = (input, output.is_some() || given.is_some(), time) else {
            return Ok(Some("with an empty cell"));
        };
        let tokens = |(name, value)| whole_number(value, MOST_TOKENS).map_err(|why| format!("{name:?}: {why}"));
        let blocks = row.get(block_names).map(block_ids).transpose()?.unwrap_or_default();
        let trace = &context.settings.trace;
        let input = match trace.timed_trace_chunk_hash_size.filter(|_| trace.ids_set_lengths) {
            Some(size) => size.saturating_mul(blocks.len() as u32).min(MOST_TOKENS) + TOKENS_AROUND_BLOCKS,
            None => tokens(input)?,
        };
        let output = output.map(tokens).transpose()?;
        let is_sampled = context.settings.dataset_name == DatasetName::Burstgpt && !context.self_timed;
        if is_sampled && row.text("Model").is_some_and(|model| !model.trim().eq_ignore_ascii_case("GPT-4")) {
            return Ok(Some("of models other than GPT-4"));
        } else if output == Some(0) || input == 0 {
            return Ok(Some("with no tokens"));
        }
        let output = given.or(output).unwrap_or_default();
        if context.settings.max_model_len.is_some_and(|limit| input + output > limit) {
            return Ok(Some("over --max-model-len"));
        }
        if let Some((_, time)) = time.flatten() {
            self.timestamps.add(time)?;
        }
        self.rows.push(input, output, blocks);
        self.spans.push(span);
        self.first.get_or_insert(row);
        Ok(None)
    }
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

pub(super) fn block_ids(cell: &Value) -> Result<Vec<u64>, String> {
    let id = |id: &Value| {
        let number = id
            .as_u64()
            .or_else(|| id.as_str()?.parse().ok())
            .or_else(|| whole_number(id, u32::MAX).ok().map(u64::from));
        number.unwrap_or_else(|| hash(id.to_string()))
    };
    Ok(structured(cell).as_array().ok_or("the hash ids must be a list")?.iter().map(id).collect())
}

fn lengths_and_ids(rows: &TraceRows) -> impl Iterator<Item = (u32, usize)> {
    rows.iter().map(|row| (row.input(), row.blocks().len()))
}

/// Whatever it is, prompts keep their lengths.
fn block_size(rows: &TraceRows, settings: &TraceSettings, name: &str, notes: &mut Vec<String>) -> Result<u32> {
    let found = likeliest(|| lengths_and_ids(rows));
    let size = settings.timed_trace_chunk_hash_size.or(found);
    require!(
        size.is_some(),
        "{name}: no usual block size matches its hash ids to its lengths; give --timed-trace-chunk-hash-size"
    );
    let size = size.unwrap_or(MOONCAKE_BLOCK);
    if !fits(lengths_and_ids(rows), size) {
        let better = found.map(|size| format!(", as {size} would")).unwrap_or_default();
        notes.push(format!("blocks of {size} tokens do not match the trace's lengths{better}; prompts keep those, and share other amounts"));
    } else if rows.has_blocks() {
        notes.push(format!("each hash id stands for {size} tokens"));
    }
    Ok(size)
}

/// Also says why.
fn seconds_in_unit(
    settings: &TraceSettings,
    times: &Times,
    column: &str,
    is_mooncake: bool,
    is_burstgpt: bool,
) -> Result<(f64, String), String> {
    /// The year 2001, in nanoseconds since 1970.
    const RECENT: i128 = BILLION * BILLION;
    const SPREADSHEET_DAYS: std::ops::Range<i128> = 36_526 * BILLION..73_050 * BILLION;
    if let Some(multiplier) = settings.timed_trace_sec_multiplier {
        return Ok((multiplier, format!("units of {multiplier} s")));
    }
    let start = times.nanos.iter().min().unwrap_or_default();
    let are_whole = times.nanos.iter().all(|time| time % BILLION == 0);
    let since_1970 = |per_second: i128| (RECENT * per_second..4 * RECENT * per_second).contains(&start);
    let (unit_s, reason) = match column.to_lowercase() {
        _ if times.are_dates => (1.0, "dates"),
        name if name.ends_with("ms") => (1e-3, "milliseconds"),
        name if name.ends_with("_s") || is_burstgpt => (1.0, "seconds"),
        _ if since_1970(1) => (1.0, "seconds since 1970"),
        _ if since_1970(1_000) => (1e-3, "milliseconds since 1970"),
        _ if since_1970(1_000_000) => (1e-6, "microseconds since 1970"),
        _ if since_1970(BILLION) => (1e-9, "nanoseconds since 1970"),
        _ if is_mooncake && are_whole => (1e-3, "milliseconds, as in Mooncake's traces"),
        _ if !are_whole && SPREADSHEET_DAYS.contains(&start) => {
            return Err(
                "the times may be seconds or a spreadsheet's days; give --timed-trace-sec-multiplier 1 or 86400".into(),
            );
        }
        _ => (1.0, "seconds (--timed-trace-sec-multiplier gives another unit)"),
    };
    Ok((unit_s, reason.into()))
}

/// The places of the rows that the run uses, and how many arrivals they can fill, unless they may be repeated.
fn pick(context: &Context, all: usize, offsets: &Offsets, notes: &mut Vec<String>) -> (Column<usize>, Option<u64>) {
    const MOST_SAMPLED: u64 = 1_000_000;
    let settings = context.settings;
    let may_repeat = settings.dataset_name == DatasetName::Burstgpt && !context.self_timed;
    let may_repeat_now = may_repeat && !settings.no_oversample && !context.all_rows;
    let count = context
        .wanted
        .map_or(all, |wanted| wanted.min(if may_repeat_now { MOST_SAMPLED } else { all as u64 }) as usize);
    let most_arrivals = (!may_repeat_now).then_some(count as u64);
    if may_repeat && !settings.disable_shuffle {
        return (pandas_sample(all, count, context.seed()).into_iter().collect(), most_arrivals);
    } else if count < all {
        notes.push(format!(
            "the first {count} of the trace's {all} requests are sent; --num-prompts all sends them all"
        ));
    }
    if offsets.iter().is_sorted() {
        return ((0..count.min(all)).collect(), most_arrivals);
    }
    let mut places = Vec::from_iter(0..all);
    places.sort_by_key(|&place| offsets.get(place));
    (places.into_iter().take(count).collect(), most_arrivals)
}

fn shared_blocks(rows: &TraceRows) -> Column<u32> {
    fn chain(row: TraceRow) -> impl Iterator<Item = u64> {
        row.blocks().scan(0, |before, id| {
            *before = hash((*before, id));
            Some(*before)
        })
    }
    let is_shared = are_repeated(rows.iter().flat_map(chain));
    rows.iter().map(|row| chain(row).take_while(|start| is_shared[start]).count() as u32).collect()
}
