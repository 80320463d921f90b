//! The configuration routes, and conversations that start from them.

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::world::{MODEL_KEY, OWNER, World, shell};

async fn post(world: &World, path: &str, body: Value) -> u16 {
    world.call(Method::POST, path, body).await.0
}

async fn patch(world: &World, body: Value) -> (u16, Value) {
    world.call(Method::PATCH, "/api/settings", body).await
}

async fn exposed(world: &World, path: &str, how: &str) -> Value {
    let request = world.product.client().request(Method::GET, path).header("X-Expose-Secrets", how);
    request.send().await.unwrap().json().await.unwrap()
}

/// A world whose default profile, `keyed`, was saved through the API.
async fn keyed() -> World {
    let world = World::start().await;
    world.model.require_key(MODEL_KEY);
    let llm = json!({"model": "openai/tabby", "base_url": world.model.url(), "api_key": MODEL_KEY});
    assert_eq!(post(&world, "/api/profiles/keyed", json!({"llm": llm})).await, 201);
    assert_eq!(post(&world, "/api/profiles/keyed/activate", json!({})).await, 200);
    world
}

#[tokio::test]
async fn profiles_are_those_of_the_command_line_and_keep_their_key_through_edits() {
    let world = keyed().await;
    let mut llm = world.get("/api/profiles/keyed").await["config"].take();
    assert_eq!(llm["api_key"], Value::Null);
    llm["temperature"] = json!(0.5);
    let (_, verdict) =
        world.call(Method::POST, "/api/profiles/keyed/validate", json!({"llm": llm})).await;
    assert_eq!(verdict["valid"], true, "{verdict}");
    assert_eq!(post(&world, "/api/profiles/keyed", json!({"llm": llm})).await, 201);
    let rename =
        async |to| post(&world, "/api/profiles/keyed/rename", json!({"new_name": to})).await;
    assert_eq!(
        [rename("scripted").await, rename("../x").await, rename("best").await],
        [409, 400, 200]
    );

    let listed = world.product.run(&["profile", "list"]).await.stdout;
    assert!(listed.contains("best") && !listed.contains("keyed"), "{listed}");
    world.model.plan([Reply::text("Hello.")]);
    assert_eq!(world.ask(OWNER, "Hi").await, "Hello.");
    assert_eq!(world.model.requests()[0].body["temperature"], 0.5);
    assert_eq!(
        exposed(&world, "/api/profiles/best", "plaintext").await["config"]["api_key"],
        MODEL_KEY
    );
    assert_eq!(world.call(Method::DELETE, "/api/profiles/best", Value::Null).await.0, 200);
    assert_eq!(world.get("/api/profiles").await["active_profile"], "scripted");
}

#[tokio::test]
async fn a_stored_key_goes_only_to_its_own_address() {
    let (world, elsewhere) = (keyed().await, ScriptedModel::start().await);
    let mut settings = exposed(&world, "/api/settings", "encrypted").await["agent_settings"].take();
    assert!(!settings.to_string().contains(MODEL_KEY));
    settings["tools"] = json!([{"name": "terminal"}, {"name": "browser_tool_set"}]);
    let start = |settings: &Value| json!({"agent": null, "agent_settings": settings, "secrets_encrypted": true});
    world.model.plan([Reply::text("Hello.")]);
    let conversation = world.create(start(&settings)).await;
    assert_eq!(conversation.ask("Hi").await.unwrap().unwrap(), "Hello.");
    assert_eq!(conversation.info().await.unwrap().agent["tools"], json!([{"name": "terminal"}]));

    settings["llm"]["base_url"] = elsewhere.url().into();
    let llm = json!({"llm": settings["llm"]});
    assert_eq!(post(&world, "/api/conversations", world.creation(start(&settings))).await, 400);
    assert_eq!(post(&world, "/api/profiles/other", llm.clone()).await, 400);
    let (_, verdict) = world.call(Method::POST, "/api/profiles/keyed/validate", llm.clone()).await;
    assert_eq!(verdict["valid"], false);
    assert!(
        async {
            conversation.post("switch_llm", &llm).await?;
            conversation.ask("Hi").await
        }
        .await
        .is_err()
    );
    assert!(elsewhere.requests().is_empty() && elsewhere.side_requests().is_empty());

    let moved = json!({"llm": {"model": "openai/tabby", "base_url": elsewhere.url()}});
    assert_eq!(post(&world, "/api/profiles/keyed", moved).await, 201);
    elsewhere.plan([Reply::text("Hello.")]);
    world.ask(OWNER, "Hi").await;
    assert_eq!(elsewhere.requests()[0].key(), None);
}

#[tokio::test]
async fn settings_merge_and_last_and_a_new_model_overwrites_no_profile() {
    let mut world = keyed().await;
    let unchanged = world.get("/api/settings").await["agent_settings"].take();
    let (_, settings) = patch(&world, json!({"agent_settings_diff": unchanged})).await;
    assert_eq!(settings["active_profile"], "keyed", "{settings}");
    let diff = json!({"llm": {"model": "openai/calico"}, "condenser": {"max_size": 50}});
    patch(&world, json!({"agent_settings_diff": diff, "misc_settings_diff": {"a": 1, "b": 2}}))
        .await;
    patch(&world, json!({"misc_settings_diff": {"a": null}})).await;
    for (diff, status) in [
        (json!({"agent_settings_diff": {"condenser": {"max_size": "many"}}}), 422),
        (json!({"agent_settings_diff": {"agent_context": {"secrets": {"A": "b"}}}}), 422),
        (json!({"agent_settings_diff": {"mcp_config": {"x": {"command": "x"}}}}), 501),
        (json!({"conversation_settings_diff": {"max_iterations": 0}}), 422),
        (json!({"active_profile": "none", "misc_settings_diff": {"c": 3}}), 404),
    ] {
        assert_eq!(patch(&world, diff.clone()).await.0, status, "{diff}");
    }

    world.restart().await;
    let settings = exposed(&world, "/api/settings", "plaintext").await;
    let agent = &settings["agent_settings"];
    assert_eq!(settings["misc_settings"], json!({"b": 2}));
    assert_eq!(
        json!([agent["condenser"]["max_size"], agent["llm"]["model"], agent["llm"]["api_key"]]),
        json!([50, "openai/calico", MODEL_KEY])
    );
    assert_eq!(world.get("/api/profiles/keyed").await["config"]["model"], "openai/tabby");
}

