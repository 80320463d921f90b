use std::time::Duration;

use serde_json::json;
use smolpaws_agent::Observation;
use smolpaws_tools::Timeouts;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::timeout;

use super::desk::{Desk, PATIENCE};

fn result(observation: &Observation) -> (String, i64) {
    (observation.text(), observation.fields["exit_code"].as_i64().unwrap())
}

pub fn note<'a>(observation: &'a Observation, name: &str) -> &'a str {
    observation.fields["metadata"][name].as_str().unwrap()
}

/// Starts `command`, and comes back once it has printed `sign` and is still running.
async fn start(desk: &Desk, mut command: &str, sign: &str) {
    let mut seen = String::new();
    while !seen.contains(sign) {
        let observation = desk.call("terminal", json!({"command": command, "timeout": 0.05})).await;
        assert_eq!(result(&observation).1, -1, "{observation:?}");
        assert_eq!(observation.fields["timeout"], true);
        seen += &observation.text();
        command = "";
    }
}

async fn press(desk: &Desk, keys: &str) -> Observation {
    desk.call("terminal", json!({"command": keys, "is_input": true})).await
}

/// A pipe named `fifo` in the workspace, which the shell and all its children hold as file 7.
async fn held_pipe(desk: &Desk) -> pipe::Receiver {
    desk.sh("rm -f fifo; mkfifo fifo; exec 7<>fifo").await;
    pipe::OpenOptions::new().open_receiver(desk.path("fifo")).unwrap()
}

