//! Skips the tests that need more devices than there are.

use super::need::Need;
use super::steps::Step;
use crate::error::Result;
use crate::server::Devices;
use crate::sys;
use std::collections::HashMap;

pub fn skip_where_too_few(steps: &mut [Step], stated: Option<usize>, notes: &mut Vec<String>) -> Result<()> {
    let mut counts = HashMap::new();
    let launched = steps.iter_mut().filter(|step| step.will_run() && step.outline.launches);
    for step in launched.filter(|step| ![Need::Workers(1), Need::Accelerators(0)].contains(&step.need)) {
        let variables = step.settings()?.launch.variables();
        let count =
            || *counts.entry(variables).or_insert_with_key(|variables| Devices::count_visible(variables, notes));
        let (needed, there, what) = match (step.need, stated.unwrap_or_else(count)) {
            (Need::Workers(needed), 0) if stated.is_none() => {
                (needed, sys::numa_nodes(), "no accelerator, and NUMA nodes for")
            }
            (Need::Workers(needed) | Need::Accelerators(needed), there) => (needed, there, "only"),
        };
        step.skip = (needed > there).then(|| {
            format!("it needs {needed} devices, and this machine has {what} {there}; if that is wrong, give --devices")
        });
    }
    Ok(())
}