#[tokio::test]
async fn an_agent_profile_decides_model_tools_and_secrets() {
    let world = keyed().await;
    for name in ["FISH", "MILK"] {
        let secret = json!({"name": name, "value": format!("value-of-{name}")});
        assert_eq!(world.call(Method::PUT, "/api/settings/secrets", secret).await.0, 200);
    }
    let profile = json!({
        "llm_profile_ref": "scripted", "persona": "You are a cat.", "secret_refs": ["FISH"],
        "tools": [{"name": "terminal"}],
    });
    assert_eq!(post(&world, "/api/agent-profiles/cat", profile).await, 201);
    assert_eq!(world.call(Method::DELETE, "/api/profiles/scripted", Value::Null).await.0, 409);
    let id = world.get("/api/agent-profiles/cat").await["profile"]["id"].take();
    assert_eq!(
        post(&world, "/api/agent-profiles/cat/rename", json!({"new_name": "tom"})).await,
        200
    );
    let activate = format!("/api/agent-profiles/{}/activate", id.as_str().unwrap());
    assert_eq!(post(&world, &activate, json!({})).await, 200);
    assert_eq!(world.get("/api/agent-profiles").await["active_agent_profile_id"], id);

    world.model.plan([shell("echo \"[$FISH] [$MILK] ${#FISH}\""), Reply::text("Done.")]);
    let conversation = world
        .create(json!({
            "agent": null, "agent_profile_id": id,
            "agent_launch_additions": {"llm_profile_ref": "keyed"},
            "secrets": {"MILK": {"kind": "LookupSecret", "url": "/api/settings/secrets/MILK"}},
        }))
        .await;
    conversation.ask("Go.").await.unwrap();
    assert!(world.newest("tool").contains("[<secret-hidden>] [] 13"), "{}", world.newest("tool"));
    let request = &world.model.requests()[0];
    assert!(request.system().starts_with("You are a cat."));
    assert_eq!(request.tool_names(), ["terminal", "finish", "think"]);
    assert_eq!(request.body["model"], "tabby");
    let launched = &conversation.info().await.unwrap().rest["launched_agent_profile"];
    assert_eq!(launched["agent_profile_id"], id);

    let names =
        json!([{"name": "FISH", "description": null}, {"name": "MILK", "description": null}]);
    assert_eq!(world.get("/api/settings/secrets").await["secrets"], names);
    for (method, name, status) in [
        (Method::GET, "storage-key", 422),
        (Method::DELETE, "FISH", 200),
        (Method::GET, "FISH", 404),
    ] {
        let path = format!("/api/settings/secrets/{name}");
        assert_eq!(world.call(method, &path, Value::Null).await.0, status);
    }
}

#[tokio::test]
async fn what_would_change_the_agent_is_refused_rather_than_dropped() {
    let world = World::start().await;
    let settings = |settings| json!({"agent": null, "agent_settings": settings});
    let tool = |name| json!({"name": name, "description": ""});
    for (more, status) in [
        (json!({"agent": {"critic": {"kind": "PassCritic"}}}), 501),
        (json!({"agent": {"system_prompt_filename": "mine.j2"}}), 501),
        (json!({"agent": {"tools": [{"name": "terminal", "params": {"username": "x"}}]}}), 501),
        (json!({"agent": {"tools": [{"name": "task_tool_set"}]}}), 422),
        (json!({"agent_definitions": [{"name": "helper"}]}), 501),
        (json!({"conversation_runtime": "docker"}), 501),
        (json!({"agent_launch_additions": {"llm_profile_ref": "scripted"}}), 422),
        (json!({"agent": null, "agent_profile_id": uuid::Uuid::nil()}), 404),
        (json!({"client_tools": [tool("terminal")]}), 422),
        (json!({"client_tools": [tool("show"), tool("show")]}), 422),
        (settings(json!({"agent_kind": "acp"})), 501),
        (settings(json!({"verification": {"critic_enabled": true}})), 501),
        (settings(json!([])), 422),
    ] {
        let answer = post(&world, "/api/conversations", world.creation(more.clone())).await;
        assert_eq!(answer, status, "{more}");
    }
    assert_eq!(world.get("/api/conversations/count").await, 0);
}

#[tokio::test]
async fn a_folder_is_bookmarked_once() {
    let world = World::start().await;
    let bookmark = json!({"id": "a", "name": "a", "path": "/a"});
    post(&world, "/api/workspaces", json!({"workspaces": [bookmark, bookmark]})).await;
    post(&world, "/api/workspaces/parents", json!({"parents": [bookmark]})).await;
    let delete =
        async || world.call(Method::DELETE, "/api/workspaces?path=/a", Value::Null).await.0;
    assert_eq!([delete().await, delete().await], [200, 404]);
    let left = json!({"workspaces": [], "workspaceParents": [bookmark]});
    assert_eq!(world.get("/api/workspaces").await, left);
}
