//! From Markdown with front matter to a skill.

use serde::Deserialize;
use serde::de::IgnoredAny;
use smolpaws_protocol::{Skill, Trigger};

const MAX_NAME_CHARS: usize = 128;
/// As in the agentskills.io specification.
const MAX_DESCRIPTION_CHARS: usize = 1024;

#[derive(Default, Deserialize)]
#[serde(default)]
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
    triggers: Option<Vec<String>>,
    paths: Option<Paths>,
    inputs: Option<IgnoredAny>,
    #[serde(alias = "disable-model-invocation")]
    disable_model_invocation: bool,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "`paths` must be a list of patterns")]
enum Paths {
    List(Vec<String>),
    Line(String),
}

/// The skill in `text`, called `name` unless it names itself.
pub fn skill(name: &str, text: &str, in_own_folder: bool) -> Result<Skill, String> {
    let (front, body) = split(text)?;
    let name = front.name.unwrap_or_else(|| name.to_owned());
    if !(1..=MAX_NAME_CHARS).contains(&name.chars().count()) || name.contains(char::is_control) {
        return Err(format!("`name` must be one line of 1 to {MAX_NAME_CHARS} characters."));
    }
    let mut keywords = front.triggers.unwrap_or_default();
    let paths = match front.paths {
        Some(Paths::List(paths)) => paths,
        Some(Paths::Line(line)) => line.split(',').map(|path| path.trim().to_owned()).collect(),
        None => Vec::new(),
    };
    let trigger = if !paths.is_empty() {
        Some(Trigger::Path { paths })
    } else if front.inputs.is_some() {
        keywords.push(format!("/{name}"));
        Some(Trigger::Task { triggers: keywords })
    } else {
        (!keywords.is_empty()).then_some(Trigger::Keyword { keywords })
    };
    Ok(Skill {
        name,
        content: body.trim().to_owned(),
        trigger,
        source: None,
        description: front.description.map(|it| it.chars().take(MAX_DESCRIPTION_CHARS).collect()),
        is_agentskills_format: in_own_folder,
        disable_model_invocation: front.disable_model_invocation,
    })
}

fn split(text: &str) -> Result<(FrontMatter, &str), String> {
    let is_fence = |line: &str| line.trim_end() == "---";
    let Some((_, rest)) = text.trim_start().split_once('\n').filter(|(first, _)| is_fence(first))
    else {
        return Ok((FrontMatter::default(), text));
    };
    let length = rest.split_inclusive('\n').take_while(|line| !is_fence(line)).map(str::len).sum();
    let (yaml, after) = rest.split_at(length);
    let body = after.strip_prefix("---").ok_or("its front matter lacks the closing `---`.")?;
    let front: Option<FrontMatter> = serde_saphyr::from_str(yaml).map_err(|error| {
        format!("in its front matter: {}", error.to_string().lines().next().unwrap_or_default())
    })?;
    Ok((front.unwrap_or_default(), body))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn front_matter_decides_the_trigger() {
        let trigger = |text| skill("deploy", text, false).unwrap().trigger;
        let words = |words: &[&str]| words.iter().map(|word| word.to_string()).collect();
        assert_eq!(trigger("Plain.\n---\nMore."), None);
        assert_eq!(trigger("---\n---\nEmpty."), None);
        assert_eq!(trigger("---\ntriggers: []\nlicense: MIT\n---"), None);
        assert_eq!(
            trigger("---\ntriggers:\n- ship\n- 404\n---\nGo."),
            Some(Trigger::Keyword { keywords: words(&["ship", "404"]) })
        );
        assert_eq!(
            trigger("---\ninputs:\n- name: where\n---\nGo."),
            Some(Trigger::Task { triggers: words(&["/deploy"]) })
        );
        assert_eq!(
            trigger("---\npaths: src/**, docs/*\n---\nGo."),
            Some(Trigger::Path { paths: words(&["src/**", "docs/*"]) })
        );
    }

    #[test]
    fn broken_front_matter_never_makes_an_always_on_skill() {
        for text in ["---\ntriggers: [a]\nGo.", "---\ntriggers: [a\n---\n", "---\nname: ''\n---\n"]
        {
            assert!(skill("deploy", text, false).is_err(), "{text}");
        }
    }
}
