//! Conversations through the API.

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_client::{Client, Error, Resend};
use smolpaws_protocol::{Body, FeedQuery, SendMessageRequest, Status};
use smolpaws_testkit::{Reply, soon};
use uuid::Uuid;

use crate::world::{MODEL_KEY, World, shell, story, until_status};

#[tokio::test]
async fn an_append_under_one_id_counts_once_even_across_a_restart() {
    let mut world = World::start().await;
    world.model.plan([Reply::text("Hello.")]);
    let conversation = world.create(json!({})).await;
    let message =
        SendMessageRequest { event_id: Some(Uuid::new_v4()), ..SendMessageRequest::text("Hi") };
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    let (one, other) = tokio::join!(conversation.send(&message), conversation.send(&message));
    assert_ne!(one.unwrap().created, other.unwrap().created);
    until_status(&mut socket, Status::Finished).await;

    world.restart().await;
    let conversation = world.product.client().conversation(conversation.id());
    assert!(!conversation.send(&message).await.unwrap().created);
    let changed =
        SendMessageRequest { event_id: message.event_id, ..SendMessageRequest::text("Bye") };
    assert_eq!(conversation.send(&changed).await.unwrap_err().status(), Some(409));
    assert_eq!(
        story(&conversation.events().await.unwrap()),
        ["SystemPromptEvent", "MessageEvent", "MessageEvent"]
    );
    assert_eq!(conversation.info().await.unwrap().execution_status, Status::Finished);
}

#[tokio::test]
async fn the_feed_waits_for_news_filters_it_and_leaves_out_forked_history() {
    let world = World::start().await;
    world.model.answer_with(|request| {
        Reply::text(format!("re: {}", request.texts("user").pop().unwrap()))
    });
    let (ours, other) =
        (world.create(json!({"tags": {"team": "a"}})).await, world.create(json!({})).await);
    let client = world.product.client();
    let mut query = FeedQuery {
        tag: Some("team:a".into()),
        kinds: Some("MessageEvent".into()),
        ..Default::default()
    };
    let empty = client.changes(&query).await.unwrap();
    assert!(empty.changes.is_empty());

    let waiting = FeedQuery { after: Some(empty.cursor.clone()), wait: Some(60), ..query.clone() };
    let (news, _) = tokio::join!(client.changes(&waiting), async {
        other.ask("elsewhere").await.unwrap();
        ours.ask("here").await.unwrap()
    });
    assert_eq!(news.unwrap().changes[0].conversation_id, ours.id());

    ours.post("/fork", &json!({})).await.unwrap();
    // Another log's cursor means nothing here.
    query.after = Some("0123456789abcdef.3".into());
    let all = client.changes(&query).await.unwrap();
    let replies: Vec<_> = all.changes.iter().map(|change| change.event.final_reply()).collect();
    assert_eq!(replies, [None, Some("re: here".into())]);
    query.after = Some(all.cursor);
    assert!(client.changes(&query).await.unwrap().changes.is_empty());
}

#[tokio::test]
async fn a_message_during_the_last_model_call_is_answered_after_that_reply() {
    let world = World::start().await;
    let (first, hold) = Reply::call("finish", json!({"message": "One."})).held();
    world.model.plan([first, Reply::text("Two.")]);
    let conversation = world.create(json!({"max_iterations": 1})).await;
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    conversation.send(&SendMessageRequest::text("first")).await.unwrap();
    hold.requested().await;
    conversation.send(&SendMessageRequest::text("second")).await.unwrap();
    hold.release();

    let events = until_status(&mut socket, Status::Finished).await;
    assert_eq!(
        events.iter().filter_map(|event| event.final_reply()).collect::<Vec<_>>(),
        ["One.", "Two."]
    );
    let request = world.model.requests().pop().unwrap();
    let roles: Vec<_> = request.messages().iter().map(|message| message["role"].clone()).collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "user"]);
}

#[tokio::test]
async fn a_message_during_a_failing_call_is_still_answered() {
    let world = World::start().await;
    let (failure, hold) = Reply::error(400, "no").held();
    world.model.plan([failure, Reply::text("Both.")]);
    let conversation = world.create(json!({})).await;
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    conversation.send(&SendMessageRequest::text("first")).await.unwrap();
    hold.requested().await;
    conversation.send(&SendMessageRequest::text("second")).await.unwrap();
    hold.release();
    let events = until_status(&mut socket, Status::Finished).await;
    assert_eq!(story(&events)[3..], ["ConversationErrorEvent", "MessageEvent"]);
}

