//! The course of one run within its session, from its downloads to its saved result.

use super::context::RunContext;
use super::event::Observer;
use super::finished::Finished;
use super::prepare::{Reach, prepare};
use super::rehearsal::gather_adapters;
use super::requests::DryRun;
use super::session::Session;
use super::{caches, in_process, measure, predicting};
use crate::error::Result;
use crate::results::{Destination, FittedEngine};
use crate::server::{Demand, EngineCommand};
use crate::settings::RunSpec;

impl Session {
    /// One benchmark, from its downloads to its saved result.
    ///
    /// An engine that is still up from the run before is used again, so `close` comes between runs of different ones.
    pub fn run(
        &mut self,
        mut settings: RunSpec,
        context: Option<RunContext>,
        observer: &mut dyn Observer,
    ) -> Result<Finished> {
        EngineCommand::check_installed(&settings)?;
        if settings.output.saves() {
            Destination::check(&settings.output)?;
        }
        self.unload_adapters(observer);
        self.notes = context.as_ref().map(|context| context.notes.clone()).unwrap_or_default();
        self.context = context;
        if let Some(path) = settings.target.fitted.clone() {
            return predicting::run(self, settings, &path, observer);
        }
        self.adapters = gather_adapters(&mut settings, &mut self.notes, observer)?;
        if settings.is_in_process() {
            return in_process::run(self, settings, observer);
        }
        let mut prepared = self.get_ready(&mut settings, observer)?;
        let is_resumed = self.context.as_ref().is_some_and(|context| context.is_resumed) && !settings.launch.launches();
        let was_sent = self.sent().contains(&caches::origin_of_prompts(&prepared))
            || (is_resumed && !settings.dataset.has_fresh_text());
        let mut is_warm = was_sent && !caches::can_forget(&settings, &prepared);
        if is_warm && settings.launch.launches() {
            observer.step("Starting the engine again, since nothing else empties its caches");
            self.close(observer)?;
            prepared = self.get_ready(&mut settings, observer)?;
            is_warm = false;
        }
        self.sent().push(caches::origin_of_prompts(&prepared));
        measure::run(self, settings, prepared, is_warm, None, observer).map_err(|error| self.explain(error))
    }

    /// Makes the plan, and tells the command that would be launched.
    pub fn dry_run(&mut self, mut settings: RunSpec, observer: &mut dyn Observer) -> Result<DryRun> {
        self.adapters = gather_adapters(&mut settings, &mut self.notes, observer)?;
        let asks_server = !settings.launch.launches() && self.adapters.is_empty();
        let prepared = match settings.target.fitted.as_deref().map(FittedEngine::read).transpose()? {
            Some(fitted) => predicting::prepare_for(&fitted.of, &mut settings, observer)?,
            None => prepare(&mut settings, if asks_server { Reach::IfThere } else { Reach::None }, observer)?,
        };
        self.notes.iter().chain(&prepared.setup.notes).for_each(|note| observer.note(note));
        if settings.is_in_process() {
            observer.step(&format!("It would run: {}", in_process::shown_command(self, &settings, &prepared)?));
        } else if settings.launch.launches() {
            let demand = Demand::of(&settings, Some(prepared.survey.longest_total));
            observer.step(&format!("It would start: {}", self.command(&settings, demand)?.shown));
        }
        Ok(DryRun { settings, prepared })
    }
}
