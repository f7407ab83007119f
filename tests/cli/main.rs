//! The built program against the simulator and against scripted servers. Nothing here needs a network.

#[path = "../support/mod.rs"]
mod support;

mod adapters;
mod bad_input;
mod connections;
mod conversations;
mod custom;
mod datasets;
mod downloads;
mod endpoints;
mod hf;
mod hub;
mod images;
mod load;
mod mock;
mod requests;
mod results;
mod simulator;
mod synthetic;
mod templates;
mod tokenizers;
mod traces;
mod transport;
