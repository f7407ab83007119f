//! What several runs say together: repeats, a load curve, a capacity, or a comparison.

mod capacity;
mod conclusion;
mod curve;
mod fit;
mod measured;
mod repeats;
mod sizing;

pub use capacity::{FoundCapacity, in_percent};
pub use conclusion::{Conclusion, Findings};
pub use curve::{Curve, CurvePoint};
pub use fit::{FitProbe, FoundFit};
pub use measured::Measured;
pub use repeats::RepeatedRuns;
