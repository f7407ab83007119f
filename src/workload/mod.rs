//! Datasets and arrivals into a plan: a seeded stream of requests with due times.

mod adapters;
mod arrivals;
mod datasets;
mod files;
mod image;
mod plan;
mod step;
mod streams;
mod survey;
mod synthetic;

pub use adapters::AdapterChoice;
pub use datasets::{Context, FileFacts, Templating, check_path, fetch_sharegpt, load};
pub use plan::{Plan, Source, arrivals_within};
pub use survey::Survey;
pub use synthetic::Synthetic;
