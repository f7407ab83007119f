//! Makes one script of a root conversation and all that it starts. A child that is named twice is played twice.

use super::rows::{ContextMode, Rounds};
use super::turns::Conversation;
use crate::error::Result;
use crate::record::Nanos;
use crate::workload::datasets::rejection::{RowResult, refuse};
use crate::workload::datasets::sessions::cells::{MILLISECONDS, at, in_unit};
use crate::workload::datasets::sessions::gathering::{Gathering, MOST_REQUESTS, too_many_requests};
use crate::workload::files::DataFile;
use crate::workload::sessions::{Node, Script, Wait};
use crate::workload::streams::{Stream, generator};
use indexmap::IndexMap;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

const DEEPEST: usize = 100;
/// Of one session: its agents and waits together.
const MOST_LINKS: usize = 20 * MOST_REQUESTS;

type Conversations = IndexMap<Result<String, usize>, Conversation>;

pub struct Unrolling<'a, 'b> {
    file: &'a DataFile,
    conversations: &'a Conversations,
    gathering: &'a mut Gathering<'b>,
    rng: ChaCha8Rng,
    is_reached: Vec<bool>,
    /// The rest is of the session in hand.
    script: Script,
    /// From the root down to the conversation in hand.
    ancestors: Vec<usize>,
    links: usize,
}

/// How a conversation begins.
#[derive(Clone, Default)]
struct Beginning {
    agent: u32,
    waits: Vec<Wait>,
    /// The turn whose prompt and reply it has a copy of.
    history: Option<usize>,
}

impl<'a, 'b> Unrolling<'a, 'b> {
    pub fn new(file: &'a DataFile, conversations: &'a Conversations, gathering: &'a mut Gathering<'b>) -> Self {
        let rng = generator(gathering.context.seed(), Stream::Sessions);
        let is_reached = vec![false; conversations.len()];
        Self {
            file,
            conversations,
            gathering,
            rng,
            is_reached,
            script: Script::default(),
            ancestors: Vec::new(),
            links: 0,
        }
    }

    pub fn offer(&mut self, root: usize) -> Result<()> {
        let Conversation { span, requests, .. } = &self.conversations[root];
        let script = Script { began: requests.first().and_then(|request| request.start), ..self.script_of(root)? };
        at(self.file, *span, self.gathering.offer(script, || self.file.content.place(*span)))
    }

    pub fn check_if_unreached(&mut self, place: usize) -> Result<()> {
        if self.is_reached[place] { Ok(()) } else { self.script_of(place).map(drop) }
    }

    fn script_of(&mut self, root: usize) -> Result<Script> {
        self.links = 0;
        self.play(root, Beginning::default())?;
        Ok(std::mem::take(&mut self.script))
    }

    /// Returns the waits for its end.
    fn play(&mut self, place: usize, beginning: Beginning) -> Result<Vec<Wait>> {
        let conversation = &self.conversations[place];
        self.links += 1 + beginning.waits.len();
        at(self.file, conversation.span, self.check(place))?;
        self.is_reached[place] = true;
        self.ancestors.push(place);
        for child in &conversation.row.pre_session_spawns {
            self.start(child, Beginning { history: None, ..beginning.clone() })?;
        }
        let end = match conversation.row.orchestrator {
            true => self.play_rounds(conversation, beginning),
            false => self.play_turns(conversation, beginning),
        };
        self.ancestors.pop();
        end
    }

    fn check(&self, place: usize) -> RowResult<()> {
        if let Some(first) = self.ancestors.iter().position(|&ancestor| ancestor == place) {
            let name = |&place: &usize| self.conversations.get_index(place).and_then(|(name, _)| name.as_ref().ok());
            let names =
                self.ancestors[first..].iter().chain([&place]).filter_map(name).map(|name| format!("{name:.40?}"));
            Err(refuse(format!("its children lead back to it, in a cycle: {}", Vec::from_iter(names).join(" > "))))
        } else if self.ancestors.len() == DEEPEST {
            Err(refuse(format!("conversations may start each other at most {DEEPEST} deep")))
        } else if self.script.nodes.len() > MOST_REQUESTS || self.links > MOST_LINKS {
            Err(refuse(too_many_requests()))
        } else {
            Ok(())
        }
    }

    /// The beginning's agent is the parent.
    fn start(&mut self, child: &str, beginning: Beginning) -> Result<Vec<Wait>> {
        let agent = self.script.add_agent(beginning.agent);
        // Each child is known to be there.
        let place = self.conversations.get_index_of(&Ok(child.into())).unwrap_or_default();
        self.play(place, Beginning { agent, ..beginning })
    }

