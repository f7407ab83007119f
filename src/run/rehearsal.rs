//! What can be known with no server, so that a fault shows before a model is loaded.

use super::adapters::{self, Adapters};
use super::event::Observer;
use super::prepare::{Reach, prepare};
use super::vllm_bench::{self, Handover};
use crate::error::Result;
use crate::hub::{Hub, Kind};
use crate::load;
use crate::net::Route;
use crate::server::{Demand, EngineCommand, MetricsSources, Needs};
use crate::settings::RunSpec;

#[derive(Debug, Clone, Default)]
pub struct Rehearsal {
    pub demand: Demand,
    /// Of the prompts from a file.
    pub dataset_sha256: Option<String>,
}

impl Rehearsal {
    pub(super) fn of(settings: &RunSpec, observer: &mut dyn Observer) -> Result<Self> {
        let prepared =
            settings.dataset.can_be_read_twice().then(|| prepare(&mut settings.clone(), Reach::None, observer));
        let prepared = prepared.transpose()?;
        let over_http = prepared.iter().filter(|_| !settings.is_in_process());
        over_http.into_iter().try_for_each(|prepared| load::check_capacity(&prepared.plan.load))?;
        let demand = Demand::of(settings, prepared.as_ref().map(|prepared| prepared.survey.longest_total));
        let file = prepared.and_then(|prepared| prepared.setup.workload.file);
        Ok(Self { demand, dataset_sha256: file.and_then(|file| file.sample_sha256.or(file.sha256)) })
    }
}

/// Does a run's downloads, and all its checks but that the engine is installed.
pub fn rehearse(mut settings: RunSpec, observer: &mut dyn Observer) -> Result<Rehearsal> {
    EngineCommand::check_model(&settings)?;
    gather_adapters(&mut settings, &mut Vec::new(), observer)?;
    settings.dataset.files.no_stream |= settings.is_in_process();
    Rehearsal::of(&settings, observer)
}

pub(super) fn gather_adapters(
    settings: &mut RunSpec,
    notes: &mut Vec<String>,
    observer: &mut dyn Observer,
) -> Result<Adapters> {
    let routes = Route::all(&settings.target, settings.request.backend)?.into();
    MetricsSources::new(settings, &routes)?;
    let hub = Hub::new(Kind::Model, &settings.hub, settings.target.ca_cert.as_deref(), observer.watcher());
    adapters::gather(settings, routes.iter().all(Route::is_loopback), &hub.into(), notes)
}

pub(super) fn server_command(settings: &RunSpec, demand: Demand, adapters: Adapters) -> EngineCommand {
    let lora_rank = settings.offline.as_ref().filter(|offline| offline.enable_lora).map(|o| o.max_lora_rank);
    EngineCommand::server(settings, &Needs { demand, adapters, lora_rank })
}

/// What would be launched, with no network: downloads keep the names that were given. `None` for a running server.
pub fn engine_command(settings: &RunSpec, demand: Demand) -> Result<Option<EngineCommand>> {
    if settings.is_in_process() {
        return vllm_bench::check(settings).map(|()| Some(Handover::unfetched(settings).command(settings, &[])));
    }
    Ok(settings.launch.launches().then(|| server_command(settings, demand, adapters::unfetched(settings))))
}
