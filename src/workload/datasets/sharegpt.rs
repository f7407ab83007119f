//! Picks rows from a ShareGPT file as vLLM's and SGLang's Python clients do, and downloads the usual one.

use super::context::{Context, Loaded};
use super::cutting::repeated;
use super::media::attach_all;
use super::messages::{self, CONVERSATION_COLUMNS, text_of};
use super::rejection::{Rejection, RowResult, refuse};
use super::sampler::{Limits, NO_PROMPT, ReplyLength, Rules, Sample, Sampler};
use crate::error::Result;
use crate::hub::{Hub, Kind, Repo};
use crate::protocol::Content;
use crate::settings::Client;
use crate::tokenizer::special_tokens;
use crate::workload::files::{DataFile, DataRow, Expect, GO_ON, same_name};
use crate::workload::streams::{Stream, generator};
use crate::workload::synthetic::RandomLengths;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use std::fmt;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "ShareGPT_V3_unfiltered_cleaned_split.json";
const HUGGINGFACE_ID: &str = "anon8231489123/ShareGPT_Vicuna_unfiltered";
const MODELSCOPE_ID: &str = "gliang1001/ShareGPT_V3_unfiltered_cleaned_split";
const CANONICAL_SHA256: &str = "35f0e213ce091ed9b9af2a1f0755e9d39f9ccec34ab281cd4ca60d70f6479ba4";
/// Fitting all rows to long lengths would take minutes, so a run with no count repeats this many.
const MOST_WITHOUT_A_COUNT: u64 = 10_000;
pub const TOO_FEW_TURNS: Rejection = Rejection::Skip("with too few turns");

pub fn has_usual_name(path: &Path) -> bool {
    path.to_string_lossy().rsplit(['/', '\\']).next() == Some(FILE_NAME)
}

pub fn fetch(hub: &Hub) -> Result<PathBuf> {
    let id = HUGGINGFACE_ID.into();
    let modelscope_id = Some(MODELSCOPE_ID.into());
    Ok(hub.file(&Repo { kind: Kind::Dataset, id, modelscope_id, revision: None, flat: true }, FILE_NAME)?)
}

pub fn load(context: &Context) -> Result<Loaded> {
    let settings = context.settings;
    let talk = &settings.conversation;
    let fixed = settings.files.sharegpt_output_len;
    let limits = if settings.flags_of == Client::Sglang { Limits::SGLANGS } else { Limits::USUAL };
    let rules = Rules { templated: settings.files.sharegpt_is_templated, limits: (!talk.multi_turn).then_some(limits) };
    sample(context, &locate(context)?, rules, context.wanted, |row| {
        let turns = row.get(&CONVERSATION_COLUMNS).unwrap_or(&Value::Null);
        let mut samples = match talk.multi_turn {
            true => conversation(&messages::read(turns)?, talk.turns_from_file(), fixed)?,
            false => vec![first_exchange(turns, fixed)?],
        };
        attach_all(&mut samples[0].prompt, row).map(|()| samples)
    })
}

/// SGLang's `random`: each row's prompt is repeated or cut to a length that is drawn.
pub fn load_to_random_lengths(context: &Context) -> Result<Loaded> {
    let special_tokens = context.tokenizer.map(special_tokens).transpose()?.unwrap_or(0);
    let lengths = RandomLengths::new(context.settings, special_tokens)?;
    let mut rng = generator(context.seed(), Stream::Lengths);
    let path = locate(context).map_err(|error| error.about("ShareGPT's text is needed, unlike for random-ids"))?;
    let wanted = context.wanted.unwrap_or(MOST_WITHOUT_A_COUNT);
    sample(context, &path, Rules::default(), Some(wanted), |row| {
        let first = row.get(&CONVERSATION_COLUMNS).and_then(|turns| text_of(&turns[0]));
        let text = first.filter(|text| !text.trim().is_empty()).ok_or(NO_PROMPT)?;
        let (input, output) = lengths.draw(&mut rng);
        let text = Some(repeated(context, &text, input)?).filter(|text| !text.is_empty()).ok_or(NO_PROMPT)?;
        Ok(vec![Sample::of_text(text, ReplyLength::Tokens(output))])
    })
}

fn locate(context: &Context) -> Result<PathBuf> {
    let given = context.settings.dataset_path.as_deref();
    given.filter(|path| path.exists()).map_or_else(|| fetch(context.hub), |path| Ok(path.into()))
}

