//! The real host, relay, log and sandbox in a throw-away home. Only the model is scripted.

use serde_json::json;
use smolpaws::chat::{Chat, Detail};
use smolpaws_host::Home;
use smolpaws_llm::Profile;
use smolpaws_testkit::{Reply, ScriptedModel};

const MESSAGE: &str = "Leave a note in your workspace, and see whether you can read my keys.";

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    println!("A tour without a key: the model is scripted, and everything else is real.\n");
    let folder = tempfile::tempdir()?;
    let home = Home::open(folder.path(), |_| None)?;

    let model = ScriptedModel::start().await;
    model.plan([
        Reply::call("terminal", json!({"command": "echo purr > note.txt && cat note.txt"})),
        Reply::call("terminal", json!({"command": "cat ../../secrets.json"})),
    ]);
    model.answer_with(|request| {
        let results = request.texts("tool");
        let note = if results[0].contains("purr") {
            "The note is written"
        } else {
            "I could not write the note"
        };
        let keys = if results[1].contains("storage-key") {
            "I could read your keys!"
        } else {
            "your keys are out of my reach."
        };
        Reply::text(format!("{note}, and {keys}"))
    });
    let profile =
        Profile { base_url: Some(model.url()), ..Profile::new("openai-compatible", "scripted") };
    home.profiles().add("scripted", &profile, None)?;

    println!("› {MESSAGE}");
    let finished = Chat::open(&home, Detail::Work).await?.say(MESSAGE).await?;
    anyhow::ensure!(finished, "the run did not finish");
    println!("\nTo talk to a real model: cargo run --release");
    Ok(())
}
