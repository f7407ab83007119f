//! Keeps a suite's folder true to its matrix, whenever the suite is killed.

use super::folder::{Folder, log_name, summary_name};
use super::matrix::{Matrix, RowChange};
use super::steps::Step;
use crate::analysis::HardwareUse;
use crate::error::Result;
use crate::results::{RunResult, State, StudyPaths, SuiteState, Trust};
use crate::run::{Event, Observer};
use crate::settings::{Benchmark, Dialect};
use crate::study::{Archive, Attempt, Order, StudyFolder, WithinSuite};
use serde_json::{Value, json};
use std::collections::HashMap;

pub struct SuiteArchive<'a> {
    pub folder: Folder,
    /// By their results' file names.
    steps: HashMap<String, &'a Step>,
    resumes: bool,
    /// Each server's newest, from the suite's folder.
    logs: HashMap<usize, String>,
}

impl<'a> SuiteArchive<'a> {
    pub fn new(folder: Folder, steps: &'a [Step], resumes: bool) -> Self {
        let steps = steps.iter().map(|step| (format!("{}.json", step.stem), step)).collect();
        Self { folder, steps, resumes, logs: HashMap::new() }
    }

    /// Brings the failures' files, the state and the reports up to date.
    pub fn record(&mut self, matrix: &mut Matrix, is_last: bool, observer: &mut dyn Observer) -> Result<()> {
        for (place, change) in matrix.take_changes() {
            let step = matrix.step(place);
            let entry = &mut matrix.results.rows[place].entry;
            match change {
                RowChange::Dropped => self.folder.set_aside(&step.stem)?,
                RowChange::Tried => entry.log = self.log_of(step),
                RowChange::TooLate => {}
            }
            if entry.state == State::Failed {
                self.folder.write_reason(&step.stem, entry.reason.as_deref().unwrap_or_default())?;
            }
        }
        let results = &matrix.results;
        let entries = results.rows.iter().map(|row| &row.entry).collect();
        SuiteState::write(results.title.as_deref(), entries, &results.troubles, &self.folder.path)?;
        observer.see(Event::SuiteSaved { results, folder: &self.folder.path, is_last });
        Ok(())
    }

    /// It is named after the step that started the engine.
    fn log_of(&mut self, step: &Step) -> Option<String> {
        let own = log_name(&step.stem);
        if self.folder.path.join(&own).exists() {
            self.logs.insert(step.server, own);
        }
        self.logs.get(&step.server).cloned()
    }
}

impl Archive<Matrix<'_>> for SuiteArchive<'_> {
    fn set_output_paths(&mut self, order: &mut Order, _: &mut dyn Observer) -> Result<()> {
        let stem = &self.steps[&order.file_name].stem;
        self.folder.set_output_paths(&mut order.spec, stem);
        order.context.summary_file = Some(self.folder.path.join(summary_name(stem)));
        Ok(())
    }

    fn folder_of_study(&self, order: &Order) -> Option<StudyFolder> {
        let within_suite = WithinSuite {
            part: order.part.clone(),
            staged_json: order.spec.output.result_path(""),
            engine_log: order.spec.launch.engine_log.clone(),
            summary_file: order.context.summary_file.clone(),
        };
        Some(StudyFolder::in_suite(
            StudyPaths::around(&self.folder.path.join(&order.file_name)),
            within_suite,
            self.resumes,
        ))
    }

    fn keep(&mut self, order: &Order, attempt: &Attempt) -> Result<()> {
        let step = self.steps[&order.file_name];
        let run = attempt.as_ref().map_or_else(|setback| setback.partial.as_deref(), Some);
        if let Some(run) = run.filter(|_| step.dialect == Some(Dialect::Vllm)) {
            self.folder.write_beside(&step.stem, "commands", &commands_file(run.result()).to_string())?;
        }
        self.folder.settle(&step.stem, run.is_some_and(|run| run.result().trust != Trust::Invalid))
    }

    fn save(&mut self, matrix: &mut Matrix<'_>, observer: &mut dyn Observer) -> Result<()> {
        self.record(matrix, false, observer)
    }
}

/// The report of vLLM's script passes over a result that has no such file.
fn commands_file(result: &RunResult) -> Value {
    let client = result.command();
    let engine = result.engine().map(|engine| engine.command.as_str());
    let mut commands = match result.benchmark {
        Benchmark::Serve => json!({"server_command": engine.unwrap_or_default(), "client_command": client}),
        other => json!({format!("{}_command", other.name()): engine.or(client)}),
    };
    let devices = result.hardware().into_iter().flat_map(HardwareUse::used_devices);
    let names = Vec::from_iter(devices.map(|facts| facts.device.name.as_str()));
    commands["gpu_type"] = match (&names[..], result.hardware()) {
        ([], Some(_)) => "cpu".into(),
        ([], None) => "unknown".into(),
        _ => names.join("\n").into(),
    };
    commands
}
