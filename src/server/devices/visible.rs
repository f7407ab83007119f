//! The variables that hide devices from an engine. The vendors' tools ignore them.

use super::reading::Reading;
use crate::record::Vendor;

/// `readings` are all of one vendor's, in its order.
pub fn mark(readings: &mut [Reading], variable: impl Fn(&str) -> Option<String>) {
    let lists = match readings.first().map(|reading| reading.device.vendor) {
        Some(Vendor::Nvidia) => [variable("CUDA_VISIBLE_DEVICES"), None],
        Some(Vendor::Ascend) => [variable("ASCEND_RT_VISIBLE_DEVICES"), None],
        // The second list numbers what the first has left.
        Some(Vendor::Amd) => [
            variable("ROCR_VISIBLE_DEVICES"),
            variable("HIP_VISIBLE_DEVICES").or_else(|| variable("CUDA_VISIBLE_DEVICES")),
        ],
        None => return,
    };
    let mut visible: Vec<usize> = (0..readings.len()).collect();
    for list in lists.into_iter().flatten() {
        // Which device such a name is on cannot be told from here.
        if list.contains("MIG-") || (list.contains("GPU-") && readings.iter().all(|reading| reading.uuid.is_none())) {
            break;
        }
        let has_uuid =
            |place: &usize, start| readings[*place].uuid.as_ref().is_some_and(|uuid| uuid.starts_with(start));
        let named = |name| match str::parse::<usize>(name) {
            Ok(number) => visible.get(number).copied(),
            Err(_) => visible.iter().copied().find(|place| !name.is_empty() && has_uuid(place, name)),
        };
        // As in the drivers, a list ends at its first wrong entry.
        visible = list.split(',').map(str::trim).map_while(named).collect();
    }
    readings.iter_mut().enumerate().for_each(|(place, reading)| reading.is_visible = visible.contains(&place));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Nanos;

    #[test]
    fn each_vendor_reads_its_variables_as_its_driver_does() {
        for (vendor, variables, expected) in [
            (Vendor::Nvidia, "", "abcd"),
            (Vendor::Nvidia, "CUDA_VISIBLE_DEVICES=", ""),
            (Vendor::Nvidia, "CUDA_VISIBLE_DEVICES=3,GPU-b,-1,0", "bd"),
            (Vendor::Nvidia, "CUDA_VISIBLE_DEVICES=MIG-1", "abcd"),
            (Vendor::Ascend, "ASCEND_RT_VISIBLE_DEVICES=1,2 CUDA_VISIBLE_DEVICES=0", "bc"),
            (Vendor::Amd, "ROCR_VISIBLE_DEVICES=3,2 HIP_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=0", "c"),
            (Vendor::Amd, "CUDA_VISIBLE_DEVICES=0", "a"),
        ] {
            let mut readings = ["a", "b", "c", "d"]
                .map(|id| Reading { uuid: Some(format!("GPU-{id}0")), ..Reading::new(vendor, id, "", Nanos::ZERO) });
            mark(&mut readings, |name| {
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?[1..].into()))
            });
            let visible: String = readings.iter().filter(|r| r.is_visible).map(|r| r.device.id.as_str()).collect();
            assert_eq!(visible, expected, "{variables}");
        }
    }
}
