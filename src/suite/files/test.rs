//! A test as a file has it, before its matrix is expanded.

use super::document::Place;
use crate::settings::{Dialect, Seconds, TestKind};
use crate::suite::layers::{Layer, Setting};

#[derive(Debug, Clone)]
pub struct Test {
    pub name: String,
    pub place: Place,
    pub kind: TestKind,
    /// Of these, a test leaves out what its benchmark lacks.
    pub defaults: Layer,
    pub own: Layer,
    pub repeats: u32,
    pub slo: Vec<(String, Place)>,
    /// The rules are the defaults', so those about another benchmark do not apply.
    pub inherits_slo: bool,
    pub time_limit: Option<Seconds>,
    pub devices: Option<usize>,
    /// Why it is not to be run.
    pub skip: Option<String>,
    /// Whose script it was written for.
    pub dialect: Option<Dialect>,
    /// A running server that the environment names.
    pub remote: Vec<Setting>,
}

impl Test {
    pub fn new(name: String, place: &Place, kind: TestKind) -> Self {
        Self {
            name,
            place: place.clone(),
            kind,
            defaults: Layer::default(),
            own: Layer::default(),
            repeats: 1,
            slo: Vec::new(),
            inherits_slo: false,
            time_limit: None,
            devices: None,
            skip: None,
            dialect: None,
            remote: Vec::new(),
        }
    }
}
