//! A model of a batching engine, which knows requests only by their lengths. `docs/predicting.md` describes it.

mod costs;
mod description;
mod engine;
mod memory;
mod meter;

pub use costs::{StepLoad, TokenCost};
pub use description::{EngineModel, Scheduling};
pub use engine::ModelEngine;
pub use meter::Sizes;
