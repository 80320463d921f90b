//! Skills and the memory index, from the home and from workspaces.

use std::os::unix::fs::symlink;

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_testkit::Reply;

use crate::world::{FRIEND, OWNER, World, shell};

const BREW: &str = "---\nname: brew\ndescription: Makes tea.\n---\nRun steep.sh.";

fn system(world: &World) -> String {
    world.model.requests().last().unwrap().system()
}

/// The system text of a new API conversation with this `agent_context`.
async fn system_with(world: &World, context: Value) -> String {
    world.model.plan([Reply::text("Done.")]);
    world.create(json!({"agent": {"agent_context": context}})).await.ask("Go.").await.unwrap();
    system(world)
}

#[tokio::test]
async fn the_homes_skills_reach_main_alone_and_a_broken_one_is_named_once() {
    let world = World::start().await;
    world.model.answer_with(|_| Reply::text("Done."));
    world.product.write("skills/manners.md", "\u{feff}---\r\nname: polite\r\n---\r\nBow.\r\nPurr.");
    world.product.write("skills/ops/ship.md", "---\ntriggers: [deploy]\n---\nTag it first.");
    world.product.write("skills/broken.md", "---\ntriggers: [oops\n---\nNever shown.");
    world.product.write("skills/README.md", "Never shown.");

    world.ask(OWNER, "Hello").await;
    let first = system(&world);
    assert!(first.contains("[polite]\nBow.\nPurr."), "{first}");
    assert!(!first.contains("Never shown") && !first.contains("Tag it"));
    world.ask(OWNER, "Deploy now").await;
    assert!(world.newest("user").contains("Tag it first."));
    assert_eq!(system(&world), first);

    world.ask(FRIEND, "Deploy now").await;
    assert!(!system(&world).contains("Bow.") && !world.newest("user").contains("Tag it"));
    world.product.write("skills/later.md", "---\nno end");
    world.ask(OWNER, "Again").await;
    world.product.logged("later.md").await;
    assert_eq!(world.product.log().matches("broken.md").count(), 1);
}

#[tokio::test]
async fn a_skills_folder_is_loaded_on_demand_and_can_be_read_but_not_changed() {
    let world = World::start().await;
    let skills = world.product.home().join("skills");
    world.product.write("skills/brew/SKILL.md", BREW);
    world.product.write("skills/brew/steep.sh", "echo steeped");
    world.product.write("../dotfiles/nap/SKILL.md", "Sleep.");
    symlink(world.product.folder("dotfiles/nap"), skills.join("nap")).unwrap();

    let loaded = world.result_of(OWNER, Reply::call("invoke_skill", json!({"name": "brew"}))).await;
    assert!(loaded.starts_with("Run steep.sh.") && loaded.contains("skills/brew"), "{loaded}");
    assert!(system(&world).contains("- brew: Makes tea.") && !system(&world).contains("steep.sh"));
    let command = format!(
        "cd {}; sh brew/steep.sh; cat nap/SKILL.md ../secrets.json; touch brew/new",
        skills.display()
    );
    let output = world.result_of(OWNER, shell(&command)).await;
    assert!(output.contains("steeped") && output.contains("Sleep."), "{output}");
    assert!(!output.contains("storage-key") && !skills.join("brew/new").exists());
    assert!(!world.result_of(FRIEND, shell(&command)).await.contains("steeped"));
}

#[tokio::test]
async fn a_chats_workspace_gives_skills_but_cannot_lend_it_other_files() {
    let world = World::start().await;
    world.product.write("private.md", "Never shown.");
    let command = format!(
        "echo Use tabs. >AGENTS.md; ln -s AGENTS.md GEMINI.md; ln -s {}/private.md CLAUDE.md; \
         mkdir -p .agents/skills; cd .agents/skills; mkfifo pipe.md; ln -s . loop; \
         yes Never shown. | head -n 20000 >huge.md; \
         for n in 1 2; do yes Filler $n. | head -n 9000 >fill-$n.md; done",
        world.product.home().display()
    );
    world.result_of(FRIEND, shell(&command)).await;
    world.model.plan([Reply::text("Done.")]);
    world.ask(FRIEND, "Hello").await;
    let system = system(&world);
    assert_eq!(system.matches("Use tabs.").count(), 1, "{system}");
    assert!(!system.contains("Never shown"));
    assert!(system.contains("Filler 1.") && !system.contains("Filler 2."));
    for skipped in ["fill-2.md", "CLAUDE.md", "pipe.md", "huge.md"] {
        world.product.logged(skipped).await;
    }
}

#[tokio::test]
async fn an_api_agent_gets_from_disk_only_what_it_asks_for() {
    let world = World::start().await;
    world.product.write("skills/style.md", "Home style.");
    world.product.write("skills/brew/SKILL.md", BREW);
    world.product.write("memory/MEMORY.md", "Likes tea.");
    world.product.write("../work/.openhands/skills/style.md", "Project style.");
    world.product.write("../work/.agents/skills/sql.md", "---\npaths: ['*.sql']\n---\nShout.");
    world.product.write("../work/.openhands/memory/MEMORY.md", "Tests are slow.");
    let shown = async |context| {
        let system = system_with(&world, context).await;
        let all = ["Home style", "Makes tea", "Project style", "*.sql", "Likes tea", "are slow"];
        all.into_iter().filter(|words| system.contains(words)).collect::<Vec<_>>()
    };
    assert_eq!(shown(json!({})).await, [""; 0]);
    assert_eq!(shown(json!({"load_user_skills": true})).await, ["Home style", "Makes tea"]);
    let both =
        json!({"load_user_skills": true, "load_project_skills": true, "disabled_skills": ["brew"]});
    assert_eq!(shown(both).await, ["Project style", "*.sql"]);
    assert_eq!(shown(json!({"load_memory": true})).await, ["Likes tea", "are slow"]);

    let request = json!({"project_dir": world.workspace()});
    let (_, listed) = world.call(Method::POST, "/api/skills", request).await;
    let skills = listed["skills"].as_array().unwrap().iter();
    let listed: Value = skills.map(|it| json!([it["name"], it["type"], it["origin"]])).collect();
    let expected = [
        ["sql", "knowledge", "project"],
        ["style", "repo", "project"],
        ["brew", "agentskills", "user"],
    ];
    assert_eq!(listed, json!(expected));
}
