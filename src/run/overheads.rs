//! Finds out what the model's chat template adds to a prompt, by counting a few small ones.

use super::tokenizers::Chosen;
use crate::error::Result;
use crate::server::ServerTokenizer;
use crate::settings::RunSpec;
use crate::tokenizer::Words;
use crate::workload::{Overheads, Speaker, Templating, made_message};
use serde_json::Value;

/// One token in any vocabulary.
const WORD: &str = "the";
/// As AgentX's plays have one.
const MARKER: &str = "[rid:3f9a60c41b7e]\n\n";

pub struct TemplateSources<'a> {
    pub tokenizer: &'a Chosen,
    pub server: Option<&'a ServerTokenizer>,
    pub templating: &'a dyn Fn() -> Result<Templating>,
}

/// Also returns a note, for when they matter.
pub fn find(settings: &RunSpec, words: &Words, sources: TemplateSources) -> (Overheads, Option<&'static str>) {
    let sessions = &settings.dataset.sessions;
    let (mut overheads, note) = if settings.request.api().completes() {
        (Overheads::of_plain_text(words.special_tokens), None)
    } else {
        match sources.by_server(settings).or_else(|| sources.by_template()) {
            Some(found) if found.tool.is_none() && !sessions.plain_tool_results => {
                (found, Some("the chat template takes no tool calls, so their results go as the user's messages"))
            }
            Some(found) => (found, None),
            None => (
                Overheads::USUAL,
                Some("the chat template is not known, so its tokens are estimated; --tokenizer names the model's"),
            ),
        }
    };
    overheads.tool.take_if(|_| sessions.plain_tool_results);
    if sessions.scenario.is_some() {
        let counted = sources.tokenizer.tokenizer.as_ref().and_then(|tokenizer| tokenizer.count(MARKER, false).ok());
        overheads.opening_user += counted.unwrap_or(0);
        overheads.opening_system = overheads.opening_system.map(|tokens| tokens + counted.unwrap_or(0));
    }
    (overheads, note)
}

impl TemplateSources<'_> {
    fn by_server(&self, settings: &RunSpec) -> Option<Overheads> {
        let server = self.server?;
        Overheads::measured(|roles| server.count_chat(messages(roles), &settings.tokenizer.chat_template_kwargs.0))
    }

    fn by_template(&self) -> Option<Overheads> {
        let tokenizer = self.tokenizer.tokenizer.as_ref()?;
        let Ok(Templating::Apply { template, .. }) = (self.templating)() else { return None };
        Overheads::measured(|roles| tokenizer.count(&template.render(&messages(roles), None).ok()?, false).ok())
    }
}

fn messages(roles: &[&str]) -> Vec<Value> {
    let speaker = |place: usize| match (roles[place], roles.get(place + 1)) {
        ("system", _) => Speaker::System,
        ("assistant", Some(&"tool")) => Speaker::Caller(place as u32 + 1),
        ("assistant", _) => Speaker::Assistant,
        ("tool", _) => Speaker::Tool(place as u32),
        _ => Speaker::User,
    };
    (0..roles.len()).map(|place| made_message(speaker(place), WORD)).collect()
}
