//! Fallbacks, and `profile test`.

use serde_json::{Value, json};
use smolpaws_testkit::{Reply, ScriptedModel};

use crate::world::{OWNER, World};

/// Writes a profile whose model has its name.
fn profile(world: &World, name: &str, model: &ScriptedModel, mut fields: Value) {
    (fields["providerId"], fields["model"]) = ("openai-compatible".into(), name.into());
    fields["baseUrl"] = model.url().into();
    world.product.write(format!("profiles/{name}.json"), fields.to_string());
}

/// The default profile, with a fallback on another server.
async fn with_spare(fields: Value) -> (World, ScriptedModel) {
    let (world, spare) = (World::start().await, ScriptedModel::start().await);
    spare.answer_with(|_| Reply::text("Spare."));
    world.model.answer_with(|_| Reply::text("First."));
    profile(&world, "spare", &spare, json!({"fallbacks": ["scripted"]}));
    profile(&world, "scripted", &world.model, fields);
    (world, spare)
}

#[tokio::test]
async fn an_outage_or_a_rate_limit_fails_over_at_once_and_the_record_names_who_served() {
    let (world, _spare) = with_spare(json!({"fallbacks": ["gone", "scripted", "spare"]})).await;
    for status in [503, 429] {
        world.model.plan([Reply::error(status, "Not now.")]);
        assert_eq!(world.ask(OWNER, "Hello.").await, "Spare.");
    }
    assert_eq!(world.ask(OWNER, "Hello.").await, "First.");
    let (refused, spare) = (json!(["scripted", "refused"]), json!(["spare", "answered"]));
    let expected = json!([refused, spare, refused, spare, ["scripted", "answered"]]);
    assert_eq!(world.records(&["profile", "outcome"]).await, expected);
}

#[tokio::test]
async fn a_bad_request_or_key_never_fails_over() {
    let (world, spare) = with_spare(json!({"fallbacks": ["spare"]})).await;
    for status in [400, 401] {
        world.model.plan([Reply::error(status, "No.")]);
        assert!(world.ask(OWNER, "Hello.").await.contains("could not get an answer"));
    }
    assert!(spare.requests().is_empty());
}

#[tokio::test]
async fn when_all_are_down_the_first_gets_its_retries_and_nothing_goes_round() {
    let (world, spare) = with_spare(json!({"fallbacks": ["spare"], "retries": 2})).await;
    let down = |_: &_| Reply::error(503, "Down.").with_header("retry-after", "0");
    world.model.answer_with(down);
    spare.answer_with(down);
    assert!(world.ask(OWNER, "Hello.").await.contains("could not get an answer"));
    assert_eq!((world.model.requests().len(), spare.requests().len()), (4, 1));
}

#[tokio::test]
async fn a_model_that_falls_silent_or_asks_for_a_wait_is_passed_over_meanwhile() {
    let (silent, _hold) = Reply::text("Late.").held();
    let limited = Reply::error(429, "Wait.").with_header("retry-after", "200");
    for trouble in [silent, limited] {
        let (world, _spare) =
            with_spare(json!({"fallbacks": ["spare"], "timeoutSeconds": 2})).await;
        world.model.plan([trouble]);
        assert_eq!(world.ask(OWNER, "One.").await, "Spare.");
        assert_eq!(world.ask(OWNER, "Two.").await, "Spare.");
        assert_eq!(world.model.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_fallback_is_added_by_name_and_must_exist() {
    let world = World::bare().await;
    let url = world.model.url();
    let add = ["profile", "add", "main", "--provider", "llama.cpp", "--base-url", &url];
    let add = [&add[..], &["--fallback", "spare"]].concat();
    assert!(world.product.run(&add).await.stderr.contains("There is no profile `spare`"));
    world.product.add_profile("spare", &world.model).await;
    assert!(world.product.run(&add).await.success);
    assert!(world.product.run(&["profile", "list"]).await.stdout.contains(", then spare"));
}

#[tokio::test]
async fn a_profiles_test_makes_a_round_trip_and_explains_each_failure() {
    let world = World::bare().await;
    world.product.add_profile("mine", &world.model).await;
    let call = || Reply::call("look_up_password", json!({"door": "garden"}));
    world.model.plan([call(), Reply::text("It is Marmalade.")]);
    let ran = world.product.run(&["profile", "test", "mine"]).await;
    assert!(ran.success && ran.stdout.contains("mine works"), "{ran:?}");
    assert_eq!(world.usage().await["total"]["input_tokens"], 200);

    for (replies, fix) in [
        (vec![Reply::text("I cannot.")], "did not call the tool"),
        (vec![Reply::raw_call("look_up_password", "{door")], "cannot be read"),
        (vec![call(), Reply::text("It is secret.")], "did not use its result"),
        (vec![Reply::error(401, "No key.")], "with a key"),
        (vec![Reply::error(404, "No such model.")], "Check the model's name"),
        (vec![Reply::error(503, "Down.")], "Check that the server runs"),
    ] {
        world.model.plan(replies);
        let ran = world.product.run(&["profile", "test", "mine"]).await;
        assert!(!ran.success && ran.stderr.contains(fix), "{ran:?}");
    }
    assert_eq!(world.model.refusals(), Vec::<String>::new());
}

#[tokio::test]
async fn a_fallback_that_cannot_take_the_request_costs_nothing_while_the_first_recovers() {
    let (world, spare) = with_spare(json!({"fallbacks": ["spare"], "retries": 0})).await;
    let down = || Reply::error(503, "Down.");
    let overflow = || Reply::error(400, "prompt is too long");
    for misfit in [Reply::error(404, "The model was retired."), overflow()] {
        world.model.plan([down()]);
        spare.plan([misfit]);
        assert_eq!(world.ask(OWNER, "Hello.").await, "First.");
    }
    assert!(world.model.side_requests().is_empty(), "nothing was condensed");

    world.model.answer_with(move |_| down());
    spare.plan([overflow()]);
    assert_eq!(world.ask(OWNER, "Hello.").await, "Spare.");
    assert_eq!(world.model.side_requests().len(), 1);
}
