//! The error that ends a command. A request's failure is not one: that is a result, kept in its record.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A finished message: what failed, where, and what to try.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A flag or an input file is wrong.
    #[error("{0}")]
    Input(String),
    /// The input was fine, and the work failed.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn input(message: impl Display) -> Self {
        Self::Input(message.to_string())
    }

    pub(crate) fn failed(message: impl Display) -> Self {
        Self::Failed(message.to_string())
    }

    /// With words in front.
    pub(crate) fn about(self, what: &str) -> Self {
        match self {
            Self::Input(message) => Self::Input(format!("{what}: {message}")),
            Self::Failed(message) => Self::Failed(format!("{what}: {message}")),
        }
    }
}

/// Returns an input error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::Error::Input(format!($($message)+)));
        }
    };
}
pub(crate) use require;
