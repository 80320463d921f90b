//! The schedule.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use smolpaws_client::Resend;
use smolpaws_protocol::FeedQuery;
use smolpaws_testkit::{Reply, Request, soon};

use crate::world::{CLUB, FRIEND, OWNER, World};

pub const DAY: &str = "86400000";

pub fn schedule(kind: &str, value: &str, more: Value) -> Reply {
    let mut arguments =
        json!({"prompt": "Water the fern.", "schedule_type": kind, "schedule_value": value});
    arguments.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    Reply::call("schedule_task", arguments)
}

pub fn once(at: Timestamp, more: Value) -> Reply {
    schedule("once", &at.to_string(), more)
}

pub fn is_scheduled(request: &Request) -> bool {
    request.texts("user").last().unwrap().starts_with("[SCHEDULED TASK")
}

/// SQL that makes the daily tasks and the heartbeat due, as if they had been waiting for `days`,
/// with their newest time `late` ago.
pub fn overdue(which: &str, days: i64, late: SignedDuration) -> String {
    let first = Timestamp::now() - late - SignedDuration::from_hours(24 * days);
    let due = first.as_millisecond();
    format!(
        "UPDATE tasks SET due = {due}, task = json_set(task, '$.next_run', '{first}',
        '$.schedule.interval.since', '{first}') WHERE id LIKE '{which}' AND due IS NOT NULL"
    )
}

impl World {
    /// Has `user`'s chat schedule a daily task, and answers its id.
    pub async fn daily(&self, user: i64, more: Value) -> String {
        let answer = self.result_of(user, schedule("interval", DAY, more)).await;
        assert!(answer.starts_with("task-"), "{answer}");
        answer.split(' ').next().unwrap().to_owned()
    }

    pub async fn make_due(&mut self) {
        self.while_down(&overdue("task-%", 0, SignedDuration::ZERO)).await;
    }

    /// How a task's runs ended, oldest first, once `count` have. Each command is a wait for the product.
    pub async fn endings(&self, id: &str, count: usize) -> Vec<String> {
        let ended = async {
            loop {
                let runs: Vec<Value> = serde_json::from_str(
                    &self.product.run(&["tasks", "runs", id, "--json"]).await.stdout,
                )
                .unwrap();
                let endings: Vec<_> = runs
                    .iter()
                    .rev()
                    .filter_map(|run| Some(run["ending"].as_str()?.to_owned()))
                    .collect();
                if endings.len() >= count {
                    return endings;
                }
            }
        };
        soon("the runs' ends", ended).await
    }
}

#[tokio::test]
async fn a_task_runs_in_a_conversation_of_its_own_or_in_the_chats() {
    let mut world = World::start().await;
    world.model.answer_with(|request| {
        Reply::text(format!("Watered, {} in view.", request.texts("user").len()))
    });
    let isolated = world.daily(OWNER, json!({})).await;
    let shared = world.daily(FRIEND, json!({"context_mode": "group"})).await;
    for (runs, in_view) in [(1, 2), (2, 3)] {
        world.make_due().await;
        assert_eq!(world.next(OWNER).await, "Watered, 1 in view.");
        assert_eq!(world.next(FRIEND).await, format!("Watered, {in_view} in view."));
        assert_eq!(
            [world.endings(&isolated, runs).await, world.endings(&shared, runs).await],
            [vec!["done"; runs], vec!["done"; runs]]
        );
    }
    let listed = world.ask(FRIEND, "/tasks").await;
    assert!(
        listed.contains("done: Watered, 3 in view.") && !listed.contains(&isolated),
        "{listed}"
    );
}

#[tokio::test]
async fn the_answer_shows_the_next_runs_in_the_tasks_zone_and_mistakes_are_explained() {
    let world = World::start().await;
    let answer = world
        .result_of(OWNER, schedule("cron", "30 9 * * 1", json!({"timezone": "Asia/Tokyo"})))
        .await;
    assert_eq!(
        (answer.matches("Mon ").count(), answer.matches("09:30 JST").count()),
        (3, 3),
        "{answer}"
    );
    let id = answer.split(' ').next().unwrap();
    let reworded = world
        .result_of(
            OWNER,
            Reply::call("update_task", json!({"task_id": id, "prompt": "Feed the cat."})),
        )
        .await;
    assert_eq!(reworded, answer.replace("Water the fern.", "Feed the cat."));
    let moved = json!({"task_id": id, "schedule_value": "0 7 * * *", "timezone": "UTC"});
    assert_eq!(
        world
            .result_of(OWNER, Reply::call("update_task", moved))
            .await
            .matches("07:00 UTC")
            .count(),
        3
    );

    let mistakes = [
        (schedule("interval", DAY, json!({"schedule_value": 1000})), "60000"),
        (schedule("cron", "0 9 * * *", json!({"timezone": "Mars/Olympus"})), "IANA"),
        (schedule("interval", DAY, json!({"context_mode": "group", "silent": true})), "isolated"),
    ];
    for (call, fix) in mistakes {
        assert!(world.result_of(OWNER, call).await.contains(fix));
    }
    assert_eq!(world.product.run(&["tasks"]).await.stdout.matches("task-").count(), 1);
}

