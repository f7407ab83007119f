//! Ground truth for benchmark clients. It shares no code with tokpace. See docs/performance.md.

mod floor;
mod server;
mod shape;
mod stream;
mod summary;
mod sys;

use std::{env, io, process};

const USAGE: &str = "usage: referee serve PORT TTFT_MS ITL_MS PROMPT_TOKENS [SHAPE [PEM]]
       referee floor PORT REQUESTS STREAMS TOKENS RATE [SHAPE [PEM]]";

fn main() -> io::Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let numbers: Vec<f64> = args.iter().skip(1).map_while(|a| a.parse().ok()).collect();
    let shape = args.get(numbers.len() + 1).map_or("vllm", String::as_str).parse().map_err(io::Error::other)?;
    let pem = args.get(numbers.len() + 2);
    sys::prepare_process();
    match (args.first().map(String::as_str), numbers.as_slice()) {
        (Some("serve"), &[port, ttft_ms, itl_ms, prompt_tokens]) => server::run(
            port as u16,
            ttft_ms,
            itl_ms,
            prompt_tokens as usize,
            shape,
            pem.map(stream::server_tls).transpose()?,
        ),
        (Some("floor"), &[port, requests, streams, tokens, rate]) => {
            let load =
                floor::Load { requests: requests as usize, streams: streams as usize, tokens: tokens as usize, rate };
            floor::run(port as u16, load, shape, pem.map(stream::client_tls).transpose()?)
        }
        _ => {
            eprintln!("{USAGE}");
            process::exit(2)
        }
    }
}
