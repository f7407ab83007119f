//! NVIDIA, through the driver's library or else through `nvidia-smi`.

use super::reading::{Reading, figure, mebibytes, now};
use super::tool::{self, ToolError};
use crate::record::{DevicePeriod, Holder, Nanos, Vendor};
use crate::words::printable;
use nvml_wrapper::Nvml;
use nvml_wrapper::enum_wrappers::device::Sampling;
use nvml_wrapper::enums::device::{SampleValue, UsedGpuMemory};
use nvml_wrapper::struct_wrappers::device::Sample;
use std::time::{Duration, UNIX_EPOCH};

const DEVICES: &str = "nvidia-smi --query-gpu=index,name,memory.total,memory.used,utilization.gpu,power.draw,uuid,\
                       driver_version --format=csv,noheader,nounits";
const PROCESSES: &str =
    "nvidia-smi --query-compute-apps=gpu_uuid,pid,process_name,used_memory --format=csv,noheader,nounits";

pub fn read_library(library: &Nvml) -> Result<Vec<Reading>, ToolError> {
    let count = library.device_count().map_err(|error| ToolError::Failed(format!("NVML failed: {error}")))?;
    let read = |index| {
        let gpu = library.device_by_index(index).ok()?;
        let mut reading = Reading::new(Vendor::Nvidia, index, &gpu.name().unwrap_or_default(), now());
        let sample = &mut reading.sample;
        let memory = gpu.memory_info().ok();
        sample.energy_joules = gpu.total_energy_consumption().ok().map(|millijoules| millijoules as f64 / 1e3);
        sample.power_watts = gpu.power_usage().ok().map(|milliwatts| f64::from(milliwatts) / 1e3);
        sample.utilisation_percent = gpu.utilization_rates().ok().map(|rates| rates.gpu.into());
        sample.memory_bytes = memory.as_ref().map(|memory| memory.used);
        let kept = gpu.samples(Sampling::GpuUtilization, None).unwrap_or_default();
        reading.periods = periods(kept, UNIX_EPOCH.elapsed().unwrap_or_default(), now());
        reading.device.memory_total_bytes = memory.map(|memory| memory.total);
        reading.device.driver = library.sys_driver_version().ok();
        reading.uuid = gpu.uuid().ok();
        reading.is_numa_node = gpu.numa_node_id().is_ok();
        reading.holders.extend(gpu.running_compute_processes().into_iter().flatten().map(|process| Holder {
            pid: process.pid,
            name: crate::sys::find_process(process.pid).map(|process| printable(&process.name)),
            memory_bytes: if let UsedGpuMemory::Used(bytes) = process.used_gpu_memory { Some(bytes) } else { None },
        }));
        Some(reading)
    };
    Ok((0..count).filter_map(read).collect())
}

/// Each of the driver's samples is of the time since the one before, and is stamped by the wall clock.
fn periods(mut samples: Vec<Sample>, wall_now: Duration, now: Nanos) -> Vec<DevicePeriod> {
    samples.sort_by_key(|sample| sample.timestamp);
    let moment = |sample: &Sample| {
        wall_now.checked_sub(Duration::from_micros(sample.timestamp)).map(|age| now - Nanos::from(age))
    };
    let period = |pair: &[Sample]| {
        let (from, to, &SampleValue::U32(percent @ 0..=100)) = (moment(&pair[0])?, moment(&pair[1])?, &pair[1].value)
        else {
            return None;
        };
        let period = DevicePeriod { from, to, utilisation_percent: percent.into() };
        (from < to && to - from <= DevicePeriod::LONGEST).then_some(period)
    };
    samples.windows(2).filter_map(period).collect()
}

pub fn read_tool() -> Result<Vec<Reading>, ToolError> {
    let (devices, at) = tool::run(DEVICES)?;
    tool::unless_empty(parse(&devices, &tool::run(PROCESSES).unwrap_or_default().0, at), "nvidia-smi")
}

pub(super) fn parse(devices: &str, processes: &str, at: Nanos) -> Vec<Reading> {
    let read = |line: &str| {
        let mut fields = line.split(',').map(str::trim);
        let mut reading = Reading::new(Vendor::Nvidia, fields.next()?.parse::<u32>().ok()?, fields.next()?, at);
        reading.device.memory_total_bytes = mebibytes(fields.next()?);
        reading.sample.memory_bytes = mebibytes(fields.next()?);
        reading.sample.utilisation_percent = fields.next().and_then(figure);
        reading.sample.power_watts = fields.next().and_then(figure);
        reading.uuid = fields.next().map(Into::into);
        reading.device.driver = fields.next().map(printable);
        reading.holders.extend(processes.lines().filter_map(|line| holder(line, reading.uuid.as_deref()?)));
        Some(reading)
    };
    devices.lines().filter_map(read).collect()
}

/// A process's name may hold commas.
fn holder(line: &str, uuid: &str) -> Option<Holder> {
    let (pid, rest) = line.strip_prefix(uuid)?.strip_prefix(',')?.split_once(',')?;
    let (name, memory) = rest.rsplit_once(',')?;
    Some(Holder { pid: pid.trim().parse().ok()?, name: Some(printable(name)), memory_bytes: mebibytes(memory) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_drivers_samples_become_periods_on_our_clock_without_those_that_cannot_be() {
        let kept =
            [(99_800, 70), (0, 0), (99_200, 10), (99_400, 30), (99_600, 250), (99_800, 70), (u64::MAX / 1000, 5)];
        let samples =
            kept.map(|(millis, percent)| Sample { timestamp: millis * 1000, value: SampleValue::U32(percent) });
        let found = periods(samples.into(), Duration::from_secs(100), Nanos::millis(5000));
        let found =
            found.iter().map(|period| (period.from.as_millis(), period.to.as_millis(), period.utilisation_percent));
        assert_eq!(found.collect::<Vec<_>>(), [(4200.0, 4400.0, 30.0), (4600.0, 4800.0, 70.0)]);
    }

    #[test]
    fn a_figure_that_a_card_lacks_is_missing_and_never_zero() {
        let devices = "0, NVIDIA L40S, 46068, 9123, 97, 310.50, GPU-a, 570.1\r\n1, NVIDIA GB10, [N/A], [N/A], 0, [N/A], GPU-ab, 570.1";
        let readings = parse(devices, "GPU-ab, 12, a, b, [N/A]\nGPU-a, 1234, python, 400", Nanos::ZERO);
        let figures = readings.iter().map(|r| (r.sample.memory_bytes, r.sample.power_watts, r.holders[0].to_string()));
        assert_eq!(
            figures.collect::<Vec<_>>(),
            [
                (Some(9123 << 20), Some(310.5), "python (pid 1234, 400 MiB)".into()),
                (None, None, "a, b (pid 12)".into())
            ]
        );
    }
}
