//! Seeded engines with flags to tune, whose effects interact, and some of whose settings fail.

use crate::engines::{Deployment, Design, Noise, log_uniform};
use crate::executor::serve;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tokpace::internals::AnalysedRun;

/// The standard deviation of a launch's speed.
pub const LAUNCH_NOISE: f64 = 0.03;
const REQUESTS_OF_A_STREAM: usize = 5;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flag {
    Slots,
    Chunk,
    Memory,
    /// Its best value depends on the kernel and the slots.
    Tile,
    Kernel,
    /// They make a step cheaper, and take memory.
    Graphs,
}

const FLAGS: [(Flag, &str, &[&str]); 6] = [
    (Flag::Slots, "max-num-seqs", &["8", "16", "32", "64", "128"]),
    (Flag::Chunk, "max-num-batched-tokens", &["256", "512", "1024", "4096", "16384"]),
    (Flag::Memory, "gpu-memory-utilization", &["0.6", "0.7", "0.8", "0.9", "0.97"]),
    (Flag::Tile, "tile", &["8", "16", "32", "64", "128"]),
    (Flag::Kernel, "kernel", &["flash", "triton", "flex", "naive"]),
    (Flag::Graphs, "graphs", &["off", "on"]),
];

pub struct Axis {
    flag: Flag,
    pub name: String,
    /// Places among the flag's values. The first is the default.
    places: Vec<usize>,
}

pub struct Tunable {
    pub axes: Vec<Axis>,
    pub load_flags: String,
    design: Design,
    /// For each flag.
    defaults: [usize; 6],
    /// At a share of 1, and what the weights take of that.
    memory_tokens: f64,
    weights_share: f64,
    /// For each kernel: its factor on a step, on a token and on the context, and its best tile.
    kernels: [[f64; 4]; 4],
    tile_weight: f64,
    graphs_gain: f64,
    /// A kernel that cannot start with this tile or a larger one.
    clash: (usize, usize),
    /// No flag changes anything.
    is_flat: bool,
}

impl Axis {
    pub fn values(&self) -> Vec<&'static str> {
        self.places.iter().map(|&place| FLAGS[self.flag as usize].2[place]).collect()
    }
}

/// Flags whose counts of values multiply to the size, which is 20 or 500.
fn draw_flags(size: usize, random: &mut ChaCha8Rng) -> Vec<(Flag, usize)> {
    let mut numbers = [Flag::Slots, Flag::Chunk, Flag::Memory, Flag::Tile];
    numbers.shuffle(random);
    let [first, second, third, fourth] = numbers;
    match (size, random.random_range(0..3)) {
        (20, 0) => vec![(first, 5), (Flag::Kernel, 4)],
        (20, _) => vec![(first, 5), (second, 4)],
        (_, 0) => vec![(first, 5), (second, 5), (third, 5), (Flag::Kernel, 4)],
        (_, 1) => vec![(first, 5), (second, 5), (third, 5), (Flag::Kernel, 2), (Flag::Graphs, 2)],
        _ => vec![(first, 5), (second, 5), (third, 5), (fourth, 4)],
    }
}

impl Tunable {
    pub fn draw(size: usize, seed: u64) -> Self {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let design = Design::draw(random);
        let streams = [24, 48, 96][random.random_range(0..3)];
        let [input, output] = [(100.0, 1500.0), (16.0, 48.0)].map(|(low, high)| log_uniform(random, low, high).round());
        let mut load_flags = format!(
            "--input-len {input} --output-len {output} --random-range-ratio 0.5 --ignore-eos \
             --max-concurrency {streams} --num-prompts {} --seed {seed}",
            streams * REQUESTS_OF_A_STREAM
        );
        // Half have an SLO, which a full batch misses.
        if random.random_bool(0.5) {
            let batch = streams as f64 * random.random_range(0.3..0.9);
            let of_prompts = design.costs.prefill_s(input) - design.costs.weights_s;
            let tpot_s = design.costs.decoding_s(batch, input) + of_prompts * batch / output;
            load_flags += &format!(" --goodput tpot:{}", tpot_s * 1e3);
        }
        // A flag that is not tried has a fair value.
        let mut defaults = [3, 3, 2, 2, 0, 0];
        // Half have names that say nothing.
        let has_names = random.random_bool(0.5);
        let axes = Vec::from_iter(draw_flags(size, random).into_iter().map(|(flag, count)| {
            let mut places = Vec::from_iter(0..count);
            places.swap(0, random.random_range(0..count));
            defaults[flag as usize] = places[0];
            let name = if has_names { FLAGS[flag as usize].1.into() } else { format!("knob{}", flag as usize) };
            Axis { flag, name, places }
        }));
        let mut factor = |most: f64| log_uniform(random, 1.0 / most, most);
        let kernels = [(); 4].map(|()| [factor(1.2), factor(1.2), factor(1.6), 2.0 + factor(3.0).ln() * 2.0]);
        Self {
            axes,
            load_flags,
            design,
            defaults,
            memory_tokens: streams as f64 * (input + output) * log_uniform(random, 1.2, 5.0),
            weights_share: random.random_range(0.4..0.58),
            kernels,
            tile_weight: log_uniform(random, 0.01, 0.06),
            graphs_gain: random.random_range(0.0..0.4),
            clash: (random.random_range(0..4), random.random_range(3..6)),
            is_flat: false,
        }
    }

