//! Ascend, through the two tables of `npu-smi info`.

use super::reading::{Reading, figure, mebibytes};
use super::tool::{self, ToolError};
use crate::record::{Holder, Nanos, Vendor};
use crate::words::printable;

const COMMAND: &str = "npu-smi info";

/// A card's number, and a chip's on it.
type Place = (u32, u32);

pub fn read() -> Result<Vec<Reading>, ToolError> {
    let (text, at) = tool::run(COMMAND)?;
    tool::unless_empty(parse(&text, at), COMMAND)
}

pub(super) fn parse(text: &str, at: Nanos) -> Vec<Reading> {
    let (devices, processes) = text.split_once("Process id").unwrap_or((text, ""));
    let mut chips = chips(devices, at);
    for (place, holder) in rows(processes).filter_map(|cells| holder(&cells)) {
        chips.iter_mut().filter(|chip| chip.0 == place).for_each(|chip| chip.1.holders.push(holder.clone()));
    }
    let driver = devices.split_once("Version:").and_then(|(_, rest)| rest.split_whitespace().next()).map(printable);
    for card in chips.chunk_by_mut(|one, next| one.0.0 == next.0.0) {
        // Power is known only for a whole card.
        let count = card.len() as f64;
        let share_watts = card.iter().find_map(|chip| chip.1.sample.power_watts).map(|watts| watts / count);
        for ((card, chip), reading) in card {
            reading.sample.power_watts = share_watts;
            reading.device.driver = driver.clone();
            reading.device.id = if count > 1.0 { format!("{card}.{chip}") } else { card.to_string() };
        }
    }
    chips.into_iter().map(|(_, reading)| reading).collect()
}

fn rows(table: &str) -> impl Iterator<Item = Vec<&str>> {
    table.lines().filter_map(|line| Some(line.trim().strip_prefix('|')?.strip_suffix('|')?.split('|').collect()))
}

/// A card's row has its name and power, and the rows under it a chip's bus id, utilisation and memory.
fn chips(table: &str, at: Nanos) -> Vec<(Place, Reading)> {
    let mut chips = Vec::new();
    let mut card = None;
    for cells in rows(table) {
        let [labels @ .., _health_or_bus, figures] = &cells[..] else { continue };
        let mut words = labels.iter().flat_map(|cell| cell.split_whitespace());
        let number = words.next().map(str::parse::<u32>);
        let second = words.next();
        match (number, second.filter(|word| word.parse::<u32>().is_err()), card) {
            (Some(Err(_)), ..) | (_, None, None) | (None, Some(_), _) => {}
            (Some(Ok(id)), Some(name), _) => card = Some((id, name, figure(figures))),
            (chip, None, Some((id, name, power_watts))) => {
                let mut reading = Reading::new(Vendor::Ascend, id, name, at);
                (reading.sample.memory_bytes, reading.device.memory_total_bytes) = memory(figures).unzip();
                reading.sample.utilisation_percent = figure(figures);
                reading.sample.power_watts = power_watts;
                chips.push(((id, chip.and_then(Result::ok).unwrap_or(0)), reading));
            }
        }
    }
    chips
}

/// The last "used / total" whose total is not zero.
fn memory(figures: &str) -> Option<(u64, u64)> {
    let parts: Vec<&str> = figures.split('/').collect();
    let pair = |pair: &[&str]| Some((mebibytes(pair[0].split_whitespace().next_back()?)?, mebibytes(pair[1])?));
    parts.windows(2).rev().filter_map(pair).find(|&(_, total)| total > 0)
}

/// In a container, only a last column has the id that is of use there.
fn holder(cells: &[&str]) -> Option<(Place, Holder)> {
    let [place, pid, name, memory, further @ ..] = cells else { return None };
    let mut numbers = place.split_whitespace().map(str::parse);
    let place = (numbers.next()?.ok()?, numbers.next().unwrap_or(Ok(0)).ok()?);
    let pid = further.iter().chain([pid]).find_map(|cell| cell.trim().parse().ok().filter(|&pid| pid > 0))?;
    let name = Some(printable(name)).filter(|name| !name.is_empty());
    Some((place, Holder { pid, name, memory_bytes: mebibytes(memory) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(text: &str) -> Vec<String> {
        let describe = |Reading { device, sample, holders, .. }| {
            let [used, total] = [sample.memory_bytes, device.memory_total_bytes].map(|bytes| bytes.unwrap() >> 20);
            let holders: String = holders.iter().map(|holder| format!(" {holder}")).collect();
            format!("{device} {used}/{total} {:?}% {:?} W{holders}", sample.utilisation_percent, sample.power_watts)
        };
        parse(text, Nanos::ZERO).into_iter().map(describe).collect()
    }

    #[test]
    fn the_chips_of_a_dual_card_share_its_power() {
        let table = "\
| npu-smi 25.0.0   Version: 25.0.0 |
| NPU   Name      | Health       | Power(W)  Temp(C)  Hugepages-Usage(page)|
| Chip  Phy-ID    | Bus-Id       | AICore(%) Memory-Usage(MB) HBM-Usage(MB)|
+=================+==============+=========================================+
| 4     Ascend910 | OK           | 300.0     40       0    / 0             |
| 0     8         | 0000:01:00.0 | 70        0    / 0      3100 / 65536    |
| 4     Ascend910 | OK           | -         40       0    / 0             |
| 1     9         | 0000:02:00.0 | 0         0    / 0      60000/ 65536    |
| NPU   Chip | Process id | Process name | Process memory(MB) | Process id in container |
| 4     1    | 90001      | VLLMWorker   | 57000              | 31                      |
| 4     0    | 90002      |              | 200                | NA                      |";
        let chips = [
            "NPU 4.0 (Ascend910) 3100/65536 Some(70.0)% Some(150.0) W a process (pid 90002, 200 MiB)",
            "NPU 4.1 (Ascend910) 60000/65536 Some(0.0)% Some(150.0) W VLLMWorker (pid 31, 57000 MiB)",
        ];
        assert_eq!(described(table), chips);
    }

    #[test]
    fn the_310_and_950_have_other_columns() {
        let small = "| 8 310P3 | OK | NA 50 12 / 12 |\n| 0 0 | NA | 3 1800/ 21527 |\n| NPU Chip | Process id |\n\
                     | No running processes found in NPU 8 |";
        assert_eq!(described(small), ["NPU 8 (310P3) 1800/21527 Some(3.0)% None W"]);
        let new = "| NPU ID | Name | Health | Power(W) |\n| | | Bus-Id | NPU Util(%) |\n\
                   | 1 | Ascend950PR | OK | 250.0 60 0 / 0 |\n| | | NA | 99 0 9000 / 131072 |\n\
                   | NPU ID | Process id | Process name | Process memory(MB) |\n| 1 | 7 | python | 4000 |";
        assert_eq!(
            described(new),
            ["NPU 1 (Ascend950PR) 9000/131072 Some(99.0)% Some(250.0) W python (pid 7, 4000 MiB)"]
        );
    }
}
