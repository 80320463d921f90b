//! A model whose every attempt is checked against the budgets and put on record.

use std::sync::Arc;
use std::time::{Instant, SystemTime};

use async_trait::async_trait;
use parking_lot::Mutex;
use smolpaws_agent::rough_tokens;
use smolpaws_llm::{Bill, Error, Meter, Model, Profile, Request, Response, Tariff, Usage};
use smolpaws_protocol::Message;

use super::{Account, Charge, Ending, Ledger, Opened, Parties};
use crate::ModelKey;

/// No call uses this many tokens. A provider that says so has told us nothing.
const IMPLAUSIBLE_TOKENS: u64 = 1 << 32;

impl Ledger {
    /// `model`, metered. `profile` describes it, and has a `name` if it is one of the home's.
    pub fn meter(
        &self,
        model: Arc<dyn Model>,
        name: Option<&str>,
        profile: Profile,
        account: Account,
    ) -> Arc<dyn Model> {
        let parties = Arc::new(Parties {
            account,
            profile: name.map(str::to_owned),
            provider: profile.provider_id.clone(),
            model: profile.model.clone(),
        });
        Arc::new(Metered { model, profile, parties, ledger: self.clone() })
    }
}

struct Metered {
    model: Arc<dyn Model>,
    profile: Profile,
    parties: Arc<Parties>,
    ledger: Ledger,
}

#[async_trait]
impl Model for Metered {
    async fn complete(&self, request: Request<'_>) -> Result<Response, Error> {
        let call = Call { of: self, guess: guess_input(&request), attempt: Mutex::default() };
        let conversation = self.parties.account.conversation;
        self.model.complete(Request { meter: Some(&call), conversation, ..request }).await
    }

    fn max_input_tokens(&self) -> Option<u64> {
        self.model.max_input_tokens()
    }
}

struct Call<'a> {
    of: &'a Metered,
    /// Input tokens, for the budgets alone: a call that never says what it used must not be free.
    guess: u64,
    attempt: Mutex<Option<(Opened, Option<Tariff>, Instant)>>,
}

#[async_trait]
impl Meter for Call<'_> {
    async fn open(&self) -> Result<(), Error> {
        let Metered { profile, parties, ledger, .. } = self.of;
        let settings = (ledger.settings)();
        let price =
            settings.prices.get(&ModelKey(format!("{}/{}", parties.provider, parties.model)));
        let tariff = Tariff::of(profile, price.copied(), SystemTime::now());
        let reserved = self.charge(Usage::default(), 0, None, tariff);
        let opened = ledger.open_call(parties.clone(), settings, reserved).await;
        let opened = opened
            .map_err(|error| Error::Setup(format!("The call could not be recorded: {error}")))?
            .map_err(|cap| Error::OverBudget(cap.to_string()))?;
        *self.attempt.lock() = Some((opened, tariff, Instant::now()));
        Ok(())
    }

    async fn close(&self, bill: Bill<'_>) {
        let Some((opened, tariff, sent)) = self.attempt.lock().take() else { return };
        let ending = self.ending(bill, tariff, sent.elapsed().as_secs_f64());
        let closed = self.of.ledger.close_call(self.of.parties.clone(), opened, ending).await;
        if let Err(error) = closed {
            tracing::error!("A call's usage could not be recorded, and stays unknown: {error}");
        }
    }
}

impl Call<'_> {
    fn ending(&self, bill: Bill<'_>, tariff: Option<Tariff>, seconds: f64) -> Ending {
        let (outcome, response) = match bill {
            Bill::Answered(response) => ("answered", Some(response)),
            Bill::Failed(response) => ("failed", Some(response)),
            Bill::Refused => ("refused", None),
        };
        let (billed, cost_unit, cost_source, charge) = Default::default();
        let unbilled = Ending { outcome, seconds, billed, cost_unit, cost_source, charge };
        let Some(response) = response else { return unbilled };

        let usage = plausible(response.usage);
        let unit = if self.of.parties.provider == "openrouter" { "credits" } else { "USD" };
        let reported = response.cost.filter(|cost| *cost >= 0.0).map(|it| (it, unit, "provider"));
        let cost = reported.or_else(|| Some((tariff?.cost(&usage)?, "USD", tariff?.source)));
        let amount = cost.map(|(amount, ..)| amount);
        let (id, model) = (response.id.clone(), self.of.parties.model.clone());
        Ending {
            billed: Some(Response { id, model, usage, cost: amount, ..Response::default() }),
            cost_unit: cost.map(|(_, unit, _)| unit),
            cost_source: cost.map(|(.., source)| source),
            charge: self.charge(usage, guess_output(&response.message), amount, tariff),
            ..unbilled
        }
    }

    /// What budgets are charged, with guesses in place of what is unknown.
    fn charge(
        &self,
        usage: Usage,
        output: u64,
        cost: Option<f64>,
        tariff: Option<Tariff>,
    ) -> Charge {
        let input = usage.prompt_tokens.unwrap_or(self.guess);
        let output = usage.completion_tokens.unwrap_or(output);
        let filled = Usage { prompt_tokens: Some(input), completion_tokens: Some(output), ..usage };
        Charge::new(cost.or_else(|| tariff?.cost(&filled)), input + output)
    }
}

fn plausible(usage: Usage) -> Usage {
    let check = |tokens: Option<u64>| tokens.filter(|tokens| *tokens < IMPLAUSIBLE_TOKENS);
    Usage {
        prompt_tokens: check(usage.prompt_tokens),
        completion_tokens: check(usage.completion_tokens),
        cache_read_tokens: check(usage.cache_read_tokens),
        cache_write_tokens: check(usage.cache_write_tokens),
        reasoning_tokens: check(usage.reasoning_tokens),
    }
}

fn guess_input(request: &Request<'_>) -> u64 {
    let tools = request.tools.iter().map(|tool| tool.description.len());
    let instructions = request.system.len() + tools.sum::<usize>();
    instructions as u64 / 4 + request.messages.iter().map(guess_tokens).sum::<u64>()
}

fn guess_output(reply: &Message) -> u64 {
    let thoughts = reply.reasoning.reasoning_content.as_deref().unwrap_or_default();
    guess_tokens(reply) + thoughts.len() as u64 / 4
}

fn guess_tokens(message: &Message) -> u64 {
    let arguments = message.tool_calls.iter().map(|call| call.arguments.len());
    rough_tokens(&message.content) + arguments.sum::<usize>() as u64 / 4
}
