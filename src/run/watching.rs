//! The samplers that run beside the load.

use super::prepare::Prepared;
use crate::error::Result;
use crate::record::{MachineLog, Run};
use crate::server::{Launched, MachineMeter, MetricsSources, NewestSample, Sampling, ServerMeter};
use crate::settings::{HardwareChoice, RunSpec};

#[derive(Default)]
pub struct Watching<'a> {
    engine: Option<&'a Launched>,
    server: Option<Sampling<ServerMeter>>,
    pub newest: NewestSample,
    machine: Option<Sampling<MachineMeter>>,
}

impl<'a> Watching<'a> {
    pub fn start(
        settings: &RunSpec,
        prepared: &Prepared,
        engine: Option<&'a Launched>,
        notes: &mut Vec<String>,
    ) -> Result<Self> {
        let choice = settings.watch.hardware;
        let interval = settings.watch.sample_interval.0;
        let machine = match engine {
            Some(engine) => (choice != HardwareChoice::None).then(|| engine.meter()).flatten(),
            None => MachineMeter::of_running(&prepared.routes, choice, notes),
        };
        let server =
            if settings.is_in_process() { None } else { MetricsSources::new(settings, &prepared.routes)?.meter()? };
        Ok(Self {
            engine,
            newest: server.as_ref().map(ServerMeter::newest).unwrap_or_default(),
            server: server.map(|meter| Sampling::start(meter, interval)).transpose()?,
            machine: machine.map(|meter| Sampling::start(meter, interval)).transpose()?,
        })
    }

    pub fn is_idle(&self) -> bool {
        self.server.is_none() && self.machine.is_none()
    }

    /// Takes the last samples, and puts all into the run's facts. Other ranks got `further_tokens` of the server.
    pub fn finish(self, run: &mut Run, further_tokens: u64) {
        let server = self.server.map(Sampling::stop);
        let machine = self.machine.map(Sampling::stop);
        if let Some(mut meter) = server.and_then(|wait| wait()) {
            if run.facts.cut_short.is_none() {
                meter.settle(run.counted_output_tokens().saturating_add(further_tokens));
            }
            run.facts.server = meter.into_log();
        }
        let log: Option<MachineLog> = machine.and_then(|wait| wait()).map(MachineMeter::into_log);
        self.engine.zip(log.as_ref()).into_iter().for_each(|(engine, log)| engine.note_devices(log));
        run.facts.machine = log;
    }
}
