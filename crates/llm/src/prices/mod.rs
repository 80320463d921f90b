//! What a call costs, where the provider does not say.

mod table;

use std::time::{SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Deserializer, de};

use crate::{AuthType, Profile, Usage};

const MILLION: f64 = 1e6;

/// The price that applies to one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tariff {
    /// Where it comes from: `profile`, `config`, or the date of the built-in table.
    pub source: &'static str,
    price: Price,
    terms: Terms,
    started: SystemTime,
}

/// US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Price {
    input: Dollars,
    output: Dollars,
    /// As other input if unset.
    cache_read: Option<Dollars>,
    /// As other input if unset.
    cache_write: Option<Dollars>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct Dollars(f64);

/// When a price is not the listed one.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Terms {
    Flat,
    /// A request with more input than `over` has its input and output prices multiplied.
    Long {
        over: u64,
        input: f64,
        output: f64,
    },
    /// Half price outside 01:00 to 04:00 and 06:00 to 10:00 UTC, Monday to Friday.
    OffPeak,
}

impl Tariff {
    /// The profile's own price, else the owner's for its model, else the built-in table's. The
    /// table speaks only for a provider's own address, and neither it nor the owner's price for
    /// a subscription.
    pub fn of(profile: &Profile, owners: Option<Price>, started: SystemTime) -> Option<Self> {
        let flat = |source, price| (source, price, Terms::Flat);
        let listed = || {
            let (price, terms) = table::find(profile.own_provider()?.id, &profile.model)?;
            Some((table::DATE, price, terms))
        };
        let (source, price, terms) = (Price::in_profile(profile).map(|it| flat("profile", it)))
            .or(owners
                .filter(|_| profile.auth_type != AuthType::Subscription)
                .map(|it| flat("config", it)))
            .or_else(listed)?;
        Some(Self { source, price, terms, started })
    }

    /// What `usage` costs in US dollars, if its input and output are known.
    pub fn cost(&self, usage: &Usage) -> Option<f64> {
        let (input, output) = (usage.prompt_tokens?, usage.completion_tokens?);
        let read = usage.cache_read_tokens.unwrap_or(0).min(input);
        let written = usage.cache_write_tokens.unwrap_or(0).min(input - read);
        let (input_factor, output_factor) = match self.terms {
            Terms::Long { over, input: more_in, output: more_out } if input > over => {
                (more_in, more_out)
            }
            Terms::OffPeak if !is_peak(self.started) => (0.5, 0.5),
            _ => (1.0, 1.0),
        };
        let price = self.price;
        let at = |tokens: u64, own: Option<Dollars>| tokens as f64 * own.unwrap_or(price.input).0;
        let for_input = at(input - read - written, None)
            + at(read, price.cache_read)
            + at(written, price.cache_write);
        Some((for_input * input_factor + at(output, Some(price.output)) * output_factor) / MILLION)
    }
}

impl Price {
    fn in_profile(profile: &Profile) -> Option<Self> {
        let scaled = |per_token: Option<f64>| Some(Dollars(per_token? * MILLION));
        Some(Self {
            input: scaled(profile.input_cost_per_token)?,
            output: scaled(profile.output_cost_per_token)?,
            cache_read: scaled(profile.cache_read_cost_per_token),
            cache_write: None,
        })
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let amount = f64::deserialize(from)?;
        (amount.is_finite() && amount >= 0.0)
            .then_some(Self(amount))
            .ok_or_else(|| de::Error::custom("write US dollars for a million tokens, zero or more"))
    }
}

fn is_peak(time: SystemTime) -> bool {
    let hours = time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs() / 3600;
    // The epoch fell on a Thursday.
    let days_since_monday = (hours / 24 + 3) % 7;
    days_since_monday < 5 && matches!(hours % 24, 1..4 | 6..10)
}
