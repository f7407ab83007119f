//! Takes the rows that a reader offers until there are enough: fits each to the API, counts it, and keeps it.

use super::FileFacts;
use super::context::{Context, Loaded};
use super::media::{Attached, Media};
use super::rejection::{Rejection, RowResult, refuse};
use super::rows::Rows;
use super::sharing::{self, Fingerprint};
use super::store::Store;
use super::templating::{Templating, lone_text, looks_templated};
use crate::error::{Error, Result};
use crate::protocol::{Content, Prompt};
use crate::record::Asked;
use crate::settings::{Api, MOST_TOKENS};
use crate::workload::Source;
use crate::workload::files::{DataFile, DataRow, GO_ON, Span};
use crate::workload::step::{Origin, Step};
use ring::digest;
use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hasher};
use std::path::Path;

pub const NO_PROMPT: Rejection = Rejection::Skip("with no prompt");

/// One request, as a row gives it.
pub struct Sample {
    pub prompt: Prompt,
    pub reply: ReplyLength,
}

pub enum ReplyLength {
    Tokens(u32),
    /// As long as this answer.
    Like(String),
}

/// A filter on lengths.
#[derive(Clone, Copy)]
pub struct Limits {
    pub shortest: u32,
    pub longest_prompt: u32,
    pub longest_total: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Whether plain prompts for completions get the chat template. Messages always need it.
    pub templated: bool,
    pub limits: Option<Limits>,
}

pub struct Sampler<'a> {
    pub context: &'a Context<'a>,
    pub wanted: Option<u64>,
    pub facts: FileFacts,
    pub notes: BTreeSet<String>,
    rules: Rules,
    templating: Option<Templating>,
    media: Media,
    store: Store,
    rows: Vec<Vec<Step>>,
    /// One for each row that is no duplicate.
    fingerprints: Vec<Fingerprint>,
    seen: HashSet<u64>,
    sample_hash: digest::Context,
}

impl Limits {
    pub const USUAL: Self = Self { shortest: 4, longest_prompt: 1024, longest_total: 2048 };
    pub const SGLANGS: Self = Self { shortest: 2, longest_prompt: MOST_TOKENS, longest_total: 2 * MOST_TOKENS };
}

impl ReplyLength {
    /// A length that was asked for wins.
    pub fn or_like(tokens: Option<u32>, answer: &str) -> Self {
        tokens.map_or_else(|| Self::Like(answer.into()), Self::Tokens)
    }
}

impl Sample {
    pub fn of_text(text: impl Into<String>, reply: ReplyLength) -> Self {
        Self { prompt: Content::Text(text.into()).into(), reply }
    }
}

impl<'a> Sampler<'a> {
    /// Media with relative paths are looked for near `path`.
    pub fn new(context: &'a Context, path: &Path, rules: Rules) -> Self {
        Self {
            context,
            wanted: context.wanted,
            facts: FileFacts::of(&path.display().to_string()),
            notes: BTreeSet::new(),
            rules,
            templating: None,
            media: Media::new(path, context.settings.files.custom_ensure_client_side_data),
            store: Store::new(),
            rows: Vec::new(),
            fingerprints: Vec::new(),
            seen: HashSet::new(),
            sample_hash: digest::Context::new(&digest::SHA256),
        }
    }

    pub fn is_full(&self) -> bool {
        self.wanted.is_some_and(|wanted| self.rows.len() as u64 >= wanted)
    }

    /// Counts a skipped row, or gives an error its place.
    pub fn settle<T>(
        &mut self,
        outcome: RowResult<T>,
        name: &str,
        place: impl FnOnce() -> String,
    ) -> Result<Option<T>> {
        match outcome {
            Ok(value) => return Ok(Some(value)),
            Err(Rejection::Skip(reason)) => self.facts.skip(reason, place),
            Err(Rejection::Wrong(why)) => return Err(Error::input(format!("{name}, {}: {why}", place()))),
            Err(Rejection::Stop(error)) => return Err(error),
        }
        Ok(None)
    }

    /// Checks every row of a file, so that no seed hides a broken one, and then picks among the usable ones.
    pub fn take_file(
        &mut self,
        file: &mut DataFile,
        mut read: impl FnMut(&DataRow) -> RowResult<Vec<Sample>>,
    ) -> Result<()> {
        let spans = self.usable_spans(file, &mut read)?;
        self.take_spans(file, spans, read)
    }

