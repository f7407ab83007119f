//! The built program against real servers. Run `tests/real/install.sh` first; without it these tests fail.

#[path = "../support/mod.rs"]
#[expect(dead_code, reason = "the other test tiers use the rest")]
mod support;

mod browser;
mod kubernetes;
mod launch;
mod launchers;
mod llama_cpp;
mod nginx;
mod ollama;
mod opensearch;
mod servers;
mod studies;
mod suites;
mod workloads;
