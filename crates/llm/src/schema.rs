//! Tool schemas, lowered to what a provider takes. One schema that it refuses fails every request.
//!
//! Lowering only ever loosens a schema, and the tool still checks its arguments.

use serde_json::{Value, json};
use smolpaws_protocol::Object;

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// References can multiply a schema, so only this many are written out.
const MAX_EXPANSIONS: usize = 500;
const GEMINI_KEYWORDS: &str = "type title description enum default properties required items \
    prefixItems anyOf additionalProperties minimum maximum minItems maxItems";

/// How much of JSON Schema a provider knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// Everything, but the root is a plain object and each array says what it holds.
    Common,
    /// Besides that, no references and few keywords.
    Gemini,
}

pub(crate) fn lower(schema: &Value, dialect: Dialect) -> Object {
    let mut lowering =
        Lowering { root: schema, dialect, open: Vec::new(), expansions: MAX_EXPANSIONS };
    let mut root = schema.as_object().cloned().unwrap_or_default();
    lowering.flatten_root(&mut root);
    lowering.visit(&mut root);
    root
}

struct Lowering<'a> {
    root: &'a Value,
    dialect: Dialect,
    /// The references that are being written out. Meeting one again is a cycle.
    open: Vec<Value>,
    expansions: usize,
}

impl Lowering<'_> {
    /// A choice between shapes becomes one object with the properties of all.
    fn flatten_root(&mut self, root: &mut Object) {
        self.expand(root);
        let unions: Vec<_> = UNIONS.iter().filter_map(|it| root.shift_remove(*it)).collect();
        for shape in unions.iter().filter_map(Value::as_array).flatten() {
            let mut shape = shape.as_object().cloned().unwrap_or_default();
            self.expand(&mut shape);
            add_properties(root, shape.shift_remove("properties"));
        }
        root.retain(|keyword, _| !matches!(keyword.as_str(), "enum" | "const" | "not"));
        root.insert("type".into(), "object".into());
        add_properties(root, None);
        self.open.clear();
    }

    fn visit(&mut self, node: &mut Object) {
        let depth = self.open.len();
        if self.dialect == Dialect::Gemini {
            self.simplify(node);
        }
        let is_array = |kind: &Value| kind == "array";
        let kind = node.get("type").unwrap_or(&Value::Null);
        if is_array(kind) || kind.as_array().is_some_and(|kinds| kinds.iter().any(is_array)) {
            let items = node.entry("items").or_insert(Value::Null);
            if !items.is_object() {
                *items = json!({});
            }
        }
        for (keyword, value) in node {
            let children: Vec<_> = match (keyword.as_str(), value) {
                ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                    named.values_mut().collect()
                }
                ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(listed)) => {
                    listed.iter_mut().collect()
                }
                ("items" | "additionalProperties", one) => vec![one],
                _ => continue,
            };
            children.into_iter().filter_map(Value::as_object_mut).for_each(|it| self.visit(it));
        }
        self.open.truncate(depth);
    }

    fn simplify(&mut self, node: &mut Object) {
        self.expand(node);
        while let Some(Value::Array(all)) = node.shift_remove("allOf") {
            for mut part in all.iter().filter_map(Value::as_object).cloned() {
                self.expand(&mut part);
                merge(node, part);
            }
        }
        if let Some(choices) = node.shift_remove("oneOf") {
            node.entry("anyOf").or_insert(choices);
        }
        if let Some(only) = node.shift_remove("const") {
            node.insert("enum".into(), vec![only].into());
        }
        node.retain(|keyword, _| GEMINI_KEYWORDS.split(' ').any(|known| known == keyword));
        if let Some(Value::Array(mut required)) = node.shift_remove("required") {
            let is_defined = |name: &Value| node.get("properties")?.get(name.as_str()?).map(drop);
            required.retain(|name| is_defined(name).is_some());
            node.insert("required".into(), required.into());
        }
    }

    /// Writes out the node's reference. One that cannot be written out allows anything.
    fn expand(&mut self, node: &mut Object) {
        while let Some(reference) = node.shift_remove("$ref") {
            let pointer = reference.as_str().and_then(|it| it.strip_prefix('#'));
            let target = pointer.and_then(|it| self.root.pointer(it)?.as_object());
            if let Some(target) = target
                && self.expansions > 0
                && !self.open.contains(&reference)
            {
                self.expansions -= 1;
                self.open.push(reference);
                merge(node, target.clone());
            }
        }
    }
}

/// Adds what `node` does not say itself.
fn merge(node: &mut Object, other: Object) {
    for (keyword, value) in other {
        match keyword.as_str() {
            "properties" => add_properties(node, Some(value)),
            _ => _ = node.entry(keyword).or_insert(value),
        }
    }
}

fn add_properties(node: &mut Object, more: Option<Value>) {
    let own = node.entry("properties").or_insert_with(|| json!({}));
    let (Value::Object(own), Some(Value::Object(more))) = (own, more) else { return };
    for (name, schema) in more {
        match own.get_mut(&name) {
            None => _ = own.insert(name, schema),
            Some(known) if *known == schema => {}
            Some(known) => *known = json!({ "anyOf": [known.take(), schema] }),
        }
    }
}