    pub fn usable_spans<T>(
        &mut self,
        file: &DataFile,
        mut read: impl FnMut(&DataRow) -> RowResult<T>,
    ) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        file.scan(|span, row| {
            self.facts.rows += 1;
            spans.extend(self.settle(read(&row), &file.content.name, || file.content.place(span))?.map(|_| span));
            GO_ON
        })?;
        Ok(spans)
    }

    pub fn take_spans(
        &mut self,
        file: &mut DataFile,
        mut spans: Vec<Span>,
        mut read: impl FnMut(&DataRow) -> RowResult<Vec<Sample>>,
    ) -> Result<()> {
        self.context.shuffle(&mut spans);
        for span in spans {
            if self.is_full() {
                break;
            }
            let outcome = read(&file.read(span)?).and_then(|turns| self.offer(turns));
            self.settle(outcome, &file.content.name, || file.content.place(span))?;
        }
        self.facts.sha256 = file.sha256();
        Ok(())
    }

    /// A request, or the turns of a conversation, which is cut where it would be over `--max-model-len`.
    pub fn offer(&mut self, turns: Vec<Sample>) -> RowResult<()> {
        let mut kept = Vec::new();
        let mut history = 0u32;
        for Sample { mut prompt, reply } in turns {
            let (mut asked, longest_input) = self.measure(&mut prompt)?;
            asked.output_tokens = self.reply_tokens(&reply, asked.input_tokens)?;
            history = history.saturating_add(longest_input).saturating_add(asked.output_tokens);
            if self.context.settings.max_model_len.is_some_and(|limit| history > limit) {
                break;
            }
            kept.push((prompt, asked, longest_input));
        }
        let talk = &self.context.settings.conversation;
        if kept.len() < if talk.multi_turn { *talk.turns_from_file().start() as usize } else { 1 } {
            return Err(Rejection::Skip("over --max-model-len"));
        }
        let fingerprint = Fingerprint::of(&kept[0].0.content);
        let mut steps = Vec::new();
        let mut identity = DefaultHasher::new();
        for (prompt, asked, longest_input) in kept {
            let json = serde_json::to_vec(&prompt).map_err(Error::failed)?;
            identity.write(&json);
            // Or else every day would start a new series in a history.
            let dates = if let Some(Templating::Apply { template, .. }) = &self.templating {
                template.dates()
            } else {
                Vec::new()
            };
            let undated =
                dates.iter().fold(String::from_utf8_lossy(&json), |text, date| text.replacen(date, "", 1).into());
            self.sample_hash.update(undated.as_bytes());
            self.sample_hash.update(&asked.output_tokens.to_le_bytes());
            steps.push(Step { longest_input, ..Step::new(asked, Origin::Stored(self.store.add(&json)?)) });
        }
        if self.seen.insert(identity.finish()) {
            self.fingerprints.push(fingerprint);
        } else {
            steps.iter_mut().for_each(|step| step.asked.repeats_prompt = true);
        }
        self.rows.push(steps);
        Ok(())
    }

    /// Fits the prompt to the API. Returns what is known of its input, and the length of its longest sequence.
    pub fn measure(&mut self, prompt: &mut Prompt) -> RowResult<(Asked, u32)> {
        let attached = self.media.embed(&mut prompt.content)?;
        let context = self.context;
        attached.check(context.api)?;
        if attached.clips > 0 && !context.settings.audio.takes(attached.audio.as_secs()) {
            return Err(Rejection::Skip("outside the --asr lengths"));
        }
        self.fit(prompt)?;
        let Attached { images, videos, clips, audio } = attached;
        let mut asked = Asked { images, videos, clips, audio, ..Asked::default() };
        let counts = |with_special| {
            prompt.content.texts().into_iter().map(|text| context.count(text, with_special)).collect::<Result<Vec<_>>>()
        };
        let sum = |counts: &[u32]| counts.iter().copied().fold(0, u32::saturating_add);
        let has_tools = prompt.members.contains_key("tools");
        let sequences = match &prompt.content {
            Content::TokenIds(ids) => vec![ids.len() as u32],
            Content::Batch(_) if context.api == Api::Rerank => {
                let counts = counts(false)?;
                asked.input_is_minimum = true;
                counts[1..].iter().map(|document| document + counts[0]).collect()
            }
            Content::Messages(messages) if messages.len() > 1 || has_tools => {
                asked.input_is_minimum = true;
                vec![sum(&counts(false)?)]
            }
            Content::Batch(_) => counts(true)?,
            _ => {
                asked.input_is_minimum = has_tools;
                vec![sum(&counts(true)?)]
            }
        };
        asked.input_tokens = sum(&sequences);
        asked.inputs = matches!(prompt.content, Content::Batch(_)).then_some(sequences.len() as u32);
        if asked.input_tokens > MOST_TOKENS {
            return Err(refuse(format!("this prompt is over the limit of {MOST_TOKENS} tokens")));
        }
        Ok((asked, sequences.into_iter().max().unwrap_or_default()))
    }

    fn fit(&mut self, prompt: &mut Prompt) -> RowResult<()> {
        let api = self.context.api;
        match (&prompt.content, api) {
            (_, Api::Transcription) => {}
            (Content::Batch(texts), Api::Rerank) if texts.len() > 1 => {}
            (_, Api::Rerank) => return Err(refuse("a row to rerank needs a \"query\" and a list of \"documents\"")),
            (Content::Batch(_) | Content::TokenIds(_) | Content::Text(_), Api::Embeddings) => {}
            (Content::TokenIds(_), _) if api.completes() => {}
            (Content::TokenIds(_), _) => return Err(refuse("token ids need --backend openai, or one for embeddings")),
            (Content::Batch(_), _) => return Err(refuse("a list of texts needs a backend for embeddings or rerank")),
            (content, Api::Speech) => {
                let text = lone_text(content).ok_or_else(|| refuse("speech is made of one text, not of messages"))?;
                prompt.content = Content::Text(text.into());
            }
            (content, Api::Embeddings) => {
                let text =
                    lone_text(content).ok_or_else(|| refuse("messages need --backend openai-embeddings-chat"))?;
                prompt.content = Content::Text(text.into());
            }
            (Content::Text(_), _)
                if api.completes() && !self.rules.templated && !prompt.members.contains_key("tools") => {}
            _ if api.completes() => self.apply_template(prompt)?,
            (content, _) if self.rules.templated && lone_text(content).is_some_and(looks_templated) => {
                let note =
                    "some prompts already hold a chat template, and the server will add another; use --backend openai";
                self.notes.insert(note.into());
            }
            _ => {}
        }
        Ok(())
    }

    fn apply_template(&mut self, prompt: &mut Prompt) -> RowResult<()> {
        let templating = match &mut self.templating {
            Some(known) => known,
            unknown => unknown.insert((self.context.templating)()?),
        };
        if let Templating::Missing(why) = templating {
            self.notes
                .insert(format!("prompts are sent with no chat template, since {why}; --chat-template names one"));
        }
        let bytes_of = |prompt: &Prompt| prompt.content.texts().iter().map(|text| text.len()).sum::<usize>();
        let own_bytes = bytes_of(prompt);
        if templating.apply(prompt)? {
            self.facts.chat_template_applied = true;
            let (added, all) = &mut self.facts.template_bytes;
            *added += bytes_of(prompt).saturating_sub(own_bytes);
            *all += bytes_of(prompt);
        }
        Ok(())
    }

    fn reply_tokens(&self, reply: &ReplyLength, input: u32) -> RowResult<u32> {
        let (output, is_of_answer) = match reply {
            _ if !self.context.api.generates() => (0, false),
            ReplyLength::Tokens(tokens) => (*tokens, false),
            ReplyLength::Like(answer) => (self.context.count(answer, true)?.clamp(1, MOST_TOKENS), true),
        };
        let fits = |limits: Limits| {
            (limits.shortest..=limits.longest_prompt).contains(&input)
                && (!is_of_answer || output >= limits.shortest)
                && input + output <= limits.longest_total
        };
        if self.rules.limits.is_none_or(fits) { Ok(output) } else { Err(Rejection::Skip("outside the length limits")) }
    }

    /// `advice` is for when no row was usable.
    pub fn finish(mut self, advice: &str) -> Result<Loaded> {
        if self.rows.is_empty() {
            let limits = self.rules.limits.filter(|_| self.facts.skipped.contains_key("outside the length limits"));
            let limits = limits.map(|Limits { shortest, longest_prompt, longest_total }| {
                format!("the limits are a prompt of {shortest} to {longest_prompt} tokens, an answer of at least {shortest}, and {longest_total} together")
            });
            return Err(self.facts.nothing_usable(limits.as_deref().unwrap_or(advice)));
        }
        let originals = self.rows.iter_mut().map(|steps| &mut steps[0]).filter(|step| !step.asked.repeats_prompt);
        for (step, (share, start)) in originals.zip(sharing::shares(&self.fingerprints)) {
            step.asked.shared_tokens = (f64::from(step.asked.input_tokens) * share).ceil() as u32;
            step.shared_start = start;
        }
        let context = self.context;
        let used = self.rows.len() as u64;
        let never_repeats = context.all_rows || context.settings.no_oversample;
        if context.wanted.is_some_and(|wanted| wanted > used) {
            let then = if never_repeats { "only those are sent" } else { "the rest repeat them" };
            self.notes.insert(format!("only {used} rows of the dataset are usable, so {then}"));
        }
        self.facts.rows_used = used;
        self.facts.sample_sha256 = Some(hex::encode(self.sample_hash.finish()));
        let source = Source::Rows(Rows(self.rows));
        let notes = self.notes.into_iter().collect();
        Ok(Loaded { source, most_arrivals: never_repeats.then_some(used), facts: self.facts, notes })
    }
}
