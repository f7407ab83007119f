//! A simulated inference server, whose latency rises with load as a real engine's does.

mod api;
mod engine;
mod generation;
mod http;
mod server;

pub use server::Simulator;
