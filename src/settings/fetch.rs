use super::load::{DEFAULT_PROMPTS, MOST_PROMPTS};
use super::values::whole;
use super::{DatasetName, DatasetSettings, HubSettings, TokenizerSettings};
use crate::error::{Result, require};
use clap::Arg;
use std::path::PathBuf;

/// What to download. The dataset and tokenizer flags are those of the run that is to follow.
#[derive(Debug, Clone, clap::Args)]
pub struct FetchSettings {
    /// The model whose tokenizer and chat template to fetch
    #[arg(long, value_name = "ID")]
    pub model: Option<String>,
    /// LoRA adapters to fetch
    #[arg(long, alias = "lora-path", value_name = "ID", num_args = 1..)]
    pub adapter: Vec<String>,
    /// How many rows of an hf dataset to fetch
    #[arg(long, value_name = "N", default_value_t = DEFAULT_PROMPTS, value_parser = whole(1..=MOST_PROMPTS))]
    pub num_prompts: u64,
    /// Certificates to trust besides the system's (PEM)
    #[arg(long, value_name = "FILE")]
    pub ca_cert: Option<PathBuf>,
    #[command(flatten)]
    pub hub: HubSettings,
    #[command(flatten)]
    pub tokenizer: TokenizerSettings,
    #[command(flatten)]
    pub dataset: DatasetSettings,
}

impl FetchSettings {
    pub fn tokenizer_name(&self) -> Option<&str> {
        self.tokenizer.tokenizer.as_deref().or(self.model.as_deref())
    }

    /// It takes a run's dataset flags, so that they can be pasted, and shows those that choose what is downloaded.
    pub fn hide_others(flag: Arg) -> Arg {
        let heading = flag.get_help_heading().unwrap_or_default();
        let id = flag.get_id().as_str();
        let is_idle =
            ["Random prompts", "Prompts from files", "Traces", "Conversations", "Sessions", "Synthetic agents"]
                .contains(&heading);
        let is_hidden = flag.is_hide_set() || (is_idle && !id.starts_with("hf_") && id != "no_stream");
        flag.hide(is_hidden)
    }

    /// With nothing named, ShareGPT is meant.
    pub fn resolved(mut self) -> Result<Self> {
        let name = &mut self.dataset.dataset_name;
        if *name == DatasetName::Random
            && self.dataset.dataset_path.is_none()
            && self.model.is_none()
            && self.tokenizer.tokenizer.is_none()
            && self.adapter.is_empty()
        {
            *name = DatasetName::Sharegpt;
        }
        require!(
            name.is_synthetic() || name.reads_sharegpt() || matches!(name, DatasetName::Hf | DatasetName::Sessions),
            "only sharegpt, hf and sessions datasets can be fetched; {name} reads a file of your own"
        );
        self.dataset.resolve()?;
        Ok(self)
    }
}
