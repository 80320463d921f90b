//! `login` and `logout`: a subscription in place of a key.

use anyhow::{Result, ensure};
use smolpaws_host::Home;
use smolpaws_llm::{Account, AuthType, ChatGpt, Profile, Profiles};

const PROFILE: &str = "chatgpt";

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Service {
    Chatgpt,
}

#[derive(clap::Args)]
pub struct Options {
    service: Service,
    /// Only show who is logged in
    #[arg(long)]
    status: bool,
}

pub async fn log_in(home: &Home, options: Options) -> Result<()> {
    let (Options { service: Service::Chatgpt, status }, profiles) = (options, home.profiles());
    let chatgpt = profiles.chatgpt();
    let account = if status { chatgpt.account().await? } else { ask_user(&chatgpt).await? };
    let whose = account.email.map(|email| format!(" as {email}")).unwrap_or_default();
    println!("Logged in to ChatGPT{whose}.");
    if !status {
        ensure_profile(&profiles)?;
        crate::profile::announce(home).await;
    }
    Ok(())
}

pub async fn log_out(home: &Home, Service::Chatgpt: Service) -> Result<()> {
    match home.profiles().chatgpt().log_out().await? {
        true => println!("Logged out of ChatGPT."),
        false => println!("Nobody was logged in to ChatGPT."),
    }
    Ok(())
}

async fn ask_user(chatgpt: &ChatGpt) -> Result<Account> {
    let login = chatgpt.start_login().await?;
    println!("Open {} and enter the code {}", login.verification_uri, login.user_code);
    loop {
        match chatgpt.poll_login(&login).await {
            Ok(Some(account)) => return Ok(account),
            Ok(None) => {}
            Err(smolpaws_llm::Error::Unavailable(trouble)) => eprintln!("{trouble}"),
            Err(error) => return Err(error.into()),
        }
        ensure!(!login.has_expired(), "the code has expired. Run: smolpaws login chatgpt");
        tokio::time::sleep(login.interval).await;
    }
}

/// Adds a profile that uses the login, unless there is one.
fn ensure_profile(profiles: &Profiles) -> Result<()> {
    let names = profiles.names()?;
    let subscribes =
        |name| profiles.get(name).is_ok_and(|it| it.auth_type == AuthType::Subscription);
    if names.iter().map(String::as_str).any(subscribes) {
        return Ok(());
    }
    if names.iter().any(|name| name.eq_ignore_ascii_case(PROFILE)) {
        println!("Use it with: smolpaws profile add NAME --provider openai --subscription");
        return Ok(());
    }
    let model = ChatGpt::MODELS[0];
    profiles.add(PROFILE, &Profile::subscription(model), None)?;
    println!("Added the profile {PROFILE}, with {model}.");
    if !names.is_empty() {
        println!("Make it the default with: smolpaws profile default {PROFILE}");
    }
    Ok(())
}
