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
    #[value(alias = "vllm-embedding")]
    OpenaiEmbeddings,
    /// Embeddings of chat messages, which may hold images
    OpenaiEmbeddingsChat,
    /// vLLM's /pooling
    VllmPooling,
    /// Reranking of documents for a query
    VllmRerank,
    /// Transcription of audio
    OpenaiAudio,
    /// Translation of audio into English text
    OpenaiAudioTranslations,
    /// Speech from text
    OpenaiAudioSpeech,
    /// SGLang's own /generate. This and the next three read the other flags as SGLang's client does
    #[value(alias = "sglang-native")]
    Sglang,
    /// Completions
    SglangOai,
    /// Chat completions
    SglangOaiChat,
    /// Embeddings of texts
    SglangEmbedding,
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
    /// SGLang's own route for completions.
    Generate,
    /// Translation too.
    Transcription,
    Speech,
}

impl Backend {
    pub fn name(self) -> String {
        serde_json::json!(self).as_str().unwrap_or_default().into()
    }

    pub fn api(self) -> Api {
        match self {
            Self::Openai | Self::Vllm | Self::SglangOai => Api::Completions,
            Self::OpenaiChat | Self::SglangOaiChat => Api::Chat,
            Self::OpenaiResponses => Api::Responses,
            Self::AnthropicMessages => Api::Anthropic,
            Self::OpenaiEmbeddings | Self::VllmPooling | Self::SglangEmbedding => Api::Embeddings,
            Self::OpenaiEmbeddingsChat => Api::ChatEmbeddings,
            Self::VllmRerank => Api::Rerank,
            Self::OpenaiAudio | Self::OpenaiAudioTranslations => Api::Transcription,
            Self::OpenaiAudioSpeech => Api::Speech,
            Self::Sglang => Api::Generate,
        }
    }

    /// Whether only SGLang's client has this name.
    pub fn is_sglangs(self) -> bool {
        matches!(self, Self::Sglang | Self::SglangOai | Self::SglangOaiChat | Self::SglangEmbedding)
    }

    pub fn usual_port(self) -> u16 {
        if self.is_sglangs() { 30000 } else { 8000 }
    }

    /// The end of its route.
    pub fn path(self) -> &'static str {
        match self {
            Self::Openai | Self::Vllm | Self::SglangOai => "/completions",
            Self::OpenaiChat | Self::SglangOaiChat => "/chat/completions",
            Self::OpenaiResponses => "/responses",
            Self::AnthropicMessages => "/messages",
            Self::OpenaiEmbeddings | Self::OpenaiEmbeddingsChat | Self::SglangEmbedding => "/embeddings",
            Self::VllmPooling => "/pooling",
            Self::VllmRerank => "/rerank",
            Self::OpenaiAudio => "/audio/transcriptions",
            Self::OpenaiAudioTranslations => "/audio/translations",
            Self::OpenaiAudioSpeech => "/audio/speech",
            Self::Sglang => "/generate",
        }
    }

    /// What its route begins with.
    pub fn version_prefix(self) -> &'static str {
        if matches!(self, Self::VllmPooling | Self::Sglang) { "" } else { "/v1" }
    }

    /// The first backend whose route a path ends in.
    pub fn for_path(path: &str) -> Option<Self> {
        let backends = <Self as clap::ValueEnum>::value_variants().iter().copied();
        backends.filter(|backend| path.ends_with(backend.path())).rev().max_by_key(|backend| backend.path().len())
    }
}

impl Api {
    /// The member of the body that limits the reply. `None` where no text is generated.
    pub fn length_key(self) -> Option<&'static str> {
        match self {
            Self::Completions | Self::Anthropic => Some("max_tokens"),
            Self::Chat | Self::Transcription => Some("max_completion_tokens"),
            Self::Generate => Some("max_new_tokens"),
            Self::Responses => Some("max_output_tokens"),
            Self::Embeddings | Self::ChatEmbeddings | Self::Rerank | Self::Speech => None,
        }
    }

    /// Whether its reply is vectors or scores.
    pub fn pools(self) -> bool {
        matches!(self, Self::Embeddings | Self::ChatEmbeddings | Self::Rerank)
    }

    /// Whether it goes on from a plain text, to which the server applies no template.
    pub fn completes(self) -> bool {
        matches!(self, Self::Completions | Self::Generate)
    }

    pub fn is_for_audio(self) -> bool {
        matches!(self, Self::Transcription | Self::Speech)
    }

    /// Whether its reply is text.
    pub fn generates(self) -> bool {
        self.length_key().is_some()
    }

    /// Whether it takes messages, to which the server applies the chat template.
    pub fn takes_messages(self) -> bool {
        matches!(self, Self::Chat | Self::Responses | Self::Anthropic | Self::ChatEmbeddings)
    }
}
