//! What other Rust programs may use. All of it is promised for good, so it hands out no inner type.

mod benchmark;
mod hosting;
mod outcome;
mod study;

pub use benchmark::Benchmark;
pub use hosting::host_engines;
pub use outcome::{Outcome, Reason};
pub use study::{Answer, Study};
