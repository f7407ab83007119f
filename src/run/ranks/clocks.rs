//! How a rank's wall clock stands to rank 0's. Nothing is read before it was written, and that bounds their distance.

use crate::record::{Alignment, Nanos};
use crate::sys::ClockState;

/// The shortest times from one's writing to the other's reading, each by two clocks.
pub struct Crossings {
    pub to_lead: Nanos,
    pub from_lead: Nanos,
}

/// Clocks that may well agree are taken to, since NTP or PTP is far finer than a folder.
pub fn align(Crossings { to_lead, from_lead }: Crossings, states: [ClockState; 2], same_host: bool) -> Alignment {
    let least = Nanos::ZERO - to_lead;
    let most = from_lead;
    if least > Nanos::ZERO || most < Nanos::ZERO {
        return Alignment { offset: least / 2 + most / 2, doubt: most.since(least).max(least.since(most)) / 2 };
    }
    let stated: Option<i64> = states.iter().map(|state| state.max_error_us.map(i64::from)).sum();
    let doubt = stated.map_or(Nanos::NEVER, Nanos::micros).min(to_lead.max(from_lead));
    Alignment { offset: Nanos::ZERO, doubt: if same_host { Nanos::ZERO } else { doubt } }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn aligned(ahead_ms: i64, max_error_us: Option<u32>, same_host: bool) -> (f64, f64) {
        let crossings = Crossings { to_lead: Nanos::millis(10 - ahead_ms), from_lead: Nanos::millis(30 + ahead_ms) };
        let state = ClockState { synchronised: Some(max_error_us.is_some()), max_error_us };
        let Alignment { offset, doubt } = align(crossings, [state; 2], same_host);
        (offset.as_millis(), doubt.as_millis())
    }

    #[test]
    fn the_truth_is_always_within_the_doubt() {
        for ahead_ms in (-100..100).chain([-3_600_000, 3_600_000]) {
            let (offset, doubt) = aligned(ahead_ms, None, false);
            assert!((offset - ahead_ms as f64).abs() <= doubt, "{ahead_ms}");
            assert!(doubt <= 40.0, "{ahead_ms}");
        }
    }

    #[test]
    fn what_the_systems_state_narrows_the_doubt_unless_it_is_disproved() {
        assert_eq!(aligned(0, None, false), (0.0, 30.0));
        assert_eq!(aligned(0, Some(500), false), (0.0, 1.0));
        assert_eq!(aligned(0, None, true), (0.0, 0.0));
        assert_eq!(aligned(5_000, Some(500), true), (5_010.0, 20.0));
    }
}
