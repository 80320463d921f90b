//! Control from the chat.

use smolpaws_testkit::Reply;

use crate::world::{CLUB, FRIEND, OWNER, World};

#[tokio::test]
async fn commands_answer_during_a_run_without_a_model_call() {
    let world = World::start().await;
    let (slow, hold) = Reply::text("Finally.").held();
    world.model.plan([slow]);
    world.telegram.say(FRIEND, "work");
    hold.requested().await;
    let answers = [
        ("/help", "/status"),
        ("/STATUS", "Working."),
        ("/model", "scripted"),
        ("/usage", "This month"),
        ("/tasks", "no tasks"),
        ("/reload", "Reloaded"),
        ("/resend", "nothing to send"),
    ];
    for (command, words) in answers {
        let answer = world.ask(FRIEND, command).await;
        assert!(answer.contains(words), "{command}: {answer}");
    }
    hold.release();
    assert_eq!(
        (world.next(FRIEND).await, world.model.requests().len()),
        ("Finally.".to_owned(), 1)
    );

    world.model.plan([Reply::text("A path.")]);
    assert_eq!(world.ask(FRIEND, "/status of my parcel?").await, "A path.");
    assert!(!world.model.requests()[1].body.to_string().contains("/help"));
}

#[tokio::test]
async fn what_spends_or_permits_is_the_owners_and_a_chat_sees_only_its_own_usage() {
    let world = World::start().await;
    world.product.add_profile("big", &world.model).await;
    world.register_club("club", true);
    world.model.answer_with(|request| Reply::text(request.body["model"].as_str().unwrap()));
    let in_club = async |user, text| {
        world.telegram.say_in(CLUB, user, text);
        world.next(CLUB).await
    };
    for command in ["/model big", "/condense", "/approve abc123", "/deny abc123"] {
        assert_eq!(in_club(FRIEND, command).await, "Only my owner can do that.");
    }
    assert_eq!(in_club(FRIEND, "who?").await, "scripted");
    assert!(in_club(OWNER, "/model@paws_bot nonsense").await.contains("cannot be used"));
    in_club(OWNER, "/model@paws_bot big").await;
    assert_eq!(
        [in_club(FRIEND, "who?").await, world.ask(OWNER, "who?").await],
        ["big", "scripted"]
    );

    let (clubs, all) = (in_club(OWNER, "/usage").await, world.ask(OWNER, "/usage").await);
    assert!(clubs.contains("telegram:club: 2 calls") && !clubs.contains("main"), "{clubs}");
    assert!(
        all.contains("telegram:club: 2 calls") && all.contains("telegram:main: 1 call"),
        "{all}"
    );
}

#[tokio::test]
async fn new_keeps_its_place_lets_the_old_reply_out_first_and_acts_once() {
    let world = World::start().await;
    let (old, hold) = Reply::text("The old answer.").held();
    world.model.plan([old]);
    world
        .model
        .answer_with(|request| Reply::text(format!("{} in view", request.texts("user").len())));
    world.telegram.say(OWNER, "old question");
    hold.requested().await;
    let new = world.telegram.say(OWNER, "/new");
    world.telegram.say(OWNER, "new question");
    assert!(world.ask(OWNER, "/status").await.starts_with("Working."));
    hold.release();
    assert_eq!(world.next(OWNER).await, "The old answer.");
    assert!(world.next(OWNER).await.contains("new conversation"));
    assert_eq!(world.next(OWNER).await, "1 in view");
    world.telegram.redeliver(&new);
    assert_eq!(world.ask(OWNER, "more").await, "2 in view");
}

#[tokio::test]
async fn stop_overtakes_the_queue_and_what_it_overtook_is_kept_but_not_run() {
    let world = World::start().await;
    let (never, hold) = Reply::text("Never.").held();
    world.model.plan([never, Reply::text("Now.")]);
    world.telegram.say(OWNER, "endless work");
    hold.requested().await;
    world.telegram.say(OWNER, "/new");
    world.telegram.say(OWNER, "queued work");
    assert!(world.ask(OWNER, "/stop").await.starts_with("Stopped."));
    assert!(world.next(OWNER).await.contains("new conversation"));
    assert_eq!(world.ask(OWNER, "go").await, "Now.");
    let requests = world.model.requests();
    assert!(requests.len() == 2 && requests[1].texts("user")[0].contains("queued work"));
}
