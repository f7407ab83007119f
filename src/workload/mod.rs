//! Datasets and arrivals into a plan: a seeded stream of requests with due times.

mod adapters;
mod arrivals;
mod conversations;
mod data_url;
mod datasets;
mod drafter;
mod files;
mod pieces;
mod plan;
mod sessions;
mod source;
mod step;
mod streams;
mod survey;
mod synthetic;

pub use adapters::AdapterChoice;
pub use datasets::{
    Context, FileFacts, Loaded, SessionNeeds, Templating, check_path, fetch_sessions, fetch_sharegpt, load,
    load_sessions,
};
pub use drafter::{Drafter, made_message, own_prompt};
pub use plan::{Phase, Plan, SessionRules, arrivals_within};
pub use sessions::{Joining, Overheads, Pacing, Speaker, Wait};
pub use source::Source;
pub use step::{Entry, Step};
pub use survey::Survey;
pub use synthetic::Synthetic;
