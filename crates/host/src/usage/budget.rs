//! Caps on what a day and a month may use.

use std::fmt;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use smolpaws_store::rusqlite::Result;
use smolpaws_store::{Cached, Connection};

use crate::{ScopeKey, Settings};

/// The name of the budget that all scopes share. No scope has it.
const OVERALL: &str = "overall";
const NANO: f64 = 1e9;

/// `[budget]`, and a scope's own. Token caps count only the calls whose cost is unknown.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    daily_usd: Option<Cap>,
    monthly_usd: Option<Cap>,
    daily_tokens: Option<Cap>,
    monthly_tokens: Option<Cap>,
}

/// The caps of one budget: daily and monthly dollars, and daily and monthly tokens.
type Caps = [f64; 4];
const NAMES: [&str; 4] = ["daily_usd", "monthly_usd", "daily_tokens", "monthly_tokens"];
const OVERALL_CAPS: Caps = [25.0, 250.0, 50e6, 500e6];
/// For each chat that is not the owner's, so that none can use up the owner's share.
const GUEST_CAPS: Caps = [5.0, 50.0, 10e6, 100e6];
const NO_CAPS: Caps = [f64::INFINITY; 4];

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Cap(f64);

impl TryFrom<f64> for Cap {
    type Error = &'static str;

    fn try_from(amount: f64) -> std::result::Result<Self, Self::Error> {
        (amount >= 0.0).then_some(Self(amount)).ok_or("write zero or more, or `inf` for no cap")
    }
}

/// One cap, and how much of it is used.
#[derive(Clone, Debug, Serialize)]
pub struct Gauge {
    /// `overall`, or the key of a scope in `config.toml`.
    pub budget: String,
    /// The cap's name in `config.toml`, such as `daily_usd`.
    pub cap: &'static str,
    /// The day or the month.
    pub period: String,
    /// In dollars or in tokens.
    pub limit: f64,
    /// It includes a guess for each call whose usage is unknown.
    pub used: f64,
}

impl Gauge {
    /// Whether it stops calls.
    pub fn is_used_up(&self) -> bool {
        self.used >= self.limit
    }

    /// Whether it counts dollars, and not tokens.
    pub fn is_money(&self) -> bool {
        self.cap.ends_with("usd")
    }
}

/// Tells the owner that it is used up. The words leave out what was used, so that they stay the
/// same all period and a relay can tell them once.
impl fmt::Display for Gauge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { budget, cap, period, limit, .. } = self;
        let amount = if self.is_money() { format!("${limit}") } else { format!("{limit} tokens") };
        let (whose, table) = match budget.as_str() {
            OVERALL => ("The overall budget".to_owned(), "[budget]".to_owned()),
            _ => (format!("The budget of `{budget}`"), format!("[scopes.\"{budget}\".budget]")),
        };
        write!(
            f,
            "{whose} for {period}, {amount}, is used up, so no model is called. To go on, set a \
             higher `{cap}` under `{table}` in `config.toml`, and send another message."
        )
    }
}

/// What a call takes from a budget: money, or else tokens. Whole numbers add up without drift.
#[derive(Clone, Copy, Default)]
pub struct Charge {
    nanodollars: i64,
    tokens: i64,
}

impl Charge {
    pub fn new(cost: Option<f64>, tokens: u64) -> Self {
        match cost {
            Some(cost) => Self { nanodollars: (cost.min(1e6) * NANO).round() as i64, tokens: 0 },
            None => Self { nanodollars: 0, tokens: tokens.cast_signed() },
        }
    }

    pub fn less(self, other: Self) -> Self {
        Self {
            nanodollars: self.nanodollars - other.nanodollars,
            tokens: self.tokens - other.tokens,
        }
    }
}

/// Charges each budget that `scope` draws on.
pub fn charge(db: &Connection, scope: &str, day: Date, amount: Charge) -> Result<()> {
    let sql = "INSERT INTO spent VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT DO UPDATE SET nanodollars = nanodollars + ?3, tokens = tokens + ?4";
    let periods = periods(day);
    for budget in budgets_of(scope) {
        for period in &periods {
            db.run(sql, (period, &budget, amount.nanodollars, amount.tokens))?;
        }
    }
    Ok(())
}

/// The first cap that stops `scope`'s calls, if any does.
pub fn used_up(
    db: &Connection,
    settings: &Settings,
    scope: &str,
    day: Date,
) -> Result<Option<Gauge>> {
    Ok(gauges(db, settings, budgets_of(scope), day)?.into_iter().find(Gauge::is_used_up))
}

/// The overall caps, and those of each scope that has made a call this month.
pub fn in_use(db: &Connection, settings: &Settings, day: Date) -> Result<Vec<Gauge>> {
    let [_, month] = periods(day);
    let sql = "SELECT budget FROM spent WHERE period = ? AND budget != ? ORDER BY budget";
    let scopes = db.all(sql, (month, OVERALL), |row| row.get(0))?;
    gauges(db, settings, std::iter::once(OVERALL.to_owned()).chain(scopes), day)
}

fn gauges(
    db: &Connection,
    settings: &Settings,
    budgets: impl Iterator<Item = String>,
    day: Date,
) -> Result<Vec<Gauge>> {
    let sql = "SELECT nanodollars, tokens FROM spent WHERE period = ? AND budget = ?";
    let (periods, mut gauges) = (periods(day), Vec::new());
    for budget in budgets {
        let caps = caps_of(&budget, settings);
        if caps == NO_CAPS {
            continue;
        }
        for (index, period) in periods.iter().enumerate() {
            let (money, tokens): (f64, f64) =
                db.first(sql, (period, &budget), |row| row.try_into())?.unwrap_or_default();
            for (index, used) in [(index, money / NANO), (index + 2, tokens)] {
                let (budget, period) = (budget.clone(), period.clone());
                gauges.push(Gauge { budget, cap: NAMES[index], period, limit: caps[index], used });
            }
        }
    }
    gauges.retain(|gauge| gauge.limit.is_finite());
    Ok(gauges)
}

fn caps_of(budget: &str, settings: &Settings) -> Caps {
    let (written, defaults) = match ScopeKey::try_from(budget.to_owned()) {
        Ok(key) => (
            settings.scopes.get(&key).map(|grants| grants.budget).unwrap_or_default(),
            if key.is_guest() { GUEST_CAPS } else { NO_CAPS },
        ),
        Err(_) => (settings.budget, OVERALL_CAPS),
    };
    let Budget { daily_usd, monthly_usd, daily_tokens, monthly_tokens } = written;
    let written = [daily_usd, monthly_usd, daily_tokens, monthly_tokens];
    std::array::from_fn(|index| written[index].map_or(defaults[index], |cap| cap.0))
}

fn budgets_of(scope: &str) -> impl Iterator<Item = String> {
    let scopes = ScopeKey::covering(scope).into_iter().map(|key| key.to_string());
    std::iter::once(OVERALL.to_owned()).chain(scopes)
}

/// The day and its month.
fn periods(day: Date) -> [String; 2] {
    [day.to_string(), day.strftime("%Y-%m").to_string()]
}
