//! The scheduler: continuous batching with chunked prefill, a KV-cache limit and a prefix cache. It has no clock.

use crate::settings::SimSettings;
use lru::LruCache;
use std::collections::{HashSet, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

const BLOCK_TOKENS: usize = 16;

pub struct Sequence {
    id: usize,
    adapter: Option<usize>,
    /// A hash for each full block of the prompt, of that block and all before it.
    blocks: Vec<u64>,
    /// The prompt and what has been generated.
    length: usize,
    final_length: usize,
    /// How much of that the KV cache holds.
    computed: usize,
    cached: Option<usize>,
}

/// One token of one sequence.
#[derive(Debug, PartialEq)]
pub struct Generated {
    pub id: usize,
    pub cached_tokens: usize,
}

#[derive(Debug, Default, PartialEq)]
pub struct Step {
    pub cost: Duration,
    pub tokens: Vec<Generated>,
}

#[derive(Debug, Default)]
pub struct Counters {
    pub prompt_tokens: usize,
    pub generated_tokens: usize,
    pub cache_hits: usize,
    pub preemptions: usize,
    pub finished: usize,
}

pub struct Engine {
    settings: SimSettings,
    waiting: VecDeque<Sequence>,
    /// Oldest first.
    running: Vec<Sequence>,
    cache: LruCache<u64, ()>,
    pub counters: Counters,
}

impl Sequence {
    /// Sequences share cached blocks only under the same salt and adapter.
    pub fn new(id: usize, prompt: &[u32], output_tokens: usize, adapter: Option<usize>, salt: Option<&str>) -> Self {
        let mut hasher = DefaultHasher::new();
        (adapter, salt).hash(&mut hasher);
        let blocks = prompt.chunks_exact(BLOCK_TOKENS).map(|block| {
            block.hash(&mut hasher);
            hasher.finish()
        });
        let length = prompt.len();
        Self {
            id,
            adapter,
            blocks: blocks.collect(),
            length,
            final_length: length + output_tokens,
            computed: 0,
            cached: None,
        }
    }
}

impl Engine {
    pub fn new(settings: &SimSettings) -> Self {
        let waiting = VecDeque::new();
        let running = Vec::new();
        let cache = LruCache::unbounded();
        Self { settings: settings.clone(), waiting, running, cache, counters: Counters::default() }
    }

    /// The sequence must fit the KV cache by itself.
    pub fn submit(&mut self, sequence: Sequence) {
        self.waiting.push_back(sequence);
    }

    pub fn abort(&mut self, id: usize) {
        self.running.retain(|sequence| sequence.id != id);
        self.waiting.retain(|sequence| sequence.id != id);
    }

    pub fn reset_cache(&mut self) {
        self.cache.clear();
    }

    /// The numbers of running and waiting sequences, and the share of the KV cache in use.
    pub fn load(&self) -> (usize, usize, f64) {
        (
            self.running.len(),
            self.waiting.len(),
            (self.room_needed() as f64 / self.settings.kv_cache_tokens as f64).min(1.0),
        )
    }

    /// The tokens are ready when the cost has passed. `None` when there is no work.
    pub fn step(&mut self) -> Option<Step> {
        self.preempt();
        self.admit();
        let mut budget = self.settings.max_num_batched_tokens;
        let mut cost_ms = self.settings.step_ms;
        let mut tokens = Vec::new();
        for sequence in &mut self.running {
            let missing = sequence.length - sequence.computed;
            let work = missing.min(budget);
            budget -= work;
            sequence.computed += work;
            cost_ms += work as f64
                * if missing == 1 { self.settings.decode_ms_per_seq } else { self.settings.prefill_ms_per_token };
            if work == missing {
                sequence.length += 1;
                tokens.push(Generated { id: sequence.id, cached_tokens: sequence.cached.unwrap_or_default() });
                // Later blocks are evicted first, since they are of no use without the earlier ones.
                let blocks = sequence.blocks.drain(..).rev().filter(|_| !self.settings.no_enable_prefix_caching);
                blocks.for_each(|block| _ = self.cache.put(block, ()));
            }
        }
        cost_ms += self.adapters_in_use().len() as f64 * self.settings.lora_ms;
        while self.cache.len() > self.settings.kv_cache_tokens / BLOCK_TOKENS {
            self.cache.pop_lru();
        }
        let batch = self.running.len();
        self.running.retain(|sequence| sequence.length < sequence.final_length);
        self.counters.finished += batch - self.running.len();
        self.counters.generated_tokens += tokens.len();
        (batch > 0).then(|| Step { cost: Duration::from_secs_f64(cost_ms / 1e3), tokens })
    }

    /// With each running sequence's next token.
    fn room_needed(&self) -> usize {
        self.running.iter().map(|sequence| sequence.length + 1).sum()
    }

    fn adapters_in_use(&self) -> HashSet<usize> {
        self.running.iter().filter_map(|sequence| sequence.adapter).collect()
    }

    fn preempt(&mut self) {
        while self.room_needed() > self.settings.kv_cache_tokens {
            let Some(newest) = self.running.pop() else { return };
            self.counters.preemptions += 1;
            self.waiting.push_front(Sequence { computed: 0, ..newest });
        }
    }

    fn admit(&mut self) {
        let mut room_needed = self.room_needed();
        let mut adapters = self.adapters_in_use();
        let mut work: usize = self.running.iter().map(|sequence| sequence.length - sequence.computed).sum();
        while self.running.len() < self.settings.max_num_seqs && work < self.settings.max_num_batched_tokens {
            let fits = |next: &mut Sequence| {
                adapters.extend(next.adapter);
                room_needed + next.length < self.settings.kv_cache_tokens && adapters.len() <= self.settings.max_loras
            };
            let Some(mut sequence) = self.waiting.pop_front_if(fits) else { return };
            if sequence.cached.is_none() {
                // The last token is always computed, since it gives the first output.
                let usable = sequence.blocks.iter().take((sequence.length - 1) / BLOCK_TOKENS);
                sequence.computed = usable.take_while(|block| self.cache.contains(*block)).count() * BLOCK_TOKENS;
                sequence.cached = Some(sequence.computed);
                self.counters.prompt_tokens += sequence.length;
                self.counters.cache_hits += sequence.computed;
            }
            room_needed += sequence.length + 1;
            work += sequence.length - sequence.computed;
            self.running.push(sequence);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engine(flags: &str) -> Engine {
        let costs = "--step-ms 10 --prefill-ms-per-token 0.5 --decode-ms-per-seq 1 --lora-ms 3";
        Engine::new(&crate::settings::parse(format!("{costs} {flags}").split_whitespace()).unwrap())
    }

    fn prompt(first: u32, length: u32) -> Vec<u32> {
        (first..first + length).collect()
    }

    /// Each step's milliseconds, and whose tokens it gave.
    fn steps(engine: &mut Engine) -> Vec<(u128, Vec<usize>)> {
        let steps = std::iter::from_fn(|| engine.step());
        steps.map(|step| (step.cost.as_millis(), step.tokens.iter().map(|token| token.id).collect())).collect()
    }

    #[test]
    fn a_step_costs_more_as_the_batch_grows_and_a_full_batch_makes_others_wait() {
        let mut engine = engine("--max-num-seqs 2");
        (0..3).for_each(|id| engine.submit(Sequence::new(id, &prompt(100 * id as u32, 20), 2, None, None)));
        assert_eq!(steps(&mut engine), [(30, vec![0, 1]), (12, vec![0, 1]), (20, vec![2]), (11, vec![2])]);
    }

    #[test]
    fn a_long_prompt_takes_several_steps() {
        let mut engine = engine("--max-num-batched-tokens 40");
        engine.submit(Sequence::new(0, &prompt(0, 100), 1, None, None));
        assert_eq!(steps(&mut engine), [(30, vec![]), (30, vec![]), (20, vec![0])]);
    }

    #[test]
    fn a_prefix_is_cached_for_the_same_salt_and_adapter_until_a_reset() {
        let mut engine = engine("");
        let cached = |engine: &mut Engine, adapter, salt| {
            engine.submit(Sequence::new(0, &prompt(0, 40), 1, adapter, salt));
            engine.step().unwrap().tokens[0].cached_tokens
        };
        let runs = [(None, None), (None, None), (None, Some("a")), (Some(0), None)];
        assert_eq!(runs.map(|(adapter, salt)| cached(&mut engine, adapter, salt)), [0, 32, 0, 0]);
        engine.reset_cache();
        assert_eq!(cached(&mut engine, None, None), 0);
    }

    #[test]
    fn a_full_kv_cache_preempts_the_newest_and_all_still_finish() {
        let mut engine = engine("--kv-cache-tokens 50");
        (0..2).for_each(|id| engine.submit(Sequence::new(id, &prompt(100 * id as u32, 20), 10, None, None)));
        let order: Vec<usize> = steps(&mut engine).into_iter().flat_map(|(_, ids)| ids).collect();
        assert_eq!(order, [[0, 1].repeat(5), vec![0; 5], vec![1; 5]].concat());
        assert_eq!((engine.counters.preemptions, engine.counters.finished), (1, 2));
    }

    #[test]
    fn adapters_cost_time_and_only_so_many_share_a_step() {
        let mut engine = engine("--max-loras 2");
        (0..3).for_each(|id| engine.submit(Sequence::new(id, &prompt(0, 2), 1, Some(id), None)));
        assert_eq!(steps(&mut engine), [(18, vec![0, 1]), (14, vec![2])]);
    }
}
