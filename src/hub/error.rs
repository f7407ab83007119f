//! What can go wrong with a hub.

use crate::error::Error;
use std::path::Path;
use std::{fmt, io};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Problem {
    NoFile,
    /// The repository is missing, private or gated.
    NoAccess,
    /// Offline mode, or no connection.
    Unreachable,
    /// Another try may work.
    Passing,
    /// The cache cannot be written.
    Storage,
    Other,
}

#[derive(Debug, Clone)]
pub struct HubError {
    pub problem: Problem,
    pub message: String,
}

impl HubError {
    pub(super) fn new(problem: Problem, message: impl fmt::Display) -> Self {
        Self { problem, message: message.to_string() }
    }

    pub(super) fn storage(path: &Path, error: &io::Error) -> Self {
        Self::new(Problem::Storage, format!("cannot write {}: {error}; try another --download-path", path.display()))
    }
}

impl From<HubError> for Error {
    fn from(error: HubError) -> Self {
        match error.problem {
            Problem::NoFile | Problem::NoAccess => Self::Input(error.message),
            _ => Self::Failed(error.message),
        }
    }
}
