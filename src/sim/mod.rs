//! Simulated engines: a server whose latency rises with load as a real one's does, and a model that is fitted to one.

mod audio;
mod engine;
mod frames;
mod generation;
mod http;
mod model;
mod prompt;
mod routes;
mod server;
mod serving;

pub use model::{EngineModel, ModelEngine, Scheduling, Sizes, StepLoad, TokenCost};
pub use server::Simulator;
pub use serving::{Served, Serving, Submission};
