//! Statistics that know nothing of LLMs: intervals, differences, change points, least squares, and the searches.

pub mod changes;
pub mod difference;
mod grid;
mod hazards;
pub mod intervals;
mod least_squares;
pub mod misses;
mod pooling;
pub mod probe;
pub mod search;
mod surface;

pub use changes::{ChangePoint, Levels, SHORTEST_LEVEL, Sensitivity, Shift, log_of, median, rough_noise};
pub use difference::{Difference, FEWEST_EVENTS, Side};
pub use grid::{Axis, Grid, Point, moved};
pub use hazards::Hazards;
pub use intervals::{FEWEST_RUNS_TO_STOP, Interval, Samples, TAIL, TAIL_AFTER_STOPPING, of_rate, of_runs};
pub use least_squares::LeastSquares;
pub use misses::Misses;
pub use probe::{FAILED_STRAIN, Judgement, Pace, Request, judge, most_misses, queue_grew, waits_grew};
pub use search::{
    Answer, FIRST_STREAMS, MOST_PROBES, Probe, SCOUT_STREAMS, Search, Stay, Trial, is_idle, requests_for, tidy,
};
pub use surface::{Guess, Surface};
