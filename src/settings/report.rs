use std::path::PathBuf;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    #[value(alias = "md")]
    Markdown,
    Html,
    Csv,
}

#[derive(Debug, Clone, clap::Args)]
pub struct ReportSettings {
    /// Result files, or folders of them: from tokpace, vLLM, SGLang, AIPerf or GuideLLM. Matching results are compared with the first
    #[arg(value_name = "PATH", required = true)]
    pub paths: Vec<PathBuf>,
    /// A file that ends in .md, .html or .csv, or a folder for all three [default: the one folder given, else here]
    #[arg(long, short, value_name = "PATH")]
    pub output: Vec<PathBuf>,
    /// Print this format, and write no file unless --output names one
    #[arg(long)]
    pub format: Option<Format>,
    /// Print the results as JSON, and write no file unless --output names one
    #[arg(long, conflicts_with = "format")]
    pub json: bool,
    /// The report's heading [default: the suite's]
    #[arg(long)]
    pub title: Option<String>,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Markdown, Self::Csv, Self::Html];

    pub fn extension(self) -> &'static str {
        match self {
            Self::Markdown => "md",
            Self::Html => "html",
            Self::Csv => "csv",
        }
    }
}
