use serde_json::{Value, json};

use super::desk::Desk;

async fn names(desk: &Desk, tool: &str, arguments: Value) -> String {
    let observation = desk.call(tool, arguments).await;
    assert!(!observation.is_error, "{observation:?}");
    observation.text().replace(&desk.path(""), "").replace('\n', " ")
}

#[tokio::test]
async fn finds_the_newest_first_and_skips_what_git_ignores() {
    let desk = Desk::new().await;
    let files = "mkdir -p src/deep out .git; echo Cat | tee a.rs src/b.rs src/deep/c.ts out/d.rs .git/e.rs
        printf 'out/\\n*.log' > .gitignore; echo cat > src/f.log; printf '\\0cat' > g.bin; mkfifo h.rs
        touch -t 202001010000 a.rs; touch -t 202101010000 src/b.rs";
    desk.sh(files).await;
    for (tool, arguments, expected) in [
        ("glob", json!({"pattern": "*.rs"}), "src/b.rs a.rs"),
        ("glob", json!({"pattern": "src/*.{rs,ts}"}), "src/b.rs"),
        ("glob", json!({"pattern": desk.path("*.rs")}), "a.rs"),
        ("glob", json!({"pattern": "**/*", "path": "src"}), "src/deep/c.ts src/b.rs"),
        ("glob", json!({"pattern": "*", "path": "out"}), "out/d.rs"),
        ("grep", json!({"pattern": "^c.t$"}), "src/deep/c.ts src/b.rs a.rs"),
        ("grep", json!({"pattern": "cat", "include": "*.ts"}), "src/deep/c.ts"),
        ("grep", json!({"pattern": "cat", "path": "a.rs"}), "a.rs"),
        ("grep", json!({"pattern": "dog"}), "No files match."),
    ] {
        assert_eq!(names(&desk, tool, arguments.clone()).await, expected, "{arguments}");
    }
}

#[tokio::test]
async fn stops_at_a_hundred_files() {
    let desk = Desk::new().await;
    desk.sh("touch {1..150}.txt").await;
    let fields = desk.call("glob", json!({"pattern": "*.txt"})).await.fields;
    assert_eq!(
        (fields["files"].as_array().unwrap().len(), &fields["truncated"]),
        (100, &json!(true))
    );
}

#[tokio::test]
async fn follows_no_link_and_errors_keep_the_required_fields() {
    let desk = Desk::new().await;
    desk.sh("ln -s .. up; ln -s ../secrets.json link").await;
    assert_eq!(names(&desk, "grep", json!({"pattern": "SECRET"})).await, "No files match.");
    for (tool, list) in [("grep", "matches"), ("glob", "files")] {
        for (pattern, path) in [("S", "none"), ("[", "src")] {
            let observation = desk.call(tool, json!({"pattern": pattern, "path": path})).await;
            let fields = json!({list: [], "pattern": pattern, "search_path": desk.path(path)});
            assert_eq!((observation.is_error, Value::Object(observation.fields)), (true, fields));
        }
    }
}
