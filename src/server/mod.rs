//! Talking to a server outside the measurement: what it is, its tokenizer, its counters and its switches.

mod admin;
mod call;
mod counters;
mod identity;
mod tokenizer;

pub use admin::{reset_prefix_cache, set_profiler};
pub use counters::CounterReading;
pub use identity::{Identity, ModelNames, wait_until_ready};
pub use tokenizer::ServerTokenizer;
