//! A server outside the measurement: launching and stopping it, asking what it is, and watching it and its hardware.

mod adapters;
mod admin;
mod call;
mod devices;
mod identity;
mod launch;
mod machine;
mod metrics;
mod programs;
mod readiness;
mod sampling;
mod template;
mod tokenizer;
mod tree;

pub use adapters::{LoadedAdapters, adapter_as_model, select_adapter};
pub use admin::{reset_caches, set_profiler};
pub use devices::Devices;
pub use identity::{Identity, Kind, ModelNames, Salting};
pub use launch::{
    Demand, EngineCommand, GUARD_COMMAND, GUARDED_MARK, Launched, Needs, Script, guard, in_shell, is_being_written,
    wait_for_clean_devices,
};
pub use machine::MachineMeter;
pub use metrics::{MetricsSources, ServerMeter};
pub use readiness::wait_until_ready;
pub use sampling::{NewestSample, Sampling};
pub use template::tokenizer_config;
pub use tokenizer::ServerTokenizer;

#[cfg(fuzzing)]
pub use {devices::fuzz as fuzz_devices, metrics::fuzz as fuzz_metrics};
