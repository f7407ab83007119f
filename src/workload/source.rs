//! Where a plan's requests come from.

use super::datasets::{Rows, Trace};
use super::sessions::Corpus;
use super::synthetic::Synthetic;

pub enum Source {
    Synthetic(Box<Synthetic>),
    /// Taken in order, and then again at random.
    Rows(Rows),
    Trace(Box<Trace>),
    Sessions(Box<Corpus>),
}

impl Source {
    pub fn corpus(&self) -> Option<&Corpus> {
        if let Self::Sessions(corpus) = self { Some(corpus) } else { None }
    }
}
