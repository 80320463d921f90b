//! Keys and secrets inside stored JSON: sealed on disk, opened for a run, hidden from the API.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;
use chacha20poly1305::aead::{Aead, Generate};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305, XNonce};
use serde_json::Value;
use sha2::{Digest, Sha256};
use smolpaws_protocol::Failure;

const SEALED: &str = "sealed:";
const HIDDEN: &str = "**********";

/// Fields that are a secret.
const KEYS: [&str; 4] =
    ["api_key", "aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
/// Fields that hold secrets by name.
const HOLDERS: [&str; 4] = ["secrets", "extra_headers", "headers", "env"];
/// Fields that describe a secret and are not one.
const LABELS: [&str; 5] = ["kind", "description", "url", "strategy", "header_name"];

/// Encrypts secrets under a key that is kept outside the database.
#[derive(Clone)]
pub struct Vault(XChaCha20Poly1305);

impl Vault {
    /// `secret` must be random: it is hashed to size, not stretched.
    pub fn new(secret: &str) -> Self {
        Self(XChaCha20Poly1305::new(&Sha256::digest(secret)))
    }

    /// Encrypts each secret in `document` that is not encrypted yet.
    pub fn seal(&self, document: &mut Value) {
        visit_secrets(document, &mut |_, secret| {
            let Some(plain) = secret.as_str().filter(|text| !text.starts_with(SEALED)) else {
                return;
            };
            let nonce = XNonce::generate();
            let sealed = self.0.encrypt(&nonce, plain.as_bytes()).ok();
            let encode = |sealed: Vec<u8>| BASE64.encode([nonce.as_slice(), &sealed].concat());
            *secret = sealed.map(|sealed| format!("{SEALED}{}", encode(sealed))).into();
        });
    }

    /// A copy of `document` with its secrets in the clear.
    pub fn open(&self, document: &Value) -> Result<Value, Failure> {
        let (mut document, mut whole) = (document.clone(), true);
        visit_secrets(&mut document, &mut |_, secret| {
            if let Some(sealed) = secret.as_str().and_then(|text| text.strip_prefix(SEALED)) {
                *secret = self.decrypt(sealed).into();
                whole &= !secret.is_null();
            }
        });
        let lost =
            "A stored secret cannot be decrypted. Restore secrets.json, or set the secret again.";
        whole.then_some(document).ok_or_else(|| Failure::new(Failure::SETUP, lost))
    }

    fn decrypt(&self, sealed: &str) -> Option<String> {
        let bytes = BASE64.decode(sealed).ok()?;
        let (nonce, cipher) = bytes.split_first_chunk::<24>()?;
        String::from_utf8(self.0.decrypt(nonce.into(), cipher).ok()?).ok()
    }
}

/// A copy of `document` without its secrets.
pub fn redacted(document: &Value) -> Value {
    let mut document = document.clone();
    visit_secrets(&mut document, &mut |field, secret| {
        *secret = if KEYS.contains(&field) { Value::Null } else { HIDDEN.into() };
    });
    document
}

type Visitor<'a> = dyn FnMut(&str, &mut Value) + 'a;

fn visit_secrets(value: &mut Value, visit: &mut Visitor<'_>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_secrets(item, visit)),
        Value::Object(fields) => {
            for (field, value) in fields {
                match value {
                    Value::String(_) if KEYS.contains(&field.as_str()) => visit(field, value),
                    Value::Object(held) if HOLDERS.contains(&field.as_str()) => {
                        held.values_mut().for_each(|value| visit_held(value, visit));
                    }
                    Value::Object(_) if field == "auth" => visit_held(value, visit),
                    // A tool's JSON Schema may use any of these names.
                    _ if field == "parameters" => {}
                    _ => visit_secrets(value, visit),
                }
            }
        }
        _ => {}
    }
}

fn visit_held(value: &mut Value, visit: &mut Visitor<'_>) {
    match value {
        Value::String(_) => visit("", value),
        Value::Object(fields) => {
            let secret = fields.iter_mut().filter(|(field, _)| !LABELS.contains(&field.as_str()));
            secret.for_each(|(_, value)| visit_held(value, visit));
        }
        _ => {}
    }
}
