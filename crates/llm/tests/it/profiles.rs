use std::fs;
use std::sync::Arc;

use smolpaws_llm::{Error, Profile, Profiles, Request, SecretStore, connect};
use smolpaws_testkit::ScriptedModel;
use tempfile::{TempDir, tempdir};

use crate::support::*;

/// Profiles in an environment that holds only OpenAI's key.
fn open(home: &TempDir) -> Profiles {
    Profiles::new(home.path(), Arc::new(|name| (name == "OPENAI_API_KEY").then(|| "sk-env".into())))
}

#[test]
fn the_first_profile_is_the_default_and_the_default_passes_on() {
    let home = tempdir().unwrap();
    let (profiles, elsewhere) = (open(&home), open(&home));
    let Err(Error::NoModel(advice)) = elsewhere.model(None) else { panic!("a model") };
    assert!(advice.contains("smolpaws profile add"));

    let profile = Profile::new("ollama", "m");
    for name in ["m", "z", "b"] {
        profiles.add(name, &profile, Some(KEY.into())).unwrap();
    }
    assert_eq!(elsewhere.default().unwrap().unwrap(), "m");
    assert!(!fs::read_to_string(home.path().join("profiles/m.json")).unwrap().contains(KEY));
    profiles.set_default("z").unwrap();
    assert_eq!(elsewhere.default().unwrap().unwrap(), "z");

    profiles.remove("z").unwrap();
    assert_eq!(SecretStore::new(home.path()).names().unwrap().len(), 2);
    assert_eq!(elsewhere.list().unwrap(), ["b", "m"].map(|name| (name.into(), profile.clone())));
    profiles.add("z", &profile, None).unwrap();
    assert_eq!(elsewhere.default().unwrap().unwrap(), "b");
    assert!(matches!(profiles.remove("../secrets"), Err(Error::NoModel(_))));
}

#[test]
fn mistakes_are_refused_with_their_fix() {
    let home = tempdir().unwrap();
    let (profiles, good) = (open(&home), Profile::new("ollama", "m"));
    profiles.add("taken", &good, None).unwrap();
    let header =
        |name: &str| Profile { headers: [(name.into(), KEY.into())].into(), ..good.clone() };
    for (name, profile, fix) in [
        ("../up", good.clone(), "letters, digits"),
        ("Taken", good.clone(), "profile remove taken"),
        ("a", Profile::new("opnai", "m"), "openai, anthropic"),
        ("a", Profile::new("ollama", " "), "--model"),
        ("a", Profile::new("openai-compatible", "m"), "--base-url"),
        ("a", profile_at("localhost:8080"), "http or https"),
        ("a", profile_at("http://me:sk-1@localhost"), "give a key instead"),
        ("a", Profile { timeout_seconds: Some(-1.0), ..good.clone() }, "above 0"),
        ("a", header("Authorization"), "as the key"),
        ("a", header("two words"), "without spaces"),
    ] {
        let text = profiles.add(name, &profile, None).unwrap_err().to_string();
        assert!(text.contains(fix) && !text.contains("sk-"), "{text}");
    }
    profiles.add("a", &good, Some("two\nlines".into())).unwrap_err();
    assert_eq!(profiles.list().unwrap().len(), 1);

    fs::write(home.path().join("profiles/taken.json"), "{\n\"temprature\": 1}").unwrap();
    let text = profiles.model(None).err().unwrap().to_string();
    assert!(text.contains("taken.json, line 2, key `temprature`"), "{text}");
    profiles.remove("taken").unwrap();
}

#[test]
fn a_provider_takes_its_own_key_from_the_environment() {
    let home = tempdir().unwrap();
    let profiles = open(&home);
    for provider in ["openai", "deepseek"] {
        profiles.add(provider, &Profile::new(provider, "m"), None).unwrap();
    }
    assert!(profiles.model(Some("openai")).is_ok());
    let text = profiles.model(Some("deepseek")).err().unwrap().to_string();
    assert!(text.contains("DEEPSEEK_API_KEY"), "{text}");
}

#[tokio::test]
async fn another_address_gets_only_the_key_stored_for_it() {
    let (home, server) = (tempdir().unwrap(), ScriptedModel::start().await);
    let profiles = open(&home);
    let profile = Profile { base_url: Some(server.url()), ..Profile::new("deepseek", "m") };
    for key in [Some(" sk-own\n".into()), None] {
        profiles.add("proxy", &profile, key).unwrap();
        let request = Request { messages: &hello(), ..Request::default() };
        profiles.model(None).unwrap().complete(request).await.unwrap();
        // Deleting the file by hand leaves its key behind.
        fs::remove_file(home.path().join("profiles/proxy.json")).unwrap();
    }
    let requests = server.side_requests();
    assert_eq!([requests[0].key(), requests[1].key()], [Some("sk-own"), None]);
}

#[test]
fn litellm_names_become_profiles() {
    let (root, v1) = (Some("http://localhost:1/"), Some("http://localhost:1/v1"));
    for (name, url, expected) in [
        ("gpt-5.4", None, ("openai", "gpt-5.4", None)),
        ("openai/org/x", v1, ("openai-compatible", "org/x", v1)),
        ("openrouter/org/x", None, ("openrouter", "org/x", None)),
        ("anthropic/claude-x", None, ("anthropic", "claude-x", None)),
        ("claude-x", None, ("anthropic", "claude-x", None)),
        ("gemini/gemini-x", None, ("gemini", "gemini-x", None)),
        ("groq/openai/x", None, ("groq", "openai/x", None)),
        ("lm_studio/x", v1, ("lm-studio", "x", v1)),
        ("ollama_chat/x", root, ("ollama", "x", v1)),
        ("org/x", v1, ("openai-compatible", "org/x", v1)),
    ] {
        let found = Profile::from_litellm(name, url);
        assert_eq!((&*found.provider_id, &*found.model, found.base_url.as_deref()), expected);
    }
    assert!(matches!(connect(&Profile::from_litellm("org/x", None), None), Err(Error::Setup(_))));
}
