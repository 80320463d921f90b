//! The providers that a profile can name.

use serde::{Deserialize, Serialize};

use crate::Error;

/// A service or program that runs models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provider {
    /// Its name in a profile and on the command line.
    pub id: &'static str,
    /// Its name for people.
    pub label: &'static str,
    /// The format in which it is called, unless a profile chooses another.
    pub format: Format,
    /// Its own address. Without one, each profile must give an address.
    pub base_url: Option<&'static str>,
    /// The environment variable that holds the key for its own address.
    pub key_env: Option<&'static str>,
    /// Whether its own address refuses calls without a key.
    pub needs_key: bool,
    /// A model to start with.
    pub default_model: Option<&'static str>,
}

/// An API's way of writing requests and replies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    /// OpenAI's Chat Completions, which most servers speak.
    ChatCompletions,
    /// OpenAI's Responses.
    Responses,
    /// Anthropic's Messages.
    Messages,
    /// Google's `generateContent`.
    Gemini,
}

impl std::str::FromStr for Format {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::deserialize(serde::de::value::StrDeserializer::new(name))
    }
}

pub(crate) const OPENAI: &str = "openai";
pub(crate) const ANTHROPIC: &str = "anthropic";
pub(crate) const GEMINI: &str = "gemini";
pub(crate) const DEEPSEEK: &str = "deepseek";
pub(crate) const OPENROUTER: &str = "openrouter";
pub(crate) const GROQ: &str = "groq";
pub(crate) const MISTRAL: &str = "mistral";
pub(crate) const LM_STUDIO: &str = "lm-studio";
pub(crate) const OLLAMA: &str = "ollama";
pub(crate) const COMPATIBLE: &str = "openai-compatible";

/// Every provider, in the order in which to offer them.
pub const PROVIDERS: &[Provider] = &[
    Provider {
        id: OPENAI,
        label: "OpenAI",
        format: Format::Responses,
        base_url: Some("https://api.openai.com/v1"),
        key_env: Some("OPENAI_API_KEY"),
        needs_key: true,
        default_model: Some("gpt-6.1-terra"),
    },
    Provider {
        id: ANTHROPIC,
        label: "Anthropic",
        format: Format::Messages,
        base_url: Some("https://api.anthropic.com/v1"),
        key_env: Some("ANTHROPIC_API_KEY"),
        needs_key: true,
        default_model: Some("claude-sonnet-5-5"),
    },
    Provider {
        id: GEMINI,
        label: "Google Gemini",
        format: Format::Gemini,
        base_url: Some("https://generativelanguage.googleapis.com/v1beta"),
        key_env: Some("GEMINI_API_KEY"),
        needs_key: true,
        default_model: Some("gemini-3.8-flash"),
    },
    Provider {
        id: DEEPSEEK,
        label: "DeepSeek",
        format: Format::ChatCompletions,
        base_url: Some("https://api.deepseek.com/v1"),
        key_env: Some("DEEPSEEK_API_KEY"),
        needs_key: true,
        default_model: Some("deepseek-flash"),
    },
    Provider {
        id: OPENROUTER,
        label: "OpenRouter",
        format: Format::ChatCompletions,
        base_url: Some("https://openrouter.ai/api/v1"),
        key_env: Some("OPENROUTER_API_KEY"),
        needs_key: true,
        default_model: Some("deepseek/deepseek-v4.1-flash"),
    },
    Provider {
        id: GROQ,
        label: "Groq",
        format: Format::ChatCompletions,
        base_url: Some("https://api.groq.com/openai/v1"),
        key_env: Some("GROQ_API_KEY"),
        needs_key: true,
        default_model: Some("openai/gpt-oss-120b"),
    },
    Provider {
        id: MISTRAL,
        label: "Mistral",
        format: Format::ChatCompletions,
        base_url: Some("https://api.mistral.ai/v1"),
        key_env: Some("MISTRAL_API_KEY"),
        needs_key: true,
        default_model: Some("mistral-large-latest"),
    },
    Provider {
        id: "xai",
        label: "xAI",
        format: Format::ChatCompletions,
        base_url: Some("https://api.x.ai/v1"),
        key_env: Some("XAI_API_KEY"),
        needs_key: true,
        default_model: Some("grok-4.6"),
    },
    Provider {
        id: OLLAMA,
        label: "Ollama",
        format: Format::ChatCompletions,
        base_url: Some("http://127.0.0.1:11434/v1"),
        key_env: None,
        needs_key: false,
        default_model: None,
    },
    Provider {
        id: LM_STUDIO,
        label: "LM Studio",
        format: Format::ChatCompletions,
        base_url: Some("http://127.0.0.1:1234/v1"),
        key_env: Some("LM_API_TOKEN"),
        needs_key: false,
        default_model: None,
    },
    Provider {
        id: "llama.cpp",
        label: "llama.cpp",
        format: Format::ChatCompletions,
        base_url: Some("http://127.0.0.1:8080/v1"),
        key_env: Some("LLAMA_API_KEY"),
        needs_key: false,
        // A server that was started with one model answers to any name.
        default_model: Some("local"),
    },
    Provider {
        id: COMPATIBLE,
        label: "Another OpenAI-compatible server",
        format: Format::ChatCompletions,
        base_url: None,
        key_env: None,
        needs_key: false,
        default_model: None,
    },
];

impl Provider {
    /// The provider with this id, or an error that lists the ids.
    pub fn find(id: &str) -> Result<&'static Self, Error> {
        PROVIDERS.iter().find(|provider| provider.id == id).ok_or_else(|| {
            let ids: Vec<_> = PROVIDERS.iter().map(|provider| provider.id).collect();
            Error::Setup(format!("There is no provider `{id}`. Use one of: {}.", ids.join(", ")))
        })
    }
}
