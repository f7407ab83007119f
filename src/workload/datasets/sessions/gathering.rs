//! Takes the sessions that the readers offer: stores their real messages, checks them, and leaves out what cannot fit.

use super::blocks::BlockIndex;
use crate::error::{Error, Result, require};
use crate::hub::short_hash;
use crate::protocol::{Content, Members, Prompt, ToolCall};
use crate::settings::{MOST_TOKENS, unmeasurable};
use crate::workload::datasets::context::{Context, Loaded};
use crate::workload::datasets::facts::FileFacts;
use crate::workload::datasets::media::{Attached, Media, NO_AUDIO_OR_VIDEO};
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::datasets::store::Store;
use crate::workload::sessions::{Corpus, Forest, Node, Overheads, Pacing, Place, Script, StoredMembers, StoredMessage};
use crate::workload::source::Source;
use serde_json::Value;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::Arc;

pub const MOST_REQUESTS: usize = 100_000;
const OVER_THE_CONTEXT: &str = "over the context";
/// The run sets these.
const OURS: [&str; 9] = [
    "model",
    "stream",
    "stream_options",
    "messages",
    "prompt",
    "input",
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
];

/// What the readers of sessions need to know, beyond what all readers do.
pub struct SessionNeeds {
    pub overheads: Overheads,
    /// The server's.
    pub context_tokens: Option<u32>,
    pub pacing: Pacing,
    /// The run has asked for a count or a time that may take the sessions several times.
    pub may_repeat: bool,
}

/// A real message, which is stored once however often it comes.
#[derive(Debug, Clone)]
pub struct KnownMessage {
    hash: u64,
    stored: StoredMessage,
}

