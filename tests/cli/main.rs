//! The built program against the simulator and against scripted servers. Nothing here needs a network.

#[path = "../support/mod.rs"]
mod support;

mod bad_input;
mod connections;
mod datasets;
mod load;
mod mock;
mod requests;
mod results;
mod simulator;
mod tokenizers;
mod transport;
