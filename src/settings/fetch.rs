use super::load::{DEFAULT_PROMPTS, MOST_PROMPTS};
use super::values::whole;
use super::{DatasetName, DatasetSettings, HubSettings, TokenizerSettings};
use crate::error::{Result, require};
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

    /// With nothing named, ShareGPT is meant.
    pub fn resolved(mut self) -> Result<Self> {
        let name = &mut self.dataset.dataset_name;
        if *name == DatasetName::Random
            && self.model.is_none()
            && self.tokenizer.tokenizer.is_none()
            && self.adapter.is_empty()
        {
            *name = DatasetName::Sharegpt;
        }
        require!(
            name.is_synthetic() || matches!(name, DatasetName::Sharegpt | DatasetName::Hf),
            "only sharegpt and hf datasets can be fetched; {name} reads a file of your own"
        );
        self.dataset.resolve()?;
        Ok(self)
    }
}
