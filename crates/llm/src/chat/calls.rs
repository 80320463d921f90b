//! Tool calls, from their fragments.
//!
//! OpenAI numbers each call, and gives its id and name once. Other servers leave out the index or
//! the id, give every call the same one, or repeat id and name in every fragment.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smolpaws_protocol::ToolCall;

#[derive(Default)]
pub(super) struct Calls(Vec<Draft>);

#[derive(Deserialize)]
pub(super) struct Fragment {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Value>,
}

struct Draft {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    /// It repeats the head of a whole call, and is a new call only if arguments follow.
    repeat: bool,
}

impl Calls {
    pub fn add(&mut self, fragment: Fragment) {
        let mut piece = Draft::from(fragment);
        let at_index = |call: &Draft| piece.index.is_none() || call.index == piece.index;
        let with_id = |call: &Draft| !piece.id.is_empty() && at_index(call) && call.id == piece.id;
        let found = self.0.iter().rposition(with_id).or_else(|| self.0.iter().rposition(at_index));
        if let Some(call) = found.map(|position| &mut self.0[position]) {
            let differ = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
            // Only a fragment with a name can start a call.
            let named_again = !piece.name.is_empty() && !call.name.is_empty();
            let other = named_again && (differ(&call.id, &piece.id) || call.name != piece.name);
            piece.repeat = named_again && !other && is_json_object(&call.arguments);
            if !other && !piece.repeat {
                return call.extend(piece);
            }
        }
        self.0.push(piece);
    }

    pub fn finish(self) -> impl Iterator<Item = ToolCall> {
        self.0.into_iter().filter_map(|Draft { id, name, arguments, repeat, .. }| {
            let is_noise = arguments.trim().is_empty() && (repeat || name.is_empty());
            (!is_noise).then(|| ToolCall { id, name, arguments, ..ToolCall::default() })
        })
    }
}

impl Draft {
    fn extend(&mut self, piece: Self) {
        if self.id.is_empty() {
            self.id = piece.id;
        }
        if self.name.is_empty() {
            self.name = piece.name;
        }
        self.arguments.push_str(&piece.arguments);
    }
}

impl From<Fragment> for Draft {
    fn from(Fragment { index, id, function }: Fragment) -> Self {
        let Function { name, arguments } = function.unwrap_or_default();
        let arguments = match arguments {
            None => String::new(),
            Some(Value::String(text)) => text,
            Some(parsed) => parsed.to_string(),
        };
        let (id, name) = (id.unwrap_or_default(), name.unwrap_or_default());
        Self { index, id, name, arguments, repeat: false }
    }
}

fn is_json_object(text: &str) -> bool {
    text.trim_end().ends_with('}') && serde_json::from_str::<IgnoredAny>(text).is_ok()
}