    pub fn flattened(self) -> Self {
        Self { is_flat: true, ..self }
    }

    /// With the values in the order of the axes.
    pub fn tune_flags(&self) -> Vec<String> {
        let marks = String::from_iter(self.axes.iter().map(|axis| format!(" {{{}}}", axis.name)));
        let tries = self.axes.iter().map(|axis| format!("--try={}={}", axis.name, axis.values().join(",")));
        let load = self.load_flags.split_whitespace().map(String::from);
        [format!("--launch={{port}}{marks}")].into_iter().chain(tries).chain(load).collect()
    }

    /// The error is what its log would say.
    pub fn start(&self, values: &[&str]) -> Result<Design, &'static str> {
        let mut places = self.defaults;
        for (axis, value) in self.axes.iter().zip(values) {
            places[axis.flag as usize] = FLAGS[axis.flag as usize].2.iter().position(|own| own == value).unwrap();
        }
        let places = if self.is_flat { [3, 3, 2, 2, 0, 0] } else { places };
        let [slots, chunk, memory] = [0, 1, 2].map(|flag| FLAGS[flag].2[places[flag]].parse::<f64>().unwrap());
        let [slots_place, _, _, tile, kernel, graphs] = places;
        let scratch = 0.12 * chunk / 16384.0 + 0.04 * slots / 128.0 + 0.04 * graphs as f64;
        if memory + scratch > 1.01 {
            return Err("torch.OutOfMemoryError: CUDA out of memory");
        } else if kernel == self.clash.0 && tile >= self.clash.1 {
            return Err("ValueError: the kernel does not take this tile");
        }
        let mut design = self.design.clone();
        design.scheduler.slots = slots as usize;
        design.scheduler.batch_tokens = chunk as u32;
        design.scheduler.kv_tokens = (self.memory_tokens * (memory - self.weights_share)).max(2_400.0) as u64;
        design.scheduler.cache_tokens = 0;
        let [of_step, of_token, of_context, best_tile] = self.kernels[kernel];
        let off_tile = 1.0 + self.tile_weight * (tile as f64 - best_tile - 0.4 * (slots_place as f64 - 2.0)).powi(2);
        design.costs.weights_s *= of_step * off_tile * (1.0 - self.graphs_gain * graphs as f64);
        design.costs.token_s *= of_token * off_tile;
        design.costs.context_s *= of_context;
        Ok(design)
    }

    /// The aim's figure of one launch at this speed. `None` if it fails.
    pub fn figure(&self, values: &[&str], slowness: f64, seed: u64) -> Option<f64> {
        let design = Design { slowness: vec![slowness], ..self.start(values).ok()? };
        Some(figure_of(&serve(&self.load_flags, &mut Deployment::new(&design, seed))))
    }

    /// With no noise.
    pub fn truth(&self, values: &[&str]) -> Option<f64> {
        let design = Design { noise: Noise::None, ..self.start(values).ok()? };
        Some(figure_of(&serve(&self.load_flags, &mut Deployment::new(&design, 0))))
    }

    /// The default first.
    pub fn settings(&self) -> Vec<Vec<&'static str>> {
        self.axes.iter().fold(vec![Vec::new()], |settings, axis| {
            let longer = |setting: &Vec<_>| {
                Vec::from_iter(axis.values().into_iter().map(|value| [&setting[..], &[value]].concat()))
            };
            settings.iter().flat_map(longer).collect()
        })
    }
}

fn figure_of(run: &AnalysedRun) -> f64 {
    let summary = &run.summary;
    let good_share = summary.good_requests.map_or(1.0, |good| good as f64 / summary.completed as f64);
    summary.request_throughput().unwrap() * good_share
}
