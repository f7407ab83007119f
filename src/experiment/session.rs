//! All that is around the measured runs: downloads, the engine, its adapters, and leaving the machine as it was.

use super::adapters::{self, Adapters};
use super::prepare::{Prepared, Reach, prepare};
use super::rehearsal::{Rehearsal, gather_adapters, server_command};
use super::{Finished, Observer, caches, in_process, measure, requests};
use crate::error::{Error, Result};
use crate::experiment::cancel::{Cancel, Cleanup};
use crate::net::Route;
use crate::report::{Destination, EngineSetup, Setup, SuitePart};
use crate::server::{Demand, EngineCommand, Launched, LoadedAdapters};
use crate::settings::{Engine, Seconds, Settings};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tempfile::TempDir;

const STARTUP_LIMIT: Duration = Duration::from_secs(20 * 60);

/// Whatever it has started is stopped by `close`, by dropping it, or before a signal ends the process.
pub struct Session {
    pub(super) cancel: Cancel,
    /// These three are of the run in hand.
    pub(super) notes: Vec<String>,
    pub(super) adapters: Adapters,
    pub(super) point: Option<Point>,
    loaded: Option<(Cleanup, Arc<LoadedAdapters>)>,
    engine: Option<Running>,
    /// Where the prompts came from that servers have had which were running already.
    sent: Vec<String>,
    folders: Vec<(Arc<TempDir>, Cleanup)>,
}

/// One of several runs that share a server, and must not share its caches.
#[derive(Debug, Clone, Default)]
pub struct Point {
    /// Of all those runs.
    pub demand: Demand,
    pub deadline: Option<Instant>,
    pub suite: Option<SuitePart>,
    pub notes: Vec<String>,
    /// An earlier process may have sent its prompts to a running server.
    pub is_resumed: bool,
    /// The run is stopped once this share of its requests cannot meet `--goodput`.
    pub attainment: Option<f64>,
    /// The warm-up keeps to the run's rate.
    pub paces_warm_up: bool,
    /// Its text's seed was drawn for these runs, so no earlier one has had its prompts.
    pub has_fresh_text: bool,
}

struct Running {
    _cleanup: Cleanup,
    launched: Arc<Launched>,
    setup: EngineSetup,
    notes: Vec<String>,
    /// Where the prompts came from that it has had.
    sent: Vec<String>,
}

impl Session {
    pub fn new(cancel: &Cancel) -> Self {
        let (notes, adapters, sent, folders) = Default::default();
        Self { cancel: cancel.clone(), notes, adapters, point: None, loaded: None, engine: None, sent, folders }
    }

    /// One benchmark, from its downloads to its saved result.
    ///
    /// An engine that is still up from the run before is used again, so `close` comes between runs of different ones.
    pub fn run(
        &mut self,
        mut settings: Settings,
        point: Option<Point>,
        observer: &mut dyn Observer,
    ) -> Result<Finished> {
        EngineCommand::check_installed(&settings)?;
        if settings.output.saves() {
            Destination::check(&settings.output)?;
        }
        self.unload_adapters(observer);
        (self.notes, self.point) = (point.as_ref().map(|point| point.notes.clone()).unwrap_or_default(), point);
        self.adapters = gather_adapters(&mut settings, &mut self.notes, observer)?;
        if settings.is_in_process() {
            return in_process::run(self, settings, observer);
        }
        let mut prepared = self.get_ready(&mut settings, observer)?;
        let is_resumed = self.point.as_ref().is_some_and(|point| point.is_resumed) && !settings.launch.launches();
        let was_sent = self.sent().contains(&caches::origin_of_prompts(&prepared))
            || (is_resumed && !settings.dataset.has_fresh_text());
        let mut is_warm = was_sent && !caches::can_forget(&settings, &prepared);
        if is_warm && settings.launch.launches() {
            observer.step("Starting the engine again, since nothing else empties its caches");
            self.close(observer)?;
            (prepared, is_warm) = (self.get_ready(&mut settings, observer)?, false);
        }
        self.sent().push(caches::origin_of_prompts(&prepared));
        measure::run(self, settings, prepared, is_warm, None, observer).map_err(|error| self.explain(error))
    }

    fn sent(&mut self) -> &mut Vec<String> {
        self.engine.as_mut().map_or(&mut self.sent, |running| &mut running.sent)
    }

