//! The settings that may be tried, as points of a grid.

use super::usual_knobs::usual_knobs;
use crate::error::{Error, Result, require};
use crate::results::EngineSetting;
use crate::settings::{Knob, KnobRole, KnobValue, Override, RunSpec, devices_taken};
use crate::stats::{Axis, Grid, Point};
use crate::words::listed;

const MOST_KNOBS: usize = 16;
/// Two sizes of a space, each with the trials that it gets. Others are in line with their logarithms.
const TRIALS_BY_SIZE: [(f64, f64); 2] = [(20.0, 12.0), (500.0, 30.0)];
const MOST_USUAL_TRIALS: f64 = 40.0;

#[derive(Clone)]
pub struct Space {
    pub knobs: Vec<Knob>,
    pub grid: Grid,
    /// The engine as the user gave it. A mark in its command has no default, and so takes its first value.
    pub untuned: EngineSetting,
    /// `None` where that leaves a knob to the engine.
    pub untuned_point: Option<Point>,
    /// Its settings do not all take as many devices.
    pub varies_devices: bool,
}

impl Space {
    pub fn new(asked: &[Knob], base: &RunSpec, visible_devices: usize) -> Result<Self> {
        let launch = &base.launch;
        require!(launch.launches(), "tune starts the engine anew for each setting; give --engine or --launch");
        let knobs = match (asked, launch.engine) {
            ([], Some(engine)) => usual_knobs(engine, base, visible_devices),
            ([], None) => {
                return Err(Error::input("with --launch, name what to try, such as --try max-num-seqs=32,128"));
            }
            _ => asked.to_vec(),
        };
        require!(knobs.len() <= MOST_KNOBS, "tune tries at most {MOST_KNOBS} flags at once");
        for (place, knob) in knobs.iter().enumerate() {
            let is_twice = knobs[..place].iter().any(|other| other.plain_name() == knob.plain_name());
            require!(!is_twice, "--try has {} twice; give all its values at once", knob.name);
        }
        launch.check_marks(&knobs)?;
        let axis = |knob: &Knob| Axis::of(&Vec::from_iter(knob.values.iter().map(KnobValue::number)));
        let marked = knobs.iter().filter(|knob| launch.has_mark_for(knob));
        let mut space = Self {
            grid: Grid { axes: knobs.iter().map(axis).collect() },
            untuned: EngineSetting(marked.map(|knob| (knob.name.clone(), knob.values[0].clone())).collect()),
            untuned_point: knobs.iter().map(|knob| launch.untuned_place(knob)).collect(),
            knobs,
            varies_devices: false,
        };
        require!(space.settings() > 1.0, "that leaves only one setting; give --try more values");
        let usual_devices = devices_of(&space.untuned, &base.with(&overrides(&space.untuned))?);
        for (knob, value) in space.knobs.iter().flat_map(|knob| knob.values.iter().map(move |value| (knob, value))) {
            launch.check_can_turn(knob, value)?;
            let mut setting = space.untuned.clone();
            setting.0.retain(|(name, _)| *name != knob.name);
            setting.0.push((knob.name.clone(), value.clone()));
            space.varies_devices |= devices_of(&setting, &base.with(&overrides(&setting))?) != usual_devices;
        }
        Ok(space)
    }

    /// With the untuned one.
    pub fn settings(&self) -> f64 {
        self.grid.size() + f64::from(self.untuned_point.is_none())
    }

    pub fn usual_trials(&self) -> usize {
        let [(small, fewest), (large, more)] = TRIALS_BY_SIZE;
        let trials = fewest + (more - fewest) * (self.grid.size() / small).ln() / (large / small).ln();
        trials.round().clamp(fewest, MOST_USUAL_TRIALS) as usize
    }

    pub fn setting(&self, point: &Point) -> EngineSetting {
        let pairs = self.knobs.iter().zip(point);
        EngineSetting(pairs.map(|(knob, &place)| (knob.name.clone(), knob.values[place].clone())).collect())
    }

    pub fn axis_of(&self, role: KnobRole) -> Option<usize> {
        self.knobs.iter().position(|knob| knob.role() == Some(role))
    }

    pub fn number_of(&self, role: KnobRole, point: &Point) -> Option<f64> {
        let axis = self.axis_of(role)?;
        self.knobs[axis].values[point[axis]].number()
    }

    pub fn words(&self) -> String {
        Vec::from_iter(self.knobs.iter().map(|knob| format!("{} ({})", knob.name, listed(&knob.values)))).join("; ")
    }
}

pub fn overrides(setting: &EngineSetting) -> Vec<Override> {
    setting.0.iter().map(|(name, value)| Override::Knob(name.clone(), value.clone())).collect()
}

/// A size that fills a mark counts by the knob's name, whatever the command does with it.
pub fn devices_of(setting: &EngineSetting, spec: &RunSpec) -> usize {
    let numbers = setting.0.iter().filter(|(_, value)| value.number().is_some());
    let mut words = spec.launch.engine_words();
    words.extend(numbers.map(|(name, value)| format!("--{name}={value}")));
    devices_taken(&words).max(1)
}
