//! How skills reach the model: always, on a keyword, or when it asks.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_protocol::{Body, Message, Observation, Skill, Trigger};

use crate::{Call, Effect, Tool, View};

/// A skill for certain files is listed too, and the model is told for which.
fn is_on_demand(skill: &Skill) -> bool {
    let for_files = matches!(skill.trigger, Some(Trigger::Path { .. }));
    for_files || skill.is_agentskills_format && !skill.disable_model_invocation
}

/// The whole body of each always-on skill, and a line for each that can be loaded.
pub fn for_system_text(skills: &[Skill]) -> String {
    let section = |tag: &str, lead: &str, entries: Vec<String>| {
        (!entries.is_empty()).then(|| format!("<{tag}>\n{lead}\n{}\n</{tag}>", entries.join("\n")))
    };
    let body = |skill: &Skill| format!("\n[{}]\n{}", skill.name, skill.content.trim());
    let line = |skill: &Skill| {
        let about = skill.description.as_deref().unwrap_or_default().trim();
        let files = match &skill.trigger {
            Some(Trigger::Path { paths }) => format!(" (load it to work on {})", paths.join(", ")),
            _ => String::new(),
        };
        format!("- {}: {about}{files}", skill.name)
    };
    let always_on = skills.iter().filter(|skill| skill.is_always_on()).map(body).collect();
    let on_demand = skills.iter().filter(|skill| is_on_demand(skill)).map(line).collect();
    let sections = [
        section("REPO_CONTEXT", "Standing knowledge and conventions for this work.", always_on),
        section("SKILLS", "Load one with `invoke_skill` when it fits the task.", on_demand),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

/// The skills that `message` brings in, except those that the model still has in view.
pub fn triggered<'a>(skills: &'a [Skill], message: &Message, view: &View) -> Vec<&'a Skill> {
    let text = std::cell::LazyCell::new(|| message.text().to_lowercase());
    let in_view = |name: &String| {
        view.events().iter().any(
            |event| matches!(&event.body, Body::Message(said) if said.activated_skills.contains(name)),
        )
    };
    let wanted = |skill: &&Skill| {
        let mut words = skill.trigger.iter().flat_map(Trigger::words);
        words.any(|word| mentions(&text, &word.to_lowercase())) && !in_view(&skill.name)
    };
    skills.iter().filter(wanted).collect()
}

/// `git` is not mentioned by "digit". Only ASCII bounds a word, as many scripts use no spaces.
fn mentions(text: &str, word: &str) -> bool {
    let in_word = |c: char| c.is_ascii_alphanumeric();
    !word.is_empty()
        && text.match_indices(word).any(|(at, _)| {
            !text[..at].ends_with(in_word) && !text[at + word.len()..].starts_with(in_word)
        })
}

/// A skill, as it follows the message that triggered it.
pub fn as_extra(skill: &Skill) -> String {
    format!(
        "<EXTRA_INFO>\nThe skill `{}` may apply.\n{}\n</EXTRA_INFO>",
        skill.name,
        located(skill)
    )
}

fn located(skill: &Skill) -> String {
    match skill.source.as_ref().filter(|file| skill.is_agentskills_format && file.starts_with('/'))
    {
        Some(file) => format!("{}\n\n(Its paths are relative to {file}.)", skill.content.trim()),
        None => skill.content.trim().to_owned(),
    }
}

pub struct InvokeSkill(Arc<[Skill]>);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InvokeSkillAction {
    name: String,
}

impl InvokeSkill {
    pub fn offer(skills: &Arc<[Skill]>) -> Option<Self> {
        skills.iter().any(is_on_demand).then(|| Self(skills.clone()))
    }
}

impl Tool for InvokeSkill {
    const NAME: &str = "invoke_skill";
    const DESCRIPTION: &str = "Load the instructions of a skill listed under SKILLS.";
    const EFFECT: Effect = Effect::Reads;
    type Action = InvokeSkillAction;

    async fn run(&self, action: InvokeSkillAction, _: Call<'_>) -> Observation {
        let found = self.0.iter().find(|skill| is_on_demand(skill) && skill.name == action.name);
        let unknown = || Observation::error(format!("SKILLS lists no `{}`.", action.name));
        found
            .map_or_else(unknown, |skill| Observation::ok(located(skill)))
            .with("skill_name", action.name)
    }
}
