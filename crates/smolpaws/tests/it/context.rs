//! Context files, memory and the search of past conversations.

use serde_json::json;
use smolpaws_testkit::Reply;

use crate::world::{FRIEND, OWNER, World};

async fn chatty(context: serde_json::Value) -> World {
    let world = World::start().await;
    world.model.answer_with(|_| Reply::text("ok"));
    world.product.write("context.json", context.to_string());
    world
}

/// The system text that answers a message from `user`.
async fn system_for(world: &World, user: i64) -> String {
    assert_eq!(world.ask(user, "hi").await, "ok");
    world.system()
}

#[tokio::test]
async fn a_large_file_goes_in_whole_also_after_it_is_deleted_and_the_product_restarted() {
    let mut world = chatty(json!({"version": 1, "files": ["SOUL.md"]})).await;
    let soul: String = (0..6000).map(|line| format!("å-{line:07}\n")).collect();
    assert_eq!(soul.chars().count(), 60_000);
    world.product.write("SOUL.md", &soul);
    let first = system_for(&world, OWNER).await;
    assert!(
        first.split_once("<REPO_CONTEXT>").unwrap().1.contains(soul.trim())
            && !first.contains("capable cat")
    );

    std::fs::remove_file(world.product.home().join("SOUL.md")).unwrap();
    world.stop_and_start().await;
    assert_eq!(system_for(&world, OWNER).await, first);
    assert!(world.ask(OWNER, "/reload").await.contains("SOUL.md cannot be read"));
    assert_eq!(system_for(&world, OWNER).await, first);

    // A conversation that has no snapshot yet cannot start, and its chat learns no path.
    assert!(!world.ask(FRIEND, "hi").await.contains("SOUL"));
    world.product.logged("failed. AgentSetupError: The context file").await;
}

#[tokio::test]
async fn files_are_chosen_by_exact_scope_and_the_default_is_the_cat() {
    let mut world = chatty(json!({"version": 1, "scopes": {"telegram:main": ["a.md", "./a.md"], "terminal:main": ["b.md"]}})).await;
    world.product.write("a.md", "\u{feff}mains-notes\r\n");
    let (mains, friends) = (system_for(&world, OWNER).await, system_for(&world, FRIEND).await);
    assert!(
        mains.matches("mains-notes").count() == 1
            && !mains.contains('\u{feff}')
            && mains.contains("capable cat")
    );
    assert!(!friends.contains("mains-notes") && friends.contains("capable cat"));

    let elsewhere = world.product.folder("elsewhere").join("context.json");
    std::fs::write(&elsewhere, "\u{feff}{\"version\": 1,\r\n\"files\": []}\r\n").unwrap();
    world.product.set_var("SMOLPAWS_CONTEXT_CONFIG", elsewhere.to_str().unwrap());
    world.stop_and_start().await;
    world.ask(OWNER, "/reload").await;
    assert!(!system_for(&world, OWNER).await.contains("REPO_CONTEXT"));
}

#[tokio::test]
async fn reload_and_condensation_take_a_new_snapshot_and_a_corrupt_one_is_reported() {
    let mut world = chatty(json!({"version": 1, "files": ["notes.md"]})).await;
    let edit = |world: &World, words| world.product.write("notes.md", words);
    edit(&world, "version-one");
    system_for(&world, OWNER).await;
    edit(&world, "version-two");
    assert!(system_for(&world, OWNER).await.contains("version-one"));
    world.ask(OWNER, "/reload").await;
    edit(&world, "version-three");
    assert!(system_for(&world, OWNER).await.contains("version-two"));
    let (summary, hold) = Reply::text("Notes.").held();
    let summary = std::sync::Mutex::new(Some(summary));
    world.model.answer_side_with(move |_| summary.lock().unwrap().take().unwrap());
    assert!(world.ask(OWNER, "/condense").await.starts_with("Condensing."));
    hold.release();
    assert_eq!(world.next(OWNER).await, "Condensed.");
    assert!(system_for(&world, OWNER).await.contains("version-three"));

    world
        .while_down("UPDATE contexts SET snapshot = replace(snapshot, 'version', 'venison')")
        .await;
    assert!(world.ask(OWNER, "hi").await.contains("went wrong"));
    world.product.logged("snapshot is corrupt").await;
    world.ask(OWNER, "/reload").await;
    assert!(system_for(&world, OWNER).await.contains("version-three"));
}