#[tokio::test]
async fn missed_runs_merge_into_one_that_runs_only_within_its_lateness_limit() {
    let mut world = World::start().await;
    world.model.answer_with(|_| Reply::text("Watered."));
    let strict = world.daily(OWNER, json!({"lateness_minutes": 10})).await;
    let patient = world.daily(FRIEND, json!({})).await;
    world.while_down(&overdue("task-%", 5, SignedDuration::from_mins(20))).await;
    assert_eq!(
        [world.endings(&strict, 1).await, world.endings(&patient, 1).await],
        [["missed"], ["done"]]
    );
    assert_eq!(world.model.requests().iter().filter(|request| is_scheduled(request)).count(), 1);

    // A reminder that is missed for good is not dropped in silence.
    world.result_of(OWNER, once(Timestamp::now() + SignedDuration::from_hours(1), json!({}))).await;
    let past = "UPDATE tasks SET due = 0, task = json_set(task, '$.next_run', '2020-01-01T00:00Z', '$.schedule.once', '2020-01-01T00:00Z')";
    world.while_down(&format!("{past} WHERE task ->> '$.schedule.once' IS NOT NULL")).await;
    assert!(world.next(OWNER).await.contains("not running in time"));
}

#[tokio::test]
async fn a_plan_made_under_a_clock_that_was_far_ahead_is_made_again() {
    let mut world = World::start().await;
    world.model.answer_with(|_| Reply::text("Watered."));
    let (kept, trigger) =
        (world.daily(OWNER, json!({})).await, world.daily(FRIEND, json!({})).await);
    let next = async |world: &World| {
        world
            .product
            .run(&["tasks"])
            .await
            .stdout
            .lines()
            .skip_while(|it| !it.starts_with(&kept))
            .nth(1)
            .unwrap()
            .to_owned()
    };
    let before = next(&world).await;
    let ahead =
        "due = 4e12, planned_at = 4e12, task = json_set(task, '$.next_run', '2096-01-01T00:00Z')";
    world
        .while_down(&format!(
            "UPDATE tasks SET {ahead} WHERE id = '{kept}'; {}",
            overdue(&trigger, 0, SignedDuration::ZERO)
        ))
        .await;
    world.next(FRIEND).await;
    assert_eq!(next(&world).await, before);
}

#[tokio::test]
async fn runs_do_not_overlap() {
    let mut world = World::start().await;
    let (id, trigger) = (
        world.daily(OWNER, json!({})).await,
        world.daily(FRIEND, json!({"check_command": "exit 1"})).await,
    );
    let [(first, killed), (resumed, hold)] =
        [Reply::text("Never."), Reply::text("First.")].map(Reply::held);
    world.model.plan([first, resumed, Reply::text("Second.")]);
    world.while_down(&overdue(&id, 0, SignedDuration::ZERO)).await;
    killed.requested().await;
    world.make_due().await;
    // The scheduler has been past both tasks by now.
    assert_eq!(world.endings(&trigger, 1).await, ["skipped"]);
    assert_eq!(world.product.run(&["tasks", "runs", &id]).await.stdout.lines().count(), 1);
    hold.release();
    assert_eq!([world.next(OWNER).await, world.next(OWNER).await], ["First.", "Second."]);
}

#[tokio::test]
async fn repeated_failure_pauses_a_task_and_says_so() {
    let mut world = World::start().await;
    let id = world.daily(FRIEND, json!({})).await;
    world.model.answer_with(|_| Reply::error(400, "provider detail"));
    for failures in 1..=3 {
        world.make_due().await;
        assert_eq!(world.endings(&id, failures).await, vec!["failed"; failures]);
    }
    let mut said = Vec::new();
    for _ in 0..4 {
        said.push(world.next(FRIEND).await);
    }
    assert_eq!(
        said.iter().filter(|text| text.contains("I paused") && text.contains(&id)).count(),
        1,
        "{said:?}"
    );
    let listed = world.ask(FRIEND, "/tasks").await;
    assert!(listed.contains("(paused") && !(listed + &said.concat()).contains("provider detail"));
    assert!(world.product.run(&["tasks", "resume", &id]).await.stdout.contains("(active"));
    assert!(
        world
            .result_of(FRIEND, Reply::call("pause_task", json!({"task_id": id})))
            .await
            .contains("(paused")
    );
    assert!(
        world
            .result_of(FRIEND, Reply::call("resume_task", json!({"task_id": id})))
            .await
            .contains("(active")
    );
    world.result_of(FRIEND, Reply::call("cancel_task", json!({"task_id": id}))).await;
    assert_eq!(
        world.result_of(FRIEND, Reply::call("list_tasks", json!({}))).await,
        "There are no tasks."
    );
    assert!(!world.product.run(&["tasks", "resume", &id]).await.success);
}

