//! AMD, through `amd-smi`.

use super::reading::{Reading, figure};
use super::tool::{self, ToolError};
use crate::record::{Holder, Nanos, Vendor};
use crate::words::printable;
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};

const METRICS: &str = "amd-smi metric -m -u -p --json";
/// Virtual functions have no power or usage.
const MEMORY_ALONE: &str = "amd-smi metric -m --json";
const PROCESSES: &str = "amd-smi process --json";
/// The first is of ROCm 6.4 and later, and has HIP's UUIDs too.
const LISTS: [&str; 2] = ["amd-smi list -e --json", "amd-smi list --json"];

#[derive(Default)]
pub struct AmdSmi {
    /// By device, since each costs a call.
    names: Mutex<HashMap<String, String>>,
    list: OnceLock<Vec<Value>>,
}

impl AmdSmi {
    pub fn read(&self) -> Result<Vec<Reading>, ToolError> {
        let (metrics, at) = tool::run(METRICS).or_else(|_| tool::run(MEMORY_ALONE))?;
        let mut readings = parse(&metrics, &tool::run(PROCESSES).unwrap_or_default().0, at);
        let mut names = self.names.lock().unwrap_or_else(PoisonError::into_inner);
        for device in readings.iter_mut().map(|reading| &mut reading.device) {
            device.name = names.entry(device.id.clone()).or_insert_with(|| name(&device.id)).clone();
        }
        let list =
            || LISTS.iter().map(|call| entries(&tool::run(call).unwrap_or_default().0)).find(|list| !list.is_empty());
        put_in_hips_order(&mut readings, self.list.get_or_init(|| list().unwrap_or_default()));
        tool::unless_empty(readings, MEMORY_ALONE)
    }
}

/// The visible-device variables count in the order of the driver's nodes, and amd-smi in that of the bus.
fn put_in_hips_order(readings: &mut [Reading], list: &[Value]) {
    let entry = |reading: &Reading| list.iter().find(|entry| entry["gpu"].as_u64() == reading.device.id.parse().ok());
    readings.sort_by_key(|reading| entry(reading).and_then(|entry| entry["node_id"].as_u64()));
    for reading in readings {
        let uuid = entry(reading).and_then(|entry| entry["hip_uuid"].as_str());
        reading.uuid = uuid.filter(|uuid| uuid.starts_with("GPU-")).map(Into::into);
    }
}

fn name(id: &str) -> String {
    let (text, _) = tool::run(&format!("amd-smi static -g {id} -a")).unwrap_or_default();
    text.lines().find_map(|line| line.split_once("MARKET_NAME:")).map_or("AMD".into(), |(_, name)| printable(name))
}

/// A bare list in ROCm 6, and one under a key later. Warnings may come before it.
fn entries(text: &str) -> Vec<Value> {
    let starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at));
    let mut found =
        starts.take(100).filter_map(|at| serde_json::Deserializer::from_str(&text[at..]).into_iter().next()?.ok());
    let list = |json: Value| json.get("gpu_data").unwrap_or(&json).as_array().cloned();
    found.find_map(list).unwrap_or_default()
}

/// A number, a text such as "12 MB", or an object of a value and a unit.
fn quantity(json: &Value) -> Option<(f64, Option<&str>)> {
    let value = json.get("value").unwrap_or(json);
    let number = value.as_str().map_or_else(|| figure(&value.to_string()), figure)?;
    Some((number, json["unit"].as_str().or_else(|| value.as_str()?.split_whitespace().nth(1))))
}

fn bytes(json: &Value, usual_unit: &str) -> Option<u64> {
    let (number, unit) = quantity(json)?;
    let power = ["B", "KB", "MB", "GB"].iter().position(|known| *known == unit.unwrap_or(usual_unit))?;
    Some((number * 1024f64.powi(power as i32)).min(1e15) as u64)
}

