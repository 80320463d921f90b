//! The records, summed up for the owner.

use std::collections::BTreeMap;

use jiff::ZonedDateTime;
use jiff::civil::Date;
use serde::Serialize;
use serde_json::Value;
use smolpaws_protocol::Object;
use smolpaws_store::rusqlite::types::ValueRef;
use smolpaws_store::rusqlite::{self, Row};
use smolpaws_store::{Cached, Connection, Result};

use super::{Gauge, Ledger, budget};

/// What was used from one day on.
#[derive(Debug, Serialize)]
pub struct Report {
    /// The first day that it covers.
    pub since: Date,
    /// Over all calls.
    pub total: Totals,
    /// By day, in this machine's time zone.
    pub by_day: BTreeMap<String, Totals>,
    /// By scope. Conversations made through the API are together under `agent-server`.
    pub by_scope: BTreeMap<String, Totals>,
    /// By `provider/model`.
    pub by_model: BTreeMap<String, Totals>,
    /// The caps of today and of this month.
    pub budgets: Vec<Gauge>,
}

/// Sums over the calls that gave each figure. A figure that none gave is `None`.
#[derive(Debug, Default, Serialize)]
pub struct Totals {
    /// The calls that may have been billed.
    pub calls: i64,
    /// Those of them whose input and output are known.
    pub calls_with_usage: i64,
    /// Those of them whose cost is known.
    pub calls_with_cost: i64,
    /// Further calls that never reached a model.
    pub refused: i64,
    /// All input, cached or not.
    pub input_tokens: Option<i64>,
    /// All output, reasoning included.
    pub output_tokens: Option<i64>,
    /// Input read from the provider's cache.
    pub cache_read_tokens: Option<i64>,
    /// Input written to it.
    pub cache_write_tokens: Option<i64>,
    /// Input that was neither.
    pub cache_miss_tokens: Option<i64>,
    /// Output spent on reasoning.
    pub reasoning_tokens: Option<i64>,
    /// In US dollars, with a credit as a dollar.
    pub cost: Option<f64>,
    /// The part of `cost` that comes from a price list and not from the provider.
    pub estimated_cost: Option<f64>,
}

impl Ledger {
    /// Sums up the calls from `since` on. The default is the first of this month.
    pub async fn report(&self, since: Option<Date>) -> Result<Report> {
        let (settings, today) = ((self.settings)(), ZonedDateTime::now().date());
        let since = first_day(since);
        let scope = "iif(scope GLOB 'agent-server:*', 'agent-server', scope)";
        let read = move |db: &Connection| {
            let db = db.unchecked_transaction()?;
            Ok(Report {
                since,
                total: totals_by(&db, "''", since)?.into_values().next().unwrap_or_default(),
                by_day: totals_by(&db, "day", since)?,
                by_scope: totals_by(&db, scope, since)?,
                by_model: totals_by(&db, "provider || '/' || model", since)?,
                budgets: budget::in_use(&db, &settings, today)?,
            })
        };
        self.store.scan(read).await
    }

    /// The record of each call from `since` on, oldest first.
    pub async fn records(&self, since: Option<Date>) -> Result<Vec<Object>> {
        let (sql, since) = ("SELECT * FROM calls WHERE day >= ? ORDER BY id", first_day(since));
        self.store.scan(move |db| db.all(sql, [since.to_string()], as_json)).await
    }
}

fn first_day(chosen: Option<Date>) -> Date {
    chosen.unwrap_or_else(|| ZonedDateTime::now().date().first_of_month())
}

fn totals_by(
    db: &Connection,
    key: &str,
    since: Date,
) -> rusqlite::Result<BTreeMap<String, Totals>> {
    let sql = format!(
        "SELECT {key}, sum(outcome != 'refused'), count(input_tokens + output_tokens), count(cost),
            sum(outcome = 'refused'), sum(input_tokens), sum(output_tokens), sum(cache_read_tokens),
            sum(cache_write_tokens), sum(cache_miss_tokens), sum(reasoning_tokens), sum(cost),
            sum(cost) FILTER (WHERE cost_source != 'provider')
        FROM calls WHERE day >= ? GROUP BY 1"
    );
    let read = |row: &Row<'_>| {
        let totals = Totals {
            calls: row.get(1)?,
            calls_with_usage: row.get(2)?,
            calls_with_cost: row.get(3)?,
            refused: row.get(4)?,
            input_tokens: row.get(5)?,
            output_tokens: row.get(6)?,
            cache_read_tokens: row.get(7)?,
            cache_write_tokens: row.get(8)?,
            cache_miss_tokens: row.get(9)?,
            reasoning_tokens: row.get(10)?,
            cost: row.get(11)?,
            estimated_cost: row.get(12)?,
        };
        Ok((row.get(0)?, totals))
    };
    Ok(db.all(&sql, [since.to_string()], read)?.into_iter().collect())
}

fn as_json(row: &Row<'_>) -> rusqlite::Result<Object> {
    let field = |(index, name): (usize, &str)| {
        let value = match row.get_ref(index)? {
            ValueRef::Integer(number) => number.into(),
            ValueRef::Real(number) => number.into(),
            ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
            ValueRef::Null | ValueRef::Blob(_) => Value::Null,
        };
        Ok((name.to_owned(), value))
    };
    row.as_ref().column_names().into_iter().enumerate().map(field).collect()
}

impl std::fmt::Display for Totals {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} call{}", self.calls, if self.calls == 1 { "" } else { "s" })?;
        if let Some((input, output)) = self.input_tokens.zip(self.output_tokens) {
            write!(f, ", {input} tokens in and {output} out")?;
        }
        if let Some(cost) = self.cost {
            write!(
                f,
                ", {}{}",
                if self.estimated_cost.is_some() { "about " } else { "" },
                dollars(cost)
            )?;
        }
        let gaps = [
            (self.calls - self.calls_with_usage, "usage"),
            (self.calls - self.calls_with_cost, "cost"),
        ];
        gaps.iter()
            .filter(|(count, _)| *count > 0)
            .try_for_each(|(count, what)| write!(f, "; the {what} of {count} is unknown"))
    }
}

/// An amount that is not zero never reads as zero.
pub fn dollars(amount: f64) -> String {
    match amount {
        _ if amount == 0.0 || amount >= 0.1 => format!("${amount:.2}"),
        _ if amount >= 0.0001 => format!("${amount:.4}"),
        _ => "<$0.0001".to_owned(),
    }
}
