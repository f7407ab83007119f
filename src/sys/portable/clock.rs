use crate::sys::ClockState;

pub fn clock_state() -> ClockState {
    ClockState::default()
}
