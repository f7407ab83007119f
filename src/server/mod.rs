//! Talking to a server outside the measurement: what it is, its tokenizer, its counters and its switches.

mod adapters;
mod admin;
mod call;
mod counters;
mod identity;
mod template;
mod tokenizer;

pub use adapters::{adapter_as_model, select_adapter};
pub use admin::{reset_prefix_cache, set_profiler};
pub use counters::CounterReading;
pub use identity::{Identity, ModelNames, wait_until_ready};
pub use template::{templates_completions, tokenizer_config};
pub use tokenizer::ServerTokenizer;
