//! Kills at the worst moments.

use std::path::Path;

use serde_json::json;
use smolpaws_testkit::{Reply, soon};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

use crate::world::{OWNER, World, shell};

/// A named pipe in `main`'s workspace, through which a command says how far it has come.
fn signal_pipe(world: &World) -> impl AsyncFnOnce() -> std::fs::File {
    let path = world.product.folder("home/groups/main").join("signal");
    assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
    async move || {
        soon("the command's signal", tokio::fs::File::open(path)).await.unwrap().into_std().await
    }
}

fn lines_of(file: &Path) -> Vec<String> {
    std::fs::read_to_string(file).unwrap().lines().map(str::to_owned).collect()
}

#[tokio::test]
async fn killed_before_a_send_lands_the_chat_gets_one_notice_and_resend_works() {
    let mut world = World::start().await;
    world.model.plan([Reply::text("The secret is 42."), Reply::text("Next.")]);
    let hold = world.telegram.hold_before_landing();
    world.telegram.say(OWNER, "tell me");
    hold.reached().await;
    world.restart().await;
    drop(hold);

    let notice = world.next(OWNER).await;
    assert!(notice.contains("/resend") && !notice.contains("42"), "{notice}");
    world.stop_and_start().await;
    let command = world.telegram.say(OWNER, "/resend");
    assert_eq!(world.next(OWNER).await, "The secret is 42.");
    world.telegram.redeliver(&command);
    assert_eq!(world.ask(OWNER, "/resend").await, "There is nothing to send again.");
    assert_eq!(world.ask(OWNER, "go on").await, "Next.");
    assert_eq!(world.model.requests().len(), 2);
}

#[tokio::test]
async fn killed_after_the_first_chunk_landed_no_chunk_is_sent_twice() {
    let mut world = World::start().await;
    let [first, second] = ["a", "b"].map(|letter| letter.repeat(3000));
    world.model.plan([Reply::text(format!("{first}\n\n{second}"))]);
    let hold = world.telegram.hold_after_landing();
    world.telegram.say(OWNER, "long");
    hold.reached().await;
    world.restart().await;
    drop(hold);
    assert_eq!([world.next(OWNER).await, world.next(OWNER).await], [first, second]);
    assert!(world.next(OWNER).await.contains("/resend"));
}

#[tokio::test]
async fn a_shutdown_waits_for_the_send_under_way() {
    let mut world = World::start().await;
    world.model.plan([Reply::text("One."), Reply::text("Two.")]);
    let hold = world.telegram.hold_before_landing();
    world.telegram.say(OWNER, "one");
    hold.reached().await;
    world.product.terminate().await;
    world.product.logged("Stopping").await;
    hold.release();
    assert!(world.product.exited().await);
    world.product.up().await;
    assert_eq!([world.next(OWNER).await, world.ask(OWNER, "two").await], ["One.", "Two."]);
}

#[tokio::test]
async fn killed_between_steps_the_run_resumes_and_no_finished_tool_runs_again() {
    let mut world = World::start().await;
    let (unanswered, hold) = Reply::text("Never.").held();
    world.model.plan([shell("echo ran >> count"), unanswered, Reply::text("Done.")]);
    world.telegram.say(OWNER, "work");
    hold.requested().await;
    world.all_synced().await;
    world.restart().await;
    assert_eq!(world.next(OWNER).await, "Done.");
    assert_eq!(lines_of(&world.product.home().join("groups/main/count")), ["ran"]);
}

#[tokio::test]
async fn killed_inside_a_command_the_run_parks_and_its_processes_end() {
    let mut world = World::start().await;
    let signalled = signal_pipe(&world);
    let calls = shell(
        "echo ran >> count; exec 3> signal; (setsid sleep 600 &); nohup sleep 600 & sleep 600",
    )
    .and_call("terminal", json!({"command": "echo second >> count"}));
    world.model.plan([calls, Reply::text("Checked.")]);
    world.telegram.say(OWNER, "work");
    let mut held_open = pipe::Receiver::from_file(signalled().await).unwrap();
    world.product.kill().await;
    // The pipe ends once no process is left that holds it.
    soon("the end of every child", held_open.read_to_end(&mut Vec::new())).await.unwrap();

    world.product.up().await;
    let notice = world.next(OWNER).await;
    assert!(notice.contains("cannot tell whether") && !notice.contains("terminal"), "{notice}");
    assert_eq!(world.model.requests().len(), 1);
    assert_eq!(world.ask(OWNER, "check").await, "Checked.");
    let results = world.model.requests()[1].texts("tool");
    assert!(
        results[0].contains("outcome is unknown") && results[1].contains("not run"),
        "{results:?}"
    );
    assert_eq!(lines_of(&world.product.home().join("groups/main/count")), ["ran"]);
}