fn sample(
    context: &Context,
    path: &Path,
    rules: Rules,
    wanted: Option<u64>,
    read: impl FnMut(&DataRow) -> RowResult<Vec<Sample>>,
) -> Result<Loaded> {
    let mut file = DataFile::open(path, Expect::Json)?;
    let mut sampler = Sampler::new(context, path, rules);
    sampler.wanted = wanted;
    let mut spans = Vec::new();
    file.scan_json(|span, TurnCount(turns)| {
        sampler.facts.rows += 1;
        let usable = if turns >= 2 { Ok(span) } else { Err(TOO_FEW_TURNS) };
        spans.extend(sampler.settle(usable, &file.content.name, || file.content.place(span))?);
        GO_ON
    })?;
    sampler.take_spans(&mut file, spans, read)?;

    let is_canonical = sampler.facts.sha256.as_deref() == Some(CANONICAL_SHA256);
    sampler.facts.canonical_sharegpt = Some(is_canonical);
    if !is_canonical {
        let note = "is not the canonical ShareGPT file, so compare results only with runs of this same file";
        sampler.notes.insert(format!("{} {note}", path.display()));
    }
    if let Some(missing) = context.settings.dataset_path.as_deref().filter(|given| *given != path) {
        sampler.notes.insert(format!("{} does not exist, so {} is used", missing.display(), path.display()));
    }
    sampler.finish("a ShareGPT row has \"conversations\", a list of turns")
}

/// As in vLLM, the first turn is the prompt and the second the answer, whoever speaks them.
pub fn first_exchange(turns: &Value, fixed: Option<u32>) -> RowResult<Sample> {
    turns.get(1).ok_or(TOO_FEW_TURNS)?;
    let texts = text_of(&turns[0]).zip(text_of(&turns[1]));
    let (prompt, answer) = texts.ok_or_else(|| refuse("one of this row's first two turns has no \"value\""))?;
    let mut sample = Sample::of_text(prompt, ReplyLength::or_like(fixed, &answer));
    if let Some(parts) = turns[0]["content"].as_array().filter(|parts| parts.iter().any(|part| part["type"] != "text"))
    {
        sample.prompt.content = Content::Messages(vec![crate::protocol::user_message(messages::parts(parts)?)]);
    }
    Ok(sample)
}

/// The user's messages for as long as each has an answer. Split chats may open with an answer, which is left out.
fn conversation(messages: &[Value], turns: RangeInclusive<u32>, fixed: Option<u32>) -> RowResult<Vec<Sample>> {
    if !messages.iter().all(|message| ["system", "user", "assistant"].iter().any(|role| message["role"] == *role)) {
        return Err(Rejection::Skip("with other speakers than system, user and assistant"));
    }
    let start = messages.iter().position(|message| message["role"] == "user").ok_or(TOO_FEW_TURNS)?;
    let mut opening: Vec<Value> =
        messages[..start].iter().filter(|message| message["role"] == "system").cloned().collect();
    let said = |message, role: &str| text_of(message).filter(|text| message["role"] == role && !text.trim().is_empty());
    let exchanges = messages[start..].chunks_exact(2).map_while(|pair| {
        let (_, answer) = said(&pair[0], "user").zip(said(&pair[1], "assistant"))?;
        let content = Content::Messages(opening.drain(..).chain([pair[0].clone()]).collect());
        Some(Sample { prompt: content.into(), reply: ReplyLength::or_like(fixed, &answer) })
    });
    let samples: Vec<Sample> = exchanges.take(*turns.end() as usize).collect();
    if turns.contains(&(samples.len() as u32)) { Ok(samples) } else { Err(TOO_FEW_TURNS) }
}

/// All that the pass over the whole file needs of a row, read without building its strings.
struct TurnCount(usize);

impl<'de> Deserialize<'de> for TurnCount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(TurnCount(0))
    }
}

impl<'de> Visitor<'de> for TurnCount {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a row in braces")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut row: A) -> Result<Self, A::Error> {
        while let Some(key) = row.next_key::<String>()? {
            if CONVERSATION_COLUMNS.iter().any(|name| same_name(&key, name)) {
                self.0 = self.0.max(row.next_value::<Option<Vec<IgnoredAny>>>()?.map_or(0, |turns| turns.len()));
            } else {
                row.next_value::<IgnoredAny>()?;
            }
        }
        Ok(self)
    }
}
