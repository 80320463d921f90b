use serde_json::json;
use smolpaws_agent::{Condenser, Conversation, LocalConversation, View};
use smolpaws_protocol::ConfirmationPolicy;
use smolpaws_testkit::{Reply, Request};

use crate::{agent, repeat};

const WINDOW: usize = 20_000;

/// Answers as a model with a small window would.
fn within_window(request: &Request, reply: &str) -> Reply {
    match request.body.to_string().len() > WINDOW {
        true => Reply::error(400, "This model's maximum context length is 5000 tokens."),
        false => Reply::text(reply),
    }
}

#[tokio::test]
async fn no_cut_parts_a_call_from_its_result() {
    for (max_size, keep_first) in [(4, 0), (7, 3), (10, 2), (13, 4), (16, 9)] {
        let (mut agent, model, _) = agent().await;
        agent.condenser = Some(Condenser { max_size, keep_first, ..Condenser::default() });
        let step = |n: usize| {
            (0..n % 3).fold(repeat(&n.to_string()), |reply, k| {
                reply.and_call("repeat", json!({"text": format!("{n}.{k}")}))
            })
        };
        model.plan((0..20).map(step).chain([Reply::text("Done.")]));
        let conversation = LocalConversation::new(agent);
        assert_eq!(conversation.ask("The task").await.unwrap().unwrap(), "Done.");

        let count =
            |kind| conversation.view().events().iter().filter(|event| event.kind() == kind).count();
        assert_eq!((count("ActionEvent"), count("Condensation")), (count("ObservationEvent"), 1));
        assert!(
            model
                .requests()
                .iter()
                .all(|request| !request.body.to_string().contains("no result yet"))
        );
        assert_eq!(model.requests().pop().unwrap().texts("tool").pop().unwrap(), "19.0");
        assert!(
            model.side_requests().pop().unwrap().texts("user")[0].contains("Side answer"),
            "notes carry over"
        );
        assert_eq!(conversation.events().into_iter().collect::<View>(), conversation.view());
    }
}

#[tokio::test]
async fn a_token_limit_acts_before_the_provider_refuses() {
    let (mut agent, model, _) = agent().await;
    agent.condenser = Some(Condenser { max_tokens: Some(4000), ..Condenser::default() });
    model.answer_with(|request| within_window(request, "ok"));
    let conversation = LocalConversation::new(agent);
    for turn in 0..20 {
        conversation.ask(&format!("{turn} {}", "word ".repeat(400))).await.unwrap();
    }
    assert_eq!(model.requests().len(), 20);
    assert!(!model.side_requests().is_empty());
}

#[tokio::test]
async fn one_step_or_one_message_that_fills_the_window_does_not_end_the_conversation() {
    let huge_result = Reply::call("repeat", json!({"text": "🐾", "times": 50_000}));
    for (message, plan) in [("Go".to_owned(), vec![huge_result]), ("🐾".repeat(50_000), vec![])] {
        let (mut agent, model, _) = agent().await;
        agent.condenser = Some(Condenser::default());
        model.plan(plan);
        model.answer_with(|request| within_window(request, "Coped."));
        model.answer_side_with(|request| within_window(request, "Many paws."));
        let conversation = LocalConversation::new(agent);
        assert_eq!(conversation.ask(&message).await.unwrap().unwrap(), "Coped.");
        assert!(
            model.requests().pop().unwrap().texts("user").pop().unwrap().contains("Many paws.")
        );
        assert_eq!(conversation.ask("And now?").await.unwrap().unwrap(), "Coped.");
    }
}

#[tokio::test]
async fn an_overflow_that_nothing_cures_ends_the_run_and_a_failed_summary_does_not() {
    let (mut agent, model, _) = agent().await;
    agent.condenser = Some(Condenser { max_size: 4, ..Condenser::default() });
    let mut too_wordy = agent.clone();
    too_wordy.context = "x".repeat(WINDOW);
    model.answer_with(|request| within_window(request, "ok"));
    let failure = LocalConversation::new(too_wordy).ask("Hi").await.unwrap_err();
    assert_eq!(failure.code, "LLMContextWindowExceedError");
    assert!(model.requests().len() <= 6);

    model.answer_side_with(|_| Reply::error(400, "no summaries today"));
    let conversation = LocalConversation::new(agent);
    for _ in 0..4 {
        conversation.ask("Hi").await.unwrap();
    }
    assert_eq!(model.requests().pop().unwrap().texts("user").len(), 4);
}

#[tokio::test]
async fn a_call_that_waits_for_confirmation_is_never_forgotten() {
    let (mut agent, model, tool) = agent().await;
    agent.condenser = Some(Condenser::default());
    model.plan([Reply::text("a"), Reply::text("b"), repeat("held"), Reply::text("Done.")]);
    let conversation = LocalConversation::new(agent.clone());
    conversation.steer(|steering| steering.confirmation = ConfirmationPolicy::AlwaysConfirm);
    for message in ["one", "two", "three"] {
        conversation.ask(message).await.unwrap();
    }
    assert!(agent.condense(&conversation).await.unwrap());
    conversation.run().await.unwrap();
    assert_eq!(tool.calls(), 1);
}
