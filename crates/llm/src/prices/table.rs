//! List prices at the providers' own addresses. docs/usage.md says where they come from.

use super::Terms::{self, Flat, Long, OffPeak};
use super::{Dollars, Price};

/// When the table was last brought up to date.
pub const DATE: &str = "2027-01-02";

const OVER_272K: Terms = Long { over: 272_000, input: 2.0, output: 1.5 };
const OVER_200K: Terms = Long { over: 200_000, input: 2.0, output: 1.5 };
const DOUBLE_OVER_200K: Terms = Long { over: 200_000, input: 2.0, output: 2.0 };
const FIVEFOLD_OVER_100K: Terms = Long { over: 100_000, input: 5.0, output: 5.0 };

/// Names match exactly, but for a snapshot's date: a model with a similar name may cost ten times
/// as much.
pub fn find(provider: &str, model: &str) -> Option<(Price, Terms)> {
    let model = model.trim_start_matches("models/");
    let named = |model: &str| models_of(provider).iter().find(|(name, ..)| *name == model);
    let (_, prices, terms) = named(model).or_else(|| named(without_date(model)?))?;
    let [input, read, write, output] = prices.map(Dollars);
    Some((Price { input, output, cache_read: Some(read), cache_write: Some(write) }, *terms))
}

/// `model` without the `-20251001` or `-2025-10-01` at its end.
fn without_date(model: &str) -> Option<&str> {
    let (name, date) = model.split_once("-20")?;
    let shape = date.replace(|it: char| it.is_ascii_digit(), "0");
    matches!(shape.as_str(), "000000" | "00-00-00").then_some(name)
}