#[tokio::test]
async fn a_run_that_keeps_crashing_is_stopped() {
    let mut world = World::start().await;
    let (replies, holds): (Vec<_>, Vec<_>) = (0..5).map(|_| Reply::text("Never.").held()).unzip();
    world.model.plan(replies.into_iter().chain([Reply::text("Alive.")]));
    world.telegram.say(OWNER, "poison");
    for hold in &holds {
        hold.requested().await;
        world.all_synced().await;
        world.restart().await;
    }
    assert!(world.next(OWNER).await.contains("kept crashing"));
    assert_eq!(world.ask(OWNER, "again").await, "Alive.");
}

#[tokio::test]
async fn five_turns_through_two_step_limits_a_restart_and_a_provider_failure() {
    const LIMIT: &str =
        "I stopped at my limit of 2 steps. Send another message and I will continue.";
    let mut world = World::start_with("[agent]\nmax_steps = 2").await;
    let step = |number: u32| shell(&format!("echo {number} >> steps"));
    world.model.plan([
        step(1),
        step(2),
        Reply::text("Continued."),
        step(3),
        step(4),
        step(5),
        Reply::error(400, "provider detail at /var/secret"),
        Reply::text("Continued again."),
    ]);
    assert_eq!(world.ask(OWNER, "the original task").await, LIMIT);
    assert_eq!(world.ask(OWNER, "go on").await, "Continued.");
    world.stop_and_start().await;
    assert_eq!(world.ask(OWNER, "more").await, LIMIT);
    let failure = world.ask(OWNER, "go on").await;
    assert_eq!(
        failure,
        "I could not get an answer from my model, so I stopped. Send another message and I will continue."
    );
    world.stop_and_start().await;
    assert_eq!(world.ask(OWNER, "go on").await, "Continued again.");

    assert_eq!(world.telegram.sent(OWNER).len(), 5);
    assert_eq!(
        lines_of(&world.product.home().join("groups/main/steps")),
        ["1", "2", "3", "4", "5"]
    );
    let last = world.model.requests().pop().unwrap();
    assert!(last.texts("user")[0].contains("the original task") && last.texts("tool").len() == 5);
}

#[tokio::test]
#[ignore = "mounts a small file system, which needs root"]
async fn full_disk_gives_one_message_and_loses_nothing() {
    struct Mounted(std::path::PathBuf);
    impl Drop for Mounted {
        fn drop(&mut self) {
            let _ = std::process::Command::new("umount").arg("-l").arg(&self.0).status();
        }
    }
    let mut world = World::bare().await;
    let disk = Mounted(world.product.home());
    let mount = std::process::Command::new("mount")
        .args(["-t", "tmpfs", "-o", "size=4m", "tmpfs"])
        .arg(&disk.0)
        .status();
    assert!(mount.unwrap().success());
    world.configure("");
    world.product.add_profile("scripted", &world.model).await;
    world.product.up().await;
    let (first, hold) = Reply::text("One.").held();
    world.model.plan([first, Reply::text("Two.")]);
    world.telegram.say(OWNER, "one");
    hold.requested().await;

    let filler = disk.0.join("filler");
    assert!(std::fs::write(&filler, vec![1; 5 << 20]).is_err());
    hold.release();
    world.telegram.say(OWNER, "two");
    world.product.logged("the disk is full").await;
    let chat = world.product.run(&["chat", "--message", "three"]).await;
    assert!(
        !chat.success
            && chat.stderr.contains("the disk is full")
            && chat.stderr.lines().count() == 1,
        "{chat:?}"
    );
    assert_eq!((world.telegram.unconfirmed(), world.telegram.sent(OWNER).len()), (1, 0));

    std::fs::remove_file(filler).unwrap();
    assert_eq!([world.next(OWNER).await, world.next(OWNER).await], ["One.", "Two."]);
    assert_eq!(world.product.log().matches("the disk is full").count(), 1);
}
