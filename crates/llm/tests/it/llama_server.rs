use serde_json::{Value, json};
use smolpaws_llm::{Error, Format, Profile, Request, connect};
use smolpaws_protocol::{Message, Role};

use crate::support::*;

#[tokio::test]
#[ignore = "needs checks/local-model/run"]
async fn llama_server_makes_a_tool_round_trip_in_each_of_its_formats() {
    round_trip(Format::ChatCompletions, json!("required")).await;
    round_trip(Format::Responses, json!("required")).await;
    round_trip(Format::Messages, json!({ "type": "any" })).await;
}

async fn round_trip(format: Format, must_call: Value) {
    let mut profile = Profile {
        format: Some(format),
        base_url: Some(std::env::var("LLAMA_SERVER_URL").expect("checks/local-model/run sets it")),
        temperature: Some(0.0),
        max_output_tokens: Some(48),
        ..Profile::new("llama.cpp", "local")
    };
    let question = Message::new(Role::User, "What is the weather in Paris?");

    profile.extra_body.insert("tool_choice".into(), must_call);
    let first = listen(&profile, std::slice::from_ref(&question)).await.0.unwrap();
    let call = &first.message.tool_calls[0];
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap();
    assert_eq!((call.name.as_str(), arguments), ("get_weather", json!({ "city": "Paris" })));

    profile.extra_body.insert("tool_choice".into(), "none".into());
    let result = result_of(&call.id, "It is sunny in Paris.");
    let messages = [question, first.message, result];
    let (second, heard) = listen(&profile, &messages).await;
    let second = second.unwrap();
    assert_eq!(second.message.text(), heard.concat());
    assert!(second.usage.prompt_tokens.unwrap() > first.usage.prompt_tokens.unwrap());
    if format == Format::Messages {
        // Here the server cannot be told not to call, so only a request without tools gets text.
        let request = Request { messages: &messages, ..Request::default() };
        let third = connect(&profile, None).unwrap().complete(request).await.unwrap();
        assert!(!third.message.text().is_empty(), "{third:?}");
    } else {
        assert!(heard.len() > 1, "{second:?}");
    }

    let too_long = [Message::new(Role::User, "word ".repeat(10_000))];
    let refused = listen(&profile, &too_long).await.0;
    assert!(matches!(refused, Err(Error::ContextOverflow(_))), "{refused:?}");
}
