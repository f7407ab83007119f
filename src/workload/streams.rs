//! A generator of its own for each thing that a seed decides, so that none moves another.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

/// Each use of a seed draws from a stream of its own, so that changing one flag leaves the other draws alone.
#[derive(Clone, Copy)]
pub enum Stream {
    Arrivals,
    Lengths,
    Adapters,
    Prefixes,
    Starts,
    Joining,
    Cancellations,
    Sessions,
}

pub fn generator(seed: u64, stream: Stream) -> ChaCha8Rng {
    let mut generator = ChaCha8Rng::seed_from_u64(seed);
    generator.set_stream(stream as u64);
    generator
}
