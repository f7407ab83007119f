//! What the user asked for, in small structs by concern. The field names are the flags' names.

mod agents;
mod backend;
mod catalogue;
mod conversation;
mod dataset;
mod engine_flags;
mod export;
mod fetch;
mod files;
mod given;
mod history;
mod hub;
mod idle_flags;
mod knob;
mod launch;
mod load;
mod load_unit;
mod nightly;
mod offline;
mod output;
mod overrides;
mod parsing;
mod properties;
mod ranks;
mod report;
mod request;
mod resolving;
mod run_spec;
mod scenario;
mod scope;
mod secret_signs;
mod sessions;
mod sim;
mod spelling;
mod stages;
mod study;
mod study_spec;
mod suite;
mod synthetic;
mod target;
mod tokenizer;
mod tuning;
mod turning;
mod unsupported;
mod values;
mod written;

pub use agents::AgentShape;
pub use backend::{Api, Backend};
pub use catalogue::{Flag, Given, Shape, TestKind, is_for_fit, nearest};
pub use conversation::ConversationSettings;
pub use dataset::{DatasetName, DatasetSettings};
pub use engine_flags::{PARALLEL_FLAGS, devices_taken, last_value, misspelling, separate};
pub use export::{ExportFormat, ExportSettings};
pub use fetch::FetchSettings;
pub use files::{CustomOutputLength, FileSettings, TraceSettings};
pub use history::{
    AcceptSettings, AddSettings, CheckSettings, CompareSettings, HistoryCommand, IndexSettings, PublishSettings,
    Selection, ShowSettings, TrendSettings,
};
pub use hub::{HubName, HubSettings};
pub use idle_flags::dataset_reads;
pub use knob::{Knob, KnobRole, KnobValue};
pub use launch::{Engine, HardwareChoice, PORT_MARK};
pub use load::{DEFAULT_PROMPTS, LoadSettings, Ramp};
pub use load_unit::LoadUnit;
pub use nightly::NightlySettings;
pub use offline::Benchmark;
pub use output::{MetricSettings, OutputSettings, PrintedLatency, Slo, SloMetric};
pub use overrides::Override;
pub use parsing::parse;
pub use properties::{Described, Property, Secrecy};
pub use ranks::{MOST_RANKS, MergeSettings, RankSettings};
pub use report::{Format, ReportSettings};
pub use request::{LoraAssignment, RequestSettings, unmeasurable};
pub use run_spec::RunSpec;
pub use scenario::AGENTX_MOST_FAILED;
pub use scope::hide_others;
pub use secret_signs::{looks_secret, names_secret};
pub use sessions::{SessionSettings, Stretch};
pub use sim::{FaultKind, SIMULATOR_OWNER, SimSettings};
pub use spelling::{like_vllm, respell};
pub use stages::{Stage, Stages};
pub use study::{
    CapacityFlags, CapacitySettings, CompareFlags, FitFlags, JudgingSettings, Limits, PredictFlags, RepeatSettings,
    RepeatedOfflineFlags, ServeFlags, SweepFlags, USUAL_RUN_NOISE, Vary, lists_to_sweep_flags,
};
pub use study_spec::{RoundsSpec, StudyKind, StudySpec, SweepSpec};
pub use suite::{Dialect, SuiteSettings};
pub use synthetic::ImageSize;
pub use target::TargetSettings;
pub use tokenizer::TokenizerSettings;
pub use tuning::{TuneFlags, TuneSettings};
pub use unsupported::{NO_AUDIO_OR_VIDEO, refusal, value_refusal};
pub use values::{JsonObject, MOST_TOKENS, Positive, STARS, Seconds};
