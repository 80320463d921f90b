use serde_json::json;
use smolpaws_agent::{LocalConversation, Stop};
use smolpaws_protocol::{Body, ConfirmationPolicy, Event, Failure, Skill, Trigger};
use smolpaws_testkit::Reply;

use crate::{agent, repeat};

#[tokio::test]
async fn only_the_first_call_of_a_response_has_its_thought_and_reasoning() {
    let (agent, model, _) = agent().await;
    let calls = repeat("a").and_call("repeat", json!({"text": "b", "summary": "The second"}));
    model.plan([calls.with_text("Two steps.").with_reasoning("Hmm."), Reply::text("Done.")]);
    let conversation = LocalConversation::new(agent);
    assert_eq!(conversation.ask("Go").await.unwrap().unwrap(), "Done.");

    let events: Vec<_> = conversation.events().iter().map(|event| json!(event)).collect();
    assert_eq!(
        (&events[2]["thought"][0]["text"], &events[2]["reasoning_content"]),
        (&json!("Two steps."), &json!("Hmm."))
    );
    assert_eq!((&events[3]["thought"], events[3].get("reasoning_content")), (&json!([]), None));
    assert_eq!(
        (&events[3]["action"], &events[3]["summary"]),
        (&json!({"kind": "RepeatAction", "text": "b"}), &json!("The second"))
    );
    let request = &model.requests()[1];
    assert_eq!(
        (request.texts("assistant"), request.texts("tool")),
        (vec!["Two steps.".into()], vec!["a".into(), "b".into()])
    );
}

#[tokio::test]
async fn bad_calls_and_empty_replies_are_corrected_and_the_loop_goes_on() {
    let (agent, model, tool) = agent().await;
    model.plan([
        Reply::call("laser", json!({})).and_call("repeat", json!({"text": "fine"})),
        Reply::raw_call("repeat", r#"{"text": "cut"#),
        Reply::call("repeat", json!({"text": "x", "tims": 2})),
        Reply::empty().with_reasoning("Only thinking."),
        Reply::text("Done."),
    ]);
    assert_eq!(LocalConversation::new(agent).ask("Go").await.unwrap().unwrap(), "Done.");
    let last = model.requests().pop().unwrap();
    let expected = ["no tool `laser`", "fine", "not a JSON object", "unknown field `tims`"];
    assert!(
        last.texts("tool").iter().zip(expected).all(|(shown, words)| shown.contains(words)),
        "{:?}",
        last.texts("tool")
    );
    assert!(last.texts("user")[1].contains("neither text nor a tool call"));
    assert_eq!((tool.calls(), model.refusals().len()), (1, 0));
}

#[tokio::test]
async fn a_run_has_500_steps_and_a_new_message_brings_500_more() {
    let (agent, model, tool) = agent().await;
    model.answer_with(|request| repeat(&request.messages().len().to_string()));
    let mut agent = agent;
    // Keeps the requests short.
    agent.condenser = Some(smolpaws_agent::Condenser { max_size: 30, ..Default::default() });
    let conversation = LocalConversation::new(agent);
    for total in [500, 1000] {
        assert_eq!(conversation.ask("Go").await.unwrap_err().steps(), Some(500));
        assert_eq!(tool.calls(), total);
    }
}

#[tokio::test]
async fn circles_end_a_run() {
    type Script = fn(usize) -> Reply;
    let circles: [(Script, usize); 4] = [
        (|_| repeat("same"), 4),
        (|step| repeat(["tick", "tock"][step % 2]), 6),
        (|_| Reply::empty(), 3),
        (|_| Reply::call("laser", json!({})), 4),
    ];
    for (script, calls) in circles {
        let (agent, model, _) = agent().await;
        model.plan((0..calls).map(script).chain([Reply::text("Free again.")]));
        let conversation = LocalConversation::new(agent);
        assert_eq!(conversation.ask("Go").await.unwrap_err().code, Failure::STUCK);
        assert_eq!(model.requests().len(), calls);
        assert_eq!(conversation.ask("Try again").await.unwrap().unwrap(), "Free again.");
    }
}

#[tokio::test]
async fn three_identical_errors_earn_one_nudge() {
    let (agent, model, _) = agent().await;
    model.plan((0..3).map(|_| Reply::call("laser", json!({}))).chain([Reply::text("I see.")]));
    LocalConversation::new(agent).ask("Go").await.unwrap();
    let user_messages: Vec<_> =
        model.requests().iter().map(|request| request.texts("user").len()).collect();
    assert_eq!(user_messages, [1, 1, 1, 2]);
}

#[tokio::test]
async fn after_a_crash_only_a_call_that_reads_is_made_again() {
    for (text, repeated) in [("read", true), ("write", false)] {
        let (agent, model, tool) = agent().await;
        model.plan([repeat(text), Reply::text("Done.")]);
        // Waiting for confirmation leaves the log as a crash inside the call would.
        let conversation = LocalConversation::new(agent.clone());
        conversation.steer(|steering| steering.confirmation = ConfirmationPolicy::AlwaysConfirm);
        conversation.send("Go");
        assert_eq!(conversation.run().await, Ok(Stop::WaitingForConfirmation));
        assert_eq!(agent.recover(&conversation).is_ok(), repeated);
        assert_eq!(conversation.run().await, Ok(Stop::Finished));
        assert_eq!(tool.calls(), usize::from(repeated));
    }
}

#[tokio::test]
async fn a_conversation_goes_on_from_its_saved_events() {
    let (agent, model, _) = agent().await;
    model.answer_with(|request| Reply::text(request.texts("user").join("+")));
    let first = LocalConversation::new(agent.clone());
    first.ask("a").await.unwrap();
    let saved = serde_json::to_string(&first.events()).unwrap();
    let second = LocalConversation::new(agent)
        .with_history(serde_json::from_str::<Vec<Event>>(&saved).unwrap());
    assert_eq!(second.ask("b").await.unwrap().unwrap(), "a+b");
}

#[tokio::test]
async fn skills_come_always_on_a_keyword_or_on_demand() {
    let (agent, model, _) = agent().await;
    let skill = |name: &str| Skill {
        name: name.into(),
        content: format!("body of {name}"),
        ..Skill::default()
    };
    let skills = vec![
        skill("house"),
        Skill { trigger: Some(Trigger::Keyword { keywords: vec!["Git".into()] }), ..skill("vcs") },
        Skill { is_agentskills_format: true, description: Some("For PDFs".into()), ..skill("pdf") },
    ];
    model.plan([Reply::call("invoke_skill", json!({"name": "pdf"}))]);
    model.answer_with(|_| Reply::text("ok"));
    let conversation = LocalConversation::new(agent.with_skills(skills));
    for message in ["a digit", "use git.", "git again"] {
        conversation.ask(message).await.unwrap();
    }
    let last = model.requests().pop().unwrap();
    let system = last.system();
    assert!(
        system.contains("<REPO_CONTEXT>")
            && system.contains("body of house")
            && system.contains("- pdf: For PDFs")
    );
    assert!(!system.contains("body of vcs") && !system.contains("body of pdf"));
    assert_eq!(last.texts("tool"), ["body of pdf"]);
    assert_eq!(
        last.texts("user").iter().map(|text| text.contains("body of vcs")).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert!(
        conversation
            .events()
            .iter()
            .any(|e| matches!(&e.body, Body::Message(said) if said.activated_skills == ["vcs"]))
    );
}