#[tokio::test]
async fn a_pause_lets_the_step_end_and_survives_a_restart() {
    let mut world = World::start().await;
    let (step, hold) = shell("echo step").held();
    let (never, second_hold) = Reply::text("Never.").held();
    world.model.plan([step, never, Reply::text("Resumed.")]);
    let conversation = world.create(json!({})).await;
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    conversation.send(&SendMessageRequest::text("Go")).await.unwrap();
    hold.requested().await;
    assert_eq!(conversation.run().await.unwrap_err().status(), Some(409));
    conversation.pause().await.unwrap();
    hold.release();
    let events = until_status(&mut socket, Status::Paused).await;
    assert_eq!(story(&events)[2..], ["PauseEvent", "ActionEvent", "ObservationEvent"]);

    conversation.run().await.unwrap();
    second_hold.requested().await;
    conversation.pause().await.unwrap();
    world.restart().await;
    let conversation = world.product.client().conversation(conversation.id());
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    if socket.opening_status != Status::Paused {
        until_status(&mut socket, Status::Paused).await;
    }
    assert_eq!(world.model.requests().len(), 2);
    assert_eq!(conversation.ask("Go on").await.unwrap().unwrap(), "Resumed.");
}

#[tokio::test]
async fn an_interrupt_answers_the_open_calls_and_the_shell_goes_on() {
    let world = World::start().await;
    let calls = shell("sleep 600").and_call("terminal", json!({"command": "touch never"}));
    world.model.plan([calls, shell("echo alive"), Reply::text("Fine.")]);
    let conversation = world.create(json!({})).await;
    let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
    conversation.send(&SendMessageRequest::text("Go")).await.unwrap();
    while socket.next().await.unwrap().kind() != "ActionEvent" {}
    assert!(conversation.interrupt().await.unwrap());
    assert!(!conversation.interrupt().await.unwrap());

    assert_eq!(conversation.ask("Again").await.unwrap().unwrap(), "Fine.");
    let results = world.model.requests().pop().unwrap().texts("tool");
    assert!(
        results[0].contains("unknown")
            && results[1].contains("not run")
            && results[2].contains("alive"),
        "{results:?}"
    );
    assert!(!world.workspace().join("never").exists());
}

#[tokio::test]
async fn an_agent_that_cannot_be_set_up_is_a_stored_error() {
    let mut world = World::start().await;
    let unknown = world.create(json!({"agent": {"llm": {"model": "smolpaws/missing"}}})).await;
    let Err(Error::Run(failure)) = unknown.ask("Hi").await else { panic!("the run should fail") };
    assert!(failure.detail.contains("missing"), "{failure}");

    let sealed = world.create(json!({})).await;
    std::fs::remove_file(world.product.home().join("secrets.json")).unwrap();
    world.restart().await;
    let sealed = world.product.client().conversation(sealed.id());
    assert!(sealed.ask("Hi").await.is_err());
    let events = sealed.events().await.unwrap();
    assert_eq!(story(&events), ["MessageEvent", "ConversationErrorEvent"]);
    assert!(events.iter().any(
        |e| matches!(&e.body, Body::ConversationError(it) if it.detail.contains("secrets.json"))
    ));
}

#[tokio::test]
async fn keys_and_secrets_are_used_but_never_stored_in_the_clear_or_shown() {
    const SECRET: &str = "deploy-secret-5a17";
    let mut world = World::start().await;
    world.model.require_key(MODEL_KEY);
    let id = world
        .create(json!({"secrets": {"url": {"kind": "StaticSecret", "value": SECRET}}}))
        .await
        .id();
    world.restart().await;
    world.model.plan([shell("echo \"is $url\"; echo $url > seen"), Reply::text("Done.")]);
    world.product.client().conversation(id).ask("Go").await.unwrap();
    assert!(world.newest("tool").contains("is <secret-hidden>"));
    assert_eq!(std::fs::read_to_string(world.workspace().join("seen")).unwrap().trim(), SECRET);

    let mut everything =
        world.get(&format!("/api/conversations/{id}")).await.to_string() + &world.product.log();
    for file in std::fs::read_dir(world.product.home().join("state")).unwrap() {
        everything += &String::from_utf8_lossy(&std::fs::read(file.unwrap().path()).unwrap());
    }
    assert!(
        everything.contains("secret-hidden")
            && !everything.contains(SECRET)
            && !everything.contains(MODEL_KEY)
    );
}

