//! The built program against real vLLM and SGLang on the CPU, and routers before them. Run `tests/engines/install.sh`
//! first; without it these tests fail.

mod engine;
mod launched;
mod media;
mod running;
#[path = "../real/servers.rs"]
#[expect(dead_code, reason = "the other test tiers use the rest")]
mod servers;
mod sglang_client;
#[path = "../support/mod.rs"]
#[expect(dead_code, reason = "the other test tiers use the rest")]
mod support;
