//! A user's own rows: prompts, chat messages or whole request bodies. Their columns are detected or named.

use super::context::{Context, Loaded, or_usual};
use super::media::{AUDIO_COLUMNS, VIDEO_COLUMNS, attach};
use super::messages::{self, text_of};
use super::rejection::{Rejection, RowResult, refuse};
use super::sampler::{NO_PROMPT, ReplyLength, Rules, Sample, Sampler};
use crate::error::Result;
use crate::protocol::{Content, MediaKind, Prompt, user_message};
use crate::settings::{Api, CustomOutputLength, DatasetName, MOST_TOKENS, unmeasurable};
use crate::workload::files::{DataFile, DataRow, Expect, member, same_name, structured, whole_number};
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::path::Path;

pub const DEFAULT_REPLY_TOKENS: u32 = 256;
/// What goes with audio in a chat, where its row has no prompt.
pub const TRANSCRIBE: &str = "Transcribe this audio.";
/// Best first.
const PROMPT_COLUMNS: [&str; 14] = [
    "prompt",
    "messages",
    "conversations",
    "conversation",
    "turns",
    "question",
    "problem",
    "instruction",
    "query",
    "input",
    "inputs",
    "text",
    "content",
    "prompts",
];
const ANSWER_COLUMNS: [&str; 6] = ["completion", "response", "output", "solution", "answer", "target"];
const IMAGE_COLUMNS: [&str; 5] = ["image_files", "images", "image", "image_url", "image_path"];
const LIMIT_COLUMNS: [&str; 3] = ["max_completion_tokens", "max_output_tokens", "max_tokens"];
const LENGTH_COLUMNS: [&str; 3] = ["output_tokens", "output_length", "output_len"];
const SYSTEM_COLUMNS: [&str; 2] = ["system", "system_prompt"];
/// The columns that are members of a request, where other columns may be only notes on the row.
const REQUEST_MEMBERS: [&str; 31] = [
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "structured_outputs",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "frequency_penalty",
    "presence_penalty",
    "repetition_penalty",
    "logit_bias",
    "logprobs",
    "top_logprobs",
    "stop",
    "stop_sequences",
    "seed",
    "min_tokens",
    "ignore_eos",
    "reasoning_effort",
    "chat_template_kwargs",
    "instructions",
    "dimensions",
    "top_n",
    "n",
    "echo",
];
/// The run decides these.
const OURS: [&str; 3] = ["model", "stream", "stream_options"];

/// Reads rows whose columns are not known beforehand.
pub struct Detector<'a> {
    context: &'a Context<'a>,
    /// A hub's rows are records, of which only the first exchange is taken; a user's are requests.
    is_record: bool,
    first_columns: Option<String>,
    used: BTreeSet<String>,
    unused: BTreeSet<String>,
    ignored_lengths: bool,
}

pub fn load(context: &Context, path: &Path) -> Result<Loaded> {
    let mut detector = Detector::new(context);
    let mut file = DataFile::open(path, Expect::ColumnsOrLines(&detector.prompt_columns()))?;
    let mut sampler = Sampler::new(context, path, Rules { templated: true, limits: None });
    sampler.take_file(&mut file, |row| detector.read(row).map(|sample| vec![sample]))?;
    detector.finish(sampler)
}

impl<'a> Detector<'a> {
    pub fn new(context: &'a Context) -> Self {
        let is_record = context.settings.dataset_name == DatasetName::Hf;
        let used = BTreeSet::new();
        let unused = BTreeSet::new();
        Self { context, is_record, first_columns: None, used, unused, ignored_lengths: false }
    }

