//! Any history suits any provider.

use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;
use smolpaws_agent::{Agent, LocalConversation, View};
use smolpaws_llm::{Material, Model, Profile, Request, ToolSchema, connect};
use smolpaws_protocol::{Body, Condensation, Content, Event, Role, Source, StateUpdate};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::{Repeat, agent, repeat};

/// Every set of rules that the fake knows.
const MODELS: [(&str, &str); 8] = [
    ("openai", "gpt-6.1-terra"),
    ("openai", "gpt-6-luna"),
    ("anthropic", "claude-sonnet-5-5"),
    ("anthropic", "claude-haiku-4-5"),
    ("gemini", "gemini-3.8-flash"),
    ("deepseek", "deepseek-flash"),
    ("mistral", "mistral-large-latest"),
    ("groq", "openai/gpt-oss-120b"),
];
const IMAGE: &str = "data:image/png;base64,cGF3";

fn models(server: &ScriptedModel) -> [Arc<dyn Model>; 8] {
    MODELS.map(|(provider, model)| {
        let (base_url, reasoning_effort) = (Some(server.url()), Some("low".into()));
        let settings = Profile { temperature: Some(0.5), ..Profile::new(provider, model) };
        connect(&Profile { base_url, reasoning_effort, ..settings }, None).unwrap()
    })
}

/// `log` after one more turn with `model`: two steps of two calls, then a reply, all with reasoning.
async fn turn(log: Vec<Event>, model: &Arc<dyn Model>, server: &ScriptedModel) -> Vec<Event> {
    let step =
        |text: &str| repeat(text).and_call("repeat", json!({ "text": "" })).with_reasoning("Hm.");
    server.plan([
        step("a").with_text("Let me see."),
        step("b"),
        Reply::text("Done.").with_reasoning("So."),
    ]);
    let agent = Agent::new(model.clone()).with_tool(Repeat::default());
    let conversation = LocalConversation::new(agent).with_history(log);
    assert_eq!(conversation.ask("Go.").await.unwrap().unwrap(), "Done.");
    // Only what a store keeps may matter.
    serde_json::from_value(json!(conversation.events())).unwrap()
}

#[tokio::test]
async fn one_conversation_passes_through_every_ordered_pair_of_providers() {
    let server = ScriptedModel::start().await;
    let (models, mut log, mut turns_of) = (models(&server), Vec::new(), [0; MODELS.len()]);
    // Each model, then each later one and back: every pair is adjacent once in either order.
    let tour = |one| (one + 1..MODELS.len()).flat_map(move |other| [one, other]).chain([one]);
    for next in (0..MODELS.len()).flat_map(tour) {
        log = turn(log, &models[next], &server).await;
        let sent = server.requests().pop().unwrap().body.to_string();
        let (own, expected) = match MODELS[next].0 {
            "deepseek" => (sent.matches("Hm.").count() + sent.matches("So.").count(), true),
            provider => (sent.matches("sig-").count(), !matches!(provider, "mistral" | "groq")),
        };
        assert_eq!(own, if expected { turns_of[next] * 3 + 2 } else { 0 }, "{:?}", MODELS[next]);
        turns_of[next] += 1;
    }
    assert_eq!(server.refusals(), [""; 0]);
}

#[tokio::test]
async fn any_log_yields_a_valid_request_for_every_provider() {
    let server = ScriptedModel::start().await;
    let (models, mut whole) = (models(&server), Vec::new());
    for model in &models {
        whole = turn(whole, model, &server).await;
    }
    server.answer_with(|_| Reply::text("Accepted."));
    let parameters = json!({ "type": "object" });
    let tools =
        [Arc::new(ToolSchema { name: "repeat".into(), description: "".into(), parameters })];
    for seed in 0..200 {
        let view = damaged(&whole, &mut Rng::with_seed(seed));
        let request = Request { messages: &view.transcript(), tools: &tools, ..Request::default() };
        for (model, name) in models.iter().zip(MODELS) {
            let outcome = model.complete(request).await;
            assert!(outcome.is_ok(), "seed {seed}, {name:?}: {outcome:?}");
        }
    }
}