/// US dollars for a million tokens of input, cache reads, cache writes and output.
fn models_of(provider: &str) -> &'static [(&'static str, [f64; 4], Terms)] {
    match provider {
        "openai" => &[
            ("gpt-6.1-terra", [1.0, 0.05, 1.25, 5.0], OVER_272K),
            ("gpt-6.1-sol", [2.0, 0.1, 2.5, 10.0], OVER_272K),
            ("gpt-6-astra", [10.0, 1.0, 12.5, 50.0], OVER_272K),
            ("gpt-6-sol", [2.0, 0.2, 2.5, 10.0], OVER_272K),
            ("gpt-6-luna", [0.1, 0.01, 0.125, 0.5], OVER_272K),
            ("gpt-5.6", [4.0, 0.4, 5.0, 20.0], OVER_272K),
            ("gpt-5.6-sol", [4.0, 0.4, 5.0, 20.0], OVER_272K),
            ("gpt-5.6-terra", [2.0, 0.2, 2.5, 12.0], OVER_272K),
            ("gpt-5.6-luna", [0.2, 0.02, 0.25, 1.2], OVER_272K),
            ("gpt-5.5", [5.0, 0.5, 5.0, 30.0], OVER_272K),
            ("gpt-5.5-pro", [30.0, 30.0, 30.0, 180.0], OVER_272K),
            ("gpt-5.4", [2.5, 0.25, 2.5, 15.0], OVER_272K),
            ("gpt-5.4-pro", [30.0, 30.0, 30.0, 180.0], OVER_272K),
            ("gpt-5.4-mini", [0.75, 0.075, 0.75, 4.5], Flat),
            ("gpt-5.4-nano", [0.2, 0.02, 0.2, 1.25], Flat),
            ("gpt-5.3-codex", [1.75, 0.175, 1.75, 14.0], Flat),
            ("gpt-5.2", [1.75, 0.175, 1.75, 14.0], Flat),
            ("gpt-5.1", [1.25, 0.125, 1.25, 10.0], Flat),
            ("gpt-5", [1.25, 0.125, 1.25, 10.0], Flat),
            ("gpt-5-mini", [0.25, 0.025, 0.25, 2.0], Flat),
            ("gpt-5-nano", [0.05, 0.005, 0.05, 0.4], Flat),
            ("gpt-4.1", [2.0, 0.5, 2.0, 8.0], Flat),
            ("gpt-4.1-mini", [0.4, 0.1, 0.4, 1.6], Flat),
            ("gpt-4o", [2.5, 1.25, 2.5, 10.0], Flat),
            ("gpt-4o-2024-05-13", [5.0, 5.0, 5.0, 15.0], Flat),
            ("gpt-4o-mini", [0.15, 0.075, 0.15, 0.6], Flat),
            ("o3", [2.0, 0.5, 2.0, 8.0], Flat),
        ],
        "anthropic" => &[
            ("claude-fable-5-1", [10.0, 0.25, 12.5, 50.0], Flat),
            ("claude-fable-5", [10.0, 1.0, 12.5, 50.0], Flat),
            ("claude-opus-5-5", [4.0, 0.2, 5.0, 20.0], Flat),
            ("claude-opus-5", [5.0, 0.5, 6.25, 25.0], Flat),
            ("claude-opus-4-8", [5.0, 0.5, 6.25, 25.0], Flat),
            ("claude-opus-4-7", [5.0, 0.5, 6.25, 25.0], Flat),
            ("claude-opus-4-6", [5.0, 0.5, 6.25, 25.0], Flat),
            ("claude-opus-4-5", [5.0, 0.5, 6.25, 25.0], Flat),
            ("claude-sonnet-5-5", [2.0, 0.1, 2.5, 10.0], Flat),
            ("claude-sonnet-5", [2.0, 0.2, 2.5, 10.0], Flat),
            ("claude-sonnet-4-6", [3.0, 0.3, 3.75, 15.0], Flat),
            ("claude-haiku-5-5", [0.1, 0.01, 0.125, 0.5], FIVEFOLD_OVER_100K),
            ("claude-haiku-4-5", [1.0, 0.1, 1.25, 5.0], Flat),
        ],
        "gemini" => &[
            ("gemini-4-argon", [2.0, 0.1, 2.0, 10.0], Flat),
            ("gemini-3.8-flash", [0.75, 0.075, 0.75, 3.75], Flat),
            ("gemini-3.7-flash", [0.75, 0.075, 0.75, 3.75], Flat),
            ("gemini-3.6-flash", [0.75, 0.075, 0.75, 3.75], Flat),
            ("gemini-3.5-flash", [1.5, 0.15, 1.5, 9.0], Flat),
            ("gemini-3.5-flash-lite", [0.3, 0.03, 0.3, 2.5], Flat),
            ("gemini-3.1-pro-preview", [2.0, 0.2, 2.0, 12.0], OVER_200K),
            ("gemini-3.1-flash-lite", [0.25, 0.025, 0.25, 1.5], Flat),
            ("gemini-2.5-pro", [1.25, 0.125, 1.25, 10.0], OVER_200K),
            ("gemini-2.5-flash", [0.3, 0.03, 0.3, 2.5], Flat),
            ("gemini-2.5-flash-lite", [0.1, 0.01, 0.1, 0.4], Flat),
            ("gemini-pro-latest", [2.0, 0.2, 2.0, 12.0], OVER_200K),
            ("gemini-flash-latest", [0.75, 0.075, 0.75, 3.75], Flat),
        ],
        "deepseek" => &[
            ("deepseek-flash", [0.3, 0.006, 0.3, 1.2], OffPeak),
            ("deepseek-v4-flash", [0.3, 0.006, 0.3, 1.2], OffPeak),
            ("deepseek-v4-pro", [1.32, 0.044, 1.32, 3.96], OffPeak),
        ],
        "groq" => &[
            ("openai/gpt-oss-120b", [0.15, 0.075, 0.15, 0.6], Flat),
            ("openai/gpt-oss-20b", [0.075, 0.0375, 0.075, 0.3], Flat),
            ("qwen/qwen3.8-27b", [0.8, 0.8, 0.8, 4.0], Flat),
        ],
        "mistral" => &[
            ("mistral-large-4", [0.68, 0.068, 0.68, 2.09], Flat),
            ("mistral-large-latest", [0.5, 0.05, 0.5, 1.5], Flat),
            ("mistral-medium-latest", [1.5, 0.15, 1.5, 7.5], Flat),
            ("mistral-small-latest", [0.15, 0.015, 0.15, 0.6], Flat),
            ("devstral-latest", [0.4, 0.04, 0.4, 2.0], Flat),
            ("codestral-latest", [0.3, 0.03, 0.3, 0.9], Flat),
        ],
        "xai" => &[
            ("grok-4.7", [2.0, 0.5, 2.0, 6.0], DOUBLE_OVER_200K),
            ("grok-4.6", [2.0, 0.5, 2.0, 6.0], DOUBLE_OVER_200K),
            ("grok-4.5", [2.0, 0.3, 2.0, 6.0], DOUBLE_OVER_200K),
            ("grok-4.3", [1.25, 0.2, 1.25, 2.5], DOUBLE_OVER_200K),
            ("grok-4.20", [1.25, 0.2, 1.25, 2.5], DOUBLE_OVER_200K),
        ],
        _ => &[],
    }
}
