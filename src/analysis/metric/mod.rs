//! Every figure that a result has. `latency.rs` and `total.rs` are the tables, and the rest of the program reads them.

mod family;
mod key;
mod latency;
mod table;
mod total;

pub use family::Family;
pub use key::{Metric, USUAL_STATISTICS};
pub use latency::Latency;
pub use total::{Total, Unit};
