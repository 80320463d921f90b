use smolpaws_relay::UserId;
use smolpaws_telegram::{Config, SetupError, Telegram};

#[test]
fn ids_may_be_strings_or_numbers_and_nobody_is_admitted_by_default() {
    let config: Config = toml::from_str("owner = 1000\nallow = [\" 1001\", -1002]").unwrap();
    let id = |id: &str| UserId(id.to_owned());
    assert_eq!((config.owner, config.allow), (Some(id("1000")), vec![id("1001"), id("-1002")]));
    let empty: Config = toml::from_str("").unwrap();
    assert_eq!(empty.api_url.as_str(), "https://api.telegram.org/");
    assert_eq!((empty.owner, empty.allow), (None, vec![]));
}

#[test]
fn mistakes_name_the_line_and_the_fix() {
    for (mistake, advice) in [
        ("\nowner = \"@ann\"", "use the numeric id"),
        ("\nallow = [1, \"ann\"]", "use the numeric id"),
        ("\nallowed = []", "unknown field `allowed`"),
    ] {
        let error = toml::from_str::<Config>(mistake).unwrap_err().to_string();
        assert!(error.contains("line 2") && error.contains(advice), "{error}");
    }
}

#[test]
fn a_malformed_token_or_address_is_refused_at_once() {
    let config: Config = toml::from_str("api_url = \"http://127.0.0.1\"").unwrap();
    for token in ["", "secret", "bot1:secret", "1:", "1:se/cret", "1:se cret"] {
        assert_eq!(Telegram::new(&config, token.into()).unwrap_err(), SetupError::Token);
    }
    let bridge = Telegram::new(&config, " 1:hunter2\n".into()).unwrap();
    assert!(!format!("{bridge:?}").contains("hunter2"));
    let config: Config = toml::from_str("api_url = \"localhost:8081\"").unwrap();
    assert_eq!(Telegram::new(&config, "1:a".into()).unwrap_err(), SetupError::ApiUrl);
}
