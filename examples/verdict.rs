//! Runs a benchmark, and reads its verdict before its figures.
//!
//!     tokpace sim --port 8000 &
//!     cargo run --example verdict -- http://127.0.0.1:8000

use std::process::ExitCode;
use tokpace::{Benchmark, Status};

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let url = std::env::args().nth(1).ok_or("give the server's URL")?;
    let load = "--num-prompts 16 --max-concurrency 4 --random-input-len 64 --random-output-len 16";
    let outcome = Benchmark::serve(["--base-url", &url].into_iter().chain(load.split(' ')))?.run()?;

    println!("The run is {}.", outcome.status());
    for reason in outcome.reasons() {
        println!("{}: {}. Try: {}", reason.code, reason.message, reason.advice);
    }
    if outcome.status() == Status::Invalid {
        return Ok(ExitCode::FAILURE);
    }
    for key in ["output_throughput", "median_ttft_ms", "median_tpot_ms"] {
        println!("{key}: {}", outcome.figure(key).map_or("not measured".into(), |figure| format!("{figure:.1}")));
    }
    Ok(ExitCode::SUCCESS)
}
