use std::time::Duration;

use serde_json::json;
use smolpaws_relay::{Disconnect, Received};
use smolpaws_testkit::FakeTelegram;
use smolpaws_testkit::telegram::Fault;

use crate::{ANN, Listener, http, raw_server};

#[tokio::test]
async fn only_what_is_committed_is_confirmed() {
    let fake = FakeTelegram::start().await;
    fake.say(ANN, "hello");
    let mut first = Listener::start(fake.url());
    let (batch, commit) = first.offer().await;
    assert_eq!(first.name.get().unwrap(), "@paws_bot");
    drop(commit);
    assert_eq!(first.ended().await, Disconnect::Fatal("the disk is full".to_owned()));
    assert_eq!(fake.unconfirmed(), 1);

    assert_eq!(Listener::start(fake.url()).commit().await, batch);
    fake.all_confirmed().await;
}

#[tokio::test]
async fn a_redelivery_is_the_same_message() {
    let fake = FakeTelegram::start().await;
    let mut listener = Listener::start(fake.url());
    let update = fake.say(ANN, "hello");
    let batch = listener.commit().await;
    fake.all_confirmed().await;
    fake.redeliver(&update);
    assert_eq!(listener.commit().await, batch);
    fake.all_confirmed().await;
}

#[tokio::test]
async fn a_backlog_arrives_whole_and_in_order() {
    let fake = FakeTelegram::start().await;
    let texts: Vec<_> = (0..250).map(|number| number.to_string()).collect();
    texts.iter().for_each(|text| drop(fake.say(ANN, text)));
    let (mut listener, mut seen) = (Listener::start(fake.url()), Vec::new());
    while seen.len() < texts.len() {
        seen.extend(listener.messages().await.into_iter().map(|message| message.text));
    }
    assert_eq!(seen, texts);
}

#[tokio::test]
async fn ids_may_start_lower_after_an_idle_spell() {
    let fake = FakeTelegram::start().await;
    let mut listener = Listener::start(fake.url());
    fake.push(json!({ "update_id": 9000, "message": fake.message(ANN, ANN, "before") }));
    listener.commit().await;
    assert_eq!(fake.polling().await, 9001);
    fake.expire_poll();
    assert_eq!(fake.polling().await, 0);
    fake.push(json!({ "update_id": 7, "message": fake.message(ANN, ANN, "after") }));
    assert_eq!(listener.messages().await[0].text, "after");
    assert_eq!(fake.polling().await, 8);
}

#[tokio::test]
async fn an_unreadable_update_is_handed_over_and_spoils_nothing() {
    let fake = FakeTelegram::start().await;
    fake.say(ANN, "one");
    let broken = fake.push(json!({ "message": { "message_id": 5, "text": "no chat" } }));
    fake.say(ANN, "three");
    let batch = Listener::start(fake.url()).commit().await;
    let [Received::Message(_), Received::Unreadable { id, raw, problem }, Received::Message(_)] =
        &batch[..]
    else {
        panic!("{batch:?}");
    };
    assert_eq!((id.as_str(), raw), ("update-2", &broken.to_string()));
    assert!(problem.contains("missing field"), "{problem}");
    fake.all_confirmed().await;
}

#[tokio::test]
async fn half_a_character_or_a_missing_id_spoils_nothing_and_does_not_spin() {
    let me = http(200, r#"{"ok":true,"result":{"id":1,"username":"a_bot"}}"#);
    let first = r#"{"ok":true,"result":[{"update_id":1,"message":{"text":"\ud83d"}},7]}"#;
    let url =
        raw_server(vec![me, http(200, first), http(200, r#"{"ok":true,"result":[8]}"#)]).await;
    let mut listener = Listener::start(&url);
    let batch = listener.commit().await;
    assert!(matches!(batch[..], [Received::Unreadable { .. }, Received::Unreadable { .. }]));
    listener.commit().await;
    assert!(listener.ended().await.to_string().contains("no ids"));
}

#[tokio::test]
async fn a_rejected_token_is_fatal_and_says_what_to_do() {
    let fake = FakeTelegram::start().await;
    fake.revoke_token();
    for url in [fake.url(), &raw_server(vec![http(404, "")]).await] {
        let Disconnect::Fatal(reason) = Listener::start(url).ended().await else { panic!() };
        assert!(reason.contains("@BotFather") && reason.contains("TELEGRAM_BOT_TOKEN"), "{reason}");
    }
}

#[tokio::test]
async fn conflicts_say_what_to_do() {
    let fake = FakeTelegram::start().await;
    let first = Listener::start(fake.url());
    fake.polling().await;
    let _second = Listener::start(fake.url());
    let Disconnect::Down { reason, retry_after: Some(_) } = first.ended().await else { panic!() };
    assert!(reason.contains("another program"), "{reason}");

    fake.set_webhook();
    let Disconnect::Fatal(reason) = Listener::start(fake.url()).ended().await else { panic!() };
    assert!(reason.contains("remove the webhook"), "{reason}");
}

#[tokio::test]
async fn passing_trouble_is_not_fatal() {
    let fake = FakeTelegram::start().await;
    for (fault, wait) in
        [(Fault::TooManyRequests(7), Some(Duration::from_secs(7))), (Fault::BadGateway, None)]
    {
        fake.fail_next_poll(fault);
        let ended = Listener::start(fake.url()).ended().await;
        assert!(
            matches!(ended, Disconnect::Down { retry_after, .. } if retry_after == wait),
            "{ended:?}"
        );
    }
}
