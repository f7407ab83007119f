//! Tells an engine's processes from a router's by their programs' names.

use crate::sys::{self, Process};
use std::path::Path;

/// Any other listener may be a tunnel or a router to another machine.
const ENGINES: [&str; 13] = [
    "vllm",
    "vllm-rs",
    "vllm.entrypoints.openai.api_server",
    "vllm.entrypoints.cli.main",
    "sglang",
    "sglang.launch_server",
    "dynamo.vllm",
    "dynamo.sglang",
    "dynamo.trtllm",
    "dynamo.mocker",
    "llama-server",
    "ollama",
    "tokpace",
];
/// What the engines' helper processes rename themselves to, and their routers too.
const TITLES: [&str; 2] = ["vllm::", "sglang::"];
const FRONT_ENDS: [&str; 6] = ["smg", "dynamo.frontend", "litellm", "nginx", "envoy", "haproxy"];

/// Python's program is its script or module.
fn program(process: &Process) -> String {
    let words = sys::command_line(process.id);
    let mut names = words.iter().filter_map(|word| Some(Path::new(word).file_name()?.to_str()?.to_lowercase()));
    names.find(|name| !name.starts_with("python") && !name.starts_with('-')).unwrap_or_default()
}

pub fn is_engine(process: &Process) -> bool {
    names_engine(&program(process))
}

pub fn is_router(process: &Process) -> bool {
    names_router(&program(process))
}

/// With a Rust front end, the process that listens is a child of the engine's first, as the model's processes are.
pub fn topmost_of_engine(listener: Process) -> Process {
    let is_helper = |process: &Process| {
        let name = program(process);
        names_engine(&name) && (name == "vllm-rs" || TITLES.iter().any(|title| name.starts_with(title)))
    };
    let is_its_engine = |parent: &Process| is_engine(parent) && program(parent) != "tokpace";
    let parent =
        |child: &Process| sys::find_process(child.parent).filter(|parent| is_helper(child) && is_its_engine(parent));
    let mut topmost = listener;
    while let Some(parent) = parent(&topmost) {
        topmost = parent;
    }
    topmost
}

fn names_engine(name: &str) -> bool {
    (ENGINES.contains(&name) || TITLES.iter().any(|title| name.starts_with(title))) && !names_router(name)
}

fn names_router(name: &str) -> bool {
    name.contains("router") || FRONT_ENDS.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_router_that_is_named_after_its_engine_is_no_engine() {
        for name in ["vllm::router", "vllm-router", "sglang::router", "smg::router", "dynamo.frontend"] {
            assert_eq!((names_engine(name), names_router(name)), (false, true), "{name}");
        }
        for name in ["vllm-rs", "vllm::enginecore", "sglang::scheduler", "llama-server"] {
            assert_eq!((names_engine(name), names_router(name)), (true, false), "{name}");
        }
    }
}