pub(super) fn parse(metrics: &str, processes: &str, at: Nanos) -> Vec<Reading> {
    let processes = entries(processes);
    let read = |gpu: &Value| {
        let mut reading = Reading::new(Vendor::Amd, gpu["gpu"].as_u64()?, "", at);
        reading.device.memory_total_bytes = bytes(&gpu["mem_usage"]["total_vram"], "MB");
        reading.sample.memory_bytes = bytes(&gpu["mem_usage"]["used_vram"], "MB");
        reading.sample.utilisation_percent = quantity(&gpu["usage"]["gfx_activity"]).map(|(percent, _)| percent);
        let powers = ["socket_power", "current_socket_power", "average_socket_power"];
        reading.sample.power_watts = powers.iter().find_map(|key| quantity(&gpu["power"][key])).map(|(watts, _)| watts);
        let lists = processes.iter().filter(|entry| entry["gpu"] == gpu["gpu"]);
        reading.holders.extend(lists.filter_map(|entry| entry["process_list"].as_array()).flatten().filter_map(holder));
        Some(reading)
    };
    entries(metrics).iter().filter_map(read).collect()
}

/// A process is listed under every device, with no memory on those that it does not use.
fn holder(entry: &Value) -> Option<Holder> {
    let process = &entry["process_info"];
    let holder = Holder {
        pid: process["pid"].as_u64()?.try_into().ok()?,
        name: process["name"].as_str().filter(|name| *name != "N/A").map(printable),
        memory_bytes: bytes(&process["memory_usage"]["vram_mem"], "B"),
    };
    (holder.memory_bytes != Some(0)).then_some(holder)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_visible_device_is_counted_in_hips_order() {
        let list = [(0, 3), (1, 5), (2, 4), (3, 2)]
            .map(|(gpu, node)| json!({"gpu": gpu, "node_id": node, "hip_uuid": format!("GPU-{gpu}f")}));
        for (variable, value, expected) in [("HIP_VISIBLE_DEVICES", "0", "3"), ("ROCR_VISIBLE_DEVICES", "GPU-2f", "2")]
        {
            let mut readings = [0, 1, 2, 3].map(|id| Reading::new(Vendor::Amd, id, "", Nanos::ZERO));
            put_in_hips_order(&mut readings, &list);
            super::super::visible::mark(&mut readings, |name| (name == variable).then(|| value.into()));
            let visible: String = readings.iter().filter(|r| r.is_visible).map(|r| r.device.id.as_str()).collect();
            assert_eq!(visible, expected, "{variable}");
        }
    }

    #[test]
    fn both_layouts_give_the_same_reading() {
        let memory = json!({"total_vram": {"value": 196592, "unit": "MB"}, "used_vram": {"value": 2, "unit": "GB"}});
        let gpus = json!([{"gpu": 3, "mem_usage": memory, "usage": "N/A", "power": {"socket_power": {"value": 140}}}]);
        let process =
            |pid, bytes| json!({"process_info": {"name": "N/A", "pid": pid, "memory_usage": {"vram_mem": bytes}}});
        let list = json!([process(7, json!("1048576 B")), process(8, json!({"value": 0, "unit": "B"})), {"process_info": "None"}]);
        let processes = json!([{"gpu": 2, "process_list": "N/A"}, {"gpu": 3, "process_list": list}]).to_string();
        for metrics in [gpus.to_string(), format!("WARNING: not in the render group\n{:#}", json!({"gpu_data": gpus}))]
        {
            let [Reading { sample, holders, .. }] = &parse(&metrics, &processes, Nanos::ZERO)[..] else { panic!() };
            assert_eq!(
                (sample.memory_bytes, sample.utilisation_percent, sample.power_watts),
                (Some(2 << 30), None, Some(140.0))
            );
            assert_eq!(holders, &[Holder { pid: 7, name: None, memory_bytes: Some(1 << 20) }]);
        }
    }
}
