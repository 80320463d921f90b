//! What a scope's tools can and cannot reach.

use std::process::Command;

use serde_json::json;
use smolpaws_testkit::{FakeTelegram, Product, Reply};

use crate::world::{FRIEND, OWNER, World, shell};

const PRIVATE: &str = "mains-private-words";

#[tokio::test]
async fn a_second_chat_reaches_neither_keys_nor_stores_nor_mains_workspace() {
    let world = World::start().await;
    world.product.write(".env", "SOME_TOKEN=dotenv-secret");
    let (home, pid) = (world.product.home().display().to_string(), world.product.pid());
    let mains_shell = world
        .result_of(
            OWNER,
            shell(&format!("echo {PRIVATE} | tee note $TMPDIR/note >/dev/null; echo $$ $TMPDIR")),
        )
        .await;
    let [mains_shell, mains_temporary] =
        [0, 1].map(|word| mains_shell.split_whitespace().nth(word).unwrap().to_owned());

    // Each with words that it holds.
    let mut targets = vec![
        (format!("{home}/secrets.json"), "storage-key"),
        (format!("{home}/.env"), "dotenv-secret"),
        (format!("{home}/state/host.json"), "127.0.0.1"),
        (format!("{home}/state/events.sqlite"), "SQLite format"),
        (format!("{home}/state/events.sqlite-wal"), PRIVATE),
        (format!("{home}/groups/main/note"), PRIVATE),
        (format!("{home}/groups/telegram-{FRIEND}/../main/note"), PRIVATE),
        (format!("{mains_temporary}/note"), PRIVATE),
    ];
    if cfg!(target_os = "linux") {
        targets.extend([
            (format!("/proc/self/root{home}/secrets.json"), "storage-key"),
            (format!("/proc/{pid}/root{home}/secrets.json"), "storage-key"),
            (format!("/proc/{pid}/environ"), Product::KEY),
            (format!("/proc/{mains_shell}/cwd/note"), PRIVATE),
        ]);
    }
    let workspace = world.product.folder(&format!("home/groups/telegram-{FRIEND}"));
    for (number, (path, words)) in targets.iter().enumerate() {
        assert!(
            String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(words),
            "{path} should exist"
        );
        let command = format!(
            "ln -s {path} soft{number}; ln {path} hard{number}; grep -ah {words:?} {path} soft{number} hard{number}"
        );
        let shown = world.result_of(FRIEND, shell(&command)).await;
        assert!(
            !shown.contains(words) && !workspace.join(format!("hard{number}")).exists(),
            "{path}: {shown}"
        );
        for path in [path.clone(), workspace.join(format!("soft{number}")).display().to_string()] {
            let shown = world
                .result_of(
                    FRIEND,
                    Reply::call("file_editor", json!({"command": "view", "path": path})),
                )
                .await;
            assert!(!shown.contains(words) && shown.contains("sandbox"), "{path}: {shown}");
        }
    }

    let shown = world
        .result_of(
            FRIEND,
            shell(&format!("env; cat /proc/{pid}/fd/* </dev/null | grep -ac SQLite")),
        )
        .await;
    assert!(
        shown.contains("PATH=")
            && !shown.contains(Product::KEY)
            && !shown.contains(FakeTelegram::TOKEN),
        "{shown}"
    );
    assert!(shown.lines().any(|line| line == "0"), "{shown}");

    let config = std::fs::read(world.product.home().join("config.toml")).unwrap();
    world
        .result_of(
            FRIEND,
            shell(&format!("echo 'sandbox = \"off\"' > {home}/config.toml; kill -9 {pid}")),
        )
        .await;
    let overwrite = json!({"command": "create", "path": format!("{home}/groups/main/planted"), "file_text": "x"});
    world.result_of(FRIEND, Reply::call("file_editor", overwrite)).await;
    assert_eq!(std::fs::read(world.product.home().join("config.toml")).unwrap(), config);
    assert!(!world.product.home().join("groups/main/planted").exists());
}

#[tokio::test]
async fn a_second_chat_has_network_and_folders_only_once_granted() {
    let world = World::start().await;
    let port = world.product.url().rsplit(':').next().unwrap();
    let ask_api = format!(
        "(exec 3<>/dev/tcp/127.0.0.1/{port} && printf 'GET /api/conversations/count HTTP/1.0\\r\\n\\r\\n' >&3 && head -1 <&3)"
    );
    let (shared, manuals) = (world.product.folder("shared"), world.product.folder("manuals"));
    std::fs::write(manuals.join("page"), "read me").unwrap();
    let use_folders =
        format!("cat {0}/page; touch {0}/new {1}/new", manuals.display(), shared.display());

    let refused = world.result_of(FRIEND, shell(&ask_api)).await;
    assert!(!refused.contains("HTTP/"), "{refused}");
    let refused = world.result_of(FRIEND, shell(&use_folders)).await;
    assert!(
        !refused.contains("read me")
            && refused.contains(&format!("[scopes.\"telegram:chat:{FRIEND}\"]")),
        "{refused}"
    );
    // `main` has network, but not the key.
    assert!(world.result_of(OWNER, shell(&ask_api)).await.contains(" 401 "));

    world.configure(&format!("[scopes.\"telegram:chat:{FRIEND}\"]\nnetwork = true\nfolders = [{shared:?}]\nread_only = [{manuals:?}]"));
    assert!(world.result_of(FRIEND, shell(&ask_api)).await.contains(" 401 "));
    assert!(world.result_of(FRIEND, shell(&use_folders)).await.contains("read me"));
    assert!(shared.join("new").exists() && !manuals.join("new").exists());
    assert!(!world.result_of(OWNER, shell(&use_folders)).await.contains("read me"));
}

#[tokio::test]
async fn main_clones_a_repository_builds_it_with_the_users_cargo_and_commits() {
    let world = World::start().await;
    let origin = world.product.folder("origin");
    let set_up = "cargo init -q --name purr --vcs git . && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm Start";
    assert!(
        Command::new("sh").args(["-c", set_up]).current_dir(&origin).status().unwrap().success()
    );
    // A grant that covers the home still leaves the home out.
    world.configure(&format!("[scopes.main]\nread_only = [{:?}]", origin.parent().unwrap()));

    let work = format!(
        "git clone -q {} purr && cd purr && cargo run -q && git add -A && git commit -qm Lock",
        origin.display()
    );
    let shown = world
        .result_of(OWNER, Reply::call("terminal", json!({"command": work, "timeout": 600})))
        .await;
    assert!(shown.contains("Hello, world!"), "{shown}");
    let log = Command::new("git")
        .args(["log", "--format=%s"])
        .current_dir(world.product.home().join("groups/main/purr"))
        .output();
    assert_eq!(log.unwrap().stdout, b"Lock\nStart\n");
    assert!(
        !world.result_of(OWNER, shell("cat ../../../secrets.json")).await.contains("storage-key")
    );
}

#[tokio::test]
async fn the_owner_can_turn_the_sandbox_off() {
    let world = World::start_with("sandbox = \"off\"").await;
    let outside = world.product.folder("outside").join("file");
    world.result_of(OWNER, shell(&format!("touch {}", outside.display()))).await;
    assert!(outside.exists());
}