async fn assert_all_holders_end(mut pipe: pipe::Receiver) {
    timeout(PATIENCE, pipe.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
}

#[tokio::test]
async fn keeps_its_state_and_reports_in_upstreams_shape() {
    let desk = Desk::new().await;
    assert_eq!(desk.sh("mkdir sub && cd sub && PET=cat; f() { echo $PET-$1; }").await, "");
    let observation = desk.run("f 42; (exit 3)").await;
    let folder = desk.path("sub");
    let suffix = format!("[Exit code 3, in {folder}]");
    let metadata = json!({"exit_code": 3, "working_dir": folder, "prefix": "", "suffix": suffix});
    let expected = Observation::ok("cat-42\n").with("command", "f 42; (exit 3)");
    let expected = expected.with("exit_code", 3).with("timeout", false).with("metadata", metadata);
    assert_eq!(observation, expected);
    assert_eq!(desk.sh("echo $?").await, "3\n");
}

#[tokio::test]
async fn takes_any_command_text() {
    let desk = Desk::new().await;
    let heredoc =
        "cat <<'END'\n\ttab ! $x \\n 'é🐾'\nEND\nfor n in 1 2; do\necho \"$n!\"\ndone # end";
    assert_eq!(desk.sh(heredoc).await, "\ttab ! $x \\n 'é🐾'\n1!\n2!\n");
    assert_eq!(desk.sh(&format!("x={}; echo ${{#x}}", "a".repeat(500_000))).await, "500000\n");
    desk.sh("KEPT=yes").await;
    for broken in ["echo 'open", "if true; then", "echo )", "echo $(", "echo ${none?}", "-x"] {
        let (text, code) = result(&desk.run(broken).await);
        assert!(code > 0 && text.contains("bash"), "{broken}: {code} {text}");
        assert_eq!(desk.sh("echo $KEPT").await, "yes\n", "{broken}");
    }
    assert!(desk.run("echo \0").await.is_error);
}

#[tokio::test]
async fn survives_changes_to_the_shell() {
    let desk = Desk::new().await;
    desk.sh("KEPT=yes").await;
    for change in [
        "set -euo pipefail",
        "PS1=x PROMPT_COMMAND=(true)",
        "exec </dev/null",
        if desk.is_local() { "stty raw echo" } else { "set +m" },
        "IFS=0",
        "exec 3>&1 4>&-",
    ] {
        desk.sh(change).await;
        assert_eq!(result(&desk.run("echo $KEPT; false").await), ("yes\n".into(), 1), "{change}");
    }
    assert_eq!(desk.sh("echo hi > /dev/stderr").await, "hi\n");
}

#[tokio::test]
async fn a_new_shell_follows_one_that_ended() {
    let desk = Desk::new().await;
    desk.sh("mkdir sub; cd sub").await;
    for (ending, code) in
        [("exit 7", 7), ("set -e; false; echo no", 1), ("exec true", 0), ("kill -9 $$", 137)]
    {
        let observation = desk.run(ending).await;
        assert_eq!(result(&observation).1, code, "{ending}");
        assert!(note(&observation, "suffix").contains("shell exited"), "{observation:?}");
        assert_eq!(desk.sh("pwd").await.trim(), desk.path("sub"), "{observation:?}");
    }
    desk.run("rmdir ../sub; exit").await;
    assert_eq!(desk.sh("basename $PWD").await, "work\n");
}

#[tokio::test]
async fn output_is_plain_and_clipped() {
    let desk = Desk::new().await;
    assert_eq!(
        desk.sh(r"printf '\e[31mred\e[0m\r\n1%%\r99%%\n\0\xff'").await,
        "red\n99%\n\u{fffd}"
    );
    let text = desk.sh("seq 300000").await;
    assert!(text.starts_with("1\n2\n") && text.ends_with("\n300000\n"));
    assert!(text.contains("<response clipped>") && text.len() == 30_000);
    assert!(desk.sh("head -c 300000 /dev/urandom; echo; echo end").await.ends_with("\nend\n"));
    let pager = "git init -q && git commit -q --allow-empty -m \"$(seq 999)\" && git log";
    assert!(desk.sh(pager).await.ends_with("999\n"));
}

#[tokio::test]
async fn output_without_end_comes_back() {
    let desk = Desk::new().await;
    assert_eq!(result(&desk.run("yes $(seq 500)").await).1, -1);
    assert_eq!(result(&press(&desk, "C-c").await).1, 130);
    assert_eq!(desk.sh("echo fine").await, "fine\n");
}

#[tokio::test]
async fn a_running_command_takes_input() {
    let desk = Desk::new().await;
    assert!(press(&desk, "hello").await.is_error);
    let ask = if desk.is_local() { "read -p 'Name? '" } else { "printf 'Name? '; read" };
    start(&desk, &format!("{ask} name; echo \"Hi $name\""), "Name? ").await;
    assert!(desk.run("echo too early").await.is_error);
    assert!(!desk.is_local() || press(&desk, &"x".repeat(5000)).await.is_error);
    assert_eq!(result(&press(&desk, "Ann\necho unread").await), ("Hi Ann\n".into(), 0));

    start(&desk, "echo go; while read x; do printf '%s> ' $x; done", "go").await;
    assert_eq!(result(&press(&desk, "one").await), ("one> ".into(), -1));
    assert_eq!(result(&press(&desk, "C-d").await).1, 0);

    start(&desk, "sh -c 'echo go; exec sleep 600'\ntouch late", "go").await;
    assert_eq!(result(&press(&desk, "C-c").await).1, 130);
    assert_eq!(desk.sh("ls").await, "");

    start(&desk, "exec sh -c 'echo go; read x; echo $x'", "go").await;
    assert_eq!(result(&press(&desk, "bye").await), ("bye\n".into(), 0));
}

#[tokio::test]
async fn silence_ends_the_wait_but_not_the_command() {
    let desk =
        Desk::with(Timeouts { silence: Duration::from_millis(20), ..Timeouts::default() }).await;
    assert_eq!(result(&desk.run("read x; echo got $x").await).1, -1);
    let answer = json!({"command": "it", "is_input": true, "timeout": 1e300});
    assert_eq!(result(&desk.call("terminal", answer).await), ("got it\n".into(), 0));
    assert!(desk.call("terminal", json!({"command": "true", "timeout": -1})).await.is_error);
}

#[tokio::test]
async fn an_interrupt_stops_the_command_and_keeps_the_shell() {
    let desk = Desk::new().await;
    let mut pipe = held_pipe(&desk).await;
    desk.sh("KEPT=yes").await;
    for command in [
        "sh -c 'printf x >&7; exec sleep 600'",
        "printf x >&7; while :; do :; done",
        "sh -c 'trap \"\" INT; printf x >&7; exec sleep 600'",
        "sh -c 'trap \"exit 0\" INT; printf x >&7; while :; do sleep 1; done'",
    ] {
        let command = format!("{command}\ntouch late");
        tokio::select! {
            observation = desk.run(&command) => panic!("{observation:?}"),
            _ = pipe.read_u8() => {}
        }
        assert_eq!(desk.sh("echo $KEPT; ls; jobs -r").await, "yes\nfifo\n", "{command}");
    }
}

#[tokio::test]
async fn background_jobs_neither_hang_it_nor_block() {
    let desk = Desk::new().await;
    let mut pipe = held_pipe(&desk).await;
    desk.sh("mkfifo go; (read x < go; seq 200000; printf x >&7; sleep 600) &").await;
    tokio::fs::write(desk.path("go"), "\n").await.unwrap();
    timeout(PATIENCE, pipe.read_u8()).await.unwrap().unwrap();
    let observation = desk.run("true").await;
    assert!(note(&observation, "prefix").contains("<response clipped>"));
    desk.sh("yes &").await;
    desk.sh("kill $!").await;
}

#[tokio::test]
async fn everything_ends_with_its_shell() {
    let mut desk = Desk::new().await;
    for ending in ["close", "reset", "exit"].into_iter().chain(desk.is_local().then_some("policy"))
    {
        let pipe = held_pipe(&desk).await;
        desk.sh("OLD=1; sleep 600 & (nohup sleep 600 &); (setsid sleep 600 &); true").await;
        match ending {
            "close" => desk.close("one"),
            "reset" => drop(desk.call("terminal", json!({"command": "", "reset": true})).await),
            "exit" => drop(desk.run("exit").await),
            _ => {
                desk.policy.network = true;
                desk.open("one");
            }
        }
        assert_all_holders_end(pipe).await;
        let next = desk.run("echo $OLD").await;
        assert_eq!(result(&next), ("\n".into(), 0), "{ending}");
        // The others were asked for or reported.
        assert_eq!(note(&next, "prefix").contains("new shell"), ending == "policy", "{ending}");
    }
}

#[tokio::test]
async fn an_idle_shell_ends_but_not_while_a_command_runs() {
    let desk = Desk::with(Timeouts { idle: Duration::from_millis(1), ..Timeouts::default() }).await;
    start(&desk, "mkfifo fifo; exec 7<>fifo; echo go; read x; echo $x", "go").await;
    let pipe = pipe::OpenOptions::new().open_receiver(desk.path("fifo")).unwrap();
    // Another conversation's shell ending shows that more than the idle time has passed.
    let other =
        Desk::with(Timeouts { idle: Duration::from_millis(50), ..Timeouts::default() }).await;
    assert_all_holders_end(held_pipe(&other).await).await;
    assert_eq!(press(&desk, "alive").await.text(), "alive\n");
    assert_all_holders_end(pipe).await;
    assert!(note(&desk.run("true").await, "prefix").contains("new shell"));
}

#[tokio::test]
async fn secrets_are_exported_when_named_and_masked_before_clipping() {
    let mut desk = Desk::new().await;
    let value = format!("it's\n$(a) {}", "z".repeat(40));
    desk.secrets = [("TOKEN".to_owned(), value.clone())].into_iter().collect();
    assert_eq!(desk.sh("env | grep -c 'TOKE.=' || true").await, "0\n");
    assert_eq!(desk.sh("sh -c 'echo ${#TOKEN}'").await.trim(), value.len().to_string());
    let text = desk.sh("printf %14970s; echo \"$TOKEN\"; printf %30000s").await;
    assert!(text.contains("<secret-hidden>") && !text.contains("it's"));
}

#[tokio::test]
async fn the_end_of_a_wait_parts_no_secret() {
    let mut desk = Desk::new().await;
    desk.secrets = [("TOKEN".to_owned(), "hunter2".to_owned())].into_iter().collect();
    start(&desk, "printf 'go hun'; read x; echo ter2", "go").await;
    assert_eq!(press(&desk, "ENTER").await.text(), "<secret-hidden>\n");
}

#[tokio::test]
async fn what_ended_between_calls_is_reported_with_the_next_command() {
    let desk = Desk::new().await;
    desk.sh("mkfifo go").await;
    for (ending, is_new_shell) in [("(exit 7)", false), ("exit 7", true)] {
        start(&desk, &format!("echo go; read x < go; {ending}"), "go").await;
        tokio::fs::write(desk.path("go"), "\n").await.unwrap();
        // A command is refused until the last one has ended.
        let mut next = desk.run("true").await;
        while next.is_error {
            next = desk.run("true").await;
        }
        let prefix = note(&next, "prefix");
        assert!(prefix.contains("ended with exit code 7"), "{next:?}");
        assert_eq!(prefix.contains("new shell"), is_new_shell, "{next:?}");
        assert_eq!(note(&desk.run("true").await, "prefix"), "");
    }
}

#[tokio::test]
async fn a_secret_is_masked_whatever_its_line_ends() {
    let mut desk = Desk::new().await;
    desk.secrets = [("PEM".to_owned(), "k1\r\nk2".to_owned())].into_iter().collect();
    assert_eq!(desk.sh(r#"echo "$PEM""#).await, "<secret-hidden>\n");
}
