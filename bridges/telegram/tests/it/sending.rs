use std::time::Duration;

use serde_json::json;
use smolpaws_relay::{Address, Bridge, Chunk, SendOutcome};
use smolpaws_telegram::Telegram;
use smolpaws_testkit::FakeTelegram;
use smolpaws_testkit::telegram::{Fault, Sent};

use crate::{ANN, GROUP, bridge, http, raw_server};

/// A fake in which Ann has written, and a bridge to it.
async fn start() -> (FakeTelegram, Telegram) {
    let fake = FakeTelegram::start().await;
    fake.say(ANN, "hi");
    let bridge = bridge(fake.url());
    (fake, bridge)
}

fn lane(chat: i64, thread: Option<&str>) -> Address {
    Address {
        account: "4242".to_owned(),
        chat: chat.to_string(),
        thread: thread.map(str::to_owned),
    }
}

async fn send_to(bridge: &Telegram, to: Address, markdown: &str) -> Vec<SendOutcome> {
    let mut outcomes = Vec::new();
    for payload in bridge.render(markdown) {
        outcomes.push(bridge.send(&Chunk { key: "k".to_owned(), to: to.clone(), payload }).await);
    }
    outcomes
}

/// Sends Ann one short message.
async fn send(bridge: &Telegram) -> SendOutcome {
    send_to(bridge, lane(ANN, None), "**hello**").await.remove(0)
}

/// What Ann sees of a reply.
async fn shown(markdown: &str) -> Vec<Sent> {
    let (fake, bridge) = start().await;
    let outcomes = send_to(&bridge, lane(ANN, None), markdown).await;
    assert!(outcomes.iter().all(|it| matches!(it, SendOutcome::Delivered(_))), "{outcomes:?}");
    assert_eq!(fake.sent(ANN).len(), outcomes.len());
    fake.sent(ANN)
}

#[tokio::test]
async fn markdown_arrives_as_entities_without_previews() {
    let expected = Sent {
        text: "😀 a<b c\nls".to_owned(),
        entities: vec![
            json!({ "type": "bold", "offset": 3, "length": 3 }),
            json!({ "type": "text_link", "offset": 7, "length": 1, "url": "https://a.example" }),
            json!({ "type": "pre", "offset": 9, "length": 2, "language": "sh" }),
        ],
        thread: None,
        previews: false,
    };
    assert_eq!(shown("😀 **a<b** [`c`](https://a.example)\n```sh\nls\n```").await, [expected]);
}

#[tokio::test]
async fn a_payload_stored_by_an_earlier_version_can_be_sent() {
    let (fake, bridge) = start().await;
    let payload = r#"{"text":"hi","entities":[{"type":"bold","offset":0,"length":2}]}"#.to_owned();
    let chunk = Chunk { key: "k".to_owned(), to: lane(ANN, None), payload };
    assert_eq!(bridge.send(&chunk).await, SendOutcome::Delivered("2".to_owned()));
    assert_eq!(fake.next_sent(ANN).await.entities.len(), 1);
    let damaged = Chunk { payload: "{".to_owned(), ..chunk };
    assert!(matches!(bridge.send(&damaged).await, SendOutcome::Refused(_)));
}

#[tokio::test]
async fn long_replies_are_split_by_units_and_by_entities() {
    let emoji = shown(&"😀".repeat(2049)).await;
    assert_eq!(emoji.iter().map(|it| it.text.chars().count()).collect::<Vec<_>>(), [2048, 1]);
    let bold = shown(&"**a** ".repeat(250)).await;
    assert_eq!(bold.iter().map(|it| it.entities.len()).collect::<Vec<_>>(), [100, 100, 50]);
    let code = shown(&format!("```rs\n{}```", "let a = 1;\n".repeat(500))).await;
    assert_eq!(code.len(), 2);
    for Sent { text, entities, .. } in code {
        assert_eq!(
            entities,
            [json!({ "type": "pre", "offset": 0, "length": text.len(), "language": "rs" })]
        );
    }
}

#[tokio::test]
async fn rejected_entities_give_plain_text_that_keeps_link_targets_and_still_fits() {
    let plain =
        shown("**See** [😀](https://a.example:x) and [b](https://b.example), <https://c.example>")
            .await;
    let text = "See 😀 (https://a.example:x) and b (https://b.example), https://c.example";
    assert_eq!((plain[0].text.as_str(), plain[0].entities.len()), (text, 0));

    let url = format!("https://a.example:x/{}", "y".repeat(200));
    let many = shown(&format!("[link]({url}) ").repeat(50)).await;
    assert_eq!(many.iter().map(|it| it.text.matches(&url).count()).sum::<usize>(), 50);
}

