use std::time::Duration;

use serde_json::json;
use smolpaws_llm::{Error, Format, Material, Profile};
use smolpaws_protocol::{Content, Failure, Message, Role};

use crate::support::*;

async fn code_of(answer: Answer) -> String {
    Failure::from(outcome(answer).await.unwrap_err()).code
}

#[tokio::test]
async fn errors_are_classed_alike_by_status_and_within_a_stream() {
    let cases = [
        (401, "Incorrect API key", "LLMAuthenticationError"),
        (403, "prompt is too long for your plan", "LLMAuthenticationError"),
        (402, "Pay up", "LLMRateLimitError"),
        (429, "maximum context length per minute", "LLMRateLimitError"),
        (400, "This model's Maximum context length is 8192", "LLMContextWindowExceedError"),
        (500, "Context size has been exceeded.", "LLMContextWindowExceedError"),
        (400, "max_tokens is too large", "LLMBadRequestError"),
        (404, "No such model", "LLMBadRequestError"),
        (408, "Too slow", "LLMTimeoutError"),
        (503, "Loading model", "LLMServiceUnavailableError"),
    ];
    for (status, message, code) in cases {
        let body = json!({ "error": { "code": status, "message": message } });
        assert_eq!(code_of(Answer::json(status, body.clone())).await, code, "{message}");
        assert_eq!(code_of(Answer::json(200, body.clone())).await, code, "{message}");
        let events = says("Hal") + &event(body) + DONE;
        assert_eq!(code_of(Answer::stream(&events)).await, code, "{message}");
    }
    let by_code = json!({ "error": { "code": "context_length_exceeded", "message": "No." } });
    assert_eq!(code_of(Answer::json(400, by_code)).await, "LLMContextWindowExceedError");
}

#[tokio::test]
async fn a_broken_stream_is_never_a_short_reply() {
    let start = says("Hal");
    for answer in [
        Answer::Cut(start.clone()),
        Answer::stream(&start),
        Answer::stream(&(start.clone() + "data: {\"choi\n\n" + DONE)),
        Answer::stream(&(start.clone() + &stop("error") + DONE)),
        Answer::stream(DONE),
        Answer::json(200, json!({})),
    ] {
        assert_eq!(code_of(answer).await, "LLMServiceUnavailableError");
    }
}

#[tokio::test]
async fn passing_failures_are_retried() {
    let now = |status| Answer::status(status, "retry-after: 0", "");
    let answers = [Answer::Cut(says("Hal")), now(408), now(429), now(502), Answer::text("Hello")];
    let server = Server::start(answers).await;
    let (response, heard) = listen(&server.retrying(4), &hello()).await;
    assert_eq!(response.unwrap().message.text(), "Hello");
    assert_eq!(heard, ["Hal", "\n\n", "Hello"]);

    let server = Server::start([now(500), now(500), Answer::text("Too late")]).await;
    assert!(matches!(ask(&server.retrying(1)).await, Err(Error::Unavailable(_))));
    assert_eq!(server.calls(), 2);
}

#[tokio::test]
async fn lasting_failures_are_not_retried() {
    for answer in [
        Answer::json(429, json!({ "error": { "type": "insufficient_quota", "message": "No." } })),
        Answer::json(400, json!({})),
        Answer::json(401, json!({})),
        Answer::status(307, "location: /v2/chat/completions", ""),
        Answer::status(200, "content-type: text/html", "<html>"),
        Answer::status(503, "retry-after: 1e300", ""),
    ] {
        let server = Server::start([answer, Answer::text("Never")]).await;
        ask(&server.retrying(5)).await.unwrap_err();
        assert_eq!(server.calls(), 1);
    }
}

#[tokio::test]
async fn a_long_wait_is_reported_instead_of_waited() {
    let wait_for = async |header| {
        let server = Server::start([Answer::status(429, header, "")]).await;
        match ask(&server.retrying(5)).await {
            Err(Error::RateLimited { retry_after, .. }) => retry_after.unwrap(),
            other => panic!("{other:?}"),
        }
    };
    assert_eq!(wait_for("retry-after: 3600").await, Duration::from_secs(3600));
    assert_eq!(wait_for("retry-after: 1\r\nretry-after-ms: 90500").await.as_millis(), 90_500);
    assert!(wait_for("retry-after: Fri, 31 Dec 9999 23:59:59 GMT").await.as_secs() > 1 << 32);
}

