//! Reads this machine's accelerators. A vendor whose tool is missing simply has none.

mod amd;
mod ascend;
mod nvidia;
mod reading;
mod tool;
mod visible;

pub use reading::Reading;

use crate::record::Device;
use crate::sys;
use nvml_wrapper::Nvml;
use std::collections::HashMap;
use std::sync::OnceLock;
use tool::ToolError;

/// Memory within this share of the device's, or within `LEAST_DRIFT_BYTES`, counts as unchanged.
const DRIFT_SHARE: u64 = 400;
const LEAST_DRIFT_BYTES: u64 = 128 << 20;

enum Source {
    Nvml(Box<Nvml>),
    NvidiaSmi,
    NpuSmi,
    AmdSmi(amd::AmdSmi),
}

#[derive(Default)]
pub struct Devices {
    sources: Vec<Source>,
    /// What an engine is launched with, besides our environment.
    given: HashMap<String, String>,
    /// The engine's environment, where that could be read.
    variables: OnceLock<HashMap<String, String>>,
}

impl Devices {
    /// With their first readings. A tool that is there and fails gets a note.
    pub fn find(given: &[(String, String)], notes: &mut Vec<String>) -> (Self, Vec<Reading>) {
        let nvidia = Nvml::init().map_or(Source::NvidiaSmi, |library| Source::Nvml(library.into()));
        let mut devices = Self { given: given.iter().cloned().collect(), ..Self::default() };
        let mut readings = Vec::new();
        for source in [nvidia, Source::NpuSmi, Source::AmdSmi(amd::AmdSmi::default())] {
            match source.read() {
                Ok(found) => {
                    readings.extend(found);
                    devices.sources.push(source);
                }
                Err(ToolError::Failed(why)) => notes.push(format!("{why}; its devices are left out")),
                Err(ToolError::Missing) => {}
            }
        }
        devices.mark_visible(&mut readings);
        (devices, readings)
    }

    /// How many an engine with these variables would see.
    pub fn count_visible(given: &[(String, String)], notes: &mut Vec<String>) -> usize {
        Self::find(given, notes).1.iter().filter(|reading| reading.is_visible).count()
    }

    /// Those that cannot be read just now are left out.
    pub fn read(&self) -> Vec<Reading> {
        let mut readings: Vec<_> = self.sources.iter().flat_map(|source| source.read().unwrap_or_default()).collect();
        self.mark_visible(&mut readings);
        readings
    }

    /// From now on, its visible-device variables win over ours. One that has renamed itself may show none.
    pub fn see_as(&self, engine: &sys::Process) {
        self.variables.get_or_init(|| sys::environment(engine.id));
    }

    pub fn mark_visible(&self, readings: &mut [Reading]) {
        let variable = |name: &str| {
            let engines = self.variables.get().and_then(|all| all.get(name)).or(self.given.get(name));
            engines.cloned().or(std::env::var(name).ok())
        };
        for of_vendor in readings.chunk_by_mut(|one, next| one.device.vendor == next.device.vendor) {
            visible::mark(of_vendor, variable);
        }
    }
}

impl Source {
    fn read(&self) -> Result<Vec<Reading>, ToolError> {
        match self {
            Self::Nvml(library) => nvidia::read_library(library),
            Self::NvidiaSmi => nvidia::read_tool(),
            Self::NpuSmi => ascend::read(),
            Self::AmdSmi(tool) => tool.read(),
        }
    }
}

/// Whether `bytes` is more than `level` by more than an idle device's memory drifts.
pub fn is_above(device: &Device, bytes: Option<u64>, level: Option<u64>) -> bool {
    let drift = (device.memory_total_bytes.unwrap_or(0) / DRIFT_SHARE).max(LEAST_DRIFT_BYTES);
    bytes.zip(level).is_some_and(|(bytes, level)| bytes.saturating_sub(level) > drift)
}

/// A tilde parts the outputs of a tool's two calls.
#[cfg(fuzzing)]
pub fn fuzz(text: &str) {
    use crate::record::{DeviceSample, Nanos};
    let (devices, processes) = text.split_once('~').unwrap_or((text, ""));
    let at = Nanos::ZERO;
    let readings = [amd::parse(devices, processes, at), ascend::parse(text, at), nvidia::parse(devices, processes, at)];
    for DeviceSample { utilisation_percent, power_watts, .. } in readings.concat().iter().map(|reading| reading.sample)
    {
        assert!([utilisation_percent, power_watts].into_iter().flatten().all(f64::is_finite));
    }
}