    pub fn prompt_columns(&self) -> Vec<&'a str> {
        let texts = self.text_columns();
        if self.is_about_audio() { [self.audio_columns(), texts].concat() } else { texts }
    }

    fn text_columns(&self) -> Vec<&'a str> {
        or_usual(&self.context.settings.files.hf_text_column, &PROMPT_COLUMNS)
    }

    fn audio_columns(&self) -> Vec<&'a str> {
        or_usual(&self.context.settings.files.audio_column, &AUDIO_COLUMNS)
    }

    /// Its rows then need no text.
    fn is_about_audio(&self) -> bool {
        self.context.api == Api::Transcription || self.context.settings.dataset_name == DatasetName::CustomAudio
    }

    /// All that it may read of a record.
    pub fn columns(&self) -> Vec<&'a str> {
        let files = &self.context.settings.files;
        let beside = ["input", "tools"];
        let answers = or_usual(&files.hf_output_column, &ANSWER_COLUMNS);
        let images = or_usual(&files.hf_image_column, &IMAGE_COLUMNS);
        // Speech is made of the text, whatever recordings go with it.
        let sound = if self.context.api == Api::Speech { Vec::new() } else { self.audio_columns() };
        [&self.text_columns()[..], &answers, &images, &sound, &VIDEO_COLUMNS, &SYSTEM_COLUMNS, &beside].concat()
    }

    pub fn read(&mut self, row: &DataRow) -> RowResult<Sample> {
        // OpenAI's batch files wrap each request.
        let body = row.get(&["body"]).and_then(|body| structured(body).as_object().cloned());
        let body = body.map(|members| DataRow { members, is_all_text: false });
        let mut cells = Cells { row: body.as_ref().unwrap_or(row), taken: Vec::new() };
        self.first_columns.get_or_insert_with(|| cells.row.column_names());

        let files = &self.context.settings.files;
        let has_audio = cells.row.get(&self.audio_columns()).is_some();
        let has_text = self.text_columns().iter().any(|name| cells.row.get(&[name]).is_some());
        let (content, own_answer) = match self.context.api == Api::Transcription || !has_text {
            true if has_audio => (Content::Text(TRANSCRIBE.into()), None),
            _ => self.content(&mut cells)?,
        };
        let mut prompt = Prompt::from(content);
        attach(&mut prompt, MediaKind::Image, cells.take_named(&files.hf_image_column, &IMAGE_COLUMNS)?)?;
        attach(&mut prompt, MediaKind::Video, cells.take(&VIDEO_COLUMNS))?;
        if self.context.api != Api::Speech {
            attach(&mut prompt, MediaKind::Audio, cells.take_named(&files.audio_column, &AUDIO_COLUMNS)?)?;
        }
        if is_blank(&prompt.content) {
            return Err(NO_PROMPT);
        }
        let system = cells.take(&SYSTEM_COLUMNS).and_then(|system| text_of(&json!({"content": system})));
        if let Some(system) = system.filter(|system| !system.trim().is_empty()) {
            if matches!(prompt.content, Content::TokenIds(_) | Content::Batch(_)) {
                return Err(refuse("a system prompt cannot go with token ids or a list of texts"));
            }
            let opening = [json!({"role": "system", "content": system})];
            prompt.content = Content::Messages(opening.into_iter().chain(prompt.content.into_messages()).collect());
        }
        let reply = self.reply_length(&mut cells, own_answer)?;
        prompt.members = self.members(&mut cells, body.is_some());
        if let Some(why) = unmeasurable(&prompt.members) {
            return Err(refuse(format!("this row {why}")));
        }
        let filled = cells.row.members.iter().filter(|(_, value)| !value.is_null()).map(|(key, _)| key);
        for key in filled.take(100) {
            let group = if cells.taken.contains(&key) { &mut self.used } else { &mut self.unused };
            if group.len() < 30 && !group.contains(key) {
                group.insert(key.clone());
            }
        }
        Ok(Sample { prompt, reply })
    }

    /// Also the answer, where the messages hold one.
    fn content(&self, cells: &mut Cells) -> RowResult<(Content, Option<String>)> {
        let named = &self.context.settings.files.hf_text_column;
        // An empty prompt is not made up for by some other column.
        let column = member(&cells.row.members, &self.text_columns()).map(|(name, _)| name.as_str());
        let cell = match column {
            Some(name) if named.is_none() && same_name(name, "prompt") => cells.take(&[name, "messages"]),
            Some(name) => cells.take(&[name]),
            None => cells.take_named(named, &[])?,
        };
        let cell = cell.ok_or(NO_PROMPT)?;
        let column = cells.taken.last().map_or("", |name| name.as_str());
        let is_one_of = |names: &[&str]| names.iter().any(|name| same_name(column, name));
        let is_for_lists = is_one_of(&PROMPT_COLUMNS[1..5]);
        let cell = if is_for_lists { structured(cell) } else { std::borrow::Cow::Borrowed(cell) };
        let texts = |list: &[Value]| list.iter().map(text_of).collect::<Option<Vec<_>>>();
        let content = match &*cell {
            Value::String(text) if is_for_lists && text.trim_start().starts_with('[') => {
                return Err(refuse(format!("\"{column}\" is not valid JSON")));
            }
            Value::String(query) if is_one_of(&["query"]) && cells.row.get(&["documents"]).is_some() => {
                let documents = cells.take(&["documents"]).and_then(|list| texts(structured(list).as_array()?));
                let documents = documents.ok_or_else(|| refuse("\"documents\" must be a list of texts"))?;
                Content::Batch([query.clone()].into_iter().chain(documents).collect())
            }
            Value::String(text) if is_one_of(&["instruction"]) => {
                let input = cells.take(&["input"]).and_then(Value::as_str).filter(|input| !input.trim().is_empty());
                Content::Text(input.map_or_else(|| text.clone(), |input| format!("{text}\n\n{input}")))
            }
            Value::String(text) => Content::Text(text.clone()),
            Value::Number(number) => Content::Text(number.to_string()),
            Value::Array(list) if list.is_empty() => return Err(NO_PROMPT),
            Value::Array(list) if list.iter().all(Value::is_number) => Content::TokenIds(
                list.iter().map(|id| whole_number(id, u32::MAX)).collect::<Result<_, _>>().map_err(refuse)?,
            ),
            Value::Array(list) if list.iter().all(Value::is_string) => {
                let mut texts = texts(list).unwrap_or_default();
                if is_for_lists || self.is_record || texts.len() == 1 {
                    Content::Text(texts.swap_remove(0))
                } else {
                    Content::Batch(texts)
                }
            }
            Value::Array(list) if messages::is_list_of_parts(list) => {
                Content::Messages(vec![user_message(messages::parts(list)?)])
            }
            Value::Array(_) => return self.up_to_answer(messages::read(&cell)?),
            _ => return Err(refuse(format!("\"{column}\" must be a text or a list of messages"))),
        };
        Ok((content, None))
    }

    fn up_to_answer(&self, mut messages: Vec<Value>) -> RowResult<(Content, Option<String>)> {
        let is_answer = |message: &Value| message["role"] == "assistant";
        if self.is_record {
            let first = messages.iter().position(|message| message["role"] == "user").ok_or(NO_PROMPT)?;
            messages.truncate(first + 1 + usize::from(messages.get(first + 1).is_some_and(is_answer)));
        }
        let answer = messages.pop_if(|last| is_answer(last)).as_ref().and_then(text_of);
        Ok((Content::Messages(messages), answer))
    }

    fn reply_length(&mut self, cells: &mut Cells, own_answer: Option<String>) -> RowResult<ReplyLength> {
        let files = &self.context.settings.files;
        let asked =
            if self.is_record { files.hf_output_len.map(CustomOutputLength::Fixed) } else { files.custom_output_len };
        let limit = cells.take(&LIMIT_COLUMNS);
        let from_rows = asked == Some(CustomOutputLength::FromRows);
        if let Some(CustomOutputLength::Fixed(tokens)) = asked.filter(|_| self.context.api.generates()) {
            return Ok(ReplyLength::Tokens(tokens));
        } else if !self.context.api.generates() {
            return Ok(ReplyLength::Tokens(0));
        }
        // A transcript that is cut at its reference's length would hide the end of the work.
        let uses_answers =
            (self.is_record && self.context.api != Api::Transcription) || from_rows || files.hf_output_column.is_some();
        let stated = if from_rows { cells.take(&LENGTH_COLUMNS).or(limit) } else { limit };
        if let Some(cell) = stated.filter(|_| files.hf_output_column.is_none()) {
            return match whole_number(cell, MOST_TOKENS).map_err(|why| refuse(format!("the reply's length: {why}")))? {
                0 => Err(Rejection::Skip("with a reply of no tokens")),
                tokens => Ok(ReplyLength::Tokens(tokens)),
            };
        }
        let answer = if uses_answers { cells.take_named(&files.hf_output_column, &ANSWER_COLUMNS)? } else { None };
        let answer =
            answer.and_then(|cell| text_of(cell.get(0).unwrap_or(cell))).or(own_answer).filter(|_| uses_answers);
        self.ignored_lengths |= !self.is_record && cells.row.get(&LENGTH_COLUMNS).is_some();
        match answer {
            Some(answer) => Ok(ReplyLength::Like(answer)),
            None if files.hf_output_column.is_some() => Err(Rejection::Skip("with no answer")),
            None if from_rows => Err(refuse("--custom-output-len -1 needs \"output_tokens\" in each row")),
            None => Ok(ReplyLength::Tokens(DEFAULT_REPLY_TOKENS)),
        }
    }

    /// Of a body, all the rest; of a flat row, what is known to belong in a request.
    fn members(&self, cells: &mut Cells, is_body: bool) -> Map<String, Value> {
        let row = cells.row;
        let known = if self.is_record { &REQUEST_MEMBERS[..1] } else { &REQUEST_MEMBERS[..] };
        let mut members = Map::new();
        for (key, value) in row.members.iter().filter(|(_, value)| !value.is_null()) {
            let name = known.iter().copied().find(|name| same_name(key, name)).or(is_body.then_some(key));
            let Some(name) = name.filter(|name| !OURS.contains(name) && !cells.taken.contains(&key)) else { continue };
            let json = value.as_str().filter(|_| row.is_all_text || name == "tools");
            let parsed = json.and_then(|json| {
                serde_json::from_str(json).or_else(|_| serde_json::from_str(&json.to_lowercase())).ok()
            });
            members.insert(name.into(), parsed.unwrap_or_else(|| value.clone()));
            cells.taken.push(key);
        }
        members
    }

    pub fn finish(self, mut sampler: Sampler) -> Result<Loaded> {
        let listed =
            |names: &BTreeSet<String>| names.iter().map(|name| format!("{name:?}")).collect::<Vec<_>>().join(", ");
        if self.is_record || !self.unused.is_empty() {
            let rest =
                if self.unused.is_empty() { String::new() } else { format!(", and not {}", listed(&self.unused)) };
            sampler.notes.insert(format!("requests are made of the columns {}{rest}", listed(&self.used)));
        }
        if self.ignored_lengths {
            sampler
                .notes
                .insert("the rows' own reply lengths are used only with --custom-output-len -1, as in vLLM".into());
        }
        let is_transcribed = self.context.api == Api::Transcription;
        let advice =
            if is_transcribed { "the audio's with --audio-column" } else { "the prompt's with --prompt-column" };
        let columns = self.first_columns.map(|names| format!("its columns are {names}; name {advice}"));
        sampler.finish(&columns.filter(|_| self.used.is_empty() || is_transcribed).unwrap_or_default())
    }
}