#[tokio::test]
async fn the_key_is_needed_on_routes_and_sockets_and_other_pages_are_refused() {
    let world = World::start_with("[server]\nallow_origins = [\"http://localhost:3000\"]").await;
    let id = world.create(json!({})).await.id();
    let stranger = Client::new(world.product.url(), "wrong").unwrap();
    assert_eq!(stranger.conversation(id).info().await.unwrap_err().status(), Some(401));
    assert_eq!(stranger.changes(&FeedQuery::default()).await.unwrap_err().status(), Some(401));
    assert_eq!(stranger.request(Method::GET, "/health").send().await.unwrap().status(), 200);
    let refused = soon("a closed socket", stranger.conversation(id).watch(Resend::All)).await;
    assert_eq!(refused.err().unwrap().status(), Some(401));
    let unknown = world.product.client().conversation(Uuid::new_v4()).watch(Resend::All).await;
    assert_eq!(unknown.err().unwrap().status(), Some(404));

    let own = world.product.url();
    let rebound = own.replace("127.0.0.1", "rebound.example");
    for (origin, host, status) in [
        (own, own, 200),
        ("http://localhost:3000", own, 200),
        ("http://127.0.0.1:1", own, 403),
        (&rebound, &rebound, 403),
    ] {
        let request = world.product.client().request(Method::GET, "/api/conversations/count");
        let request =
            request.header("origin", origin).header("host", host.trim_start_matches("http://"));
        assert_eq!(request.send().await.unwrap().status(), status, "{origin}");
    }
}

#[tokio::test]
async fn bad_requests_name_the_field_and_unserved_operations_name_themselves() {
    let world = World::start().await;
    let blamed = async |more: Value| {
        let (status, body) =
            world.call(Method::POST, "/api/conversations", world.creation(more)).await;
        assert_eq!(status, 422, "{body}");
        assert!(!body.to_string().contains(MODEL_KEY), "{body}");
        body["detail"][0]["loc"].clone()
    };
    assert_eq!(
        blamed(json!({"agent": {"tools": [{"name": "laser"}]}})).await,
        json!(["body", "agent"])
    );
    assert_eq!(blamed(json!({"agent": {"llm": MODEL_KEY}})).await, json!(["body", "agent", "llm"]));
    assert_eq!(blamed(json!({"max_iterations": 0})).await, json!(["body", "max_iterations"]));
    assert_eq!(blamed(json!({"tags": {"Not Plain": "x"}})).await, json!(["body", "tags"]));
    let suffix = |chars| json!({"agent_launch_additions": {"system_message_suffix_append": "é".repeat(chars)}});
    assert_eq!(blamed(suffix(32_769)).await[2], "system_message_suffix_append");

    world.model.plan([Reply::text("Read.")]);
    let conversation = world.create(suffix(32_768)).await;
    conversation.ask("Hi").await.unwrap();
    assert!(world.model.requests()[0].system().ends_with(&"é".repeat(32_768)));

    let (status, body) = world
        .call(Method::POST, &format!("/api/conversations/{}/goal", conversation.id()), json!({}))
        .await;
    assert_eq!(
        (status, &body["detail"]),
        (501, &json!("POST /api/conversations/{conversation_id}/goal is not served by smolpaws."))
    );
    assert_eq!(world.call(Method::GET, "/api/nonsense", Value::Null).await.0, 404);
}

