//! The library launches an engine. That needs a `main` of its own, since the guardian is this program run again.

use std::net::TcpStream;
use tokpace::{Benchmark, Error, Status, Study};

const SMALL: &str = "--engine sim --hardware none --input-len 8 --output-len 4";

fn main() {
    if std::env::args().len() == 1 {
        assert!(matches!(Benchmark::serve(SMALL.split(' ')), Err(Error::Input(_))), "it has not offered to host one");
    }
    tokpace::host_engines();
    let folder = tempfile::tempdir().unwrap();
    let flags = |more: &str| format!("{SMALL} --result-dir {} {more}", folder.path().display());

    let benchmark = Benchmark::serve(flags("--save-result -- --step-ms 1").split(' ')).unwrap();
    let outcome = benchmark.with_num_prompts(3).unwrap().with_max_concurrency(2).unwrap().run().unwrap();
    assert_eq!(outcome.cleaned_up(), Ok(()));
    assert_eq!(outcome.figure("total_output_tokens"), Some(12.0));
    assert_eq!(outcome.figure("max_concurrency"), Some(2.0));
    assert!(outcome.figure("startup_s").is_some());
    let result: serde_json::Value = serde_json::from_str(&outcome.to_json()).unwrap();
    let address = result["tokpace"]["server"]["urls"][0].as_str().unwrap().split('/').nth(2).unwrap();
    assert!(TcpStream::connect(address).is_err(), "the engine is still up");
    assert!(matches!(benchmark.with_request_rate(0.0), Err(Error::Input(_))));

    let sweep = Study::sweep(flags("--max-concurrency 1,2 --num-prompts 10 -- --step-ms 1").split(' ')).unwrap();
    let answer = sweep.run().unwrap();
    assert!(answer.status() < Status::Invalid);
    assert_eq!(answer.figure("/tokpace/sweep/points/1/load"), Some(2.0));
    assert!(answer.saved().unwrap().with_extension("html").is_file());

    let search = "--vary concurrency --max-load 2 --num-prompts 4 --goodput ttft:1e6 -- --step-ms 1";
    let answer = Study::capacity(flags(search).split(' ')).unwrap().run().unwrap();
    assert_eq!(answer.figure("capacity"), Some(2.0));
    assert_eq!(answer.status(), Status::Suspect, "the answer is only the ceiling");
}
