//! Values that commands may use and nobody may read.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value;
use smolpaws_protocol::{Content, Observation};

const MASK: &str = "<secret-hidden>";

/// A conversation's secrets, by the name of their environment variable.
#[derive(Clone, Default)]
pub struct Secrets(BTreeMap<String, String>);

impl FromIterator<(String, String)> for Secrets {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        Self(pairs.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }
}

impl Secrets {
    /// Their names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The names and values of those that `command` names, to be exported for it.
    pub fn mentioned_in(&self, command: &str) -> Vec<(&str, &str)> {
        let command = command.to_lowercase();
        let named = self.0.iter().filter(|(name, _)| command.contains(&name.to_lowercase()));
        named.map(|(name, value)| (name.as_str(), value.as_str())).collect()
    }

    /// Hides every value in `text`. The agent masks each observation; a tool that clips its
    /// output calls this first, since half a secret would no longer be found.
    pub fn mask(&self, text: &mut String) {
        self.replace(text, |_| MASK.to_owned());
    }

    /// Like [`Secrets::mask`], but every line keeps its number.
    pub fn mask_by_line(&self, text: &mut String) {
        let hide = |line: &str| if line.is_empty() { "" } else { MASK };
        self.replace(text, |value| value.split('\n').map(hide).collect::<Vec<_>>().join("\n"));
    }

    /// How much of `output`, which is still growing, can be shown now without parting a secret.
    pub fn safe_length(&self, output: &[u8]) -> usize {
        let mut cut = output.len();
        // Moving the cut before one secret may put it inside another.
        while let Some(start) = self.forms().find_map(|value| {
            let agrees = |start: &usize| value.bytes().zip(&output[*start..]).all(|(a, b)| a == *b);
            ((cut + 1).saturating_sub(value.len())..cut).find(agrees)
        }) {
            cut = start;
        }
        cut
    }

    fn replace(&self, text: &mut String, mask: impl Fn(&str) -> String) {
        let mut values: Vec<_> = self.forms().filter(|value| text.contains(&**value)).collect();
        // One secret may hold another.
        values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        for value in values {
            *text = text.replace(&*value, &mask(&value));
        }
    }

    /// Each value, also with the other line ends: the terminal and the editor change them.
    fn forms(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.0.values().flat_map(|value| {
            let plain = value.contains('\n').then(|| value.replace("\r\n", "\n"));
            let others = plain.into_iter().flat_map(|it| [it.replace('\n', "\r\n"), it]);
            others.map(Cow::Owned).chain([Cow::Borrowed(value.as_str())])
        })
    }

    pub(crate) fn mask_observation(&self, observation: &mut Observation) {
        for part in &mut observation.content {
            if let Content::Text { text, .. } = part {
                self.mask(text);
            }
        }
        observation.fields.values_mut().for_each(|value| self.mask_json(value));
    }

    fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.mask_json(item)),
            _ => {}
        }
    }
}
