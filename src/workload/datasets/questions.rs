//! `spec_bench` and `speed_bench`: questions by category.

use super::context::{Context, Loaded};
use super::cutting::cut;
use super::messages::text_of;
use super::rejection::{Rejection, RowResult};
use super::sampler::{NO_PROMPT, ReplyLength, Rules, Sample, Sampler};
use super::sharegpt::TOO_FEW_TURNS;
use crate::error::Result;
use crate::workload::files::{DataFile, DataRow, Expect, structured};
use std::collections::BTreeSet;
use std::path::Path;

const COLUMNS: [&str; 2] = ["turns", "messages"];

pub fn spec_bench(context: &Context, path: &Path) -> Result<Loaded> {
    let files = &context.settings.files;
    load(context, path, files.spec_bench_category.as_deref(), files.spec_bench_output_len, None)
}

pub fn speed_bench(context: &Context, path: &Path) -> Result<Loaded> {
    let files = &context.settings.files;
    let file =
        if path.is_dir() { path.join(format!("{}.jsonl", files.speed_bench_dataset_subset)) } else { path.into() };
    load(
        context,
        &file,
        files.speed_bench_category.as_deref(),
        files.speed_bench_output_len,
        files.speed_bench_max_input_len,
    )
}

fn load(context: &Context, path: &Path, category: Option<&str>, reply: u32, longest: Option<u32>) -> Result<Loaded> {
    let mut file = DataFile::open(path, Expect::Columns(&COLUMNS))?;
    let mut sampler = Sampler::new(context, path, Rules { templated: true, limits: None });
    let mut categories = BTreeSet::new();
    let spans = sampler.usable_spans(&file, |row| {
        let own = row.text("category").unwrap_or_default().trim();
        if category.is_some_and(|wanted| !wanted.eq_ignore_ascii_case(own)) {
            categories.insert(own.escape_debug().take(60).collect::<String>());
            return Err(Rejection::Skip("of other categories"));
        }
        questions(context, row)
    })?;
    let sample = |text: String| {
        let text = if let Some(longest) = longest { cut(context, text, longest)? } else { text };
        Ok(Sample::of_text(text, ReplyLength::Tokens(reply)))
    };
    sampler.take_spans(&mut file, spans, |row| questions(context, row)?.into_iter().map(sample).collect())?;
    sampler.finish(&match categories.into_iter().take(30).reduce(|all, name| format!("{all}, {name}")) {
        Some(names) => format!("its categories are {names}"),
        None => "each row needs \"turns\" or \"messages\", a list".into(),
    })
}

/// The first, or for a conversation all.
fn questions(context: &Context, row: &DataRow) -> RowResult<Vec<String>> {
    let talk = &context.settings.conversation;
    let turns = structured(row.get(&COLUMNS).ok_or(NO_PROMPT)?);
    let wanted = if talk.multi_turn { talk.turns_from_file() } else { 1..=1 };
    let turns = turns.as_array().map_or(std::slice::from_ref(&*turns), Vec::as_slice).iter();
    let texts = turns
        .filter(|turn| turn["role"] != "assistant")
        .map_while(|turn| text_of(turn).filter(|text| !text.trim().is_empty()));
    match texts.take(*wanted.end() as usize).collect::<Vec<_>>() {
        texts if texts.is_empty() => Err(NO_PROMPT),
        texts if texts.len() < *wanted.start() as usize => Err(TOO_FEW_TURNS),
        texts => Ok(texts),
    }
}