pub struct Gathering<'a> {
    pub context: &'a Context<'a>,
    needs: &'a SessionNeeds,
    pub forest: Forest,
    /// Of hash ids that hold across sessions.
    pub shared_blocks: BlockIndex,
    pub facts: FileFacts,
    notes: Vec<String>,
    scripts: Vec<Script>,
    /// The number of each among those that were read.
    kept: Vec<u64>,
    /// The tokens that the smallest of those needs which do not fit.
    least_unfit: Option<u32>,
    store: Store,
    media: Media,
    messages: HashMap<u64, StoredMessage>,
    members: HashMap<u64, StoredMembers>,
    /// The piece for each message or reply after each place.
    pieces: HashMap<(Option<Place>, u64), Place>,
}

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl<'a> Gathering<'a> {
    pub fn new(context: &'a Context, needs: &'a SessionNeeds, path: &Path) -> Self {
        Self {
            context,
            needs,
            forest: Forest::new(needs.overheads),
            shared_blocks: BlockIndex::default(),
            facts: FileFacts::of(&path.display().to_string()),
            notes: Vec::new(),
            scripts: Vec::new(),
            kept: Vec::new(),
            least_unfit: None,
            store: Store::new(),
            media: Media::new(path, context.settings.files.custom_ensure_client_side_data),
            messages: HashMap::new(),
            members: HashMap::new(),
            pieces: HashMap::new(),
        }
    }

    pub fn note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn note_models(&mut self, count: usize) {
        if count > 1 {
            self.note("the sessions name several models, and all their requests go to the one that is measured".into());
        }
    }

    /// A reply of no tokens cannot be asked for.
    pub fn output_tokens(&self, recorded: u32) -> u32 {
        self.context.settings.output_len.unwrap_or(recorded).clamp(1, MOST_TOKENS)
    }

    fn needs_messages(&self) -> RowResult<()> {
        let why = "this session holds real messages or replies, which need a backend that takes messages, such as openai-chat";
        if self.context.api.completes() { Err(refuse(why)) } else { Ok(()) }
    }

    /// Of all that a message in the form of OpenAI's chat API says.
    pub fn count(&self, message: &Value) -> RowResult<u32> {
        let content = Content::Messages(vec![message.clone()]);
        let calls = message["tool_calls"].as_array().into_iter().flatten();
        let arguments = calls.filter_map(|call| call["function"]["arguments"].as_str());
        let counts = content.texts().into_iter().chain(arguments).map(|text| self.context.count(text, false));
        Ok(counts.collect::<Result<Vec<_>>>()?.into_iter().fold(0, u32::saturating_add))
    }

    pub fn know(&mut self, message: Value) -> RowResult<KnownMessage> {
        self.needs_messages()?;
        let hash = hash(message.to_string());
        if let Some(stored) = self.messages.get(&hash) {
            return Ok(KnownMessage { hash, stored: stored.clone() });
        }
        // A template may leave out a call or write it anew, so only the text is sure to count.
        let tokens = self.count(&serde_json::json!({"content": message["content"]}))?;
        let mut content = Content::Messages(vec![message]);
        let Attached { images, videos: 0, clips: 0, .. } = self.media.embed(&mut content)? else {
            return Err(refuse(NO_AUDIO_OR_VIDEO));
        };
        let key = self.store.add(&serde_json::to_vec(&Prompt::from(content)).map_err(Error::failed)?)?;
        let stored = StoredMessage { key, tokens, images };
        self.messages.insert(hash, stored.clone());
        Ok(KnownMessage { hash, stored })
    }

    pub fn add_known(&mut self, after: Option<Place>, message: &KnownMessage) -> Place {
        let add = || self.forest.add_stored(after, message.stored.clone());
        *self.pieces.entry((after, message.hash)).or_insert_with(add)
    }

    /// `None` if there is nothing before them, and they are none.
    pub fn add_messages(&mut self, mut end: Option<Place>, messages: Vec<Value>) -> RowResult<Option<Place>> {
        for message in messages {
            let known = self.know(message)?;
            end = Some(self.add_known(end, &known));
        }
        Ok(end)
    }

    /// The server's reply to that turn of the session in hand. The results of the `answered` calls follow it.
    pub fn add_reply(
        &mut self,
        after: Option<Place>,
        script: &Script,
        turn: usize,
        answered: Arc<[ToolCall]>,
    ) -> RowResult<Place> {
        self.needs_messages()?;
        let key = hash((self.facts.rows, turn, Vec::from_iter(answered.iter().map(|call| &call.id))));
        let add = || self.forest.add_reply(after, turn, script.nodes[turn].output_tokens, answered);
        Ok(*self.pieces.entry((after, key)).or_insert_with(add))
    }

    /// Further members of a request's body.
    pub fn members(&mut self, mut members: Members) -> RowResult<Option<StoredMembers>> {
        members.retain(|key, value| {
            !OURS.contains(&key.as_str()) && !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty())
        });
        if members.is_empty() {
            return Ok(None);
        } else if let Some(why) = unmeasurable(&members) {
            return Err(refuse(format!("a request of this session {why}")));
        }
        let prompt = Prompt { content: Content::Messages(Vec::new()), members };
        let json = serde_json::to_vec(&prompt).map_err(Error::failed)?;
        let hash = hash(&json);
        if !self.members.contains_key(&hash) {
            let tools = prompt.members.get("tools").map(|tools| self.context.count(&tools.to_string(), false));
            let tokens = tools.transpose()?.unwrap_or(0);
            self.members.insert(hash, StoredMembers { key: self.store.add(&json)?, tokens });
        }
        Ok(self.members.get(&hash).cloned())
    }

    fn context_tokens(&self) -> Option<u32> {
        self.needs.context_tokens.into_iter().chain(self.context.settings.max_model_len).min()
    }

    /// `place` says where it is in its file.
    pub fn offer(&mut self, script: Script, place: impl FnOnce() -> String) -> RowResult<()> {
        let needed = |node: &Node| {
            let members = node.members.as_ref().map_or(0, |members| members.tokens);
            self.forest.likely_tokens(node.prompt).saturating_add(members).saturating_add(node.output_tokens)
        };
        match script.nodes.iter().map(needed).max() {
            _ if script.nodes.len() > MOST_REQUESTS => return Err(refuse(too_many_requests())),
            None => self.leave_out("with no requests", place),
            Some(most) if self.context_tokens().is_some_and(|limit| most > limit) => {
                self.least_unfit = self.least_unfit.into_iter().chain([most]).min();
                self.leave_out(OVER_THE_CONTEXT, place);
            }
            Some(most) if most > MOST_TOKENS => {
                return Err(refuse(format!("a request of this session is over the limit of {MOST_TOKENS} tokens")));
            }
            Some(_) => {
                self.scripts.push(script);
                self.kept.push(self.facts.rows);
                self.facts.rows += 1;
            }
        }
        Ok(())
    }

    /// `reason` goes on from "sessions".
    pub fn leave_out(&mut self, reason: &'static str, place: impl FnOnce() -> String) {
        self.facts.rows += 1;
        self.facts.skip(reason, place);
    }

    pub fn session_count(&self) -> usize {
        self.scripts.len()
    }

    pub fn finish(mut self) -> Result<Loaded> {
        let context = self.context;
        let limit = self.context_tokens().unwrap_or_default();
        let left_out = self.facts.skipped_in_words("session");
        let left_out =
            left_out.map(|words| words.replace(OVER_THE_CONTEXT, &format!("{OVER_THE_CONTEXT} of {limit} tokens")));
        if self.scripts.is_empty() {
            let why = left_out.map_or("it is empty".into(), |words| format!("it has {words}"));
            let least = self.least_unfit.map(|tokens| format!("; the smallest needs {tokens}")).unwrap_or_default();
            let name = Some(self.facts.name).filter(|name| !name.is_empty()).unwrap_or("--dataset-name agents".into());
            return Err(Error::input(format!("{name} has no session that can be played: {why}{least}")));
        }
        let count = self.scripts.len() as u64;
        self.notes.extend(left_out.map(|words| format!("left out {words}, which leaves {count}")));
        if context.self_timed {
            require!(
                self.scripts.iter().all(|script| script.began.is_some()),
                "--self-timed needs to know when each session began, and {} does not say; give --request-rate",
                self.facts.name
            );
            self.scripts.sort_by_key(|script| script.began);
        }
        let may_repeat =
            self.needs.may_repeat && !context.settings.no_oversample && !context.all_rows && !context.self_timed;
        let used = context.wanted.map_or(count, |wanted| wanted.min(count));
        if used < count && !self.needs.may_repeat {
            self.notes
                .push(format!("the first {used} of the {count} sessions are played; --num-prompts all plays them all"));
        }
        self.facts.rows_used = used;
        let which = format!("{:?} {:?}", self.facts.sha256, self.kept);
        self.facts.sample_sha256 = self.facts.sha256.is_some().then(|| short_hash(&which));
        let mut corpus = Corpus { forest: self.forest, scripts: self.scripts };
        corpus.scripts.truncate(used.max(1) as usize);
        corpus.set_pace(self.needs.pacing);
        let most_arrivals = (!may_repeat).then_some(used);
        Ok(Loaded { source: Source::Sessions(corpus.into()), most_arrivals, facts: self.facts, notes: self.notes })
    }
}

pub fn too_many_requests() -> String {
    format!("this session is over the limit of {MOST_REQUESTS} requests")
}

/// The calls whose results these messages open with.
pub fn answered_by(messages: &[Value]) -> Arc<[ToolCall]> {
    let ids =
        messages.iter().map_while(|message| message["tool_call_id"].as_str().filter(|_| message["role"] == "tool"));
    ids.map(|id| ToolCall::stand_in(id.into())).collect()
}
