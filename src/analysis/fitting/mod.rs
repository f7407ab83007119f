//! Learns a model of a batching engine from the token times of probes. `docs/predicting.md` explains the method.

mod check;
mod costs;
mod replay;
mod sighting;
mod structure;

pub use check::Checked;
pub use replay::forecast;
pub use sighting::Sighting;
pub use structure::{Depth, Fitted, fit};