    fn get_ready(&mut self, settings: &mut Settings, observer: &mut dyn Observer) -> Result<Prepared> {
        if settings.launch.launches() && self.engine.is_none() {
            self.launch(settings, observer)?;
        }
        let mut aimed = settings.clone();
        if let Some(Running { launched, notes, .. }) = &self.engine {
            (aimed.target.port, aimed.target.ready_check_timeout_sec) = (launched.port, Seconds(Duration::ZERO));
            self.notes.retain(|note| !notes.contains(note));
            self.notes.extend(notes.iter().cloned());
        }
        aimed.target.ready_check_timeout_sec.0 = self.within_time(aimed.target.ready_check_timeout_sec.0);
        let prepared = self.load_adapters(&aimed, observer).and_then(|()| prepare(&aimed, Reach::Needed, observer));
        let mut prepared = prepared.map_err(|error| self.explain(error))?;
        caches::keep_llama_from_caching(settings, &mut prepared, None)?;
        Ok(prepared)
    }

    /// Shows the plan, and the command that would be launched.
    pub fn dry_run(
        &mut self,
        mut settings: Settings,
        observer: &mut dyn Observer,
        print: impl FnMut(&str) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.adapters = gather_adapters(&mut settings, &mut self.notes, observer)?;
        let asks_server = !settings.launch.launches() && self.adapters.is_empty();
        let prepared = prepare(&settings, if asks_server { Reach::IfThere } else { Reach::None }, observer)?;
        self.notes.iter().chain(&prepared.setup.notes).for_each(|note| observer.note(note));
        if settings.is_in_process() {
            observer.step(&format!("It would run: {}", in_process::shown_command(self, &settings, &prepared)?));
        } else if settings.launch.launches() {
            let demand = Demand::of(&settings, Some(prepared.survey.longest_total));
            observer.step(&format!("It would start: {}", self.command(&settings, demand)?.shown));
        }
        requests::show(&settings, &prepared, print)
    }

    pub(super) fn temporary_folder(&mut self) -> Result<PathBuf> {
        let make = || {
            TempDir::with_prefix("tokpace-").map_err(|e| Error::failed(format!("cannot make a temporary folder: {e}")))
        };
        let (cleanup, folder) = self.cancel.with_cleanup(make, |folder, _| drop(std::fs::remove_dir_all(folder)))?;
        let path = folder.path().to_owned();
        self.folders.push((folder, cleanup));
        Ok(path)
    }

    fn command(&mut self, settings: &Settings, demand: Demand) -> Result<EngineCommand> {
        let mut adapters = self.adapters.clone();
        if settings.launch.engine == Some(Engine::LlamaCpp) && !adapters.is_empty() {
            adapters::link(&mut adapters, &self.temporary_folder()?)?;
        }
        Ok(server_command(settings, demand, adapters))
    }

    fn launch(&mut self, settings: &Settings, observer: &mut dyn Observer) -> Result<()> {
        let demand = match &self.point {
            Some(point) => point.demand,
            None => Rehearsal::of(settings, observer)?.demand,
        };
        let command = self.command(settings, demand)?;
        let earlier_notes = self.notes.len();
        let (engine, mut target) = (self.start(&command, settings, observer)?, settings.target.clone());
        target.port = engine.port;
        let limit = Some(target.ready_check_timeout_sec.0).filter(|limit| !limit.is_zero()).unwrap_or(STARTUP_LIMIT);
        let limit = limit.min(self.within_time(limit) + engine.began.elapsed());
        for route in Route::all(&target, settings.request.backend)? {
            engine.wait_until_ready(route, limit, &mut self.notes, &mut |words| observer.step(words))?;
        }
        let startup_s = engine.began.elapsed().as_secs_f64();
        observer.step(&format!("Ready after {startup_s:.1} s"));
        if let Some(running) = &mut self.engine {
            (running.setup.startup_s, running.notes) = (Some(startup_s), self.notes.split_off(earlier_notes));
        }
        Ok(())
    }

