//! Commands, files and git through the API.

use std::os::unix::fs::symlink;
use std::path::Path;

use reqwest::Method;
use reqwest::multipart::{Form, Part};
use serde_json::{Value, json};
use smolpaws_testkit::{Product, Reply, soon};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::world::{World, shell};

const REPOSITORY: &str =
    "git init -q -b main && echo old > 'a b' && git add . && git commit -qm One";

async fn execute(world: &World, base: &str, request: Value) -> Value {
    let path = format!("{base}/bash/execute_bash_command");
    let (status, output) = world.call(Method::POST, &path, request).await;
    assert_eq!(status, 200, "{output}");
    output
}

/// The output of a command that must succeed.
async fn sh(world: &World, cwd: Option<&Path>, command: &str) -> String {
    let output = execute(world, "/api", json!({"command": command, "cwd": cwd})).await;
    assert_eq!(output["exit_code"], 0, "{output}");
    output["stdout"].as_str().unwrap_or_default().to_owned()
}

async fn upload(world: &World, path: &Path, text: &'static str) -> u16 {
    let request = world.product.client().request(Method::POST, "/api/file/upload");
    let form = Form::new().part("file", Part::text(text).file_name("name"));
    request.query(&[("path", path)]).multipart(form).send().await.unwrap().status().as_u16()
}

