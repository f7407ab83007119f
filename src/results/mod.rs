//! Results: their type and their files, what makes a series of them, and what several say together.

mod analysed_run;
mod atomic_file;
mod candidates;
mod collection;
mod comparison;
mod conditions;
mod contenders;
mod destination;
mod detail;
mod details;
mod families;
mod fitted_engine;
mod foreign;
mod grouping;
mod measurements;
mod names;
mod object;
mod peers;
mod pytorch;
mod reading;
mod recorded;
mod result_file;
mod room;
mod row;
mod run_result;
mod setup;
mod sglang_keys;
mod sglang_results;
mod stability;
mod statement;
mod stored_settings;
mod studies;
mod study_facts;
mod suite_state;
mod text_file;
mod variants;
mod verdict;
mod vllm_keys;

pub use analysed_run::AnalysedRun;
pub use atomic_file::{cannot_write, stream_atomically, write_atomically};
pub use candidates::{Candidate, candidates};
pub use collection::{Collection, later_invalid};
pub use comparison::{Change, ComparedTest, Comparison, Gate, SIDES, Significance};
pub use conditions::{CAPACITY_OF, Conditions, change_of_server, processors_in_words};
pub use contenders::{Contender, contenders, frontier};
pub use destination::{Destination, SavedAt, is_rank_file};
pub use detail::{Detail, Histogram, Line};
pub use details::{Method, setup_json};
pub use families::{ATTAINMENT, LoadPoint, TestFamily, Variants, comparisons, families};
pub use fitted_engine::{FittedEngine, ProbedServer};
pub use grouping::grouped;
pub use names::{FAILED_FOLDER, INVALID_ENDING, RANKS_FOLDER, StudyPaths, page_path};
pub use object::object;
pub use reading::ReadMode;
pub use recorded::{RecordedResult, RecordedRun};
pub use result_file::ResultFile;
pub use room::{Made, earlier_name, make_room, move_aside};
pub use row::ResultRow;
pub use run_result::{BYTES_IN_A_MIB, RunResult};
pub use setup::{
    EngineSetup, METHOD_VERSION, RankSetup, ServerSetup, Setup, SuitePart, TokenizerSetup, TokenizerSource,
    WorkloadSetup, first_method_version,
};
pub use stability::stability_remarks;
pub use statement::{NamedResult, Statement, metric_of};
pub use stored_settings::KnownSettings;
pub use studies::{
    Aim, Conclusion, Curve, CurvePoint, Effect, EngineSetting, Failure, FailureCause, Findings, FitProbe,
    FoundCapacity, FoundFit, FoundTuning, LEAST_GAIN, Measured, Proof, ProofRun, ROUNDS_FOR_CLEAR_GAIN, RepeatedRuns,
    Score, SettingTrial, in_percent,
};
pub use study_facts::{CapacityFacts, LimitedBy, OPEN_SEARCH};
pub use suite_state::{Check, Entry, SUITE_STATE_NAME, State, SuiteState};
pub use text_file::{is_plain_name, read_text};
pub use variants::{Metadata, VARIANT_PREFIX, telling_keys};
pub use verdict::Trust;