    pub(super) fn start(
        &mut self,
        command: &EngineCommand,
        settings: &Settings,
        observer: &mut dyn Observer,
    ) -> Result<Arc<Launched>> {
        self.close(observer)?;
        let start = Launched::prepare(command, settings, &mut self.notes, &mut |words| observer.step(words))?;
        let watcher = observer.watcher();
        let (cleanup, engine) = self.cancel.with_cleanup(start, move |engine, cancel| {
            watcher.note(STOPPING);
            stop(engine, cancel, &mut |note| watcher.note(note))
                .unwrap_or_else(|error| watcher.note(&error.to_string()));
        })?;
        if !engine.adopts_orphans() {
            observer.note(
                "this system lets no process adopt orphans, so one that leaves the engine's session may be missed",
            );
        }
        let setup =
            EngineSetup { command: command.shown.clone(), log: engine.log.display().to_string(), startup_s: None };
        let (notes, sent) = Default::default();
        self.engine = Some(Running { _cleanup: cleanup, launched: engine.clone(), setup, notes, sent });
        Ok(engine)
    }

    /// An engine whose command tokpace built has had them from its start.
    fn load_adapters(&mut self, settings: &Settings, observer: &mut dyn Observer) -> Result<()> {
        if settings.launch.engine.is_some() || self.adapters.is_empty() {
            return Ok(());
        }
        let watcher = observer.watcher();
        let (cleanup, loaded) = self.cancel.with_cleanup(
            || LoadedAdapters::new(&settings.target, settings.request.backend),
            move |loaded, _| loaded.unload().iter().for_each(|note| watcher.note(note)),
        )?;
        self.loaded = Some((cleanup, loaded.clone()));
        self.notes.push(format!(
            "--max-loras and --max-lora-rank do not change this server: it must itself have room for {} adapters in a batch",
            self.adapters.len()
        ));
        loaded.load(&self.adapters, &settings.target)
    }

    fn unload_adapters(&mut self, observer: &mut dyn Observer) {
        if let Some((_cleanup, loaded)) = self.loaded.take() {
            loaded.unload().iter().filter(|_| self.engine.is_none()).for_each(|note| observer.note(note));
        }
    }

    pub(super) fn engine(&self) -> Option<&Launched> {
        self.engine.as_ref().map(|running| &*running.launched)
    }

    /// Whether an engine was launched, and never became ready to serve.
    pub fn failed_to_start(&self) -> bool {
        self.engine.as_ref().is_some_and(|running| running.setup.startup_s.is_none())
    }

    pub(super) fn describe(&self, setup: &mut Setup) {
        setup.engine = self.engine.as_ref().map(|running| running.setup.clone());
        setup.suite = self.point.as_ref().and_then(|point| point.suite.clone());
    }

    pub(super) fn has_fresh_text(&self, settings: &Settings) -> bool {
        settings.dataset.has_fresh_text() || self.point.as_ref().is_some_and(|point| point.has_fresh_text)
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        self.within_time(Duration::MAX).is_zero()
    }

    pub(super) fn within_time(&self, wait: Duration) -> Duration {
        let deadline = self.point.as_ref().and_then(|point| point.deadline);
        deadline.map_or(wait, |deadline| wait.min(deadline.saturating_duration_since(Instant::now())))
    }

    /// A failure whose cause is the engine's death is told as that.
    fn explain(&self, error: Error) -> Error {
        match (self.engine(), &error) {
            (Some(engine), Error::Failed(_)) if self.cancel.exit_status().is_none() => engine
                .await_death()
                .map_or(error, |death| engine.failure(&format!("the engine {death} before the run"))),
            _ => error,
        }
    }

    /// An error means that the machine is not as it was found.
    pub fn close(&mut self, observer: &mut dyn Observer) -> Result<()> {
        self.unload_adapters(observer);
        let Some(Running { _cleanup, launched: engine, .. }) = self.engine.take() else { return Ok(()) };
        if self.cancel.exit_status().is_some() {
            observer.note(STOPPING);
        }
        stop(&engine, &self.cancel, &mut |note| observer.note(note))
    }
}

const STOPPING: &str = "stopping the engine; another Ctrl-C kills it at once";

fn stop(engine: &Launched, cancel: &Cancel, note: &mut dyn FnMut(&str)) -> Result<()> {
    let killed = engine.stop(&|| cancel.is_urgent())?;
    if !killed.is_empty() {
        note(&format!("SIGTERM was not enough, so SIGKILL ended {:.500}", killed.join(", ")));
    }
    Ok(())
}