#[tokio::test]
async fn a_confined_check_decides_whether_the_model_is_called_and_a_silent_task_only_sends() {
    let mut world = World::start().await;
    let check = "cat ../../secrets.json; grep -h . inbox 2>/dev/null || exit 1";
    let id = world.daily(FRIEND, json!({"check_command": check, "silent": true})).await;
    world.make_due().await;
    assert_eq!(
        (world.endings(&id, 1).await, world.model.requests().len()),
        (vec!["skipped".to_owned()], 2)
    );

    world.product.write(format!("groups/telegram-{FRIEND}/inbox"), "a parcel");
    world.model.plan([
        Reply::call("send_message", json!({"text": "News."})),
        Reply::text("Not for the chat."),
        Reply::text("Yes."),
    ]);
    world.make_due().await;
    world.endings(&id, 2).await;
    assert!(
        world.newest("user").contains("a parcel") && !world.newest("user").contains("storage-key")
    );
    assert_eq!([world.next(FRIEND).await, world.ask(FRIEND, "there?").await], ["News.", "Yes."]);
}

#[tokio::test]
async fn a_task_may_name_only_a_profile_that_its_scope_may_use() {
    let mut world = World::start().await;
    world.product.add_profile("cheap", &world.model).await;
    let refused =
        world.result_of(FRIEND, schedule("interval", DAY, json!({"profile": "cheap"}))).await;
    assert!(refused.contains("not on offer"), "{refused}");
    world.configure(&format!("[scopes.\"telegram:chat:{FRIEND}\"]\nprofiles = [\"cheap\"]"));
    let id = world.daily(FRIEND, json!({"profile": "cheap"})).await;
    world.model.answer_with(|request| Reply::text(request.body["model"].as_str().unwrap()));
    world.make_due().await;
    assert_eq!(
        [world.next(FRIEND).await, world.ask(FRIEND, "and you?").await],
        ["cheap", "scripted"]
    );

    world.endings(&id, 1).await;
    world.configure("");
    world.make_due().await;
    assert_eq!(world.endings(&id, 2).await, ["done", "failed"]);
}

#[tokio::test]
async fn main_sees_and_schedules_for_every_scope_and_another_only_for_itself() {
    let mut world = World::start().await;
    world.register_club("club", false);
    let (mains, friends) = (
        world.daily(OWNER, json!({"check_command": "exit 1"})).await,
        world.daily(FRIEND, json!({"check_command": "exit 1"})).await,
    );
    let clubs = world.daily(OWNER, json!({"target_group": "club"})).await;
    let all = world.result_of(OWNER, Reply::call("list_tasks", json!({}))).await;
    assert!([&mains, &friends, &clubs].iter().all(|id| all.contains(*id)), "{all}");
    assert_eq!(
        world
            .result_of(FRIEND, Reply::call("list_tasks", json!({})))
            .await
            .matches("task-")
            .count(),
        1
    );
    for tool in ["update_task", "pause_task", "resume_task", "cancel_task"] {
        assert_eq!(
            world.result_of(FRIEND, Reply::call(tool, json!({"task_id": clubs}))).await,
            format!("There is no task {clubs}.")
        );
    }
    let refused =
        world.result_of(FRIEND, schedule("interval", DAY, json!({"target_group": "club"}))).await;
    assert!(refused.contains("only for itself"), "{refused}");

    world.telegram.say_in(CLUB, FRIEND, "so that the platform knows the group");
    world.model.answer_with(|_| Reply::text("Watered."));
    world.make_due().await;
    assert_eq!(world.next(CLUB).await, "Watered.");
    assert!(world.system().contains("groups/club."));

    // A chat that has left the scope gets nothing more from it.
    world.endings(&clubs, 1).await;
    world.register_club("other", false);
    world.make_due().await;
    assert_eq!(
        (world.endings(&clubs, 2).await, world.telegram.sent(CLUB).len()),
        (vec!["done".to_owned(), "failed".to_owned()], 1)
    );
}