#[tokio::test]
async fn silence_and_endless_keep_alives_time_out() {
    let silent: [fn() -> Answer; 3] = [
        || Answer::Raw(String::new()),
        || Answer::stalled(&says("Hal")),
        || Answer::Endless(":\n\n".into()),
    ];
    for answer in silent {
        let server = Server::start([answer(), answer(), Answer::text("Never")]).await;
        let profile = Profile { timeout_seconds: Some(0.05), ..server.retrying(5) };
        assert!(matches!(ask(&profile).await, Err(Error::Timeout(_))));
    }
}

#[tokio::test]
async fn an_endless_reply_is_cut_off() {
    let error = outcome(Answer::Endless(format!(":{}\n", "x".repeat(1 << 20)))).await.unwrap_err();
    assert!(error.to_string().ends_with("sent over 128 MiB."), "{error}");
}

#[tokio::test]
async fn error_text_is_one_short_line_without_the_key() {
    let long = format!("{}\n\u{1b}{KEY}{}", "é".repeat(590), "x".repeat(9000));
    for answer in [
        Answer::json(401, json!({ "error": { "message": format!("Wrong key {KEY}") } })),
        Answer::json(400, json!([{ "error": KEY }])),
        Answer::status(500, "content-type: text/plain", &long),
        Answer::stream(&event(json!({ "error": { "message": "No", "metadata": { "raw": KEY } } }))),
        Answer::stream(&format!("data: {{\"key\": \"{}\n\n", KEY.replace('/', "\\/"))),
    ] {
        let text = outcome(answer).await.unwrap_err().to_string();
        assert!(text.contains("***") && !text.contains("sk-"), "{text}");
        assert!(text.chars().count() < 700 && !text.contains(char::is_control), "{text}");
    }
}

#[tokio::test]
async fn a_call_that_groq_finds_fault_with_is_tried_again() {
    let error = json!({ "type": "invalid_request_error", "code": "tool_use_failed" });
    let fumbled = Answer::stream(&event(json!({ "error": error })));
    let server = Server::start([fumbled, Answer::text("Hello")]).await;
    assert_eq!(ask(&server.retrying(1)).await.unwrap().message.text(), "Hello");
}

#[tokio::test]
async fn a_filter_blames_the_text_and_a_vague_refusal_a_new_image() {
    let blamed = async |answer, messages: &[Message]| match listen(
        &Server::start([answer]).await.profile,
        messages,
    )
    .await
    .0
    {
        Err(Error::Rejected { what, .. }) => Some(what),
        _ => None,
    };
    let refusal = |status, words| Answer::json(status, json!({ "error": { "message": words } }));
    for filtered in [
        refusal(400, "Content Exists Risk"),
        refusal(403, "Your input was flagged for harassment"),
        Answer::stream(&(stop("content_filter") + DONE)),
    ] {
        assert_eq!(blamed(filtered, &hello()).await, Some(Material::Text));
    }
    let mut history = [Role::User, Role::Assistant, Role::User].map(|it| Message::new(it, "Hi."));
    history[0].content.push(Content::image("data:image/png;base64,cGF3"));
    let vague = || refusal(400, "Request contains an invalid argument.");
    assert_eq!(blamed(vague(), &history[..1]).await, Some(Material::Images));
    assert_eq!(blamed(vague(), &history).await, None);
}

#[tokio::test]
async fn claudes_refusal_blames_the_text_even_after_its_first_words() {
    let refusal =
        json!({ "content": [{ "type": "text", "text": "Well," }], "stop_reason": "refusal" });
    let server = Server::start([Answer::json(200, refusal)]).await;
    let error = ask(&Profile { format: Some(Format::Messages), ..server.retrying(0) }).await;
    assert!(matches!(error, Err(Error::Rejected { what: Material::Text, .. })), "{error:?}");
}
