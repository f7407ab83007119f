//! The one comparison: which runs to set against which, and how each figure has changed.

mod change;
mod matching;
mod sides;
mod statement;

pub use change::{Change, Gate, Significance};
pub use sides::{ComparedTest, Comparison, SIDES};