#[tokio::test]
async fn a_fork_has_none_of_its_sources_private_files() {
    let world =
        chatty(json!({"version": 1, "files": [], "scopes": {"telegram:main": ["private.md"]}}))
            .await;
    world.product.write("private.md", "mains-diary");
    world.product.write("groups/main/MEMORY.md", "mains-memory");
    system_for(&world, OWNER).await;
    let (client, source) = (
        world.product.client(),
        world.get("/api/conversations/search").await["items"][0]["id"].clone(),
    );
    let fork = client
        .conversation(source.as_str().unwrap().parse().unwrap())
        .post("/fork", &json!({}))
        .await
        .unwrap();
    let fork = client.conversation(fork["id"].as_str().unwrap().parse().unwrap());
    world.model.plan([crate::world::shell("cat MEMORY.md ../../groups/main/MEMORY.md")]);
    fork.ask("What do you know?").await.unwrap();
    let everything =
        json!([world.model.requests().pop().unwrap().body, fork.events().await.unwrap()])
            .to_string();
    assert!(
        everything.contains("Permission denied") && !everything.contains("mains-"),
        "{everything}"
    );
}

#[tokio::test]
async fn each_scope_has_its_own_memory_and_a_link_in_its_place_leads_nowhere() {
    let world = chatty(json!({"version": 1, "scopes": {"telegram:main": [format!("groups/telegram-{FRIEND}/notes.md")]}})).await;
    let friends = world.product.folder(&format!("home/groups/telegram-{FRIEND}"));
    std::fs::write(friends.join("notes.md"), "honest").unwrap();
    assert!(system_for(&world, OWNER).await.contains("long-term memory"));
    world.product.write("groups/main/MEMORY.md", "likes-tuna");
    assert!(system_for(&world, OWNER).await.contains("likes-tuna"));
    assert!(!system_for(&world, FRIEND).await.contains("likes-tuna"));

    std::fs::remove_file(friends.join("notes.md")).unwrap();
    for name in ["MEMORY.md", "notes.md"] {
        std::os::unix::fs::symlink("../../secrets.json", friends.join(name)).unwrap();
    }
    assert!(world.ask(OWNER, "/reload").await.contains("stays as it was"));
    assert!(
        !(system_for(&world, FRIEND).await + &system_for(&world, OWNER).await)
            .contains("storage-key")
    );
}

#[tokio::test]
async fn history_is_searched_in_any_script_within_the_scope_and_beyond_the_conversation() {
    let world = chatty(json!({"version": 1})).await;
    let said = [
        "The vet's name is Müller.",
        "明日は東京の病院に行く",
        "Кошка любит рыбу",
        "서울에서 만나요",
        "แมวชอบปลา",
        "बिल्ली को मछली पसंद है",
        "two cats OR \"dogs\"",
    ];
    for words in said {
        world.ask(OWNER, words).await;
    }
    world.ask(FRIEND, "My vet is private.").await;
    world.ask(OWNER, "/new").await;
    let search = async |user, query: &str| {
        world.result_of(user, Reply::call("search_history", json!({"query": query}))).await
    };
    for (query, words) in ["VET muller", "東京", "КОШКА", "서울", "ปลา", "मछली", "cat OR \"dog*"]
        .into_iter()
        .zip(said)
    {
        let found = search(OWNER, query).await;
        assert!(
            found.contains(words) && found.lines().count() == 1 && !found.contains("<message"),
            "{query}: {found}"
        );
    }
    for (user, query) in [
        (OWNER, "private"),
        (FRIEND, "Müller"),
        (OWNER, "京東"),
        (OWNER, "\" * ("),
        (OWNER, "sender"),
    ] {
        assert!(search(user, query).await.starts_with("Nothing"), "{query}");
    }

    // The terminal is `main` too.
    world.model.plan([Reply::call("search_history", json!({"query": "Müller"}))]);
    world.product.run(&["-m", "Who is the vet?"]).await;
    assert!(world.newest("tool").contains("vet's name"));
}