/// The view of a stretch of `log`, with the mishaps that a log can hold.
fn damaged(log: &[Event], rng: &mut Rng) -> View {
    let (start, mut view) = (rng.usize(..log.len()), View::default());
    let odd_ids = ["", "call_0", "functions.repeat:0", "é", &"x".repeat(300)];
    let one_id = (rng.u8(..3) == 0).then(|| odd_ids[rng.usize(..odd_ids.len())]);
    for mut event in log[start..].iter().take(rng.usize(..40)).cloned() {
        match &mut event.body {
            Body::Action(call) => {
                if let Some(id) = one_id {
                    (call.tool_call_id, call.tool_call.id) = (id.into(), id.into());
                }
                match rng.u8(..12) {
                    0 => call.tool_call.name = "no such.tool".into(),
                    1 => (call.action, call.tool_call.arguments) = (None, r#"{"text":"a"#.into()),
                    2 => (call.action, call.tool_call.arguments) = (None, "[1]".into()),
                    3 => call.llm_response_id = "imported".into(),
                    _ => {}
                }
            }
            Body::Observation(result) => {
                result.tool_call_id = one_id.unwrap_or(&result.tool_call_id).into();
                result
                    .observation
                    .content
                    .extend((rng.u8(..4) == 0).then(|| Content::image(IMAGE)));
            }
            Body::Message(said) if rng.u8(..4) == 0 => {
                said.llm_message.content = vec![Content::text(" "), Content::image(IMAGE)];
                said.llm_message.content.truncate(rng.usize(..3));
            }
            _ => {}
        }
        let lost = rng.u8(..15) == 0;
        for event in (!lost).then_some(event).into_iter().chain(mishap(&view, rng)) {
            view.apply(Arc::new(event));
        }
    }
    view
}

fn mishap(view: &View, rng: &mut Rng) -> Vec<Event> {
    let ids: Vec<_> = view.events().iter().map(|event| event.id.clone()).collect();
    let (from, to) = (rng.usize(..=ids.len()), rng.usize(..=ids.len()));
    let some = ids[from.min(to)..from.max(to)].to_vec();
    match rng.u8(..40) {
        0 | 1 => vec![Event::message(Source::User, Role::User, "Meanwhile.")],
        2 => vec![Event::message(Source::Agent, Role::Assistant, "Besides.")],
        3 | 4 => view.abandon_calls("The run was interrupted"),
        5 => view.reject_calls("No."),
        6 => view.leave_out(Material::Images).into_iter().collect(),
        7 => view.leave_out(Material::Reasoning).into_iter().collect(),
        10 => view.leave_out(Material::Text).into_iter().collect(),
        8 => vec![Event::state_update(StateUpdate::OVERTAKEN, some)],
        9 => {
            let condensation = Condensation {
                forgotten_event_ids: some,
                summary: rng.bool().then(|| "Notes.".into()),
                summary_offset: Some(from.min(to)),
                llm_response_id: String::new(),
            };
            vec![Event::new(Source::Environment, Body::Condensation(condensation))]
        }
        _ => Vec::new(),
    }
}

#[tokio::test]
async fn calls_that_are_cut_off_never_run_and_the_model_is_told() {
    let (agent, model, tool) = agent().await;
    let conversation = LocalConversation::new(agent);
    model.plan([repeat("half").cut_off(), repeat("whole"), Reply::text("Done.")]);
    assert_eq!(conversation.ask("Go.").await.unwrap().unwrap(), "Done.");
    let last = model.requests().pop().unwrap();
    assert!(last.texts("user")[1].contains("cut off"));
    assert_eq!(last.texts("tool"), ["whole"]);

    model.answer_with(|_| repeat("half").cut_off());
    let failure = conversation.ask("Again.").await.unwrap_err();
    assert!(failure.detail.contains("maxOutputTokens"), "{failure}");
    assert_eq!((tool.calls(), model.requests().len()), (1, 6));
}

#[tokio::test]
async fn a_refusal_that_leaving_out_does_not_mend_ends_the_run() {
    let (agent, model, _) = agent().await;
    model.plan([repeat("a").with_reasoning("Hm.")]);
    model.answer_with(|_| Reply::error(400, "Invalid signature"));
    let failure = LocalConversation::new(agent).ask("Go.").await.unwrap_err();
    assert_eq!((failure.code.as_str(), model.requests().len()), ("LLMBadRequestError", 3));
}

#[tokio::test]
async fn a_filter_that_refuses_everything_costs_a_message_and_one_exchange() {
    let (agent, model, _) = agent().await;
    let conversation = LocalConversation::new(agent);
    for (question, reply) in [("One.", "First."), ("Two.", "Second.")] {
        model.plan([Reply::text(reply)]);
        conversation.ask(question).await.unwrap();
    }
    model.answer_with(|_| Reply::error(400, "Content Exists Risk"));
    assert_eq!(conversation.ask("Three.").await.unwrap_err().code, "LLMBadRequestError");
    let last = model.requests().pop().unwrap();
    assert_eq!((model.requests().len(), last.texts("assistant")), (5, vec!["First.".to_owned()]));
    assert!(
        matches!(&last.texts("user")[..], [one, note] if one == "One." && note.contains("filter"))
    );
}
