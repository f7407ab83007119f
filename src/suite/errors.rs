//! Gathers errors, so that one try shows them all.

use crate::error::{Error, Result};

/// More would hide the first, which the others often follow from.
const MOST_ERRORS_SHOWN: usize = 10;

#[derive(Default)]
pub struct Errors(Vec<Error>);

impl Errors {
    pub fn add(&mut self, error: Error) {
        if self.0.len() <= MOST_ERRORS_SHOWN && !self.0.contains(&error) {
            self.0.push(error);
        }
    }

    pub fn keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    pub fn finish(self) -> Result<()> {
        let mut lines: Vec<String> = self.0.iter().take(MOST_ERRORS_SHOWN).map(Error::to_string).collect();
        lines.extend((self.0.len() > lines.len()).then(|| "and there are more".into()));
        match self.0.iter().any(|error| matches!(error, Error::Input(_))) {
            _ if lines.is_empty() => Ok(()),
            true => Err(Error::Input(lines.join("\nerror: "))),
            false => Err(Error::Failed(lines.join("\nerror: "))),
        }
    }
}