#[tokio::test]
async fn the_tasks_of_someone_who_is_no_longer_allowed_stop_in_private_and_in_a_group() {
    let mut world = World::start().await;
    let private = world.daily(FRIEND, json!({})).await;
    world.model.plan([schedule("interval", DAY, json!({})), Reply::text("Noted.")]);
    world.telegram.say_in(CLUB, FRIEND, "@paws_bot remind us");
    world.next(CLUB).await;
    let in_group = world.newest("tool").split(' ').next().unwrap().to_owned();
    world.model.answer_with(|_| Reply::text("Watered."));
    world.make_due().await;
    for id in [&private, &in_group] {
        assert_eq!(world.endings(id, 1).await, ["done"]);
    }

    let config = std::fs::read_to_string(world.product.home().join("config.toml")).unwrap();
    world.product.write("config.toml", config.replace(&format!("[{FRIEND}]"), "[]"));
    world.make_due().await;
    for id in [&private, &in_group] {
        assert_eq!(world.endings(id, 2).await, ["done", "failed"]);
    }
}

#[tokio::test]
async fn an_api_conversation_keeps_a_schedule_too() {
    let mut world = World::start().await;
    world
        .model
        .plan([schedule("interval", DAY, json!({"context_mode": "group"})), Reply::text("Noted.")]);
    let conversation = world.create(json!({"agent": {"tools": [{"name": "schedule_task"}]}})).await;
    conversation.ask("Remind me").await.unwrap();
    world.model.answer_with(|_| Reply::text("Watered."));
    world.make_due().await;
    let conversation = world.product.client().conversation(conversation.id());
    let mut socket = conversation.watch(Resend::All).await.unwrap();
    while soon("the run", socket.next()).await.unwrap().final_reply().as_deref() != Some("Watered.")
    {
    }

    world.model.plan([once(Timestamp::now(), json!({}))]);
    conversation.ask("Once more, apart").await.unwrap();
    let answer = world
        .model
        .requests()
        .iter()
        .filter_map(|request| request.texts("tool").pop())
        .next_back()
        .unwrap();
    assert_eq!(world.endings(answer.split(' ').next().unwrap(), 1).await, ["done"]);
    assert_eq!(world.get("/api/conversations/count").await, 2);
}

#[tokio::test]
async fn killed_at_random_while_200_tasks_fall_due_it_runs_each_once() {
    let seed =
        std::env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    eprintln!("SEED={seed}");
    let (mut random, mut world) = (fastrand::Rng::with_seed(seed), World::start().await);
    let task = |number: usize| json!({"prompt": format!("job-{number}."), "schedule_type": "interval", "schedule_value": DAY});
    let calls = (1..200).fold(Reply::call("schedule_task", task(0)), |calls, number| {
        calls.and_call("schedule_task", task(number))
    });
    world.result_of(OWNER, calls).await;
    world
        .model
        .answer_with(|request| Reply::text(request.texts("user")[0].lines().last().unwrap()));

    let falling_due = (0..4).map(|wave| {
        let start = SignedDuration::from_millis(-300 * wave);
        format!("{} AND rowid % 4 = {wave};", overdue("task-%", 0, start))
    });
    world.while_down(&falling_due.collect::<String>()).await;
    // A run that sees five kills in one step is given up on, by design.
    let mut progress =
        FeedQuery { wait: Some(1), kinds: Some("MessageEvent".into()), ..FeedQuery::default() };
    let mut messages = 0;
    for kill in 0..4 {
        let kill_after = 90 * kill + random.usize(..90);
        while messages < kill_after {
            let feed = world.product.client().changes(&progress).await.unwrap();
            (messages, progress.after) = (messages + feed.changes.len(), Some(feed.cursor));
        }
        world.restart().await;
    }

    let listed: Vec<Value> =
        serde_json::from_str(&world.product.run(&["tasks", "--json"]).await.stdout).unwrap();
    for task in &listed {
        assert_eq!(world.endings(task["id"].as_str().unwrap(), 1).await, ["done"]);
    }
    assert_eq!((listed.len(), world.get("/api/conversations/count").await), (200, json!(201)));
    let (mut prompts, mut query) =
        (BTreeMap::<_, usize>::new(), FeedQuery { after: None, wait: None, ..progress });
    while let feed = world.product.client().changes(&query).await.unwrap()
        && !feed.changes.is_empty()
    {
        feed.changes
            .iter()
            .for_each(|change| *prompts.entry(change.conversation_id).or_default() += 1);
        query.after = Some(feed.cursor);
    }
    assert!(prompts.values().all(|messages| *messages == 2), "one prompt and one reply each");

    // A kill during a send leaves that one reply in doubt, and the chat is told.
    world.telegram.say(OWNER, "/help");
    while !world.next(OWNER).await.contains("/status") {}
    let sent: Vec<_> = world.telegram.sent(OWNER).into_iter().map(|sent| sent.text).collect();
    let arrivals: Vec<_> = (0..200)
        .map(|number| sent.iter().filter(|text| **text == format!("job-{number}.")).count())
        .collect();
    let doubts = sent.iter().filter(|text| text.contains("may not have reached")).count();
    assert!(
        arrivals.iter().all(|times| *times <= 1) && arrivals.iter().sum::<usize>() + doubts >= 200,
        "{arrivals:?}"
    );
}
