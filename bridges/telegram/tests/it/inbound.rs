use serde_json::{Value, json};
use smolpaws_relay::{Address, ChatKind, Inbound, Quote, Sender};
use smolpaws_testkit::FakeTelegram;

use crate::{ANN, GROUP, Listener};

/// What the bridge makes of these updates.
async fn heard(fake: &FakeTelegram, updates: impl IntoIterator<Item = Value>) -> Vec<Inbound> {
    updates.into_iter().for_each(|update| drop(fake.push(update)));
    fake.say(ANN, "the end");
    let mut messages = Listener::start(fake.url()).messages().await;
    assert_eq!(messages.pop().unwrap().text, "the end");
    fake.all_confirmed().await;
    messages
}

/// Ann's message in the group, with further fields. An empty text is left out.
fn message(fake: &FakeTelegram, text: &str, fields: Value) -> Value {
    let mut message = fake.message(GROUP, ANN, text);
    let all = message.as_object_mut().unwrap();
    all.retain(|_, value| value != "");
    all.extend(fields.as_object().unwrap().clone());
    message
}

/// What the bridge makes of one such message.
async fn hear(text: &str, fields: Value) -> Option<Inbound> {
    let fake = FakeTelegram::start().await;
    heard(&fake, [json!({ "message": message(&fake, text, fields) })]).await.pop()
}

fn us() -> Value {
    json!({ "id": FakeTelegram::BOT_ID, "is_bot": true, "first_name": "Paws" })
}

fn earlier(from: Value, field: &str, content: Value) -> Value {
    let chat = json!({ "id": GROUP, "type": "supergroup" });
    json!({ "message_id": 77, "date": 1, "chat": chat, "from": from, field: content })
}

fn quote(author: &str, text: Option<&str>) -> Option<Quote> {
    Some(Quote { author: Some(author.to_owned()), text: text.map(str::to_owned) })
}

#[tokio::test]
async fn a_private_message() {
    let fields = json!({
        "date": 1_800_000_000,
        "chat": { "id": ANN, "type": "private" },
        "from": { "id": ANN, "is_bot": false, "first_name": "Ann", "last_name": "Lee" },
    });
    let expected = Inbound {
        address: Address { account: "4242".to_owned(), chat: "1000".to_owned(), thread: None },
        id: "1".to_owned(),
        sender: Sender { id: "1000".to_owned(), name: "Ann Lee".to_owned() },
        chat: ChatKind::Private,
        mentions_us: false,
        sent_at: "2027-01-15T08:00:00Z".parse().unwrap(),
        text: "a <b> *c*".to_owned(),
        quote: None,
        notes: vec![],
    };
    assert_eq!(hear("a <b> *c*", fields).await, Some(expected));
}

#[tokio::test]
async fn mentions_and_commands() {
    for (text, expected) in [
        ("😀😀 @PAWS_bot hi", Some((true, "😀😀 @PAWS_bot hi"))),
        ("@paws_bot2 or me@paws_bot", Some((false, "@paws_bot2 or me@paws_bot"))),
        ("/stop@Paws_Bot now", Some((true, "/stop now"))),
        ("@paws_bot /stop", Some((true, "/stop"))),
        ("@paws_bot what is /stop", Some((true, "@paws_bot what is /stop"))),
        ("/stop", Some((false, "/stop"))),
        ("/stop@other_bot", None),
        ("/stop@other_bot failed, @paws_bot", Some((true, "/stop@other_bot failed, @paws_bot"))),
    ] {
        let seen = hear(text, json!({})).await;
        assert_eq!(seen.as_ref().map(|it| (it.mentions_us, it.text.as_str())), expected);
    }
    for (text, entity, mentions_us) in [
        ("Paws", json!({ "type": "text_mention", "offset": 0, "length": 4, "user": us() }), true),
        ("@paws_bot", json!({ "type": "code", "offset": 0, "length": 9 }), false),
        ("😀@paws_bot", json!({ "type": "mention", "offset": 1, "length": 10 }), false),
        ("@paws_bot", json!({ "type": "mention", "offset": 0, "length": u64::MAX }), false),
    ] {
        let seen = hear(text, json!({ "entities": [entity] })).await.unwrap();
        assert_eq!(seen.mentions_us, mentions_us, "{entity}");
    }
}

#[tokio::test]
async fn replies_carry_their_quote() {
    let ours = earlier(us(), "text", json!("tea or coffee?"));
    let photo = earlier(json!({ "id": 5, "first_name": "Bo" }), "photo", json!([]));
    let outside = json!({ "origin": { "type": "hidden_user", "sender_user_name": "Cy" } });
    for (fields, expected) in [
        (json!({ "reply_to_message": ours }), (true, quote("Paws", Some("tea or coffee?")))),
        (
            json!({ "reply_to_message": ours, "quote": { "text": "tea" } }),
            (true, quote("Paws", Some("tea"))),
        ),
        (
            json!({ "reply_to_message": photo }),
            (false, quote("Bo", Some("[a photo is attached, which cannot be opened here]"))),
        ),
        (json!({ "external_reply": outside }), (false, quote("Cy", None))),
    ] {
        let seen = hear("that one", fields).await.unwrap();
        assert_eq!((seen.mentions_us, seen.quote), expected);
    }
}

