//! The run's monotonic clock, and the kernel's wall-clock stamps on it.

use crate::record::Nanos;
use crate::sys;
use std::time::Duration;

/// The two clocks are slewed together, so their distance changes only when the wall clock is stepped.
const SMALLEST_STEP: Nanos = Nanos::micros(20);

#[derive(Clone)]
pub struct RunClock {
    origin: Duration,
    wall: WallOffset,
}

/// The wall clock's reading when the run's clock read zero.
#[derive(Clone)]
struct WallOffset {
    current: Nanos,
    before_step: Option<Nanos>,
    steps: u64,
}

impl RunClock {
    pub fn start() -> Self {
        let wall = WallOffset { current: Nanos::ZERO, before_step: None, steps: 0 };
        let mut clock = Self { origin: sys::monotonic_now(), wall };
        clock.wall.current = clock.measure_offset();
        clock
    }

    pub fn now(&self) -> Nanos {
        sys::monotonic_now().saturating_sub(self.origin).into()
    }

    pub fn to_monotonic(&self, moment: Nanos) -> Duration {
        self.origin + Duration::from(moment)
    }

    /// The monotonic and the wall clock at this clock's zero.
    pub fn origins(&self) -> (Nanos, Nanos) {
        (self.origin.into(), self.wall.current)
    }

    pub fn steps(&self) -> u64 {
        self.wall.steps
    }

    /// The moment of a stamp that was read just before `now`, and is known to be after `earliest`.
    pub fn place(&mut self, wall_stamp: Duration, earliest: Nanos, now: Nanos) -> Option<Nanos> {
        if differ(Nanos::from(sys::wall_now()) - now, self.wall.current) {
            self.wall.observe(self.measure_offset());
        }
        self.wall.place(wall_stamp.into(), earliest, now)
    }

    /// Takes the tightest of a few readings, since the thread may be preempted inside one.
    fn measure_offset(&self) -> Nanos {
        let reading = |_| {
            let before = self.now();
            let wall = Nanos::from(sys::wall_now());
            let after = self.now();
            (after - before, wall - (before + after) / 2)
        };
        (0..5).map(reading).min().map_or(self.wall.current, |(_, offset)| offset)
    }
}

fn differ(one: Nanos, other: Nanos) -> bool {
    one.since(other).max(other.since(one)) > SMALLEST_STEP
}

impl WallOffset {
    fn observe(&mut self, offset: Nanos) {
        if differ(offset, self.current) {
            self.before_step = Some(std::mem::replace(&mut self.current, offset));
            self.steps += 1;
        }
    }

    /// A stamp may be from before the last step. `None` if neither offset gives a possible moment.
    fn place(&self, stamp: Nanos, earliest: Nanos, now: Nanos) -> Option<Nanos> {
        let possible = earliest - SMALLEST_STEP..=now + SMALLEST_STEP;
        let mut moments = [self.current].into_iter().chain(self.before_step).map(|offset| stamp - offset);
        moments.find(|moment| possible.contains(moment)).map(|moment| moment.min(now).max(earliest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_step_bends_no_stamp_from_before_or_after_it() {
        let ms = Nanos::millis;
        for step in [ms(5_000), ms(-5_000), ms(3_600_000)] {
            let mut wall = WallOffset { current: ms(9_000_000), before_step: None, steps: 0 };
            wall.observe(ms(9_000_000) + step);
            assert_eq!(wall.place(ms(9_000_110), ms(100), ms(130)), Some(ms(110)));
            assert_eq!(wall.place(ms(9_000_120) + step, ms(100), ms(130)), Some(ms(120)));
            assert_eq!(wall.place(ms(1), ms(100), ms(130)), None);
            assert_eq!(wall.steps, 1);
        }
    }
}
