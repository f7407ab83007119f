//! How often a diagnosis names the limit that was planted.

use crate::Report;
use crate::engines::{Deployment, Design, Metrics};
use crate::executor::serve;
use crate::plants::Plant;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use std::ops::Range;
use tokpace::internals::Limit;

/// For each limit. The rules were chosen on seeds below 1,000.
const SEEDS: Range<u64> = 1000..1040;
const LIMITS: [Limit; 9] = [
    Limit::None,
    Limit::Slots,
    Limit::KvCache,
    Limit::Prefill,
    Limit::Decode,
    Limit::CacheMisses,
    Limit::UnevenReplicas,
    Limit::OutsideEngine,
    Limit::Client,
];

#[derive(Clone, Copy, Default)]
struct Tally {
    right: f64,
    wrong: f64,
}

pub fn run(report: Report) {
    let kinds = [Metrics::All, Metrics::Gauges, Metrics::None];
    let mut totals = [Tally::default(); 3];
    for (limit, stream) in LIMITS.into_iter().zip(0..) {
        let mut tallies = [Tally::default(); 3];
        for seed in SEEDS {
            let mut random = ChaCha8Rng::seed_from_u64(seed);
            random.set_stream(stream);
            let plant = Plant::draw(limit, &mut random);
            for (place, metrics) in kinds.into_iter().enumerate() {
                let design = Design { metrics, ..plant.design.clone() };
                let diagnosis = serve(&plant.flags, &mut Deployment::new(&design, seed)).diagnosis.unwrap();
                // With no metrics, nothing tells a gateway's slots from the engine's.
                let looks_like_slots = metrics == Metrics::None && design.gateway_slots < usize::MAX;
                let found =
                    if looks_like_slots && diagnosis.limit == Limit::Slots { Limit::Unknown } else { diagnosis.limit };
                for tally in [&mut tallies[place], &mut totals[place]] {
                    tally.right += f64::from(found == limit);
                    tally.wrong += f64::from(found != limit && found != Limit::Unknown);
                }
            }
        }
        let counts = tallies.map(|tally| format!("{} right and {} wrong", tally.right, tally.wrong));
        println!(
            "         {limit}, of {}: {} with metrics; {} with gauges; {} with none",
            SEEDS.count(),
            counts[0],
            counts[1],
            counts[2]
        );
    }
    let runs = (SEEDS.count() * LIMITS.len()) as f64;
    let [all, gauges, none] = totals.map(|tally| Tally { right: tally.right / runs, wrong: tally.wrong / runs });
    report("diagnoses with metrics: right", all.right, 0.95..=1.0);
    report("with only the numbers of running and waiting requests: right", gauges.right, 0.8..=1.0);
    report("  wrong", gauges.wrong, 0.0..=0.05);
    report("with no metrics: right", none.right, 0.4..=1.0);
    report("  wrong", none.wrong, 0.0..=0.02);
}
