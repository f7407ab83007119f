//! The built program against the simulator and against scripted servers. Nothing here needs a network.

#[path = "../support/mod.rs"]
mod support;

mod adapters;
mod agents;
mod audio;
mod bad_input;
#[cfg(target_os = "linux")]
mod compare;
mod completions;
mod connections;
mod conversations;
mod custom;
mod datasets;
mod decisions;
#[cfg(target_os = "linux")]
mod devices;
mod diagnosis;
mod downloads;
mod endpoints;
mod exports;
mod formats;
mod gates;
#[cfg(target_os = "linux")]
mod guides;
mod hf;
#[cfg(target_os = "linux")]
mod history;
mod hub;
mod images;
#[cfg(target_os = "linux")]
mod in_process;
#[cfg(target_os = "linux")]
mod keeping;
#[cfg(target_os = "linux")]
mod launch;
#[cfg(target_os = "linux")]
mod leaks;
mod library;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod live_view;
mod load;
mod mock;
#[cfg(target_os = "linux")]
mod nesting;
#[cfg(target_os = "linux")]
mod nightly;
mod offline;
mod predicting;
mod publish;
mod ranks;
mod reports;
mod requests;
mod results;
mod resuming;
mod server_metrics;
mod session_files;
mod session_loads;
mod sessions;
mod sglang_lines;
mod simulator;
mod sizing;
mod stages;
#[cfg(target_os = "linux")]
mod studies;
#[cfg(target_os = "linux")]
mod suite_files;
#[cfg(target_os = "linux")]
mod suites;
mod synthetic;
mod templates;
mod tokenizers;
mod traces;
mod transport;
mod trust;
#[cfg(target_os = "linux")]
mod tuning;
#[cfg(target_os = "linux")]
mod unlike;
