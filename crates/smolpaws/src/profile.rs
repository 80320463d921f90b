//! `profile`, and the first run's choice of a model.

use std::io::IsTerminal;

use anyhow::{Context, Result, bail};
use dialoguer::{Input, Password, Select};
use reqwest::Method;
use smolpaws_host::Home;
use smolpaws_llm::{
    AuthType, ChatGpt, Format, HOW_TO_ADD, PROVIDERS, Profile, Profiles, Provider, SecretString,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add a model. The first is the default
    Add(Add),
    /// List the models
    List,
    /// Make a real call with a tool, and explain what goes wrong
    Test { name: String },
    /// Remove a model and its key
    Remove { name: String },
    /// Make a model the default
    Default { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    /// Your name for it
    name: String,
    #[arg(long, value_parser = PROVIDERS.iter().map(|provider| provider.id).collect::<Vec<_>>())]
    provider: String,
    /// The provider's name for the model [default: one that suits the provider]
    #[arg(long)]
    model: Option<String>,
    /// An address to use instead of the provider's own
    #[arg(long)]
    base_url: Option<String>,
    /// The address's wire format: chat-completions, responses, messages or gemini [default: the provider's]
    #[arg(long)]
    format: Option<Format>,
    /// Use the login from `smolpaws login chatgpt` in place of a key
    #[arg(long, conflicts_with_all = ["base_url", "format", "key_stdin"])]
    subscription: bool,
    /// Read a key from standard input and store it with the profile
    #[arg(long)]
    key_stdin: bool,
    /// A profile to use while this one's provider is down or limits its rate. It may be repeated
    #[arg(long = "fallback", value_name = "NAME")]
    fallbacks: Vec<String>,
}

impl Command {
    pub async fn run(self, home: &Home) -> Result<()> {
        let profiles = home.profiles();
        match self {
            Self::Add(add) => {
                add.run(&profiles)?;
                announce(home).await;
            }
            Self::List => list(&profiles)?,
            Self::Test { name } => crate::trial::run(home, &name).await?,
            Self::Remove { name } => profiles.remove(&name)?,
            Self::Default { name } => profiles.set_default(&name)?,
        }
        Ok(())
    }
}

impl Add {
    fn run(self, profiles: &Profiles) -> Result<()> {
        let provider = Provider::find(&self.provider)?;
        let (auth_type, default_model) = match self.subscription {
            true => (AuthType::Subscription, Some(ChatGpt::MODELS[0])),
            false => (AuthType::ApiKey, provider.default_model),
        };
        let model = self.model.or(default_model.map(str::to_owned));
        let model = model.with_context(|| {
            format!("{} has no default model. Name one with --model.", provider.label)
        })?;
        self.fallbacks.iter().try_for_each(|name| profiles.get(name).map(drop))?;
        let profile = Profile {
            base_url: self.base_url,
            format: self.format,
            auth_type,
            fallbacks: self.fallbacks,
            ..Profile::new(provider.id, model)
        };
        profile.validate()?;
        let lacks_key =
            profile.own_provider().is_some_and(|it| it.needs_key && profiles.env_key(it).is_none());
        let key = match std::io::stdin().is_terminal() {
            true if lacks_key || self.key_stdin => ask_key(provider)?,
            false if self.key_stdin => {
                Some(std::io::read_to_string(std::io::stdin())?.trim().into())
            }
            _ => None,
        };
        let unkeyed = lacks_key && key.is_none();
        profiles.add(&self.name, &profile, key)?;
        let is_default = profiles.default()?.as_ref() == Some(&self.name);
        println!("Added {}{}.", self.name, if is_default { ", the default" } else { "" });
        if let Some(variable) = provider.key_env.filter(|_| unkeyed) {
            eprintln!(
                "It has no key yet. Set {variable}, in the environment or in the home's .env."
            );
        }
        Ok(())
    }
}

fn list(profiles: &Profiles) -> Result<()> {
    let (all, default) = (profiles.list()?, profiles.default()?);
    if all.is_empty() {
        eprintln!("There is no model yet. Add one: {HOW_TO_ADD}");
    }
    let width = all.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
    for (name, profile) in all {
        let mark = if default.as_ref() == Some(&name) { '*' } else { ' ' };
        let address = match profile.auth_type {
            AuthType::Subscription => " on ChatGPT".to_owned(),
            AuthType::ApiKey => {
                profile.base_url.map(|url| format!(" at {url}")).unwrap_or_default()
            }
        };
        let then: String = profile.fallbacks.iter().map(|it| format!(", then {it}")).collect();
        println!("{mark} {name:width$}  {}/{}{address}{then}", profile.provider_id, profile.model);
    }
    Ok(())
}

/// Lets a running host answer the messages that it kept for want of a model.
pub async fn announce(home: &Home) {
    if let Some(host) = home.running_host() {
        // A host that does not answer now does the same when it starts.
        let request = host.request(Method::POST, "/api/host/models_changed");
        let _ = smolpaws_client::send(request.timeout(std::time::Duration::from_secs(5))).await;
    }
}

/// Makes sure that there is a model: from a key in the environment, or else by asking.
pub async fn ensure_one(home: &Home) -> Result<()> {
    let profiles = home.profiles();
    if profiles.default()?.is_some() {
        return Ok(());
    }
    let ready = |provider: &'static Provider| {
        profiles.env_key(provider).filter(|_| provider.needs_key)?;
        Some((provider, provider.default_model?, provider.key_env?))
    };
    if let Some((provider, model, variable)) = PROVIDERS.iter().find_map(ready) {
        profiles.add(provider.id, &Profile::new(provider.id, model), None)?;
        eprintln!("Using {model} with the key in {variable}. `smolpaws profile` changes that.");
    } else if std::io::stdin().is_terminal() {
        ask_for_one(&profiles)?;
    } else {
        let variables: Vec<_> =
            PROVIDERS.iter().filter(|it| it.needs_key).filter_map(|it| it.key_env).collect();
        bail!("there is no model yet. Set one of {}, or run: {HOW_TO_ADD}", variables.join(", "));
    }
    announce(home).await;
    Ok(())
}

fn ask_for_one(profiles: &Profiles) -> Result<()> {
    let labels = PROVIDERS.iter().map(|provider| provider.label);
    let provider = &PROVIDERS[Select::new()
        .with_prompt("Where does your model run?")
        .items(labels)
        .default(0)
        .interact()?];
    let ask = |prompt: &str, default: Option<&str>| {
        let input = Input::<String>::new().with_prompt(prompt);
        default
            .iter()
            .fold(input, |input, default| input.default((*default).to_owned()))
            .interact_text()
    };
    loop {
        let address =
            if provider.needs_key { None } else { Some(ask("Address", provider.base_url)?) };
        let base_url = address.filter(|address| Some(address.as_str()) != provider.base_url);
        let profile = Profile {
            base_url,
            ..Profile::new(provider.id, ask("Model", provider.default_model)?)
        };
        match profile.validate() {
            Ok(()) => return Ok(profiles.add(provider.id, &profile, ask_key(provider)?)?),
            Err(problem) => eprintln!("{problem}"),
        }
    }
}

fn ask_key(provider: &Provider) -> Result<Option<SecretString>> {
    let prompt = if provider.needs_key { "API key" } else { "API key, if it needs one" };
    let key =
        Password::new().with_prompt(prompt).allow_empty_password(!provider.needs_key).interact()?;
    Ok(Some(key.trim()).filter(|key| !key.is_empty()).map(Into::into))
}
