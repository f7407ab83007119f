//! Suite files into steps, and running those.

mod devices;
mod dry_run;
mod estimate;
mod expansion;
mod files;
mod folder;
mod layers;
mod nightly;
mod readiness;
mod resume;
mod runner;
mod slo;
mod steps;

pub use dry_run::dry_run;
pub use files::{Source, schema};
pub use nightly::nightly;
pub use runner::run;

use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::settings::SuiteSettings;
use regex::Regex;
use steps::Step;

/// More would hide the first, which the others often follow from.
const MOST_ERRORS_SHOWN: usize = 10;

/// Checked as far as that needs no network.
pub struct Suite {
    title: Option<String>,
    /// In the order in which they run.
    steps: Vec<Step>,
    pub notes: Vec<String>,
}

impl Suite {
    pub fn read(settings: &SuiteSettings) -> Result<Self> {
        let mut notes = Vec::new();
        Self::of(files::find(&settings.paths, &mut notes)?, settings, notes)
    }

    pub fn of(sources: Vec<Source>, settings: &SuiteSettings, mut notes: Vec<String>) -> Result<Self> {
        let (title, tests) = files::read(sources, settings, &mut notes)?;
        let mut steps = expansion::expand(&tests, settings)?;
        select(&mut steps, settings, &mut notes)?;
        let mut errors = Errors::default();
        steps
            .iter()
            .filter(|step| step.is_selected)
            .flat_map(|step| step.objection.clone())
            .for_each(|error| errors.add(error));
        errors.finish()?;
        devices::skip_where_too_few(&mut steps, settings.devices, &mut notes)?;
        Ok(Self { title, steps, notes })
    }
}

fn select(steps: &mut [Step], settings: &SuiteSettings, notes: &mut Vec<String>) -> Result<()> {
    let from_flag = settings.select.clone().map(|pattern| ("--select", pattern));
    let Some((origin, text)) = from_flag.or_else(|| Some(("TEST_SELECTOR", variable("TEST_SELECTOR")?))) else {
        return Ok(());
    };
    let pattern = Regex::new(&text).map_err(|why| Error::input(format!("{origin} is not a pattern: {why}")))?;
    for step in steps.iter_mut() {
        let by_result = settings.select.is_some() && pattern.is_match(&step.part.name);
        step.is_selected = by_result || pattern.is_match(&step.part.test);
    }
    let mut tests: Vec<&str> = steps.iter().map(|step| step.part.test.as_str()).collect();
    tests.dedup();
    let count = steps.iter().filter(|step| step.is_selected).count();
    require!(count > 0, "{origin} {text:?} matches no test of: {:.1000}", tests.join(", ").escape_debug().to_string());
    notes.extend((count < steps.len()).then(|| format!("{origin} picks {count} of the {} results", steps.len())));
    Ok(())
}

/// Gathers errors, so that one try shows them all.
#[derive(Default)]
struct Errors(Vec<Error>);

impl Errors {
    fn add(&mut self, error: Error) {
        if self.0.len() <= MOST_ERRORS_SHOWN && !self.0.contains(&error) {
            self.0.push(error);
        }
    }

    fn keep<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.add(error)).ok()
    }

    fn finish(self) -> Result<()> {
        let mut lines: Vec<String> = self.0.iter().take(MOST_ERRORS_SHOWN).map(Error::to_string).collect();
        lines.extend((self.0.len() > lines.len()).then(|| "and there are more".into()));
        match self.0.iter().any(|error| matches!(error, Error::Input(_))) {
            _ if lines.is_empty() => Ok(()),
            true => Err(Error::Input(lines.join("\nerror: "))),
            false => Err(Error::Failed(lines.join("\nerror: "))),
        }
    }
}
