//! The datasets whose columns vLLM knows, with its splits, reply lengths and filters.

use crate::error::{Error, Result};
use crate::hub::Listed;
use crate::protocol::{Content, MediaKind, Prompt};
use crate::settings::FileSettings;
use crate::workload::datasets::custom::{DEFAULT_REPLY_TOKENS, TRANSCRIBE};
use crate::workload::datasets::media::{attach, attach_all, references};
use crate::workload::datasets::messages::{self, text_of};
use crate::workload::datasets::rejection::{Rejection, RowResult};
use crate::workload::datasets::sampler::{Limits, NO_PROMPT, ReplyLength, Rules, Sample};
use crate::workload::datasets::sharegpt;
use crate::workload::files::{DataRow, decimal, structured};
use serde_json::{Value, json};

pub struct Known {
    pub ids: &'static [&'static str],
    pub subset: Option<&'static str>,
    pub split: Option<&'static str>,
    /// The first is the prompt's.
    pub columns: &'static [&'static str],
    pub read: fn(&DataRow, &FileSettings) -> RowResult<Sample>,
    pub has_category_files: bool,
    templated: bool,
    limits: Option<Limits>,
    limits_hold_for_fixed_lengths: bool,
}

const PLAIN: Known = Known {
    ids: &[],
    subset: None,
    split: Some("train"),
    columns: &[],
    read: |_, _| Err(NO_PROMPT),
    has_category_files: false,
    templated: false,
    limits: None,
    limits_hold_for_fixed_lengths: false,
};
const TEMPLATED: Known = Known { templated: true, ..PLAIN };

const KNOWN: &[Known] = &[
    Known {
        ids: &["lmarena-ai/vision-arena-bench-v0.1"],
        columns: &["turns", "images"],
        read: |row, flags| with_first_image(first_turn(row, "turns")?, row, "images", flags),
        ..PLAIN
    },
    Known {
        ids: &["lmarena-ai/VisionArena-Chat"],
        columns: &["conversation", "images"],
        read: |row, flags| with_first_image(first_turn(row, "conversation")?, row, "images", flags),
        ..PLAIN
    },
    Known {
        ids: &["Lin-Chen/MMStar"],
        split: Some("val"),
        columns: &["question", "image"],
        read: |row, flags| {
            let question = text(row, "question")?;
            with_first_image(question.split("Options:").next().unwrap_or(question).trim().into(), row, "image", flags)
        },
        ..PLAIN
    },
    Known {
        ids: &["Aeala/ShareGPT_Vicuna_unfiltered", "lmms-lab/LLaVA-OneVision-Data"],
        columns: &["conversations", "image"],
        read: |row, flags| {
            let mut sample =
                sharegpt::first_exchange(row.get(&["conversations"]).ok_or(NO_PROMPT)?, flags.hf_output_len)?;
            attach_all(&mut sample.prompt, row).map(|()| sample)
        },
        limits: Some(Limits::USUAL),
        ..PLAIN
    },
    Known {
        ids: &["philschmid/mt-bench"],
        columns: &["turns"],
        read: |row, flags| Ok(fixed(first_turn(row, "turns")?, flags, 256)),
        ..TEMPLATED
    },
    Known {
        ids: &["openai/openai_humaneval"],
        split: Some("test"),
        columns: &["prompt"],
        read: |row, flags| Ok(fixed(text(row, "prompt")?, flags, 256)),
        ..TEMPLATED
    },
    Known {
        ids: &["openai/gsm8k"],
        subset: Some("main"),
        split: Some("test"),
        columns: &["question"],
        read: |row, flags| Ok(fixed(text(row, "question")?, flags, 256)),
        ..TEMPLATED
    },
    Known {
        ids: &["likaixin/InstructCoder"],
        columns: &["instruction", "input"],
        read: |row, flags| {
            let code = row.text("input").unwrap_or_default();
            let instruction = text(row, "instruction")?;
            Ok(fixed(
                format!("{code}\n\n{instruction} Reply with the code alone, and give no explanation of it."),
                flags,
                200,
            ))
        },
        ..TEMPLATED
    },
    Known {
        ids: &["AI-MO/aimo-validation-aime", "AI-MO/NuminaMath-1.5", "AI-MO/NuminaMath-CoT"],
        columns: &["problem", "solution"],
        read: |row, flags| Ok(Sample::of_text(text(row, "problem")?, like(row.text("solution"), flags)?)),
        limits: Some(Limits { longest_prompt: 2048, longest_total: 32_000, ..Limits::USUAL }),
        ..PLAIN
    },
    Known {
        ids: &["vdaita/edit_5k_char", "vdaita/edit_10k_char"],
        columns: &["code", "change_request", "norm_distance"],
        read: code_edit,
        ..TEMPLATED
    },
    Known { ids: &["zed-industries/zeta"], columns: &["input", "events", "output"], read: next_edit, ..PLAIN },
    Known {
        ids: &["mgoin/mlperf-inference-llama2-data", "mgoin/mlperf-inference-llama3.1-data"],
        columns: &["question", "system_prompt", "output"],
        read: |row, flags| {
            let turns = [("system", row.text("system_prompt").unwrap_or_default()), ("user", text(row, "question")?)];
            let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
            Ok(Sample { prompt: Content::Messages(messages.into()).into(), reply: like(row.text("output"), flags)? })
        },
        limits: Some(Limits::USUAL),
        limits_hold_for_fixed_lengths: true,
        ..TEMPLATED
    },
    Known {
        ids: &["gorilla-llm/Berkeley-Function-Calling-Leaderboard"],
        columns: &["question", "function"],
        read: function_call,
        has_category_files: true,
        ..TEMPLATED
    },
    Known {
        ids: &["yale-nlp/MMVU"],
        split: Some("validation"),
        columns: &["question", "choices", "video"],
        read: video_question,
        ..PLAIN
    },
    Known {
        ids: &[
            "openslr/librispeech_asr",
            "facebook/voxpopuli",
            "LIUM/tedlium",
            "edinburghcstr/ami",
            "speechcolab/gigaspeech",
            "kensho/spgispeech",
        ],
        split: None,
        columns: &["audio"],
        read: |row, flags| {
            let mut sample = fixed(TRANSCRIBE, flags, DEFAULT_REPLY_TOKENS);
            attach(
                &mut sample.prompt,
                MediaKind::Audio,
                Some(row.get(&["audio"]).ok_or(Rejection::Skip("with no audio"))?),
            )?;
            Ok(sample)
        },
        ..PLAIN
    },
];

