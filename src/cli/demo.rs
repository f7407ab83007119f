use super::suite::run_and_report;
use super::terminal::tell;
use crate::error::{Error, Result};
use crate::run::Cancel;
use crate::settings::{self, SuiteSettings};
use crate::suite::{Source, Suite};
use std::path::PathBuf;

const SUITE: &str = include_str!("../../examples/demo.toml");
const NAME: &str = "demo.toml";

#[derive(Debug, clap::Args)]
pub struct DemoSettings {
    /// The folder for its results and reports [default: a new one in the temporary folder]
    #[arg(long, value_name = "DIR")]
    result_dir: Option<PathBuf>,
    /// Print the results as JSON on stdout, and nothing else
    #[arg(long)]
    json: bool,
}

pub fn run(demo: DemoSettings) -> Result<u8> {
    let cancel = Cancel::on_signals()?;
    let failed = |error| Error::failed(format!("cannot make a folder for the demo: {error}"));
    let fresh = || tempfile::TempDir::with_prefix("tokpace-demo-").map(tempfile::TempDir::keep).map_err(failed);
    // The pattern keeps $TEST_SELECTOR out of it.
    let mut settings: SuiteSettings = settings::parse([NAME, "--select", ""])?;
    settings.result_dir = Some(demo.result_dir.map_or_else(fresh, Ok)?);
    settings.json = demo.json;
    let suite = Suite::of(vec![Source { path: NAME.into(), text: SUITE.into() }], &settings, Vec::new())?;
    tell("Running a small suite on a simulated engine.\n");
    let status = run_and_report(suite, &settings, &cancel)?;
    let copy = settings.folder().join(NAME);
    if !copy.exists() && std::fs::write(&copy, SUITE).is_ok() {
        tell(format_args!("For a real server: tokpace suite {} --base-url URL", copy.display()));
    }
    Ok(status)
}
