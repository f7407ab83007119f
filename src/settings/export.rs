use clap::ValueEnum;
use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum ExportFormat {
    /// A row for each request
    Csv,
    /// The same rows, typed
    Parquet,
    /// The same rows, as JSON Lines
    Jsonl,
    /// A timeline of the requests and the server's counters, for Perfetto's viewer
    Perfetto,
    /// A folder of AIPerf's files, as InferenceX's scripts read them
    Aiperf,
    /// llm-d's benchmark report
    LlmD,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ExportSettings {
    /// A saved result. For rows and timelines, also a study's result or a folder of results
    #[arg(value_name = "RESULT")]
    pub path: PathBuf,
    /// What to write [default: by the ending of --output, else csv]
    #[arg(long, ignore_case = true)]
    pub format: Option<ExportFormat>,
    /// The file to write, or for aiperf the folder [default: stdout]
    #[arg(long, short, value_name = "PATH")]
    pub output: Option<PathBuf>,
}

impl ExportSettings {
    /// `None` for an ending that names no format.
    pub fn chosen_format(&self) -> Option<ExportFormat> {
        match (self.format, self.output.as_ref().and_then(|path| path.extension())) {
            (None, Some(ending)) => ExportFormat::from_str(&ending.to_string_lossy(), true).ok(),
            (format, _) => Some(format.unwrap_or(ExportFormat::Csv)),
        }
    }
}