#[tokio::test]
async fn replies_and_typing_go_to_their_topic() {
    let (fake, bridge) = start().await;
    let mut message = fake.message(GROUP, ANN, "hi");
    (message["message_thread_id"], message["is_topic_message"]) = (json!(7), json!(true));
    fake.push(json!({ "message": message }));
    assert_eq!(bridge.show_typing(&lane(GROUP, Some("7"))).await, Some(Duration::from_secs(4)));
    fake.typing(GROUP).await;
    send_to(&bridge, lane(GROUP, Some("7")), "here").await;
    assert_eq!(fake.next_sent(GROUP).await.thread, Some(7));

    assert_eq!(bridge.show_typing(&lane(GROUP, Some("8"))).await, None);
    let refused = "Telegram answered 400: Bad Request: message thread not found".to_owned();
    assert_eq!(
        send_to(&bridge, lane(GROUP, Some("8")), "**gone**").await,
        [SendOutcome::Refused(refused)]
    );
}

#[tokio::test]
async fn a_reply_follows_a_group_that_moved_but_not_in_circles() {
    let (fake, bridge) = start().await;
    fake.migrate(-5, GROUP);
    assert!(matches!(
        send_to(&bridge, lane(-5, None), "*hi*").await[..],
        [SendOutcome::Delivered(_)]
    ));
    assert_eq!(fake.next_sent(GROUP).await.entities.len(), 1);
    fake.migrate(GROUP, -5);
    assert!(matches!(
        send_to(&bridge, lane(-5, None), "*hi*").await[..],
        [SendOutcome::Refused(_)]
    ));
}

#[tokio::test]
async fn each_failure_has_its_outcome_and_none_is_retried() {
    let (fake, bridge) = start().await;
    fake.fail_next_send(Fault::TooManyRequests(3));
    let wait = Some(Duration::from_secs(3));
    assert!(
        matches!(send(&bridge).await, SendOutcome::RetryAfter { wait: given, .. } if given == wait)
    );
    fake.fail_next_send(Fault::Refusal);
    assert!(
        matches!(send(&bridge).await, SendOutcome::Refused(reason) if reason.contains("blocked"))
    );
    fake.fail_next_send(Fault::BadGateway);
    assert!(matches!(send(&bridge).await, SendOutcome::Unknown(_)));
    fake.revoke_token();
    assert!(matches!(send(&bridge).await, SendOutcome::RetryAfter { wait: None, .. }));
    assert_eq!(fake.sent(ANN), []);
}

#[tokio::test]
async fn no_connection_is_certainly_unsent() {
    // Bound but not listening, so the port is ours and refuses.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let outcome = send(&bridge(&format!("http://{}", socket.local_addr().unwrap()))).await;
    let SendOutcome::RetryAfter { reason, wait: None } = outcome else { panic!("{outcome:?}") };
    assert!(
        reason.starts_with("cannot reach Telegram") && !reason.contains("fake-token"),
        "{reason}"
    );
}

#[tokio::test]
async fn a_broken_answer_is_unknown_and_never_shows_the_token() {
    let echo = json!({ "description": format!("no route to /bot{}/", FakeTelegram::TOKEN) });
    let cut_off = "HTTP/1.1 200 OK\r\ncontent-length: 99\r\n\r\n{".to_owned();
    let wrong_type = json!({ "ok": true, "result": FakeTelegram::TOKEN }).to_string();
    for answer in [
        String::new(),
        cut_off,
        http(200, "<html>"),
        http(200, &wrong_type),
        http(500, &echo.to_string()),
    ] {
        let outcome = send(&bridge(&raw_server(vec![answer]).await)).await;
        assert!(
            matches!(&outcome, SendOutcome::Unknown(why) if !why.contains("fake-token")),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn a_send_that_times_out_is_unknown_whether_or_not_it_landed() {
    for landed in [0, 1] {
        let (fake, bridge) = start().await;
        let hold = if landed == 0 { fake.hold_before_landing() } else { fake.hold_after_landing() };
        let sending = tokio::spawn(async move { send(&bridge).await });
        hold.reached().await;
        tokio::time::pause();
        let outcome = sending.await.unwrap();
        tokio::time::resume();
        assert!(matches!(outcome, SendOutcome::Unknown(_)), "{outcome:?}");
        hold.abandoned().await;
        assert_eq!(fake.sent(ANN).len(), landed);
    }
}

#[tokio::test]
async fn a_slow_send_arrives() {
    let (fake, bridge) = start().await;
    let hold = fake.hold_before_landing();
    let (outcome, ()) = tokio::join!(send(&bridge), async {
        hold.reached().await;
        assert_eq!(fake.sent(ANN), []);
        hold.release();
    });
    assert!(matches!(outcome, SendOutcome::Delivered(_)));
    assert_eq!(fake.next_sent(ANN).await.text, "hello");
}
