use super::{benchmark, tell};
use crate::error::{Error, Result};
use crate::settings::{self, Settings};
use crate::sim::Simulator;
use std::thread;

const LOAD: &str = "--request-rate 20 --num-prompts 160 --random-input-len 256 --random-output-len 64 \
                    --goodput ttft:60 tpot:18";

pub fn run() -> Result<u8> {
    let simulator = Simulator::bind(&settings::parse(["--port", "0"])?)?;
    let url = simulator.url();
    // The thread ends with the process.
    thread::Builder::new().name("sim".into()).spawn(|| simulator.serve()).map_err(Error::failed)?;
    tell(format_args!(
        "Benchmarking a simulated engine. For a real server, run:\n  tokpace serve --base-url URL {LOAD}\n"
    ));
    benchmark::run(settings::parse::<Settings>(["--base-url", &url].into_iter().chain(LOAD.split(' ')))?.resolved()?)
}