#[tokio::test]
async fn only_a_real_topic_is_a_thread_and_its_root_is_no_quote() {
    let root = earlier(us(), "forum_topic_created", json!({ "name": "Plans" }));
    let in_topic =
        json!({ "message_thread_id": 77, "is_topic_message": true, "reply_to_message": root });
    let seen = hear("hi", in_topic).await.unwrap();
    assert_eq!(
        (seen.address.thread.as_deref(), seen.mentions_us, seen.quote),
        (Some("77"), false, None)
    );

    let in_chain =
        json!({ "message_thread_id": 77, "reply_to_message": earlier(us(), "text", json!("a")) });
    let seen = hear("hi", in_chain).await.unwrap();
    assert_eq!((seen.address.thread, seen.mentions_us), (None, true));
}

#[tokio::test]
async fn a_caption_is_the_text() {
    let fields = json!({
        "document": { "file_id": "f", "file_name": "tax.pdf" },
        "caption": "@paws_bot see 😀 this",
        "caption_entities": [
            { "type": "mention", "offset": 0, "length": 9 },
            { "type": "text_link", "offset": 17, "length": 4, "url": "https://a.example/" },
        ],
    });
    let seen = hear("", fields).await.unwrap();
    assert_eq!((seen.mentions_us, seen.text.as_str()), (true, "@paws_bot see 😀 this"));
    let file = "a file named \"tax.pdf\" is attached, which cannot be opened here";
    assert_eq!(seen.notes, [file, "\"this\" links to https://a.example/"]);
}

#[tokio::test]
async fn what_is_not_words_becomes_a_note() {
    let from_user = json!({ "type": "user", "sender_user": { "id": 5, "first_name": "Bo" } });
    let from_channel =
        json!({ "type": "channel", "chat": { "id": -5, "type": "channel", "title": "News" } });
    for (text, fields, note) in [
        ("hi", json!({ "forward_origin": from_user }), "forwarded from Bo"),
        ("hi", json!({ "forward_origin": from_channel }), "forwarded from News"),
        ("", json!({ "voice": {} }), "a voice message is attached, which cannot be opened here"),
        ("", json!({ "sticker": { "emoji": "👍" } }), "a sticker: 👍"),
        (
            "",
            json!({ "location": { "latitude": 59.3, "longitude": 18 } }),
            "a location: latitude 59.3, longitude 18",
        ),
        (
            "",
            json!({ "contact": { "first_name": "Bo", "phone_number": "+15550100" } }),
            "a contact: Bo, +15550100",
        ),
        (
            "",
            json!({ "poll": { "question": "Go?", "options": [{ "text": "y" }, { "text": "n" }] } }),
            "a poll: Go? (y / n)",
        ),
    ] {
        assert_eq!(hear(text, fields).await.unwrap().notes, [note]);
    }
}

#[tokio::test]
async fn each_edit_is_a_message_of_its_own() {
    let fake = FakeTelegram::start().await;
    let edit = |text| json!({ "edited_message": message(&fake, text, json!({ "message_id": 1, "edit_date": 99 })) });
    fake.say_in(GROUP, ANN, "teh");
    let seen = heard(&fake, [edit("the"), edit("thee")]).await;
    assert_eq!(
        seen.iter().map(|it| it.id.as_str()).collect::<Vec<_>>(),
        ["1", "1-edit-2", "1-edit-3"]
    );
    assert_eq!((seen[2].text.as_str(), seen[2].sent_at.as_second()), ("thee", 99));
    assert_eq!(seen[2].notes, ["this is an edit of an earlier message"]);
}

#[tokio::test]
async fn an_anonymous_admin_is_the_group() {
    let fields = json!({
        "from": { "id": 1_087_968_824, "is_bot": true, "first_name": "Group" },
        "sender_chat": { "id": GROUP, "type": "supergroup", "title": "Club" },
    });
    let seen = hear("hi", fields).await.unwrap();
    assert_eq!(seen.sender, Sender { id: GROUP.to_string(), name: "Club".to_owned() });
    assert_eq!(seen.chat, ChatKind::Group { title: format!("Group{GROUP}") });
}

#[tokio::test]
async fn what_is_not_for_us_is_confirmed_and_ignored() {
    let fake = FakeTelegram::start().await;
    let bot = json!({ "from": { "id": 9, "is_bot": true, "first_name": "Other" } });
    let live = json!({ "location": { "latitude": 1, "longitude": 2 }, "edit_date": 5 });
    let updates = [
        json!({ "message": message(&fake, "", json!({ "new_chat_members": [us()] })) }),
        json!({ "message": message(&fake, "@paws_bot hi", bot) }),
        json!({ "edited_message": message(&fake, "", live) }),
        json!({ "channel_post": message(&fake, "news", json!({})) }),
        json!({ "a_kind_of_the_future": {} }),
    ];
    assert_eq!(heard(&fake, updates).await, []);
}
