use crate::sys::facts::ClockState;
use std::mem::MaybeUninit;

pub fn clock_state() -> ClockState {
    let mut state = MaybeUninit::<libc::timex>::zeroed();
    // SAFETY: `state` is valid for the write, and all zeros is a valid `timex`, which asks for no change.
    let (answer, state) = unsafe { (libc::adjtimex(state.as_mut_ptr()), state.assume_init()) };
    let synchronised = (answer >= 0).then_some(answer != libc::TIME_ERROR);
    ClockState { synchronised, max_error_us: u32::try_from(state.maxerror).ok().filter(|_| synchronised == Some(true)) }
}
