//! Picks rows from a ShareGPT file as vLLM's Python client does.

use super::Row;
use super::json_rows::JsonRows;
use super::python_random::PythonRandom;
use crate::error::{Result, require};
use crate::settings::DatasetSettings;
use crate::tokenizer::{Tokenizer, estimate};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::sync::Arc;

const SHORTEST: u32 = 4;
const LONGEST_PROMPT: u32 = 1024;
const LONGEST_TOTAL: u32 = 2048;

/// What was found in a dataset's file.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct FileFacts {
    pub sha256: String,
    pub rows: u64,
    pub rows_without_two_turns: u64,
    /// Of the rows that were looked at until there were enough.
    pub rows_outside_length_limits: u64,
    pub rows_used: u64,
}

#[derive(Deserialize)]
struct Conversation<T> {
    #[serde(alias = "messages", alias = "conversation", alias = "Conversations")]
    conversations: Option<Vec<T>>,
    image: Option<IgnoredAny>,
    video: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Turn {
    #[serde(alias = "content", alias = "Value")]
    value: Option<String>,
}

/// Up to `wanted` rows, and never none.
pub fn sample_sharegpt(
    file: &JsonRows,
    settings: &DatasetSettings,
    wanted: Option<u64>,
    tokenizer: Option<&dyn Tokenizer>,
) -> Result<(Vec<Row>, FileFacts)> {
    let (mut facts, mut spans) = (FileFacts::default(), Vec::new());
    facts.sha256 = file.scan(|span, row: Conversation<IgnoredAny>| {
        facts.rows += 1;
        if row.conversations.is_some_and(|turns| turns.len() >= 2) {
            spans.push(span);
        }
    })?;
    facts.rows_without_two_turns = facts.rows - spans.len() as u64;
    require!(
        !spans.is_empty(),
        "{} is not ShareGPT data: none of its {} rows has \"conversations\" with two turns",
        file.path.display(),
        facts.rows
    );
    if !settings.disable_shuffle {
        PythonRandom::new(settings.seed.unwrap_or_default()).shuffle(&mut spans);
    }

    let count = |text: &str| tokenizer.map_or_else(|| Ok(estimate(text)), |tokenizer| tokenizer.count(text, true));
    let longest_total = LONGEST_TOTAL.min(settings.max_model_len.unwrap_or(u32::MAX));
    let (mut rows, mut seen) = (Vec::new(), HashSet::new());
    for span in spans {
        if Some(rows.len() as u64) == wanted {
            break;
        }
        let row: Conversation<Turn> = file.read(span)?;
        if row.image.or(row.video).is_some() {
            return Err(file.row_error(span, "this row has an image or a video, and only text can be sent"));
        }
        let mut texts = row.conversations.into_iter().flatten().map(|turn| turn.value);
        let (Some(Some(prompt)), Some(Some(answer))) = (texts.next(), texts.next()) else {
            return Err(file.row_error(span, "one of this row's first two turns has no \"value\""));
        };
        let input_tokens = count(&prompt)?;
        let output_tokens = settings.sharegpt_output_len.map_or_else(|| count(&answer), Ok)?;
        let fits = (SHORTEST..=LONGEST_PROMPT).contains(&input_tokens)
            && (output_tokens >= SHORTEST || settings.sharegpt_output_len.is_some())
            && input_tokens + output_tokens <= longest_total;
        if fits {
            let prompt: Arc<str> = prompt.into();
            rows.push(Row { duplicate: !seen.insert(prompt.clone()), prompt, input_tokens, output_tokens });
        } else {
            facts.rows_outside_length_limits += 1;
        }
    }
    require!(
        !rows.is_empty(),
        "no row of {} is within the limits: a prompt of {SHORTEST} to {LONGEST_PROMPT} tokens, an answer of at least \
         {SHORTEST}, and {longest_total} together",
        file.path.display()
    );
    facts.rows_used = rows.len() as u64;
    Ok((rows, facts))
}
