//! libFuzzer's entry. `run.sh` builds and starts it.
#![cfg_attr(fuzzing, no_main)]

#[cfg(fuzzing)]
libfuzzer_sys::fuzz_target!(|input: &[u8]| tokpace::fuzzing::feed(&std::env::var("PARSER").unwrap(), input));

#[cfg(not(fuzzing))]
fn main() -> Result<(), &'static str> {
    Err("start it with tests/fuzz/run.sh")
}
