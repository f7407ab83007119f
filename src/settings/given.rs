//! The flags that the user gave, as against those left at their defaults.

use clap::parser::ValueSource;
use clap::{ArgMatches, Command, FromArgMatches};

/// Each flag's id, with its values as they were typed.
#[derive(Debug, Clone, Default)]
pub struct GivenFlags(Vec<(String, Vec<String>)>);

impl GivenFlags {
    pub fn values(&self, id: &str) -> Option<&[String]> {
        self.0.iter().find(|(given, _)| given == id).map(|(_, values)| &values[..])
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(id, _)| id.as_str())
    }

    /// `None` takes the flag back.
    pub fn set(&mut self, id: &str, value: Option<String>) {
        self.0.retain(|(given, _)| given != id);
        self.0.extend(value.map(|value| (id.into(), vec![value])));
    }

    /// For a flag that was given. It gets these values in the place of its own.
    pub fn replace(&mut self, id: &str, values: Vec<String>) {
        if let Some((_, own)) = self.0.iter_mut().find(|(given, _)| given == id) {
            *own = values;
        }
    }

    pub fn has(&self, id: &str) -> bool {
        self.values(id).is_some()
    }
}

impl FromArgMatches for GivenFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let ids = matches.ids().filter(|id| matches.value_source(id.as_str()) == Some(ValueSource::CommandLine));
        let values = |id| matches.get_raw(id).into_iter().flatten().map(|raw| raw.to_string_lossy().into()).collect();
        Ok(Self(ids.map(|id| (id.to_string(), values(id.as_str()))).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

/// It must be its struct's first field, since the others take their values away.
impl clap::Args for GivenFlags {
    fn augment_args(command: Command) -> Command {
        command
    }

    fn augment_args_for_update(command: Command) -> Command {
        command
    }
}
