//! All that is around the measured runs: downloads, the engine, its adapters, and leaving the machine as it was.

use super::adapters::{self, Adapters};
use super::caches;
use super::context::RunContext;
use super::event::Observer;
use super::prepare::{Prepared, Reach, prepare};
use super::rehearsal::{Rehearsal, server_command};
use crate::error::{Error, Result};
use crate::net::Route;
use crate::results::{EngineSetup, Setup};
use crate::run::cancel::{Cancel, Cleanup};
use crate::server::{Demand, EngineCommand, Launched, LoadedAdapters};
use crate::settings::{Engine, RunSpec, Seconds};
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
    pub(super) context: Option<RunContext>,
    loaded: Option<(Cleanup, Arc<LoadedAdapters>)>,
    engine: Option<Running>,
    /// Where the prompts came from that servers have had which were running already.
    sent: Vec<String>,
    folders: Vec<(Arc<TempDir>, Cleanup)>,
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
        Self { cancel: cancel.clone(), notes, adapters, context: None, loaded: None, engine: None, sent, folders }
    }

    pub(super) fn sent(&mut self) -> &mut Vec<String> {
        self.engine.as_mut().map_or(&mut self.sent, |running| &mut running.sent)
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

    pub(super) fn command(&mut self, settings: &RunSpec, demand: Demand) -> Result<EngineCommand> {
        let mut adapters = self.adapters.clone();
        if settings.launch.engine == Some(Engine::LlamaCpp) && !adapters.is_empty() {
            adapters::link(&mut adapters, &self.temporary_folder()?)?;
        }
        Ok(server_command(settings, demand, adapters))
    }

    pub(super) fn launch(&mut self, settings: &RunSpec, observer: &mut dyn Observer) -> Result<()> {
        let demand = match &self.context {
            Some(context) => context.demand,
            None => Rehearsal::of(settings, observer)?.demand,
        };
        let command = self.command(settings, demand)?;
        let earlier_notes = self.notes.len();
        let engine = self.start(&command, settings, observer)?;
        let mut target = settings.target.clone();
        target.port = engine.port;
        let limit = Some(target.ready_check_timeout_sec.0).filter(|limit| !limit.is_zero());
        let usual = self.context.as_ref().and_then(|context| context.startup_limit);
        let limit = limit.or(usual).unwrap_or(STARTUP_LIMIT);
        let limit = limit.min(self.within_time(limit) + engine.began.elapsed());
        for route in Route::all(&target, settings.request.backend)? {
            engine.wait_until_ready(route, limit, &mut self.notes, &mut |words| observer.step(words))?;
        }
        let startup_s = engine.began.elapsed().as_secs_f64();
        observer.step(&format!("Ready after {startup_s:.1} s"));
        if let Some(running) = &mut self.engine {
            running.setup.startup_s = Some(startup_s);
            running.notes = self.notes.split_off(earlier_notes);
        }
        Ok(())
    }

    pub(super) fn start(
        &mut self,
        command: &EngineCommand,
        settings: &RunSpec,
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
        let setup = EngineSetup {
            command: command.shown.clone(),
            log: engine.log.display().to_string(),
            startup_s: None,
            death: None,
        };
        let (notes, sent) = Default::default();
        self.engine = Some(Running { _cleanup: cleanup, launched: engine.clone(), setup, notes, sent });
        Ok(engine)
    }

    /// An engine whose command tokpace built has had them from its start.
    pub(super) fn load_adapters(&mut self, settings: &RunSpec, observer: &mut dyn Observer) -> Result<()> {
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

    pub(super) fn unload_adapters(&mut self, observer: &mut dyn Observer) {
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
        setup.suite = self.context.as_ref().and_then(|context| context.suite.clone());
    }

    pub(super) fn has_fresh_text(&self, settings: &RunSpec) -> bool {
        settings.dataset.has_fresh_text() || self.context.as_ref().is_some_and(|context| context.has_fresh_text)
    }

    pub(super) fn attainment(&self) -> Option<f64> {
        self.context.as_ref()?.attainment
    }

    pub(super) fn is_out_of_time(&self) -> bool {
        self.within_time(Duration::MAX).is_zero()
    }

    pub(super) fn within_time(&self, wait: Duration) -> Duration {
        let deadline = self.context.as_ref().and_then(|context| context.deadline);
        deadline.map_or(wait, |deadline| wait.min(deadline.saturating_duration_since(Instant::now())))
    }

    /// A failure whose cause is the engine's death is told as that.
    pub(super) fn explain(&self, error: Error) -> Error {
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

impl Session {
    pub(super) fn get_ready(&mut self, settings: &mut RunSpec, observer: &mut dyn Observer) -> Result<Prepared> {
        if settings.launch.launches() && self.engine.is_none() {
            self.launch(settings, observer)?;
        }
        let mut aimed = settings.clone();
        if let Some(Running { launched, notes, .. }) = &self.engine {
            aimed.target.port = launched.port;
            aimed.target.ready_check_timeout_sec = Seconds(Duration::ZERO);
            self.notes.retain(|note| !notes.contains(note));
            self.notes.extend(notes.iter().cloned());
        }
        aimed.target.ready_check_timeout_sec.0 = self.within_time(aimed.target.ready_check_timeout_sec.0);
        let prepared = self.load_adapters(&aimed, observer).and_then(|()| prepare(&mut aimed, Reach::Needed, observer));
        let mut prepared = prepared.map_err(|error| self.explain(error))?;
        if aimed.dataset.has_random_text() != settings.dataset.has_random_text() {
            settings.take_text_as_random();
        }
        caches::keep_llama_from_caching(settings, &mut prepared, None)?;
        Ok(prepared)
    }
}
