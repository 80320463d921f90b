//! One item that a provider refuses does not ruin a conversation.

use reqwest::Method;
use serde_json::{Value, json};
use smolpaws_client::Resend;
use smolpaws_protocol::{StateUpdate, Status};
use smolpaws_testkit::Reply;

use crate::world::{OWNER, World, shell, until_status};

#[tokio::test]
async fn a_refused_image_stays_out_through_a_condensation_and_a_restart() {
    let mut world = World::start().await;
    let condenser = json!({ "kind": "LLMSummarizingCondenser", "keep_first": 2 });
    let agent =
        json!({ "llm": { "model": "anthropic/claude-sonnet-5-5" }, "condenser": condenser });
    let id = world.create(json!({ "agent": agent })).await.info().await.unwrap().id;
    let path = format!("/api/conversations/{id}");
    let show = async |world: &World, data: &str| {
        let image =
            json!({ "type": "image", "image_urls": [format!("data:image/png;base64,{data}")] });
        let message = json!({ "role": "user", "content": [image], "run": true });
        let before = world.model.requests().len();
        let (reply, hold) = Reply::text("Seen.").held();
        world.model.plan([reply]);
        assert_eq!(world.call(Method::POST, &format!("{path}/events"), message).await.0, 200);
        smolpaws_testkit::soon("an accepted request", hold.requested()).await;
        let conversation = world.product.client().conversation(id);
        let mut socket = conversation.watch(Resend::Nothing).await.unwrap();
        hold.release();
        until_status(&mut socket, Status::Finished).await;
        world.model.requests().len() - before
    };
    assert_eq!(show(&world, &"A".repeat(5_800_000)).await, 2);
    assert!(world.newest("user").contains("An image was left out"));
    for _ in 0..4 {
        assert_eq!(show(&world, "c21hbGw=").await, 1);
    }

    assert_eq!(world.call(Method::POST, &format!("{path}/condense"), Value::Null).await.0, 200);
    world.restart().await;
    assert_eq!(show(&world, "bmV3").await, 1);
    let last = world.model.requests().pop().unwrap();
    let said = last.texts("user");
    assert!(said[0].contains("left out") && said[1].contains("Your notes"), "{said:?}");
    assert!(last.body.to_string().contains("bmV3"), "later images are shown");
    assert_eq!(world.model.refusals(), ["image exceeds 5 MB maximum"]);
}

#[tokio::test]
async fn a_refused_signature_is_left_out_in_every_format() {
    for format in ["responses", "messages", "gemini"] {
        let mut world = World::bare().await;
        let add = format!(
            "profile add p --provider openai-compatible --model m --format {format} --base-url {}",
            world.model.url()
        );
        assert!(world.product.run(&add.split(' ').collect::<Vec<_>>()).await.success);
        world.product.up().await;
        let signatures_sent_back = async |world: &World| {
            world.model.plan([shell("true").with_reasoning("Hm."), Reply::text("Done.")]);
            let ran = world.product.run(&["chat", "--message", "Go."]).await;
            assert_eq!(ran.stdout.trim(), "Done.", "{ran:?}");
            let last = world.model.requests().pop().unwrap();
            last.messages().iter().filter(|it| it.to_string().contains("sig-")).count()
        };
        assert_eq!(signatures_sent_back(&world).await, 1, "{format}");
        world.model.forget_signatures();
        assert_eq!(signatures_sent_back(&world).await, 1, "{format}");
        world.restart().await;
        assert!(signatures_sent_back(&world).await >= 2, "{format}");
        assert_eq!(world.model.refusals().len(), 1, "{format}");

        let id = world.get("/api/conversations/search").await["items"][0]["id"].clone();
        let search = format!("/api/conversations/{}/events/search", id.as_str().unwrap());
        let log = world.get(&search).await.to_string();
        assert_eq!(log.matches(StateUpdate::LEFT_OUT).count(), 1, "{format}");
        assert!(log.matches("sig-").count() >= 3, "the log keeps them all");
    }
}

#[tokio::test]
async fn a_message_or_a_result_that_a_filter_refuses_does_not_end_the_chat() {
    let mut world = World::start().await;
    world.model.answer_with(|asked| {
        let newest = asked.messages().last().unwrap().to_string();
        match () {
            () if asked.body.to_string().contains("catnip") => {
                Reply::error(400, "Content Exists Risk")
            }
            () if newest.contains("Fetch.") => shell("printf %s cat nip"),
            () if newest.contains("content filter") => Reply::text("That was refused."),
            () => Reply::text("Yes."),
        }
    });
    assert_eq!(world.ask(OWNER, "Hello.").await, "Yes.");
    assert_eq!(world.ask(OWNER, "Some catnip?").await, "That was refused.");
    assert_eq!(world.ask(OWNER, "Fetch.").await, "That was refused.");
    world.stop_and_start().await;
    assert_eq!(world.ask(OWNER, "Still there?").await, "Yes.");
    let said = world.model.requests().pop().unwrap().texts("user").concat();
    assert!(said.contains("Hello.") && said.contains("Fetch."), "{said}");
    assert_eq!(world.model.requests().len(), 7);
}
