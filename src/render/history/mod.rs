//! What the history has to say.

mod comparison;
mod review;

pub use comparison::page_of_commit;
