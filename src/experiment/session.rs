//! All that is around the measured runs: downloads, the engine, its adapters, and leaving the machine as it was.

use super::adapters::{self, Adapters};
use super::prepare::{Prepared, Reach, prepare};
use super::{Finished, Observer, in_process, measure, requests};
use crate::error::{Error, Result};
use crate::hub::{Hub, Kind};
use crate::load::{self, Cancel, Cleanup};
use crate::net::Route;
use crate::report::{Destination, EngineSetup};
use crate::server::{EngineCommand, Launched, LoadedAdapters, MetricsSources, Needs};
use crate::settings::{Engine, Seconds, Settings};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;

const STARTUP_LIMIT: Duration = Duration::from_secs(20 * 60);

/// Whatever it has started is stopped by `close`, by dropping it, or before a signal ends the process.
pub struct Session {
    pub(super) cancel: Cancel,
    pub(super) notes: Vec<String>,
    pub(super) adapters: Adapters,
    loaded: Option<(Cleanup, Arc<LoadedAdapters>)>,
    engine: Option<(Cleanup, Arc<Launched>, EngineSetup)>,
    folders: Vec<(Arc<TempDir>, Cleanup)>,
}

impl Session {
    pub fn new(cancel: &Cancel) -> Self {
        let (notes, adapters, folders) = Default::default();
        Self { cancel: cancel.clone(), notes, adapters, loaded: None, engine: None, folders }
    }

    /// One benchmark, from its downloads to its saved result.
    pub fn run(&mut self, mut settings: Settings, observer: &mut dyn Observer) -> Result<Finished> {
        EngineCommand::check_installed(&settings)?;
        if settings.output.saves() {
            Destination::check(&settings.output)?;
        }
        self.gather_adapters(&mut settings, observer)?;
        if settings.is_in_process() {
            return in_process::run(self, settings, observer);
        } else if settings.launch.launches() {
            self.launch(&mut settings, observer)?;
        }
        let finished = self.load_adapters(&settings, observer).and_then(|()| measure::run(self, settings, observer));
        finished.map_err(|error| self.explain(error))
    }

    /// Shows the plan, and the command that would be launched.
    pub fn dry_run(
        &mut self,
        mut settings: Settings,
        observer: &mut dyn Observer,
        print: impl FnMut(&str) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.gather_adapters(&mut settings, observer)?;
        let asks_server = !settings.launch.launches() && self.adapters.is_empty();
        let prepared = prepare(&settings, if asks_server { Reach::IfThere } else { Reach::None }, observer)?;
        self.notes.iter().chain(&prepared.setup.notes).for_each(|note| observer.note(note));
        if settings.is_in_process() {
            observer.step(&format!("It would run: {}", in_process::shown_command(self, &settings, &prepared)?));
        } else if settings.launch.launches() {
            observer.step(&format!("It would start: {}", self.command(&settings, Some(&prepared))?.shown));
        }
        requests::show(&settings, &prepared, print)
    }

    fn gather_adapters(&mut self, settings: &mut Settings, observer: &mut dyn Observer) -> Result<()> {
        let routes = Route::all(&settings.target, settings.request.backend)?.into();
        MetricsSources::new(settings, &routes)?;
        let hub = Hub::new(Kind::Model, &settings.hub, settings.target.ca_cert.as_deref(), observer.watcher());
        self.adapters =
            adapters::gather(settings, routes.iter().all(Route::is_loopback), &hub.into(), &mut self.notes)?;
        if settings.launch.engine == Some(Engine::LlamaCpp) && !self.adapters.is_empty() {
            let folder = self.temporary_folder()?;
            adapters::link(&mut self.adapters, &folder)?;
        }
        Ok(())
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

    fn command(&self, settings: &Settings, rehearsal: Option<&Prepared>) -> Result<EngineCommand> {
        let needs = Needs {
            longest_request_tokens: rehearsal.map(|prepared| prepared.survey.longest_total),
            adapters: self.adapters.clone(),
            lora_rank: settings.offline.as_ref().filter(|o| o.enable_lora).map(|offline| offline.max_lora_rank),
        };
        EngineCommand::server(settings, &needs)
    }

    /// The plan is first made with no server, so that a fault in it shows before a model is loaded.
    fn launch(&mut self, settings: &mut Settings, observer: &mut dyn Observer) -> Result<()> {
        let rehearsal =
            settings.dataset.can_be_read_twice().then(|| prepare(settings, Reach::None, observer)).transpose()?;
        rehearsal.iter().try_for_each(|prepared| load::check_capacity(&prepared.plan.load))?;
        let command = self.command(settings, rehearsal.as_ref())?;
        drop(rehearsal);
        let engine = self.start(&command, settings, observer)?;
        let limit = std::mem::replace(&mut settings.target.ready_check_timeout_sec, Seconds(Duration::ZERO)).0;
        settings.target.port = engine.port;
        for route in Route::all(&settings.target, settings.request.backend)? {
            let limit = if limit.is_zero() { STARTUP_LIMIT } else { limit };
            engine.wait_until_ready(route, limit, &mut self.notes, &mut |words| observer.step(words))?;
        }
        let startup_s = engine.began.elapsed().as_secs_f64();
        observer.step(&format!("Ready after {startup_s:.1} s"));
        self.engine.iter_mut().for_each(|(_, _, setup)| setup.startup_s = Some(startup_s));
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
        let setup =
            EngineSetup { command: command.shown.clone(), log: engine.log.display().to_string(), startup_s: None };
        self.engine = Some((cleanup, engine.clone(), setup));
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

    pub(super) fn engine(&self) -> Option<&Launched> {
        self.engine.as_ref().map(|(_, engine, _)| &**engine)
    }

    pub(super) fn engine_setup(&self) -> Option<EngineSetup> {
        self.engine.as_ref().map(|(_, _, setup)| setup.clone())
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
        if let Some((_cleanup, loaded)) = self.loaded.take() {
            loaded.unload().iter().filter(|_| self.engine.is_none()).for_each(|note| observer.note(note));
        }
        let Some((_cleanup, engine, _)) = self.engine.take() else { return Ok(()) };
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