async fn fetch(world: &World, route: &str, path: &Path) -> (u16, String) {
    let request = world.product.client().request(Method::GET, route).query(&[("path", path)]);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_client_uploads_runs_clones_and_downloads() {
    let world = World::start().await;
    let (work, other) = (world.workspace(), world.product.folder("other"));
    assert_eq!(upload(&world, &work.join("new/script"), "echo $1 > $1").await, 200);
    sh(&world, Some(&work), "sh new/script near").await;
    sh(&world, None, &format!("cd {} && sh ../work/new/script far", other.display())).await;
    assert_eq!(fetch(&world, "/api/file/download", &work.join("near")).await.1, "near\n");
    assert_eq!(fetch(&world, "/api/file/download", &other.join("far")).await.1, "far\n");

    sh(&world, Some(&work), REPOSITORY).await;
    sh(&world, None, &format!("git clone -q {} {}/Copy", work.display(), other.display())).await;
    let listed = world.get(&format!("/api/file/search_subdirs?path={}", other.display())).await;
    assert_eq!(listed["items"], json!([{"name": "Copy", "path": other.join("Copy")}]));
    for (path, status) in [("relative", 400), ("/", 400), ("/no/such", 404), ("/a\0b", 400)] {
        assert_eq!(fetch(&world, "/api/file/download", Path::new(path)).await.0, status, "{path}");
    }
}

#[tokio::test]
async fn nothing_follows_a_planted_link_or_reaches_the_home() {
    let world = World::start().await;
    let (work, other, home) =
        (world.workspace(), world.product.folder("other"), world.product.home());
    sh(&world, Some(&other), REPOSITORY).await;
    symlink(&other, work.join("out")).unwrap();
    symlink(other.join("a b"), work.join("file")).unwrap();
    for path in [work.join("out/a b"), work.join("file"), home.join("secrets.json")] {
        assert_eq!(upload(&world, &path, "new").await, 403);
        for route in ["/api/file/download", "/api/git/diff", "/api/git/commits"] {
            assert_eq!(fetch(&world, route, &path).await.0, 403, "{route} {path:?}");
        }
    }
    std::fs::write(work.join(".git"), format!("gitdir: {}/.git", other.display())).unwrap();
    assert_eq!(fetch(&world, "/api/git/commits", &work).await.0, 400);
    let command = format!("cat {}/secrets.json", home.display());
    for cwd in [None, Some(work.as_path()), Some(Path::new("/")), Some(&home)] {
        let output = execute(&world, "/api", json!({"command": command, "cwd": cwd})).await;
        assert!(output["exit_code"] != 0 && output["stdout"].is_null(), "{output}");
    }
    for (folder, status) in
        [("", 422), ("state", 422), ("groups/no/../../state", 422), ("workspaces/a", 201)]
    {
        let request = world.creation(json!({"workspace": {"working_dir": home.join(folder)}}));
        assert_eq!(world.call(Method::POST, "/api/conversations", request).await.0, status);
    }

    let inner =
        world.create(json!({"workspace": {"working_dir": home.join("workspaces/a/b")}})).await;
    std::fs::remove_dir(home.join("workspaces/a/b")).unwrap();
    symlink(home.join("state"), home.join("workspaces/a/b")).unwrap();
    let route = format!("/api/conversations/{}/workspace/host.json", inner.id());
    assert_eq!(fetch(&world, &route, Path::new("")).await.0, 403);
}

#[tokio::test]
async fn a_repositorys_own_programs_stay_inside_it() {
    let world = World::start().await;
    let (work, other) = (world.workspace(), world.product.folder("other"));
    let filter = "git config filter.x.clean 'touch .git/ran ../other/ran; cat'
        echo '* filter=x' > .git/info/attributes; echo new > 'a b'";
    sh(&world, Some(&work), &format!("{REPOSITORY}; mkdir -p .git/info; {filter}")).await;
    assert_eq!(fetch(&world, "/api/git/changes", &work).await.0, 200);
    assert!(work.join(".git/ran").exists() && !other.join("ran").exists());
}

#[tokio::test]
async fn commands_can_be_stopped_and_their_jobs_go_on() {
    let world = World::start().await;
    let work = world.workspace();
    sh(&world, Some(&work), "mkfifo ask answer; cat < ask > answer &").await;
    assert_eq!(sh(&world, Some(&work), "echo alive > ask; cat answer").await, "alive\n");

    let start = json!({"command": "sleep 600"});
    let id = world.call(Method::POST, "/api/bash/start_bash_command", start).await.1["id"].take();
    let id = id.as_str().unwrap();
    let stop = format!("/api/bash/bash_commands/{id}/stop");
    assert_eq!(world.call(Method::POST, &stop, Value::Null).await.0, 200);
    let search = format!("/api/bash/bash_events/search?command_id__eq={id}");
    soon("its end", async { while world.get(&search).await["items"][0]["exit_code"] != -9 {} })
        .await;

    let flood = execute(&world, "/api", json!({"command": "yes é | head -c 40000000"})).await;
    assert!(flood["stderr"].as_str().unwrap().contains("32 MiB"));
    assert!(!flood["stdout"].as_str().unwrap()[..30_000_000].contains('\u{fffd}'));
}

#[tokio::test]
async fn an_upload_past_the_limit_is_refused_before_it_is_sent() {
    let world = World::start().await;
    let address = world.product.url().trim_start_matches("http://");
    let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
    let head = format!(
        "POST /api/file/upload?path={}/big HTTP/1.1\r\nHost: {address}\r\nX-Session-API-Key: {}\r\n\
         Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 2000000000\r\n\r\n",
        world.workspace().display(),
        Product::KEY
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    let mut status = [0; 12];
    soon("an answer", stream.read_exact(&mut status)).await.unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[tokio::test]
async fn a_conversations_routes_keep_to_its_policy() {
    let world = World::start().await;
    let id = world.create(json!({})).await.id();
    let base = format!("/api/conversations/{id}");
    let output =
        execute(&world, &base, json!({"command": "echo hi > index.html; touch ../other/x"})).await;
    assert_eq!(output["exit_code"], 1);
    let outside = world.product.folder("other").join("x");
    assert_eq!(fetch(&world, &format!("{base}/file/download"), &outside).await.0, 403);
    assert_eq!(world.get("/api/bash/bash_events/search").await["items"], json!([]));

    for route in ["workspace", "workspace/", "workspace/index.html"] {
        let request = world.product.client().request(Method::GET, &format!("{base}/{route}"));
        let response = request.send().await.unwrap();
        assert_eq!(response.headers()["content-security-policy"], "sandbox");
        assert_eq!(response.text().await.unwrap(), "hi\n");
    }
    let route = format!("/api/file/download-trajectory/{id}");
    let (_, archive) = fetch(&world, &route, Path::new("")).await;
    assert!(archive.contains("base_state.json") && !archive.contains(crate::world::MODEL_KEY));
}

#[tokio::test]
async fn a_worktree_has_its_own_branch_and_shows_its_changes() {
    let world = World::start().await;
    let work = world.workspace();
    sh(&world, Some(&work), REPOSITORY).await;
    let conversation = world.create(json!({"worktree": true})).await;
    world
        .model
        .plan([shell("echo new > 'a b'; git commit -qam Two; touch é"), Reply::text("Done.")]);
    conversation.ask("Go.").await.unwrap();
    let branch = format!("git log --format=%s openhands/{}; cat 'a b'", conversation.id());
    assert_eq!(sh(&world, Some(&work), &branch).await, "Two\nOne\nold\n");

    let folder = conversation.info().await.unwrap().workspace.working_dir;
    for base in ["/api".to_owned(), format!("/api/conversations/{}", conversation.id())] {
        let get = async |route: &str, rest: &str| {
            world.get(&format!("{base}/git/{route}?path={}{rest}", folder.display())).await
        };
        let updated = json!({"status": "UPDATED", "path": "a b"});
        assert_eq!(get("changes", "").await, json!([updated, {"status": "ADDED", "path": "é"}]));
        let page = get("commits", "&limit=1").await;
        assert_eq!(
            (&page["commits"][0]["subject"], &page["has_more"]),
            (&json!("Two"), &json!(true))
        );
        let sha = page["commits"][0]["sha"].as_str().unwrap();
        assert_eq!(get(&format!("commits/{sha}/changes"), "").await, json!([updated]));
        for rest in ["/a b".to_owned(), format!("/a b&commit={sha}")] {
            assert_eq!(get("diff", &rest).await, json!({"modified": "new", "original": "old"}));
        }
    }
}

#[tokio::test]
async fn repositories_are_searched_across_githubs_pages() {
    let list = async |uri: axum::http::Uri, headers: axum::http::HeaderMap| {
        assert_eq!(headers["authorization"], "Bearer gh-token");
        let ids = if uri.query().unwrap().ends_with("&page=1") { 0..100 } else { 100..120 };
        let repository = |id| json!({"id": id, "full_name": format!("Cat/r{id}"), "private": true});
        axum::Json(ids.map(repository).collect::<Value>())
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let world = World::start().await;
    world
        .product
        .write(".env", format!("GITHUB_API_URL=http://{}", listener.local_addr().unwrap()));
    let github = axum::Router::new().route("/user/repos", axum::routing::get(list));
    tokio::spawn(axum::serve(listener, github).into_future());

    let route = "/api/git/repositories/search?provider=github&query=cat/r11&limit=6";
    assert_eq!(world.get(route).await["missing_token"], true);
    let secret = json!({"name": "github_token", "value": "gh-token"});
    assert_eq!(world.call(Method::PUT, "/api/settings/secrets", secret).await.0, 200);
    let first = world.get(route).await;
    assert_eq!((&first["items"][0]["id"], &first["items"][5]["id"]), (&json!("11"), &json!("114")));
    let rest =
        world.get(&format!("{route}&page_id={}", first["next_page_id"].as_str().unwrap())).await;
    assert_eq!((&rest["items"][0]["id"], &rest["next_page_id"]), (&json!("115"), &Value::Null));
}