/// By its name without the owner, which differs on ModelScope and is missing from a folder's path.
pub fn find(id: &str) -> Option<&'static Known> {
    let last = |id: &str| id.trim_end_matches('/').rsplit('/').next().unwrap_or_default().to_lowercase();
    KNOWN.iter().find(|known| known.ids.iter().any(|known| last(known) == last(id)))
}

impl Known {
    pub fn rules(&self, flags: &FileSettings) -> Rules {
        let limits = self.limits.filter(|_| flags.hf_output_len.is_none() || self.limits_hold_for_fixed_lengths);
        Rules { templated: self.templated, limits }
    }
}

pub fn category_files(listing: &[Listed], categories: &[String], name: &str) -> Result<Vec<Listed>> {
    let category_of = |file: &Listed| Some(file.path.strip_prefix("BFCL_v3_")?.strip_suffix(".json")?.to_owned());
    let file_for = |category: &String| {
        listing.iter().find(|file| category_of(file).as_deref() == Some(category.trim())).cloned().ok_or_else(|| {
            let all = listing.iter().filter_map(category_of).collect::<Vec<_>>().join(", ");
            Error::input(format!("{name} has no category {category:?}; give --bfcl-categories some of: {all}"))
        })
    };
    categories.iter().map(file_for).collect()
}

fn text<'a>(row: &'a DataRow, column: &str) -> RowResult<&'a str> {
    row.text(column).filter(|text| !text.trim().is_empty()).ok_or(NO_PROMPT)
}

/// Of a list of turns, or of a list of such lists.
fn first_turn(row: &DataRow, column: &str) -> RowResult<String> {
    let turns = structured(row.get(&[column]).ok_or(NO_PROMPT)?);
    text_of(turns[0].get(0).unwrap_or(&turns[0])).ok_or(NO_PROMPT)
}

fn fixed(prompt: impl Into<String>, flags: &FileSettings, usual_tokens: u32) -> Sample {
    Sample::of_text(prompt, ReplyLength::Tokens(flags.hf_output_len.unwrap_or(usual_tokens)))
}

