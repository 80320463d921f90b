//! The fake refuses what the real providers refuse, or passing it would prove nothing.

use serde_json::{Value, json};
use smolpaws_llm::Profile;
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::support::*;

#[tokio::test]
async fn one_flaw_gets_a_good_request_refused() {
    let gemini_schema = "/tools/0/functionDeclarations/0/parametersJsonSchema/properties/city";
    let flaws = [
        ("groq", "m", "/messages/2/tool_call_id", json!("other"), "open call"),
        ("groq", "m", "/messages/2/role", json!("user"), "followed by its result"),
        ("groq", "m", "/messages/1/tool_calls/0/function/arguments", json!("{"), "must be JSON"),
        ("groq", "m", "/tools/0/function/parameters/properties/city/type", json!("array"), "items"),
        ("deepseek", "deepseek-flash", "/messages/1/reasoning_content", Value::Null, "passed back"),
        ("mistral", "mistral-small", "/messages/3/role", json!("user"), "after role 'tool'"),
        ("openai", "m", "/model", json!("other"), "could not be verified"),
        ("openai", "m", "/input/2/name", json!("a b"), "name must match"),
        ("anthropic", "m", "/model", json!("other"), "Invalid `signature`"),
        ("anthropic", "m", "/messages/1/content/1/id", json!("a.b"), "should match"),
        ("anthropic", "m", "/messages/0/role", json!("assistant"), "alternate"),
        ("anthropic", "m", "/messages/0/content/0/text", json!(" "), "blank"),
        ("gemini", "m", "/contents/1/parts/0/thoughtSignature", json!("other"), "Corrupted"),
        (
            "gemini",
            "m",
            "/contents/1/parts/0",
            json!({ "functionCall": { "args": {} } }),
            "missing a",
        ),
        ("gemini", "m", "/contents/0/role", json!("model"), "after a user turn"),
        ("gemini", "m", gemini_schema, json!({ "$ref": "#" }), "Unknown name"),
    ];
    for (provider, model, place, flaw, words) in flaws {
        let server = ScriptedModel::start().await;
        server.answer_with(|_| Reply::call("get_weather", json!({})).with_reasoning("Hm."));
        let profile = Profile { base_url: Some(server.url()), ..Profile::new(provider, model) };
        let ([user], call) = (hello(), ask(&profile).await.unwrap().message);
        let result = result_of(&call.tool_calls[0].id, "Hot");
        listen(&profile, &[user.clone(), call, result, user]).await.0.unwrap();

        let mut good = server.requests().pop().unwrap();
        *good.body.pointer_mut(place).unwrap() = flaw;
        good.headers.remove("content-length");
        let url = server.url().replace("/v1", &good.path).parse().unwrap();
        let post = smolpaws_http::client_for(&url).unwrap().post(url).headers(good.headers);
        assert_eq!(post.json(&good.body).send().await.unwrap().status(), 400, "{place}");
        assert!(server.refusals()[0].contains(words), "{place}: {:?}", server.refusals());
    }
}
