use std::io::{self, Write};

use axum::Router;
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect};
use axum::routing::get;
use flate2::write::GzEncoder;
use futures_util::stream;
use serde_json::json;
use smolpaws_browse::WebFetch;
use tokio::sync::mpsc;

use crate::{call, serve};

fn listing(host: &str) -> WebFetch {
    WebFetch(serde_json::from_value(json!({"private_hosts": [host]})).unwrap())
}

/// A tool that may reach `site`, and the address of its front page.
async fn listed(site: Router) -> (WebFetch, String) {
    let host = format!("127.0.0.1:{}", serve(site).await);
    (listing(&host), format!("http://{host}/"))
}

async fn always(answer: impl IntoResponse + Clone + Send + Sync + 'static) -> (WebFetch, String) {
    listed(Router::new().fallback(async move || answer)).await
}

/// What is read from a site that gives `answer`, without the line that names the address.
async fn read(answer: impl IntoResponse + Clone + Send + Sync + 'static) -> Result<String, String> {
    let (tool, url) = always(answer).await;
    Ok(call(&tool, json!({"url": url})).await?.split_once('\n').unwrap().1.to_owned())
}

fn gzip(bytes: &[u8]) -> impl IntoResponse + Clone + use<> {
    let mut packer = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(bytes).unwrap();
    ([("content-encoding", "gzip")], packer.finish().unwrap())
}

#[tokio::test]
async fn gives_the_article_as_markdown_and_the_rest_on_request() {
    let sentence = "Cats purr when they rest, when they greet, and when they heal. ";
    let prose = format!("<p>{}</p>", sentence.repeat(6)).repeat(4);
    let page = format!(
        "<title>On cats</title><script>track()</script><nav><a href=/shop>Shop</a></nav>\
        <article><h2>Why</h2>{prose}<p>See <a href='../more'>more</a>.</p></article>"
    );
    let (tool, url) = always(Html(page)).await;
    let article = call(&tool, json!({"url": format!("{url}a/b")})).await.unwrap();
    assert!(article.starts_with(&format!("{url}a/b\nOn cats\n\n## Why\n\nCats purr")), "{article}");
    assert!(article.ends_with(&format!("See [more]({url}more).")), "{article}");
    assert!(!article.contains("Shop"), "{article}");
    let full = call(&tool, json!({"url": url, "full": true})).await.unwrap();
    assert!(full.contains(&format!("[Shop]({url}shop)")) && !full.contains("track"), "{full}");
}

#[tokio::test]
async fn reads_text_in_any_encoding_and_names_what_it_cannot() {
    let typed =
        |media: &'static str, bytes: &'static [u8]| read(([("content-type", media)], bytes));
    assert_eq!(typed("application/json", br#"{"a": "<b>"}"#).await.unwrap(), r#"{"a": "<b>"}"#);
    assert_eq!(typed("text/plain; charset=KOI8-R", b"\xcb\xcf\xd4").await.unwrap(), "кот");
    assert_eq!(typed("text/html", b"<meta charset='shift_jis'>\x94\x4c").await.unwrap(), "猫");
    assert_eq!(typed("text/plain", b"caf\xe9").await.unwrap(), "café");
    assert_eq!(typed("text/plain", b"\xff\xfeh\0i\0").await.unwrap(), "hi");
    assert_eq!(read(gzip(b"packed")).await.unwrap(), "packed");
    assert!(typed("application/pdf", b"%PDF").await.unwrap_err().contains("application/pdf"));
    assert!(typed("application/zip", b"PK\0\0").await.unwrap_err().contains("binary data"));
    assert!(typed("text/html", b"<script>go()</script>").await.unwrap().contains("need a browser"));
    let missing = read((StatusCode::NOT_FOUND, "No cat.")).await.unwrap_err();
    assert_eq!(missing, "The site answered 404 Not Found.\n\nNo cat.");
}

#[tokio::test]
async fn survives_any_nesting() {
    for (tags, times) in [("<blockquote>", 95), ("<ul><li>", 47), ("<table><td>", 3000)] {
        let text = read(Html(format!("{}deep", tags.repeat(times)))).await.unwrap();
        assert!(text.ends_with("deep"), "{text}");
    }
}

#[tokio::test]
async fn the_parts_of_a_long_page_add_up_to_it() {
    let text: String = (0..5000).map(|line| format!("猫 {line:07}\n")).collect();
    let (tool, url) = always(text.clone()).await;
    let mut joined = String::new();
    for part in 1..=3 {
        let shown = call(&tool, json!({"url": url, "part": part})).await.unwrap();
        let shown = shown.strip_suffix(&format!("\n[Part {part} of 3]")).unwrap();
        joined += shown.split_once('\n').unwrap().1;
    }
    assert_eq!(joined, text);
    assert!(call(&tool, json!({"url": url, "part": 4})).await.unwrap_err().contains("last is 3"));
}

#[tokio::test]
async fn refuses_what_is_too_large() {
    let endless = || Body::from_stream(stream::repeat_with(|| io::Result::Ok(vec![b'a'; 65536])));
    let (tool, url) = listed(Router::new().fallback(async move || endless())).await;
    for refusal in [call(&tool, json!({"url": url})).await, read(gzip(&vec![0; 5_000_001])).await] {
        assert_eq!(refusal.unwrap_err(), "It is larger than the limit of 5 MB.");
    }
}

#[tokio::test]
async fn gives_up_on_a_site_that_never_finishes() {
    let stalled = || Body::from_stream(stream::pending::<io::Result<Vec<u8>>>());
    let (tool, url) = listed(Router::new().fallback(async move || stalled())).await;
    assert_eq!(
        call(&tool, json!({"url": url})).await.unwrap_err(),
        "It took more than 30 seconds."
    );
}

#[tokio::test]
async fn reaches_a_private_address_only_as_listed() {
    let (visit, mut visits) = mpsc::unbounded_channel();
    let port = serve(Router::new().fallback(async move || visit.send(()).unwrap())).await;
    let spellings = "127.0.0.1 localhost LOCALHOST 127.1 2130706433 0x7f000001 0177.0.0.1 \
        127.0.0.1. %31%32%37.0.0.1 ①②⑦.0.0.1 [::ffff:127.0.0.1] example.com@127.0.0.1";
    for host in spellings.split(' ') {
        let url = format!("http://{host}:{port}/");
        let (via, redirecting) = always(Redirect::to(&url.replace("①②⑦", "127"))).await;
        for (tool, url) in [(WebFetch::default(), url), (via, redirecting)] {
            let refusal = call(&tool, json!({"url": url})).await.unwrap_err();
            assert!(refusal.contains("is not a public address"), "{host}: {refusal}");
        }
    }
    assert!(visits.try_recv().is_err());
    call(&listing("localhost"), json!({"url": format!("http://localhost:{port}")})).await.unwrap();
    assert!(visits.try_recv().is_ok());
}

#[tokio::test]
async fn follows_redirects_but_not_for_ever_or_off_the_web() {
    let site = Router::new()
        .route("/old", get(Redirect::permanent("new")))
        .route("/new", get("Here."))
        .route("/loop", get(Redirect::to("/loop")))
        .route("/file", get(Redirect::to("file:///notes.txt")));
    let (tool, url) = listed(site).await;
    let fetch = |path| call(&tool, json!({"url": format!("{url}{path}")}));
    assert_eq!(fetch("old").await.unwrap(), format!("{url}new\nHere."));
    assert!(fetch("loop").await.unwrap_err().contains("more than 10 times"));
    assert!(fetch("file").await.unwrap_err().contains("not a web address"));
}