    fn play_rounds(&mut self, conversation: &Conversation, mut beginning: Beginning) -> Result<Vec<Wait>> {
        let row = &conversation.row;
        let rounds = match &row.rounds {
            Some(Rounds::Each(rounds)) => {
                Vec::from_iter(rounds.iter().map(|round| (&round.spawns, round.think_time_ms)))
            }
            Some(Rounds::Count(count)) => vec![(&row.spawns, None); (*count).min(MOST_LINKS + 1)],
            None => vec![(&row.spawns, None)],
        };
        beginning.history = None;
        for (number, (children, think_time_ms)) in rounds.into_iter().enumerate() {
            if children.is_empty() {
                return Err(self.file.content.error(conversation.span, "a round of this orchestrator spawns nothing"));
            } else if number > 0 {
                let think_time = self.think_time(conversation, think_time_ms);
                let think_time = at(self.file, conversation.span, think_time)?;
                beginning.waits.iter_mut().for_each(|wait| wait.delay = think_time);
            }
            let ends = children.iter().map(|child| self.start(child, beginning.clone()));
            beginning.waits = ends.collect::<Result<Vec<_>>>()?.concat();
        }
        Ok(beginning.waits)
    }

    fn think_time(&mut self, Conversation { row, .. }: &Conversation, own_ms: Option<f64>) -> RowResult<Nanos> {
        let spread =
            row.think_time_sigma.map_or(1.0, |sigma| (sigma * self.rng.sample::<f64, _>(StandardNormal)).exp());
        let ms = own_ms.or(row.think_time_ms).unwrap_or(0.0) * spread;
        let ms = row.think_time_min_ms.map_or(ms, |least| ms.max(least));
        in_unit(row.think_time_max_ms.map_or(ms, |most| ms.min(most)), MILLISECONDS, "think_time_ms")
    }

    fn play_turns(&mut self, conversation: &Conversation, beginning: Beginning) -> Result<Vec<Wait>> {
        let Conversation { span, row, requests, .. } = conversation;
        let Beginning { agent, mut waits, mut history } = beginning;
        let stands_alone = row.context_mode == Some(ContextMode::MessageArrayWithResponses);
        let mut joins = vec![Vec::new(); requests.len() + 1];
        for (number, (turn, request)) in row.turns.iter().zip(requests).enumerate() {
            history = history.filter(|_| !stands_alone);
            if history.is_some() && request.has_system_message {
                return Err(self
                    .file
                    .content
                    .error(*span, format!("turn {number} has a system message after a history")));
            }
            let with_reply = |earlier: usize| {
                self.script.nodes[earlier].is_final &= request.answers.is_empty();
                self.gathering.add_reply(
                    Some(self.script.nodes[earlier].prompt),
                    &self.script,
                    earlier,
                    request.answers.clone(),
                )
            };
            let before = at(self.file, *span, history.map(with_reply).transpose())?;
            let prompt =
                request.messages.iter().fold(before, |end, message| Some(self.gathering.add_known(end, message)));
            let Some(prompt) = prompt else { continue };

            let earlier_start = number.checked_sub(1).and_then(|earlier| requests[earlier].start);
            if let (None, Some((own, earlier)), [wait]) =
                (request.delay, request.start.zip(earlier_start), &mut waits[..])
            {
                *wait = Wait { delay: own.since(earlier), is_from_send: true, ..*wait };
            }
            waits.append(&mut joins[number]);
            if waits.is_empty() {
                waits.push(Wait::after(None, Nanos::ZERO));
            }
            waits.iter_mut().for_each(|wait| wait.delay = wait.delay + request.delay.unwrap_or_default());
            let node = Node::new(prompt, request.output_tokens, waits);
            let is_final = turn.spawns.is_empty() && turn.forks.is_empty();
            let own = self.script.add(Node { agent, members: request.members.clone(), is_final, ..node });

            waits = vec![Wait::after(Some(own), Nanos::ZERO)];
            history = Some(own);
            for fork in &turn.forks {
                self.start(fork.child(), Beginning { agent, waits: waits.clone(), history })?;
            }
            for spawn in &turn.spawns {
                for child in spawn.children() {
                    let end = self.start(child, Beginning { agent, waits: waits.clone(), history: None })?;
                    joins[spawn.join_at().unwrap_or(number + 1)].extend(end);
                }
            }
        }
        Ok(waits)
    }
}
