use std::sync::atomic::Ordering;

use serde_json::{Value, json};
use smolpaws_llm::{Profile, Usage};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::support::*;

#[tokio::test]
async fn a_tool_round_trip_passes_the_strict_server() {
    let server = ScriptedModel::start().await;
    server.require_key(KEY);
    let calls = Reply::raw_call("get_weather", r#"{"city":"Pa"#)
        .and_call("get_weather", json!({ "city": "Rome" }))
        .with_reasoning("Two cities.");
    let (answer, hold) = Reply::text("Sunny ☀️ in Rome").held();
    server.plan([calls, answer]);
    let profile = profile_at(&server.url());

    let first = ask(&profile).await.unwrap().message;
    let arguments: Vec<_> = first.tool_calls.iter().map(|call| &call.arguments).collect();
    assert_eq!(arguments, [r#"{"city":"Pa"#, r#"{"city":"Rome"}"#]);
    assert_eq!(first.reasoning.reasoning_content.as_deref(), Some("Two cities."));

    let results: Vec<_> = first.tool_calls.iter().map(|call| result_of(&call.id, "ok")).collect();
    let messages = [&hello()[..], &[first], &results].concat();
    let release = async {
        hold.requested().await;
        assert_eq!(server.requests()[1].texts("tool"), ["ok", "ok"]);
        hold.release();
    };
    let ((second, heard), ()) = tokio::join!(listen(&profile, &messages), release);
    assert_eq!(second.unwrap().message.text(), "Sunny ☀️ in Rome");
    assert_eq!((heard.len(), heard.concat().as_str()), (3, "Sunny ☀️ in Rome"));
}

#[tokio::test]
async fn fragments_become_calls_however_they_are_numbered() {
    let part = |index: Option<u8>, id: Option<&str>, name: Option<&str>, arguments: &str| {
        let function = json!({ "name": name, "arguments": arguments, "extra": 1 });
        json!({ "index": index, "id": id, "function": function, "extra_content": {} })
    };
    let (zero, one, a, b, f) = (Some(0), Some(1), Some("a"), Some("b"), Some("f"));
    let (head, tail, second) = (r#"{"n":"#, "1}", r#"{"n":2}"#);
    // Each row gives index, id and name for the first call's head and tail, then for the second.
    let cases = [
        ("as OpenAI does", [(zero, a, f), (zero, None, None), (one, b, f)]),
        ("no index", [(None, a, f), (None, None, None), (None, b, f)]),
        ("no id", [(zero, None, f), (zero, None, None), (one, None, f)]),
        ("neither", [(None, None, f), (None, None, None), (None, None, f)]),
        ("one index", [(zero, a, f), (zero, None, None), (zero, b, f)]),
        ("one id", [(zero, a, f), (zero, a, None), (one, a, f)]),
        ("one of everything", [(zero, a, f), (zero, a, f), (zero, a, f)]),
        ("a new id each time", [(zero, a, f), (zero, Some("c"), None), (one, b, f)]),
        ("empty strings", [(zero, a, f), (zero, Some(""), Some("")), (one, b, f)]),
        ("a late name", [(zero, a, None), (zero, None, f), (one, b, f)]),
    ];
    let expected = [r#"f{"n":1}"#, r#"f{"n":2}"#];
    for (case, heads) in cases {
        let parts = heads.into_iter().zip([head, tail, second]);
        let parts = parts.map(|((index, id, name), arguments)| part(index, id, name, arguments));
        assert_eq!(calls_from(parts).await, expected, "{case}");
    }

    let interleaved =
        [part(zero, a, f, head), part(one, b, f, second), part(zero, None, None, tail)];
    assert_eq!(calls_from(interleaved).await, expected);
    assert_eq!(calls_from([part(zero, a, f, second), part(zero, a, f, "")]).await, expected[1..]);
    assert_eq!(calls_from([part(zero, a, f, ""), part(one, None, None, "")]).await, ["f{}"]);
    let parsed = json!({ "function": { "name": "f", "arguments": { "n": 2 } } });
    assert_eq!(calls_from([parsed]).await, expected[1..]);
}

async fn calls_from(fragments: impl IntoIterator<Item = Value>) -> Vec<String> {
    let events: String =
        fragments.into_iter().map(|it| delta(json!({ "tool_calls": [it] }))).collect();
    let calls = outcome(Answer::stream(&(events + DONE))).await.unwrap().message.tool_calls;
    assert!(calls.iter().all(|call| !call.id.is_empty()));
    assert!(calls.windows(2).all(|pair| pair[0].id != pair[1].id));
    calls.into_iter().map(|call| call.name + &call.arguments).collect()
}

#[tokio::test]
async fn comments_nulls_and_other_spellings_are_read() {
    let events = [
        ": PROCESSING\r\n\r\n".to_owned(),
        event(json!({ "id": "", "choices": [], "usage": null, "error": null })),
        delta(json!({ "content": null, "reasoning": "One, ", "tool_calls": null })),
        delta(json!({ "reasoning": "two.", "reasoning_content": "two." })),
        delta(json!({ "content": [{ "type": "text", "text": "I " }] })),
        delta(json!({ "refusal": "cannot." })),
        stop("stop"),
    ];
    let response = outcome(Answer::stream(&events.concat())).await.unwrap();
    assert_eq!(response.message.text(), "I cannot.");
    assert_eq!(response.message.reasoning.reasoning_content.unwrap(), "One, two.");
    assert_eq!((response.usage, response.cost), (Usage::default(), None));
    assert!(!response.id.is_empty());
}

#[tokio::test]
async fn plain_json_is_read_too() {
    let call = |id| json!({ "id": id, "function": { "name": "f", "arguments": "{}" } });
    let message = json!({ "content": "Hi", "tool_calls": [call("a"), call("b")] });
    let body = json!({ "id": "r1", "choices": [{ "message": message }] });
    let server = Server::start([Answer::json(200, body)]).await;
    let (response, heard) = listen(&server.profile, &hello()).await;
    let response = response.unwrap();
    assert_eq!((response.id.as_str(), response.message.tool_calls.len()), ("r1", 2));
    assert_eq!(heard, ["Hi"]);
}

#[tokio::test]
async fn cost_is_the_providers_or_else_the_profiles() {
    let counted =
        |usage| Answer::stream(&(stop("stop") + &event(json!({ "usage": usage })) + DONE));
    let server = Server::start([
        counted(json!({
            "prompt_tokens": 100, "completion_tokens": 10, "prompt_cache_hit_tokens": 60,
            "completion_tokens_details": { "reasoning_tokens": 0 },
        })),
        counted(json!({ "prompt_tokens": 100, "completion_tokens": 10, "cost": 0 })),
        counted(json!({ "prompt_tokens": 100 })),
    ])
    .await;
    let profile = Profile {
        input_cost_per_token: Some(1.0),
        cache_read_cost_per_token: Some(0.5),
        output_cost_per_token: Some(4.0),
        ..server.profile.clone()
    };
    let priced = ask(&profile).await.unwrap();
    let usage = Usage {
        prompt_tokens: Some(100),
        completion_tokens: Some(10),
        cache_read_tokens: Some(60),
        cache_write_tokens: None,
        reasoning_tokens: Some(0),
    };
    assert_eq!((priced.usage, priced.cost), (usage, Some(110.0)));
    assert_eq!(ask(&profile).await.unwrap().cost, Some(0.0));
    assert_eq!(ask(&profile).await.unwrap().cost, None);
}

#[tokio::test]
async fn calls_share_a_connection_and_send_the_same_bytes() {
    let server = Server::start([Answer::text("1"), Answer::text("2")]).await;
    for text in ["1", "2"] {
        assert_eq!(ask(&server.profile).await.unwrap().message.text(), text);
    }
    assert_eq!(server.connections.load(Ordering::Relaxed), 1);
    let bodies = server.bodies.lock().unwrap();
    assert_eq!(bodies[0], bodies[1]);
}

#[tokio::test]
async fn a_whole_reply_is_kept_however_its_connection_ends() {
    let whole = says("Hi") + &stop("stop");
    for answer in [Answer::Cut(whole.clone()), Answer::stalled(&(whole + DONE))] {
        assert_eq!(outcome(answer).await.unwrap().message.text(), "Hi");
    }
}

#[tokio::test]
async fn a_call_on_the_owners_own_key_behind_openrouter_is_not_free() {
    for (is_byok, upstream, expected) in
        [(true, Some(2.0), Some(2.25)), (false, Some(2.0), Some(0.25)), (true, None, None)]
    {
        let details = json!({ "upstream_inference_cost": upstream });
        let usage = json!({ "cost": 0.25, "is_byok": is_byok, "cost_details": details });
        let events = stop("stop") + &event(json!({ "usage": usage })) + DONE;
        assert_eq!(outcome(Answer::stream(&events)).await.unwrap().cost, expected);
    }
}
