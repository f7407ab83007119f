//! A suite that is read and checked, with the results that are selected.

use super::errors::Errors;
use super::files::{Source, find_sources, read_tests};
use super::steps::Step;
use super::{devices, expansion};
use crate::error::{Error, Result, require};
use crate::net::variable;
use crate::settings::SuiteSettings;
use regex::Regex;

/// Checked as far as that needs no network.
pub struct Suite {
    pub title: Option<String>,
    /// In the order in which they run.
    pub steps: Vec<Step>,
    pub notes: Vec<String>,
}

impl Suite {
    pub fn read(settings: &SuiteSettings) -> Result<Self> {
        let mut notes = Vec::new();
        Self::of(find_sources(&settings.paths, &mut notes)?, settings, notes)
    }

    pub fn of(sources: Vec<Source>, settings: &SuiteSettings, mut notes: Vec<String>) -> Result<Self> {
        let (title, tests) = read_tests(sources, settings, &mut notes)?;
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
