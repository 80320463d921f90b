use serde_json::{Value, json};
use smolpaws_agent::Observation;

use super::desk::Desk;

async fn edit(desk: &Desk, command: &str, name: &str, mut arguments: Value) -> Observation {
    arguments["command"] = command.into();
    arguments["path"] = desk.path(name).into();
    let observation = desk.call("file_editor", arguments).await;
    assert_eq!(observation.fields["command"], command);
    observation
}

pub async fn fails(desk: &Desk, command: &str, name: &str, arguments: Value, reason: &str) {
    let observation = edit(desk, command, name, arguments).await;
    assert!(observation.is_error && observation.text().contains(reason), "{observation:?}");
}

#[tokio::test]
async fn creates_edits_views_and_undoes() {
    let desk = Desk::new().await;
    let created = edit(&desk, "create", "a/f", json!({"file_text": "one\ntwo"})).await;
    assert_eq!(created.fields["prev_exist"], false);
    let replaced =
        edit(&desk, "str_replace", "a/f", json!({"old_str": "two", "new_str": "é"})).await;
    let fields = json!({"command": "str_replace", "path": desk.path("a/f"), "prev_exist": true,
        "old_content": "one\ntwo", "new_content": "one\né"});
    assert_eq!(Value::Object(replaced.fields), fields);
    edit(&desk, "insert", "a/f", json!({"insert_line": 2, "new_str": "end"})).await;
    edit(&desk, "insert", "a/f", json!({"insert_line": 0, "new_str": "top\n"})).await;
    let viewed = edit(&desk, "view", "a/f", json!({"view_range": [3, -1]})).await;
    assert_eq!(viewed.text(), "     3\té\n     4\tend\n");
    assert!(edit(&desk, "view", "", json!({})).await.text().ends_with(":\na/\na/f\n"));
    for text in ["one\né\nend\n", "one\né", "one\ntwo"] {
        edit(&desk, "undo_edit", "a/f", json!({})).await;
        assert_eq!(desk.sh("cat a/f").await, text);
    }
    edit(&desk, "undo_edit", "a/f", json!({})).await;
    assert_eq!(desk.sh("ls -A a").await, "");
}

#[tokio::test]
async fn mistakes_are_explained_and_change_nothing() {
    let desk = Desk::new().await;
    desk.sh(r"printf 'aaa\nb\n' > f; printf 'a\xe9' > latin; printf 'a\0' > bin; mkfifo pipe")
        .await;
    desk.sh("head -c 11000000 /dev/zero > big").await;
    for (command, name, arguments, reason) in [
        ("create", "f", json!({"file_text": ""}), "exists already"),
        ("create", "g", json!({}), "needs `file_text`"),
        ("str_replace", "f", json!({"old_str": "aa"}), "more than once"),
        ("str_replace", "f", json!({"old_str": "c"}), "not in the file"),
        ("str_replace", "f", json!({"old_str": ""}), "must not be empty"),
        ("str_replace", "latin", json!({"old_str": "a"}), "not UTF-8"),
        ("insert", "f", json!({"insert_line": 3, "new_str": "x"}), "0 to 2"),
        ("view", "f", json!({"view_range": [0, 1]}), "1 to 2"),
        ("view", "none", json!({}), "No such file"),
        ("view", "bin", json!({}), "not text"),
        ("view", "pipe", json!({}), "not a regular file"),
        ("view", "big", json!({}), "larger than the limit"),
        ("undo_edit", "f", json!({}), "no recent edit"),
    ] {
        fails(&desk, command, name, arguments, reason).await;
    }
    let relative = desk.call("file_editor", json!({"command": "view", "path": "f"})).await;
    assert!(relative.is_error && relative.text().contains(&desk.path("f")));
    assert_eq!(desk.sh("cat f").await, "aaa\nb\n");
}

#[tokio::test]
async fn keeps_line_ends_and_later_changes() {
    let desk = Desk::new().await;
    desk.sh(r"printf 'a\r\nb\r\n' > f").await;
    let edited =
        edit(&desk, "str_replace", "f", json!({"old_str": "a\nb", "new_str": "c\nd"})).await;
    assert_eq!(edited.fields["new_content"], "c\r\nd\r\n");
    desk.sh("echo more >> f").await;
    fails(&desk, "undo_edit", "f", json!({}), "has changed").await;
}

#[tokio::test]
async fn a_large_file_gives_a_small_observation() {
    let desk = Desk::new().await;
    desk.sh("seq 200000 > f").await;
    let text = edit(&desk, "view", "f", json!({})).await.text();
    assert!(text.len() == 16_000 && text.contains("<response clipped>"));
    let edited = edit(&desk, "str_replace", "f", json!({"old_str": "200000"})).await;
    assert!(!edited.is_error && serde_json::to_string(&edited).unwrap().len() < 1000);
}

#[tokio::test]
async fn a_secret_of_several_lines_is_masked_and_moves_no_line() {
    let mut desk = Desk::new().await;
    desk.secrets = [("PEM".to_owned(), "k1\nk2\nk3".to_owned())].into_iter().collect();
    desk.sh(r#"printf '%s\na\nb\nc\nd\n' "$PEM" > f"#).await;
    let edited = edit(&desk, "str_replace", "f", json!({"old_str": "d", "new_str": "e"})).await;
    let end = "reads:\n     3\t<secret-hidden>\n     4\ta\n     5\tb\n     6\tc\n     7\te\n";
    assert!(edited.text().ends_with(end), "{edited:?}");
    let viewed = edit(&desk, "view", "f", json!({"view_range": [3, 4]})).await;
    assert_eq!(viewed.text(), "     3\t<secret-hidden>\n     4\ta\n");
}

#[tokio::test]
async fn an_edit_may_start_at_a_line_end() {
    let desk = Desk::new().await;
    desk.sh(r"printf 'a\r\nb\r\n' > f").await;
    for (old, new, content) in [("\nb", "\nc", "a\r\nc\r\n"), ("\nc", "", "a\r\n")] {
        let edited = edit(&desk, "str_replace", "f", json!({"old_str": old, "new_str": new})).await;
        assert_eq!(edited.fields["new_content"], content);
    }
}

#[tokio::test]
async fn changes_at_the_same_time_are_all_kept() {
    let desk = Desk::new().await;
    let create = || edit(&desk, "create", "f", json!({"file_text": ""}));
    let (first, second) = tokio::join!(create(), create());
    assert_ne!(first.is_error, second.is_error);
    desk.sh("ln -s . same").await;
    let insert = |name| edit(&desk, "insert", name, json!({"insert_line": 0, "new_str": "x"}));
    tokio::join!(insert("f"), insert("f"), insert(if desk.is_local() { "same/f" } else { "f" }));
    assert_eq!(desk.sh("cat f").await, "x\nx\nx\n");
}