fn like(answer: Option<&str>, flags: &FileSettings) -> RowResult<ReplyLength> {
    let answer = answer.or(flags.hf_output_len.map(|_| "")).ok_or(Rejection::Skip("with no answer"))?;
    Ok(ReplyLength::or_like(flags.hf_output_len, answer))
}

fn with_first_image(prompt: String, row: &DataRow, column: &str, flags: &FileSettings) -> RowResult<Sample> {
    let cell = row.get(&[column]).map(|cell| cell.get(0).unwrap_or(cell));
    let image = cell.map(references).transpose()?.and_then(|found| found.into_iter().next());
    let mut sample = fixed(prompt, flags, 128);
    attach(&mut sample.prompt, MediaKind::Image, Some(&image.ok_or(Rejection::Skip("with no image"))?.into()))?;
    Ok(sample)
}

fn video_question(row: &DataRow, flags: &FileSettings) -> RowResult<Sample> {
    let mut question = text(row, "question")?.to_owned();
    let choices = row.get(&["choices"]).and_then(Value::as_object).into_iter().flatten();
    question.extend(choices.filter_map(|(letter, choice)| Some(format!(" {letter}.{}", choice.as_str()?))));
    let mut sample = fixed(question, flags, 128);
    attach(&mut sample.prompt, MediaKind::Video, Some(row.get(&["video"]).ok_or(Rejection::Skip("with no video"))?))?;
    Ok(sample)
}

fn code_edit(row: &DataRow, flags: &FileSettings) -> RowResult<Sample> {
    let distance = row.get(&["norm_distance"]).and_then(|cell| decimal(cell).ok());
    if !distance.is_some_and(|distance| (flags.blazedit_min_distance..=flags.blazedit_max_distance).contains(&distance))
    {
        return Err(Rejection::Skip("outside the --blazedit distances"));
    }
    let code = text(row, "code")?;
    let change = text(row, "change_request")?;
    let prompt = format!(
        "Here is a file of code, and a change to make in it.\n\nThe file:\n```python\n{code}\n```\n\n\
         The change:\n{change}\n\nWrite out the whole file with that change made."
    );
    Ok(fixed(prompt, flags, 4000))
}

fn next_edit(row: &DataRow, flags: &FileSettings) -> RowResult<Sample> {
    let events = row.text("events").unwrap_or_default();
    let excerpt = text(row, "input")?;
    let prompt = format!(
        "Below are a programmer's latest edits, and an excerpt of the code with the cursor marked. Work out which \
         edit comes next, and write the excerpt again with that edit made.\n\n## Edits\n\n{events}\n\n\
         ## Excerpt\n\n{excerpt}\n\n## Excerpt after the next edit\n\n"
    );
    let region = row.text("output").map(|output| &output[output.find("<|editable_region_start|>").unwrap_or(0)..]);
    Ok(Sample::of_text(prompt, like(region, flags)?))
}

fn function_call(row: &DataRow, flags: &FileSettings) -> RowResult<Sample> {
    let first = row.get(&["question"]).map(|turns| &turns[0]).filter(|turn| turn.get(0).is_some()).ok_or(NO_PROMPT)?;
    let functions = row.get(&["function"]).map(|cell| cell.as_array().cloned().unwrap_or_else(|| vec![cell.clone()]));
    let mut functions = functions.filter(|list| !list.is_empty()).ok_or(Rejection::Skip("with no function"))?;
    functions.iter_mut().for_each(use_json_types);
    let mut prompt = Prompt::from(Content::Messages(messages::read(first)?));
    let tools = functions.into_iter().map(|function| json!({"type": "function", "function": function})).collect();
    prompt.members.extend([("tools".into(), tools), ("tool_choice".into(), json!("auto"))]);
    Ok(Sample { prompt, reply: ReplyLength::Tokens(flags.hf_output_len.unwrap_or(512)) })
}

/// The dataset names some types as Python does.
fn use_json_types(schema: &mut Value) {
    let names = [("dict", "object"), ("float", "number"), ("tuple", "array"), ("any", "string")];
    if let Some((_, name)) = names.iter().find(|(python, _)| schema["type"] == *python) {
        schema["type"] = json!(name);
    }
    match schema {
        Value::Object(members) => members.values_mut().for_each(use_json_types),
        Value::Array(items) => items.iter_mut().for_each(use_json_types),
        _ => {}
    }
}
