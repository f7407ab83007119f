//! AIPerf's conversations in real text, which may fork, spawn and join. Their histories grow with the server's replies.

mod rows;
mod turns;
mod unrolling;

use super::cells::{at, name_of};
use super::gathering::Gathering;
use crate::error::Result;
use crate::workload::files::{DataFile, GO_ON};
use indexmap::IndexMap;
use std::collections::HashSet;
use turns::Conversation;
use unrolling::Unrolling;

pub fn read(file: &DataFile, gathering: &mut Gathering) -> Result<()> {
    // One with no name is a session by itself.
    let mut conversations = IndexMap::<Result<String, usize>, Conversation>::new();
    let mut models = HashSet::new();
    file.scan_json(|span, row: rows::Conversation| {
        models.extend(row.turns.iter().filter_map(|turn| turn.model.clone()));
        let name = row.session_id.as_ref().map(name_of).ok_or(conversations.len());
        let conversation = at(file, span, Conversation::of(span, row, gathering))?;
        match conversations.get_mut(&name) {
            Some(earlier) => at(file, span, earlier.append(conversation))?,
            None => _ = conversations.insert(name, conversation),
        }
        GO_ON
    })?;
    gathering.note_models(models.len());

    let mut is_child = vec![false; conversations.len()];
    for conversation in conversations.values() {
        for child in conversation.row.children() {
            let missing =
                || file.content.error(conversation.span, format!("its child {child:.60?} is not in the file"));
            is_child[conversations.get_index_of(&Ok(child.clone())).ok_or_else(missing)?] = true;
        }
    }
    let mut unrolling = Unrolling::new(file, &conversations, gathering);
    for root in (0..conversations.len()).filter(|&place| !is_child[place]) {
        unrolling.offer(root)?;
    }
    // What no root leads to is in a cycle or below one, and unrolling it names the place.
    (0..conversations.len()).try_for_each(|place| unrolling.check_if_unreached(place))
}
