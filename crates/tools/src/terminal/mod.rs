//! A persistent shell.

mod bash;
mod pty;
mod relay;
mod screen;
mod shell;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
pub(crate) use shell::Shell;
use shell::{Outcome, Status};
use smolpaws_agent::{Call, Observation, Secrets, Tool};
use smolpaws_sandbox::Policy;

use crate::Workspace;
use crate::clip::clip;
use crate::workspace::Place;

const MAX_CHARACTERS: usize = 30_000;
const MAX_EARLIER_CHARACTERS: usize = 4_000;

/// What programs say when the sandbox refuses them a file or a socket.
const REFUSALS: [&str; 3] = ["permission denied", "operation not permitted", "eacces"];
/// What they say when they cannot look up or reach a host.
const NO_NETWORK: [&str; 7] = [
    "resolve host",
    "name resolution",
    "failed to lookup",
    "eai_again",
    "dial udp",
    "couldn't connect",
    "failed to connect",
];

/// `terminal`: runs commands in the conversation's own bash, started on first use.
pub struct Terminal(pub Workspace);

/// The arguments of [`Terminal`].
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TerminalAction {
    /// Bash code. Empty: wait for more from the running command.
    pub command: String,
    /// Type `command` into the running command instead: a line, or a key such as C-c or C-d.
    #[serde(default)]
    pub is_input: bool,
    /// Seconds to wait. Default: until it has been silent for 30.
    pub timeout: Option<f64>,
    /// Start a new shell first, ending all that runs in this one.
    #[serde(default)]
    pub reset: bool,
}

impl Tool for Terminal {
    const NAME: &str = "terminal";
    const DESCRIPTION: &str = "Run bash in a shell that keeps its folder and variables. A command \
        that outlasts the wait keeps running. Start servers with `&` and their output in a file. \
        Use $TMPDIR, not /tmp.";
    type Action = TerminalAction;

    async fn run(&self, action: TerminalAction, call: Call<'_>) -> Observation {
        let Self(workspace) = self;
        let answer = workspace.live(|live, in_use| {
            live.shell.take_if(|shell| shell.place != workspace.place);
            let shell = live.shell.get_or_insert_with(|| workspace.new_shell());
            shell.ask(action.clone(), call.secrets.clone(), in_use)
        });
        let observation = match answer.await {
            Ok(Ok(outcome)) => observe(outcome, &workspace.place, call.secrets),
            Ok(Err(problem)) => Observation::error(problem.to_string()),
            Err(_) => Observation::error("The shell was closed, and the command with it."),
        };
        observation.with("command", action.command)
    }
}

fn observe(outcome: Outcome, place: &Place, secrets: &Secrets) -> Observation {
    let Outcome { output, earlier, last_code, state_lost, status, folder } = outcome;
    let output = clip(output, MAX_CHARACTERS, secrets);
    let (code, note) = match status {
        Status::Finished(code) => (code, format!("Exit code {code}, in {folder}")),
        Status::ShellExited(code) => {
            let lost = "A new one will start, without its variables and background jobs";
            (code, format!("The shell exited with code {code}. {lost}, in {folder}"))
        }
        Status::Running => {
            let choices = "Send an empty command to wait, or with is_input a line or C-c";
            (-1, format!("Still running. {choices}."))
        }
    };
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    let hint = match place {
        Place::Local(policy) if code != 0 => hint(&output, policy),
        _ => None,
    };
    let suffix = format!("{gap}[{note}]{}", hint.unwrap_or_default());
    let mut prefix = String::new();
    if let Some(code) = last_code {
        prefix += &format!("[The command before this one ended with exit code {code}.]\n");
    }
    if state_lost {
        prefix += "[This is a new shell. The last one's variables and background jobs are gone.]\n";
    }
    if !earlier.trim().is_empty() {
        let earlier = clip(earlier, MAX_EARLIER_CHARACTERS, secrets);
        prefix +=
            &format!("[Printed before this command:]\n{}\n[This command:]\n", earlier.trim_end());
    }
    let metadata =
        json!({"exit_code": code, "working_dir": folder, "prefix": prefix, "suffix": suffix});
    Observation::ok(output)
        .with("exit_code", code)
        .with("timeout", status == Status::Running)
        .with("metadata", metadata)
}

/// The kernel does not say when it refuses something, so this goes by what the command printed.
fn hint(output: &str, policy: &Policy) -> Option<String> {
    let output = output.to_lowercase();
    let says = |signs: &[&str]| policy.enforce && signs.iter().any(|sign| output.contains(sign));
    let offline = if policy.network { "" } else { ", and has no network" };
    (says(&REFUSALS) || !policy.network && says(&NO_NETWORK)).then(|| {
        let limits = "This shell writes only to its workspace, $HOME, $TMPDIR and granted folders, \
            reads little else";
        format!("\n[{}]", format!("{limits}{offline}. {}", policy.how_to_grant).trim_end())
    })
}
