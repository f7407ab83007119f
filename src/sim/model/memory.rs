//! The KV cache: the pieces that running sequences hold, and those that stay until their room is needed.

use crate::record::PromptPiece;
use foldhash::HashMap;
use lru::LruCache;

pub struct Memory {
    capacity: u64,
    held: HashMap<u64, Held>,
    /// With the replies so far.
    held_tokens: u64,
    /// Each piece's tokens.
    idle: LruCache<u64, u32>,
    idle_tokens: u64,
}

#[derive(Default)]
struct Held {
    users: u32,
    tokens: u32,
}

impl Memory {
    pub fn new(capacity: Option<u64>) -> Self {
        let capacity = capacity.unwrap_or(u64::MAX);
        Self { capacity, held: HashMap::default(), held_tokens: 0, idle: LruCache::unbounded(), idle_tokens: 0 }
    }

    pub fn held_tokens(&self) -> u64 {
        self.held_tokens
    }

    /// With the idle pieces.
    pub fn stored_tokens(&self) -> u64 {
        self.held_tokens + self.idle_tokens
    }

    pub fn has_room_for(&self, tokens: u64) -> bool {
        self.held_tokens + tokens <= self.capacity
    }

    /// The room that a prompt takes beyond what others hold already.
    pub fn needed_by(&self, prompt: &[PromptPiece]) -> u64 {
        let held = |piece: &PromptPiece| self.held.get(&piece.key).map_or(0, |held| held.tokens);
        prompt.iter().map(|piece| u64::from(piece.tokens.saturating_sub(held(piece)))).sum()
    }

    /// Returns how many of its leading tokens were there.
    pub fn hold(&mut self, prompt: &[PromptPiece]) -> u32 {
        let mut is_leading = true;
        let mut found = 0u32;
        for piece in prompt {
            let idle = self.idle.pop(&piece.key).unwrap_or(0);
            self.idle_tokens -= u64::from(idle);
            let held = self.held.entry(piece.key).or_default();
            let there = held.tokens.max(idle);
            let tokens = there.max(piece.tokens);
            self.held_tokens += u64::from(tokens - held.tokens);
            *held = Held { users: held.users + 1, tokens };
            found = found.saturating_add(if is_leading { there.min(piece.tokens) } else { 0 });
            is_leading &= there >= piece.tokens;
        }
        self.evict();
        found
    }

    /// For tokens of replies.
    pub fn grow(&mut self, tokens: u64) {
        self.held_tokens += tokens;
        self.evict();
    }

    /// Later pieces are evicted first, since they are of no use without the earlier ones.
    pub fn release(&mut self, prompt: &[PromptPiece], reply: PromptPiece, is_kept: bool) {
        self.held_tokens -= u64::from(reply.tokens);
        let mut freed = vec![reply];
        for piece in prompt.iter().rev() {
            let Some(held) = self.held.get_mut(&piece.key) else { continue };
            held.users -= 1;
            if held.users == 0 {
                self.held_tokens -= u64::from(held.tokens);
                freed.push(PromptPiece { tokens: held.tokens, ..*piece });
                self.held.remove(&piece.key);
            }
        }
        for piece in freed.into_iter().filter(|_| is_kept) {
            self.idle_tokens += u64::from(piece.tokens);
            self.idle_tokens -= u64::from(self.idle.put(piece.key, piece.tokens).unwrap_or(0));
        }
    }

    fn evict(&mut self) {
        while let Some(excess) = self.stored_tokens().checked_sub(self.capacity).filter(|&excess| excess > 0) {
            let Some((_, tokens)) = self.idle.iter_mut().next_back() else { return };
            let cut = excess.min(u64::from(*tokens));
            *tokens -= cut as u32;
            self.idle_tokens -= cut;
            if *tokens == 0 {
                self.idle.pop_lru();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_piece_takes_its_room_once_and_outlasts_the_ends_of_prompts() {
        let prompt = |index| [PromptPiece::named("system", 40), PromptPiece::own(index, 20)];
        let mut memory = Memory::new(Some(100));
        assert_eq!([memory.hold(&prompt(0)), memory.hold(&prompt(1))], [0, 40]);
        assert_eq!((memory.held_tokens(), memory.needed_by(&prompt(2))), (80, 20));

        [0, 1].into_iter().for_each(|index| memory.release(&prompt(index), PromptPiece::reply(index, 0), true));
        memory.hold(&[PromptPiece::own(9, 45)]);
        assert_eq!([memory.hold(&prompt(1)), memory.hold(&prompt(0))], [55, 40]);
    }
}
