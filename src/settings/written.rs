//! A run written back as the flags that it was given.

use super::catalogue::{Flag, Given};
use super::properties::Property;
use super::run_spec::RunSpec;

impl RunSpec {
    /// In the order of the help.
    pub fn given_flags(&self) -> Vec<Given> {
        self.given.listed().into_iter().filter(|given| !given.flag.is_of_a_study()).collect()
    }

    /// The command and all that was given, secrets too, but for these flags.
    pub fn words(&self, left_out: &[&str]) -> Vec<String> {
        let given = self.given_flags().into_iter().filter(|given| !left_out.contains(&given.flag.name()));
        let ours = [self.benchmark.name().into()].into_iter().chain(given.flat_map(|g| g.words(g.flag.name())));
        ours.chain(["--".into()]).chain(self.launch.engine_flags.iter().map(|flag| flag.0.clone())).collect()
    }

    /// Equal for runs that are asked for alike, but for these flags and those that change no figure.
    pub fn fingerprint(&self, also_left_out: &[&str]) -> Vec<String> {
        let idle = Flag::all().iter().filter(|flag| flag.has(Property::Idle)).map(Flag::name);
        self.words(&Vec::from_iter(idle.chain(also_left_out.iter().copied())))
    }

    /// By the flag's name.
    pub fn was_given(&self, name: &str) -> bool {
        Flag::named(name).is_some_and(|flag| self.given.has(flag.id()))
    }
}
