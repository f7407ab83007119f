//! What gives one result of a suite: its name, its settings and its assertions.

use super::files::{Place, Test};
use super::layers::Merged;
use super::need::Need;
use super::slo::Rule;
use crate::error::{Error, Result};
use crate::results::{Check, ResultRow, RunResult, SuitePart, Trust};
use crate::settings::{Benchmark, Dialect, RunSpec, Seconds, SuiteSettings, TestKind};
use crate::study::{Study, study_of};
use std::sync::Arc;

/// Leaves room for the files' endings.
const LONGEST_STEM: usize = 200;

pub struct Step {
    pub part: SuitePart,
    /// Its name, made safe for files.
    pub stem: String,
    pub outline: StepOutline,
    /// Steps with the same number share one start of the engine.
    pub server: usize,
    pub slo: Vec<Rule>,
    pub time_limit: Option<Seconds>,
    pub need: Need,
    pub skip: Option<String>,
    pub is_selected: bool,
    pub dialect: Option<Dialect>,
    pub notes: Vec<String>,
    /// What keeps it from being run, if it is selected.
    pub objection: Option<Error>,
    pub(super) place: Place,
    pub(super) merged: Merged,
    hides_progress: bool,
}

/// What is asked of a step's settings again and again.
pub struct StepOutline {
    pub kind: TestKind,
    pub launches: bool,
    pub is_in_process: bool,
    /// How long its requests take to fall due.
    pub schedule_s: f64,
    is_strict: bool,
}

impl Step {
    /// Also gives its settings.
    pub fn new(
        test: &Test,
        matrix: Vec<(String, String)>,
        repeat: u32,
        mut merged: Merged,
        suite: &SuiteSettings,
    ) -> Result<(Self, RunSpec)> {
        let mut name = test.name.clone();
        name.extend(matrix.iter().map(|(key, label)| format!("_{}_{label}", SuitePart::load_word(key).unwrap_or(key))));
        name.extend((test.repeats > 1).then(|| format!("_run_{repeat}")));
        let stem = stem(&name);
        if test.name.trim().is_empty() || stem.len() > LONGEST_STEM {
            return Err(test
                .place
                .error(format_args!("a result's name must have 1 to {LONGEST_STEM} bytes: {name:.300}")));
        }
        suite.moves.iter().for_each(|(checkout, worktree)| merged.move_to(checkout, worktree));
        merged.fix_size_of_listed_rates();
        let resolved = merged.resolve(test.kind);
        let settings = resolved.map_err(|error| merged.locate(error, &test.place))?;
        if !settings.dataset.can_be_read_twice() {
            return Err(test.place.error("a suite reads its dataset more than once, so that cannot be a pipe"));
        }
        let names: Vec<_> = merged.left_out.iter().map(|setting| setting.key.name()).collect();
        let note = format!("left out, since they are for another server than this: {}", names.join(" "));
        let rule = |(text, place): &(String, Place)| {
            Rule::new(text, &settings, test.kind, test.inherits_slo).map_err(|why| place.error(why))
        };
        let step = Self {
            part: SuitePart { name, test: test.name.clone(), matrix, repeat, fingerprint: String::new() },
            stem,
            server: 0,
            slo: test.slo.iter().filter_map(|text| rule(text).transpose()).collect::<Result<_>>()?,
            time_limit: suite.time_limit.or(test.time_limit),
            need: Need::of(test.devices, &engine_words(&merged, &settings)),
            // Another model for both ends the disagreement.
            skip: test.skip.clone().filter(|_| !suite.overrides.0.iter().any(|given| given.flag.name() == "model")),
            is_selected: true,
            objection: None,
            dialect: test.dialect,
            notes: Vec::from_iter(Some(note).filter(|_| !names.is_empty())),
            outline: StepOutline {
                kind: test.kind,
                launches: settings.launch.launches(),
                is_in_process: settings.is_in_process(),
                schedule_s: settings
                    .schedule_s()
                    .filter(|_| test.kind == TestKind::Run(settings.benchmark))
                    .unwrap_or(0.0),
                is_strict: settings.metrics.strict,
            },
            place: test.place.clone(),
            merged,
            hides_progress: suite.disable_tqdm,
        };
        if let TestKind::Study(_) = test.kind {
            step.widest_run().map_err(|error| step.locate(error))?;
        }
        let settings = step.complete(settings);
        Ok((step, settings))
    }

