//! The search for the best engine settings, and the proof of its winner. `docs/tuning.md` explains the method.

mod batching;
mod choice;
mod failures;
mod launch;
mod sizes;
mod space;
mod strategy;
mod usual_knobs;

pub use strategy::Tune;

#[cfg(test)]
mod tests;
