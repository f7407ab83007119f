//! Engines that were written apart from tokpace's model of one: with other costs, other schedulers, and noise.

mod costs;
mod deployment;
mod design;
mod replica;

pub use costs::{Costs, Noise, log_uniform};
pub use deployment::Deployment;
pub use design::{Design, Metrics};
