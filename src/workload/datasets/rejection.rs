//! Why a row gives no prompt.

use crate::error::{Error, Result};
use std::fmt::Display;

/// Why a row gives no request.
pub enum Rejection {
    /// It is counted, and the rest go on. The reason goes on from "rows".
    Skip(&'static str),
    /// The row is at fault, which ends the run.
    Wrong(String),
    /// Something else failed.
    Stop(Error),
}

pub type RowResult<T> = Result<T, Rejection>;

pub fn refuse(why: impl Display) -> Rejection {
    Rejection::Wrong(why.to_string())
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Self {
        Self::Stop(error)
    }
}
