//! The APIs that can be measured, and their names on the command line.

use serde::Serialize;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Backend {
    /// Completions
    #[default]
    Openai,
    /// Completions, under vLLM's other name for them
    Vllm,
    /// Chat completions
    #[value(alias = "vllm-chat")]
    OpenaiChat,
    /// OpenAI's Responses API
    OpenaiResponses,
    /// Anthropic's Messages API
    #[value(alias = "anthropic")]
    AnthropicMessages,
    /// Embeddings of texts
    OpenaiEmbeddings,
    /// Embeddings of chat messages, which may hold images
    OpenaiEmbeddingsChat,
    /// vLLM's /pooling
    VllmPooling,
    /// Reranking of documents for a query
    VllmRerank,
}

/// The shape of a request and its reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Api {
    #[default]
    Completions,
    Chat,
    Responses,
    Anthropic,
    Embeddings,
    ChatEmbeddings,
    Rerank,
}

impl Backend {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    pub fn api(self) -> Api {
        match self {
            Self::Openai | Self::Vllm => Api::Completions,
            Self::OpenaiChat => Api::Chat,
            Self::OpenaiResponses => Api::Responses,
            Self::AnthropicMessages => Api::Anthropic,
            Self::OpenaiEmbeddings | Self::VllmPooling => Api::Embeddings,
            Self::OpenaiEmbeddingsChat => Api::ChatEmbeddings,
            Self::VllmRerank => Api::Rerank,
        }
    }

    /// The end of its route.
    pub fn path(self) -> &'static str {
        match self {
            Self::Openai | Self::Vllm => "/completions",
            Self::OpenaiChat => "/chat/completions",
            Self::OpenaiResponses => "/responses",
            Self::AnthropicMessages => "/messages",
            Self::OpenaiEmbeddings | Self::OpenaiEmbeddingsChat => "/embeddings",
            Self::VllmPooling => "/pooling",
            Self::VllmRerank => "/rerank",
        }
    }

    /// What its route begins with.
    pub fn version_prefix(self) -> &'static str {
        if self == Self::VllmPooling { "" } else { "/v1" }
    }

    /// The first backend whose route a path ends in.
    pub fn for_path(path: &str) -> Option<Self> {
        let backends = <Self as clap::ValueEnum>::value_variants().iter().copied();
        backends.filter(|backend| path.ends_with(backend.path())).rev().max_by_key(|backend| backend.path().len())
    }
}

impl Api {
    /// The member of the body that limits the reply. `None` where nothing is generated.
    pub fn length_key(self) -> Option<&'static str> {
        match self {
            Self::Completions | Self::Anthropic => Some("max_tokens"),
            Self::Chat => Some("max_completion_tokens"),
            Self::Responses => Some("max_output_tokens"),
            Self::Embeddings | Self::ChatEmbeddings | Self::Rerank => None,
        }
    }

    pub fn generates(self) -> bool {
        self.length_key().is_some()
    }

    /// Whether it takes messages, to which the server applies the chat template.
    pub fn takes_messages(self) -> bool {
        matches!(self, Self::Chat | Self::Responses | Self::Anthropic | Self::ChatEmbeddings)
    }
}