/// A row, and which of its columns have been used.
struct Cells<'a> {
    row: &'a DataRow,
    taken: Vec<&'a String>,
}

impl<'a> Cells<'a> {
    /// The first of these that has a value.
    fn take(&mut self, names: &[&str]) -> Option<&'a Value> {
        let filled = |name: &&str| member(&self.row.members, &[name]).filter(|(_, value)| !value.is_null());
        let (key, value) = names.iter().find_map(filled)?;
        self.taken.push(key);
        Some(value)
    }

    /// A column that a flag names must be there.
    fn take_named(&mut self, named: &Option<String>, usual: &[&str]) -> RowResult<Option<&'a Value>> {
        match named {
            Some(name) if member(&self.row.members, &[name]).is_none() => {
                Err(refuse(format!("there is no column {name:?}, only {}", self.row.column_names())))
            }
            _ => Ok(self.take(&or_usual(named, usual))),
        }
    }
}

fn is_blank(content: &Content) -> bool {
    let has_more_than_text = match content {
        Content::Messages(messages) => messages
            .iter()
            .filter_map(|message| message["content"].as_array())
            .flatten()
            .any(|part| part["text"].is_null()),
        other => matches!(other, Content::TokenIds(_)),
    };
    !has_more_than_text && content.texts().iter().all(|text| text.trim().is_empty())
}
