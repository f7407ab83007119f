//! What `tests/fuzz/run.sh` feeds. It is in no other build. An input's first byte picks among the parser's uses.

mod files;
mod plans;
mod replies;
mod stored;

/// Panics where the parser does, or is found wrong.
pub fn feed(parser: &str, input: &[u8]) {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let choice = usize::from(choice);
    let text = || String::from_utf8_lossy(bytes);
    match parser {
        "stream" => replies::stream(choice, bytes),
        "metrics" => crate::server::fuzz_metrics(&text()),
        "devices" => crate::server::fuzz_devices(&text()),
        "datasets" => plans::dataset(choice, bytes),
        "flags" => plans::flags(choice, bytes),
        "suites" => plans::suite(choice, text().into()),
        "results" => _ = stored::result(bytes),
        "records" => _ = stored::records(bytes),
        "fitted" => _ = stored::fitted_engine(choice, bytes),
        other => panic!("there is no parser {other}"),
    }
}