    pub fn will_run(&self) -> bool {
        self.is_selected && self.skip.is_none()
    }

    /// They are parsed anew each time, since they would be most of a large suite's memory.
    pub fn settings(&self) -> Result<RunSpec> {
        self.merged.parse(self.outline.kind).map(|settings| self.complete(settings))
    }

    /// `None` for a test that is one run.
    pub fn study(&self) -> Result<Option<Box<dyn Study>>> {
        let TestKind::Study(kind) = self.outline.kind else { return Ok(None) };
        let (spec, limits) = kind.parse(&self.merged.study_words())?;
        study_of(&spec, self.settings()?, limits, &self.stem).map(Some)
    }

    /// Its command and own flags, if it is a study.
    pub fn study_words(&self) -> Vec<String> {
        let TestKind::Study(kind) = self.outline.kind else { return Vec::new() };
        let mut words = self.merged.study_words();
        words.insert(0, kind.name().into());
        words
    }

    /// The one to check it by, and to size its engine for.
    pub fn widest_run(&self) -> Result<RunSpec> {
        let of_study = self.study()?.map(|study| study.outline()).transpose()?;
        of_study.and_then(|mut outline| outline.widest.pop()).map_or_else(|| self.settings(), Ok)
    }

    fn complete(&self, mut settings: RunSpec) -> RunSpec {
        settings.output.disable_tqdm = self.hides_progress;
        settings.metrics.asserted_percentiles = self.slo.iter().filter_map(Rule::percent).collect();
        let keys = scripts_keys(self.dialect, &settings, &engine_words(&self.merged, &settings));
        settings.output.metadata.splice(..0, keys);
        settings
    }

    /// Puts the result in its row, with the outcome of each assertion.
    pub fn judge(&self, row: &mut ResultRow, result: Arc<RunResult>) {
        if result.trust != Trust::Invalid {
            row.entry.checks = self.slo.iter().flat_map(|rule| rule.checks(&result)).collect();
            let is_too_doubtful = self.outline.is_strict && result.trust == Trust::Suspect;
            row.entry.checks.extend(is_too_doubtful.then(|| Check {
                rule: "strict".into(),
                found: "suspect".into(),
                met: false,
                point: None,
            }));
        }
        row.take(result);
    }

    pub fn locate(&self, error: Error) -> Error {
        self.merged.locate(error, &self.place)
    }
}

/// With those that were left out.
fn engine_words(merged: &Merged, settings: &RunSpec) -> Vec<String> {
    let left_out = merged.left_out.iter().flat_map(|setting| setting.engine_words());
    left_out.chain(settings.launch.engine_flags.iter().map(|flag| flag.0.clone())).collect()
}

/// It can name no other folder, no hidden file and no option.
fn stem(name: &str) -> String {
    let is_safe = |place: usize, c: char| c.is_alphanumeric() || c == '_' || (place > 0 && "-.+=,".contains(c));
    name.chars().enumerate().map(|(place, c)| if is_safe(place, c) { c } else { '_' }).collect()
}

/// The keys that the scripts add to a result, and their readers look for.
fn scripts_keys(dialect: Option<Dialect>, settings: &RunSpec, engine_words: &[String]) -> Vec<(String, String)> {
    match (dialect, settings.benchmark) {
        (Some(Dialect::Vllm), Benchmark::Serve) => {
            ["tensor_parallel_size", "compilation_config.mode", "optimization_level"]
                .map(|key| (key.into(), crate::settings::last_value(engine_words, &[key]).unwrap_or_default()))
                .into()
        }
        (None, _) | (_, Benchmark::Serve) => Vec::new(),
        _ => Vec::from_iter(settings.target.model.clone().map(|model| ("model_name".into(), model))),
    }
}
