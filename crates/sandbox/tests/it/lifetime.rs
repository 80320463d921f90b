//! A process is known to be gone when a pipe that it held reaches its end.

use std::process::Stdio;
use std::time::Duration;

use smolpaws_sandbox::{Command, Output, Policy};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::time::timeout;

use crate::{PATIENCE, World, helper};

/// Leaves processes behind in every usual way, each with the standard output open.
const STRAYS: &str = "sleep 600 & (nohup sleep 600 &); (setsid sleep 600 &); echo started";

#[tokio::test]
async fn reports_streams_and_exit_codes() {
    let world = World::new();
    let output = world.bash("echo out; echo err >&2; exit 3").output(PATIENCE).await.unwrap();
    assert_eq!(output, Output { code: Some(3), stdout: "out\n".into(), stderr: "err\n".into() });
    let code = async |command: Command| command.output(PATIENCE).await.unwrap().code;
    assert_eq!(code(world.bash("kill $$")).await, Some(143));
    assert_eq!(code(Command::new(&world.policy, "no-such-program")).await, Some(127));
    assert_eq!(code(world.bash(&" ".repeat(4 << 20))).await, Some(126));
}

#[tokio::test]
async fn a_timeout_has_no_exit_code() {
    let output = World::new().bash("sleep 600").output(Duration::from_millis(50)).await.unwrap();
    assert_eq!(output.code, None);
}

#[tokio::test]
async fn strays_do_not_hold_up_the_output() {
    let world = World::new();
    let output = timeout(PATIENCE, world.bash(STRAYS).output(2 * PATIENCE)).await.unwrap();
    assert_eq!(output.unwrap().stdout, b"started\n");
}

#[tokio::test]
async fn strays_end_when_the_host_is_killed() {
    let world = World::new();
    let fifo = world.policy.workspace.join("fifo");
    world.works("mkfifo fifo").await;
    let mut held = BufReader::new(pipe::OpenOptions::new().open_receiver(&fifo).unwrap());
    let until_started = pipe::OpenOptions::new().open_sender(&fifo).unwrap();
    let mut host = tokio::process::Command::new(std::env::current_exe().unwrap());
    host.args(helper("lifetime::be_the_host")).env("TARGET", &world.policy.workspace);
    let mut host = host.stdout(Stdio::null()).kill_on_drop(true).spawn().unwrap();
    let mut line = String::new();
    timeout(PATIENCE, held.read_line(&mut line)).await.unwrap().unwrap();
    assert_eq!(line, "started\n");
    drop(until_started);
    host.kill().await.unwrap();
    timeout(PATIENCE, held.read_to_string(&mut line)).await.unwrap().unwrap();
}

#[tokio::test]
#[ignore = "is killed by another test"]
async fn be_the_host() {
    let Ok(workspace) = std::env::var("TARGET") else { return };
    let policy = Policy::new(&workspace, format!("{workspace}/private"));
    let script = format!("exec > fifo; {STRAYS}; wait");
    Command::new(&policy, "bash").args(["-c", &script]).output(PATIENCE).await.unwrap();
}