#[tokio::test]
async fn an_oversize_body_is_refused_before_it_is_sent() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let world = World::start().await;
    let mut stream =
        tokio::net::TcpStream::connect(world.product.url().trim_start_matches("http://"))
            .await
            .unwrap();
    let key = smolpaws_testkit::Product::KEY;
    let head = format!(
        "POST /api/conversations HTTP/1.1\r\nhost: x\r\nx-session-api-key: {key}\r\ncontent-length: 40000000\r\n\r\n"
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon("an answer", stream.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_message_is_not_taken_for_a_confirmation() {
    let world = World::start().await;
    let risky = |command: &str, risk: &str| {
        Reply::call("terminal", json!({"command": command, "security_risk": risk}))
    };
    world.model.plan([
        risky("touch mild", "LOW"),
        risky("touch grave", "HIGH"),
        Reply::text("Understood."),
    ]);
    let settings = json!({"confirmation_policy": {"kind": "ConfirmRisky"}, "security_analyzer": {"kind": "LLMSecurityAnalyzer"}});
    let conversation = world.create(settings).await;
    assert_eq!(conversation.ask("Go").await.unwrap(), None);
    assert_eq!(conversation.info().await.unwrap().execution_status, Status::WaitingForConfirmation);
    assert_eq!(conversation.ask("No, don't").await.unwrap().unwrap(), "Understood.");
    assert!(world.workspace().join("mild").exists() && !world.workspace().join("grave").exists());
}

#[tokio::test]
async fn navigating_and_forking_show_the_model_one_branch() {
    let mut world = World::start().await;
    world.model.answer_with(|request| Reply::text(request.texts("user").join("+")));
    let conversation = world.create(json!({})).await;
    conversation.ask("a").await.unwrap();
    let after_a = conversation.info().await.unwrap().leaf_event_id;
    assert_eq!(conversation.ask("b").await.unwrap().unwrap(), "a+b");
    let after_b = conversation.info().await.unwrap().leaf_event_id;
    conversation.post("/navigate", &json!({"event_id": after_a})).await.unwrap();

    world.restart().await;
    let client = world.product.client();
    let conversation = client.conversation(conversation.id());
    assert_eq!(conversation.ask("c").await.unwrap().unwrap(), "a+c");
    let fork = conversation.post("/fork", &json!({"from_event_id": after_b})).await.unwrap();
    let fork = client.conversation(fork["id"].as_str().unwrap().parse().unwrap());
    assert_eq!(fork.ask("d").await.unwrap().unwrap(), "a+b+d");
    assert_eq!(conversation.ask("e").await.unwrap().unwrap(), "a+c+e");
    assert_eq!(
        conversation.post("/navigate", &json!({"event_id": "none"})).await.unwrap_err().status(),
        Some(404)
    );

    let before = conversation.events().await.unwrap();
    let aside = conversation.post("/ask_agent", &json!({"question": "Which?"})).await.unwrap();
    assert_eq!(aside["response"], "Side answer");
    assert_eq!(story(&conversation.events().await.unwrap()), story(&before));
}

#[tokio::test]
async fn a_condensed_conversation_is_read_back_as_it_was_left() {
    let mut world = World::start().await;
    world.model.answer_with(|_| Reply::text("ok"));
    let condenser = json!({"kind": "LLMSummarizingCondenser", "max_size": 10, "keep_first": 2});
    let conversation = world.create(json!({"agent": {"condenser": condenser}})).await;
    for turn in 0..12 {
        conversation.ask(&format!("turn {turn}")).await.unwrap();
    }
    let before = world.model.requests().pop().unwrap().texts("user");
    assert!(
        before[0] == "turn 0" && before[1].contains("Side answer") && before.len() <= 6,
        "{before:?}"
    );

    world.restart().await;
    world.product.client().conversation(conversation.id()).ask("turn 12").await.unwrap();
    let after = world.model.requests().pop().unwrap().texts("user");
    assert_eq!(
        (&after[..2], &after[after.len() - 2..]),
        (&before[..2], &["turn 11".to_owned(), "turn 12".to_owned()][..])
    );
}

#[tokio::test]
async fn the_server_describes_itself() {
    let world = World::start().await;
    let info = world.get("/server_info").await;
    assert_eq!(info["version"], smolpaws_protocol::UPSTREAM_VERSION);
    assert_eq!(
        (&info["smolpaws_version"], &info["build_git_sha"]),
        (&json!(env!("CARGO_PKG_VERSION")), &json!(env!("SMOLPAWS_COMMIT")))
    );

    let openapi = world.get("/openapi.json").await;
    for path in [
        "/api/changes",
        "/api/settings",
        "/api/git/diff",
        "/api/conversations/{conversation_id}/git/diff",
    ] {
        assert!(openapi["paths"][path]["get"].is_object(), "{path}");
    }
    for reference in openapi.to_string().split("\"#/components/schemas/").skip(1) {
        let name = reference.split('"').next().unwrap();
        assert!(openapi["components"]["schemas"][name].is_object(), "{name} is not defined");
    }
}
