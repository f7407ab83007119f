use super::properties::Property::{Holds, Idle, NoCondition, Path};
use super::properties::{Described, Secrecy};
use super::values::Seconds;
use serde::{Serialize, Serializer};
use std::path::PathBuf;
use std::str::FromStr;
use url::{Position, Url};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum HubName {
    HuggingFace,
    ModelScope,
    /// Something that answers as Hugging Face does.
    Mirror(Url),
}

impl FromStr for HubName {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.to_ascii_lowercase().as_str() {
            "huggingface" | "hf" => Ok(Self::HuggingFace),
            "modelscope" | "ms" => Ok(Self::ModelScope),
            _ => (Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).map(Self::Mirror))
                .ok_or_else(|| "it must be huggingface, modelscope, or the URL of a Hugging Face mirror".into()),
        }
    }
}

impl Serialize for HubName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::HuggingFace => serializer.serialize_str("huggingface"),
            Self::ModelScope => serializer.serialize_str("modelscope"),
            Self::Mirror(url) => {
                let without_secrets = &url[Position::BeforeHost..Position::AfterPath];
                serializer.collect_str(&format_args!("{}://{without_secrets}", url.scheme()))
            }
        }
    }
}

#[derive(Debug, Clone, clap::Args, Serialize)]
#[command(next_help_heading = "Downloads")]
pub struct HubSettings {
    /// huggingface, modelscope, or a Hugging Face mirror's URL [default: modelscope if $VLLM_USE_MODELSCOPE or SGLang's is on]
    #[arg(long, value_name = "HUB", is = [NoCondition, Holds(Secrecy::Url)])]
    pub hub: Option<HubName>,
    /// A separate hub for datasets only
    #[arg(long, value_name = "HUB", is = [NoCondition, Holds(Secrecy::Url)])]
    pub dataset_hub: Option<HubName>,
    /// Keep downloads in this folder instead of the user's cache
    #[arg(long, value_name = "DIR", is = [NoCondition, Idle, Path])]
    pub download_path: Option<PathBuf>,
    /// Retry a download after this long with no data [default: $HF_HUB_DOWNLOAD_TIMEOUT, or 10]
    #[arg(long, value_name = "TIME", is = [Idle])]
    #[serde(skip)]
    pub download_timeout: Option<Seconds>,
}
