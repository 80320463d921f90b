//! Estimates. Nothing here is called: a profile only names a provider.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::json;
use smolpaws_llm::{PROVIDERS, Profile, Tariff, Usage};

/// That many hours into Monday, 4 January 2027, in UTC.
fn monday(hours: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_799_020_800 + hours * 3600)
}

fn usage(input: u64, read: u64, written: u64, output: u64) -> Usage {
    Usage {
        prompt_tokens: Some(input),
        completion_tokens: Some(output),
        cache_read_tokens: Some(read),
        cache_write_tokens: Some(written),
        reasoning_tokens: None,
    }
}

fn microdollars(profile: &Profile, usage: Usage, at: SystemTime) -> Option<f64> {
    Some((Tariff::of(profile, None, at)?.cost(&usage)? * 1e6).round())
}

#[test]
fn cached_input_and_long_requests_have_their_own_prices() {
    let cost = |usage| microdollars(&Profile::new("openai", "gpt-6.1-terra"), usage, monday(0));
    assert_eq!(cost(usage(10_000, 8000, 1000, 100)), Some(1000.0 + 400.0 + 1250.0 + 500.0));
    assert_eq!(cost(usage(272_000, 0, 0, 100)), Some(272_500.0));
    assert_eq!(cost(usage(272_001, 0, 0, 100)), Some(544_002.0 + 750.0));
    assert_eq!(cost(Usage { completion_tokens: None, ..usage(1, 0, 0, 1) }), None);
}

#[test]
fn deepseek_costs_half_outside_its_peak_hours() {
    let flash = Profile::new("deepseek", "deepseek-flash");
    let at = |hours| microdollars(&flash, usage(1000, 0, 0, 0), monday(hours)).unwrap();
    let (friday, saturday) = (4 * 24, 5 * 24);
    assert_eq!([1, 3, 6, 9, friday + 2].map(at), [300.0; 5]);
    assert_eq!([0, 4, 5, 10, saturday + 2].map(at), [150.0; 5]);
}

#[test]
fn the_table_prices_only_exact_names_at_a_providers_own_address() {
    let elsewhere = Some("http://127.0.0.1:1/v1".to_owned());
    let proxied = Profile { base_url: elsewhere, ..Profile::new("openai", "gpt-5") };
    for unknown in [proxied, Profile::new("openai", "gpt-5-ultra")] {
        assert_eq!(Tariff::of(&unknown, None, monday(0)), None);
    }
}

#[test]
fn a_profiles_price_beats_the_owners_which_beats_the_table() {
    let owners = serde_json::from_value(json!({"input": 1, "output": 2})).ok();
    let listed = Profile::new("openai", "gpt-5");
    let (input_cost_per_token, output_cost_per_token) = (Some(0.0), Some(0.0));
    let own = Profile { input_cost_per_token, output_cost_per_token, ..listed.clone() };
    let source = |profile, owners| Tariff::of(profile, owners, monday(0)).unwrap().source;
    assert_eq!([source(&own, owners), source(&listed, owners)], ["profile", "config"]);
    assert!(source(&listed, None).starts_with("20"));
    assert_eq!(Tariff::of(&Profile::subscription("gpt-5"), owners, monday(0)), None);
}

#[test]
fn each_paid_providers_default_model_has_a_price() {
    // OpenRouter reports each call's cost.
    for provider in PROVIDERS.iter().filter(|it| it.needs_key && it.id != "openrouter") {
        let profile = Profile::new(provider.id, provider.default_model.unwrap());
        assert!(Tariff::of(&profile, None, monday(0)).is_some(), "{profile:?}");
    }
}

#[test]
fn a_snapshot_costs_what_its_model_does() {
    let cost = |provider, model| {
        microdollars(&Profile::new(provider, model), usage(1000, 0, 0, 0), monday(0))
    };
    assert_eq!(cost("anthropic", "claude-opus-4-5-20251101"), Some(5000.0));
    assert_eq!(cost("openai", "gpt-5-mini-2025-08-07"), Some(250.0));
    assert_eq!(cost("gemini", "models/gemini-2.5-flash"), Some(300.0));
    assert_eq!(cost("openai", "gpt-4o-2024-05-13"), Some(5000.0));
    assert_eq!(cost("openai", "gpt-5-2025-08-07-pro"), None);
}
