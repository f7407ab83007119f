//! One look at one device, whoever made it.

use crate::record::{Device, DevicePeriod, DeviceSample, Holder, Nanos, Vendor};
use crate::sys;
use crate::words::printable;

/// One device at one moment.
#[derive(Debug, Clone, PartialEq)]
pub struct Reading {
    pub device: Device,
    pub sample: DeviceSample,
    /// The latest ones, in order. An earlier reading may have had some of them.
    pub periods: Vec<DevicePeriod>,
    pub holders: Vec<Holder>,
    /// Whether the visible-device variables let an engine use it.
    pub is_visible: bool,
    /// Its memory is the operating system's, which may go on counting it after its process has ended.
    pub is_numa_node: bool,
    pub(super) uuid: Option<String>,
}

impl Reading {
    pub(super) fn new(vendor: Vendor, id: impl ToString, name: &str, at: Nanos) -> Self {
        let id = id.to_string();
        let name = printable(name);
        Self {
            device: Device { vendor, id, name, driver: None, memory_total_bytes: None },
            sample: DeviceSample { at, ..DeviceSample::default() },
            periods: Vec::new(),
            holders: Vec::new(),
            is_visible: true,
            is_numa_node: false,
            uuid: None,
        }
    }

    pub fn of<'a>(device: &Device, readings: &'a [Self]) -> Option<&'a Self> {
        readings.iter().find(|reading| reading.device.is_same(device))
    }
}

pub fn now() -> Nanos {
    sys::monotonic_now().into()
}

/// `None` for "N/A" and the like.
pub fn figure(text: &str) -> Option<f64> {
    text.split_whitespace().next()?.parse().ok().filter(|figure| (0.0..1e15).contains(figure))
}

pub fn mebibytes(text: &str) -> Option<u64> {
    figure(text).filter(|&count| count < 1e9).map(|count| (count * f64::from(1 << 20)) as u64)
}
