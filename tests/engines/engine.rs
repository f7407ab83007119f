//! The engines under test, and what every sound run on one must show.

use crate::servers::installed;
use crate::support::{Ran, Workspace};
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Vllm,
    VllmRust,
    Sglang,
}

impl Engine {
    /// The script that stands for its program.
    pub fn path(self) -> String {
        let name = if self == Self::Sglang { "sglang" } else { "vllm" };
        format!("{}/tests/engines/{name}.sh", env!("CARGO_MANIFEST_DIR"))
    }

    pub fn workspace(self) -> Workspace {
        let is_rust = if self == Self::VllmRust { "1" } else { "0" };
        let workspace = Workspace::new().with("PATH", "/usr/bin:/bin").with("VLLM_USE_RUST_FRONTEND", is_rust);
        let row = |n: usize| {
            let prompt = format!("{n}: {}", "Wie heißt das 你好? ".repeat(1 + n % 5));
            json!({"conversations": [{"value": prompt}, {"value": "A short answer, this. ".repeat(1 + n % 3)}]})
        };
        workspace.write("ShareGPT.json", Value::from_iter((0..40).map(row)).to_string());
        workspace
    }

    /// The flags that have tokpace launch it.
    pub fn launch_flags(self) -> String {
        let name = if self == Self::Sglang { "sglang" } else { "vllm" };
        format!("--engine {name} --engine-path {} --model {}", self.path(), installed("model"))
    }
}

pub fn totals(ran: &Ran) -> [u64; 2] {
    ["input", "output"].map(|side| ran.ours(&format!("/metrics/{side}_tokens/total")).as_u64().unwrap())
}

#[track_caller]
pub fn assert_valid(ran: &Ran) {
    assert_eq!((ran.exit, ran.lasting_codes()), (Some(0), vec![]));
}

/// Valid, and with the engine's own counts and latencies among the accounts that agree.
#[track_caller]
pub fn assert_audited(ran: &Ran) {
    assert_valid(ran);
    let counted =
        ["prompt", "generated"].map(|side| ran.ours(&format!("/server_metrics/{side}_tokens")).as_u64().unwrap());
    assert_eq!(totals(ran), counted);
    assert!(ran.ours("/accounts/checked_against").as_array().unwrap().contains(&json!("server_latencies")));
}
