//! The providers that a profile can name.

use crate::Error;

/// A service or program that runs models.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Provider {
    /// Its name in a profile and on the command line.
    pub id: &'static str,
    /// Its name for people.
    pub label: &'static str,
    /// Its own address. Without one, each profile must give an address.
    pub base_url: Option<&'static str>,
    /// The environment variable that holds the key for its own address.
    pub key_env: Option<&'static str>,
    /// Whether its own address refuses calls without a key.
    pub needs_key: bool,
    /// A model to start with.
    pub default_model: Option<&'static str>,
}

pub(crate) const OPENAI: &str = "openai";
pub(crate) const DEEPSEEK: &str = "deepseek";
pub(crate) const OPENROUTER: &str = "openrouter";
pub(crate) const OLLAMA: &str = "ollama";
pub(crate) const COMPATIBLE: &str = "openai-compatible";

/// Every provider, in the order in which to offer them.
pub const PROVIDERS: &[Provider] = &[
    Provider {
        id: OPENAI,
        label: "OpenAI",
        base_url: Some("https://api.openai.com/v1"),
        key_env: Some("OPENAI_API_KEY"),
        needs_key: true,
        default_model: Some("gpt-6.1-terra"),
    },
    Provider {
        id: DEEPSEEK,
        label: "DeepSeek",
        base_url: Some("https://api.deepseek.com/v1"),
        key_env: Some("DEEPSEEK_API_KEY"),
        needs_key: true,
        default_model: Some("deepseek-flash"),
    },
    Provider {
        id: OPENROUTER,
        label: "OpenRouter",
        base_url: Some("https://openrouter.ai/api/v1"),
        key_env: Some("OPENROUTER_API_KEY"),
        needs_key: true,
        default_model: Some("deepseek/deepseek-v4.1-flash"),
    },
    Provider {
        id: OLLAMA,
        label: "Ollama",
        base_url: Some("http://127.0.0.1:11434/v1"),
        key_env: None,
        needs_key: false,
        default_model: None,
    },
    Provider {
        id: "llama.cpp",
        label: "llama.cpp",
        base_url: Some("http://127.0.0.1:8080/v1"),
        key_env: Some("LLAMA_API_KEY"),
        needs_key: false,
        // A server that was started with one model answers to any name.
        default_model: Some("local"),
    },
    Provider {
        id: COMPATIBLE,
        label: "Another OpenAI-compatible server",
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
