//! The heartbeat.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use smolpaws_testkit::Reply;

use crate::world::{OWNER, World};

/// Ticks so far apart that none comes by itself during a test, on a clock that now reads about noon.
pub fn config(hours: &str) -> String {
    let offset = Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).hour() - 12;
    format!(
        "[heartbeat]\nevery_minutes = 60000\nactive_hours = \"{hours}\"\ntimezone = \"Etc/GMT{offset:+}\""
    )
}

pub async fn tick(world: &mut World) {
    // An answer shows that the scheduler has started.
    world.ask(OWNER, "/status").await;
    let due = Timestamp::now() - SignedDuration::from_millis(1);
    let sql = format!(
        "UPDATE tasks SET due = {}, task = json_set(task, '$.next_run', '{due}') WHERE id = 'heartbeat'",
        due.as_millisecond()
    );
    world.while_down(&sql).await;
}

#[tokio::test]
async fn it_costs_nothing_without_a_checklist_or_outside_its_hours() {
    let mut world = World::start_with(&config("08:00-22:00")).await;
    tick(&mut world).await;
    world.endings("heartbeat", 1).await;
    world.product.write("groups/main/HEARTBEAT.md", "\u{feff} \r\n");
    tick(&mut world).await;
    world.endings("heartbeat", 2).await;
    world.product.write("groups/main/HEARTBEAT.md", "Look at the fern.");
    world.configure(&config("22:00-06:00"));
    world.stop_and_start().await;
    tick(&mut world).await;
    assert_eq!(world.endings("heartbeat", 3).await, ["skipped"; 3]);
    assert!(world.model.requests().is_empty());
}

#[tokio::test]
async fn it_has_one_conversation_a_day_and_speaks_only_through_send_message() {
    let mut world = World::start_with(&config("00:00-24:00")).await;
    world.product.write("groups/main/HEARTBEAT.md", "Look at the fern.");
    let send = Reply::call("send_message", json!({"text": "The fern is dry."}));
    world.model.plan([
        Reply::text("All is well."),
        send,
        Reply::text("Told them."),
        Reply::text("Hello."),
    ]);
    tick(&mut world).await;
    world.endings("heartbeat", 1).await;
    tick(&mut world).await;
    assert_eq!(world.endings("heartbeat", 2).await, ["done"; 2]);
    let prompts = world.model.requests()[1].texts("user");
    assert!(
        prompts.len() == 2 && prompts.iter().all(|prompt| prompt.contains("Look at the fern."))
    );

    assert_eq!(
        [world.next(OWNER).await, world.ask(OWNER, "hi").await],
        ["The fern is dry.", "Hello."]
    );
    assert_eq!(world.model.requests()[3].texts("user").len(), 1);
}

#[tokio::test]
async fn a_daily_one_comes_as_its_hours_begin() {
    let daily = "[heartbeat]\nevery_minutes = 1440\nactive_hours = \"10:30-18:00\"\ntimezone = \"Asia/Tokyo\"";
    let world = World::start_with(daily).await;
    world.ask(OWNER, "/status").await;
    let shown = world.product.run(&["tasks", "resume", "heartbeat"]).await.stdout;
    assert_eq!(shown.matches("10:30 JST").count(), 3, "{shown}");
}
