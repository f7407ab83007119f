//! What several runs say together: repeats, a load curve, a capacity, a model, or the best settings.

mod capacity;
mod conclusion;
mod curve;
mod fit;
mod measured;
mod proof;
mod repeats;
mod sizing;
mod trial;
mod tuning;

pub use capacity::{FoundCapacity, in_percent};
pub use conclusion::{Conclusion, Findings};
pub use curve::{Curve, CurvePoint};
pub use fit::{FitProbe, FoundFit};
pub use measured::Measured;
pub use proof::{LEAST_GAIN, Proof, ProofRun, ROUNDS_FOR_CLEAR_GAIN};
pub use repeats::RepeatedRuns;
pub use trial::{EngineSetting, Failure, FailureCause, Score, SettingTrial};
pub use tuning::{Aim, Effect, FoundTuning};
