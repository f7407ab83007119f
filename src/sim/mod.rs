//! A simulated inference server, whose latency rises with load as a real engine's does.

mod engine;
mod frames;
mod generation;
mod http;
mod prompt;
mod routes;
mod server;

pub use server::Simulator;
