//! Calls that a subscription pays for.

use std::sync::Arc;

use async_trait::async_trait;

use super::issuer::Tokens;
use super::{ChatGpt, HOW_TO_LOG_IN};
use crate::capabilities::window;
use crate::client::Client;
use crate::failure::CHECK_THE_KEY;
use crate::responses::Responses;
use crate::{Error, Model, Profile, Request, Response};

impl ChatGpt {
    /// The model of a subscription profile. It reads the login at each call.
    pub(crate) fn model(&self, profile: &Profile) -> Result<Arc<dyn Model>, Error> {
        let profile = Profile { base_url: Some(self.api_url.clone()), ..profile.clone() };
        profile.validate()?;
        Ok(Arc::new(Subscribed { login: self.clone(), profile }))
    }
}

struct Subscribed {
    login: ChatGpt,
    profile: Profile,
}

#[async_trait]
impl Model for Subscribed {
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error> {
        let tokens = self.login.tokens(None).await?;
        match self.call(&tokens, request).await {
            // A token can be withdrawn before its time.
            Err(Error::Auth(_)) => {
                self.call(&self.login.tokens(Some(tokens.access)).await?, request).await
            }
            outcome => outcome,
        }
    }

    fn max_input_tokens(&self) -> Option<u64> {
        window(&self.profile)
    }
}

impl Subscribed {
    async fn call(&self, tokens: &Tokens, request: Request<'_>) -> Result<Response, Error> {
        let mut profile = self.profile.clone();
        let fixed = [("originator", "codex_cli_rs"), ("openai-beta", "responses=experimental")];
        profile.headers.extend(fixed.map(|(name, value)| (name.to_owned(), value.to_owned())));
        profile.headers.extend(tokens.account_id().map(|id| ("chatgpt-account-id".into(), id)));
        // ChatGPT finds a conversation's cache by these.
        if let Some(id) = request.conversation.map(String::from) {
            profile.headers.extend(["session-id", "thread-id"].map(|it| (it.into(), id.clone())));
            profile.extra_body.entry("prompt_cache_key").or_insert(id.into());
        }
        let client = Client::new(Responses::new(&profile), &profile, Some(tokens.access.clone()))?;
        client.complete(request).await.map_err(|error| match error {
            Error::Auth(told) => Error::Auth(told.replace(CHECK_THE_KEY, HOW_TO_LOG_IN)),
            other => other,
        })
    }
}
