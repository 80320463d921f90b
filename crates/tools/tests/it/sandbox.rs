//! What only a local workspace promises.

use serde_json::json;

use super::desk::Desk;
use super::editor::fails;
use super::terminal::note;

#[tokio::test]
async fn the_editor_stays_in_the_sandbox() {
    let desk = Desk::new().await;
    desk.sh("ln -s ../secrets.json link").await;
    let through_proc = format!("/proc/self/root{}/secrets.json", desk.home.display());
    for name in ["../secrets.json", "link", &through_proc] {
        fails(&desk, "view", name, json!({}), "Ask the owner.").await;
        fails(&desk, "str_replace", name, json!({"old_str": "S"}), "Ask the owner.").await;
        fails(&desk, "create", name, json!({"file_text": ""}), "Ask the owner.").await;
    }
}

#[tokio::test]
async fn a_refusal_says_how_to_grant() {
    let desk = Desk::new().await;
    let observation = desk.run("cat ../secrets.json").await;
    assert!(!observation.text().contains("SECRET") && !observation.text().contains("Ask"));
    assert!(note(&observation, "suffix").ends_with("has no network. Ask the owner.]"));
}

#[tokio::test]
async fn a_search_does_not_start_behind_a_link() {
    let desk = Desk::new().await;
    desk.sh("ln -s .. up").await;
    for tool in ["grep", "glob"] {
        assert!(desk.call(tool, json!({"pattern": "S", "path": "up"})).await.is_error);
    }
}
