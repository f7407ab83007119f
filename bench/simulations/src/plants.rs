//! Deployments and loads in which one limit is planted.

use crate::engines::{Deployment, Design, log_uniform};
use crate::executor::serve;
use rand::RngExt;
use rand_chacha::ChaCha8Rng;
use tokpace::internals::{Latency, Limit};

/// A limit counts as planted if lifting it makes a request so many times as quick.
const LEAST_GAIN: f64 = 1.3;

#[derive(Debug, Clone)]
pub struct Plant {
    pub design: Design,
    pub flags: String,
}

#[derive(Clone, Copy)]
struct Lengths {
    input: f64,
    output: f64,
}

impl Lengths {
    fn draw(random: &mut ChaCha8Rng, input: (f64, f64), output: (f64, f64)) -> Self {
        let [input, output] = [input, output].map(|(low, high)| log_uniform(random, low, high).round());
        Self { input, output }
    }

    fn flags(self, random: &mut ChaCha8Rng) -> String {
        let spread = [0.0, 0.2, 0.5][random.random_range(0..3)];
        format!("--input-len {} --output-len {} --random-range-ratio {spread} --ignore-eos", self.input, self.output)
    }

    /// Of a request among so many, with the prompts of the others.
    fn seconds(self, design: &Design, streams: f64) -> f64 {
        let costs = &design.costs;
        let prefill_s = costs.prefill_s(self.input);
        let of_others = (prefill_s - costs.weights_s) * (streams - 1.0);
        prefill_s + of_others + self.output * costs.decoding_s(streams, self.input + self.output / 2.0)
    }

    /// So many streams, or the rate that they would keep up.
    fn load(self, design: &Design, streams: f64, random: &mut ChaCha8Rng) -> String {
        match random.random_bool(0.5) {
            true => closed(streams),
            false => paced(streams / self.seconds(design, streams), streams),
        }
    }

    /// More than an engine can take that runs so many at once.
    fn overload(self, design: &Design, running: f64, random: &mut ChaCha8Rng) -> String {
        match random.random_bool(0.5) {
            true => closed(running * random.random_range(1.7..4.0)),
            false => paced(random.random_range(1.05..1.6) * running / self.seconds(design, running), 3.0 * running),
        }
    }
}

fn closed(streams: f64) -> String {
    format!("--max-concurrency {} --num-prompts {}", streams.round(), (streams * 6.0).max(40.0).round())
}

fn paced(rate: f64, streams: f64) -> String {
    format!("--request-rate {rate} --num-prompts {}", (streams * 10.0).max(100.0).round())
}

impl Plant {
    /// Draws until lifting the limit helps, where it is one that can be lifted.
    pub fn draw(limit: Limit, random: &mut ChaCha8Rng) -> Self {
        loop {
            let base = Design::draw(random);
            let (mut plant, lifted) = Self::in_design(limit, base, random);
            let seed = format!(" --seed {}", random.random::<u32>());
            plant.flags += &seed;
            let helps = |lifted: Self| {
                plant.seconds_from_due()
                    >= Self { flags: lifted.flags + &seed, ..lifted }.seconds_from_due() * LEAST_GAIN
            };
            if lifted.is_none_or(helps) {
                return plant;
            }
        }
    }

    fn seconds_from_due(&self) -> f64 {
        let latencies = serve(&self.flags, &mut Deployment::new(&self.design, 0)).summary.latencies;
        [Latency::E2el, Latency::CapWait].iter().filter_map(|kind| latencies.get(kind)).map(|times| times.mean_ms).sum()
    }

    /// The plant, and the same with its limit lifted.
    fn in_design(limit: Limit, base: Design, random: &mut ChaCha8Rng) -> (Self, Option<Self>) {
        let mut design = base.clone();
        let mut lifted = Some(base.clone());
        let mut lengths = Lengths::draw(random, (64.0, 1000.0), (64.0, 400.0));
        let mut cap = String::new();
        let load = match limit {
            Limit::None => {
                lengths = Lengths::draw(random, (32.0, 400.0), (64.0, 400.0));
                lifted = None;
                lengths.load(&base, random.random_range(1.0..4.0f64).round(), random)
            }
            Limit::Slots => {
                design.scheduler.slots = random.random_range(1..=32);
                lengths.overload(&base, design.scheduler.slots as f64, random)
            }
            Limit::KvCache => {
                lengths = Lengths::draw(random, (400.0, 2000.0), (200.0, 600.0));
                let running = random.random_range(8.0..24.0);
                design.scheduler.kv_tokens = (running * (lengths.input + lengths.output)) as u64;
                lengths.overload(&base, running * 1.2, random)
            }
            Limit::Prefill => {
                lengths = Lengths::draw(random, (3000.0, 12_000.0), (4.0, 32.0));
                lifted = None;
                if random.random_bool(0.3) {
                    design.scheduler.batch_tokens = random.random_range(64..512);
                }
                match random.random_bool(0.5) {
                    true => closed(random.random_range(8.0..32.0)),
                    false => paced(random.random_range(0.8..1.4) / base.costs.prefill_s(lengths.input), 10.0),
                }
            }
            Limit::Decode => {
                lengths = Lengths::draw(random, (16.0, 100.0), (300.0, 600.0));
                lifted = None;
                let step_s = |streams: f64| base.costs.decoding_s(streams, lengths.input + lengths.output / 2.0);
                let slower = random.random_range(2.0..3.0);
                let streams = (1..).map(f64::from).find(|&streams| step_s(streams) >= slower * step_s(1.0));
                let streams = streams.unwrap();
                design.scheduler.slots = 4096;
                format!("--max-concurrency {streams} --num-prompts {}", 3.0 * streams)
            }
            Limit::CacheMisses => {
                lengths = Lengths::draw(random, (32.0, 200.0), (8.0, 64.0));
                let prefix = log_uniform(random, 2000.0, 8000.0).round();
                design.scheduler.cache_tokens = if random.random_bool(0.5) { 0 } else { prefix as u64 / 2 };
                format!("--random-prefix-len {prefix} {}", closed(random.random_range(4.0..32.0)))
            }
            Limit::UnevenReplicas => {
                let count = random.random_range(2..=4);
                design.scheduler.slots = 16;
                design.slowness = vec![1.0; count];
                design.turns = Vec::from_iter(0..count);
                lifted = Some(design.clone());
                match random.random_bool(0.5) {
                    true => design.slowness[0] = random.random_range(2.0..4.0),
                    false => design.turns.extend(vec![0; 2 * count]),
                }
                let streams = 12.0 * count as f64;
                match random.random_bool(0.5) {
                    true => closed(streams),
                    false => paced(streams / lengths.seconds(&base, 12.0), streams),
                }
            }
            Limit::OutsideEngine if random.random_bool(0.5) => {
                let streams = random.random_range(1.0..16.0f64).round();
                design.way_in_s = lengths.seconds(&base, streams) * random.random_range(0.6..3.0);
                lengths.load(&base, streams, random)
            }
            Limit::OutsideEngine => {
                design.gateway_slots = random.random_range(2..=16);
                lengths.overload(&base, design.gateway_slots as f64, random)
            }
            Limit::Client => {
                let streams = f64::from(random.random_range(1..=6));
                cap = format!("--max-concurrency {streams}");
                paced(random.random_range(1.2..2.0) * streams / lengths.seconds(&base, streams), streams)
            }
            Limit::Unknown => unreachable!("it cannot be planted"),
        };
        let flags = format!("{} {load}", lengths.flags(random));
        (Self { design, flags: format!("{flags} {cap}") }, lifted.map(|design| Self { design, flags }))
    }
}
