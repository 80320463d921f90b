//! `usage`.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::civil::Date;
use smolpaws_host::{Gauge, Home, Report, Totals, dollars};

use crate::config;

const COLUMNS: [&str; 6] = ["calls", "input", "cached", "output", "cost", ""];

#[derive(clap::Args)]
pub struct Options {
    /// The first day to count, as YYYY-MM-DD [default: the first of this month]
    #[arg(long)]
    since: Option<Date>,
    /// Print the totals as JSON
    #[arg(long)]
    json: bool,
    /// Print each call's record, as a line of JSON
    #[arg(long)]
    records: bool,
}

pub async fn run(home: &Home, options: Options) -> Result<()> {
    let ledger = config::open_ledger(home)?;
    let lines = if options.records {
        let records = ledger.records(options.since).await?;
        records.iter().map(serde_json::to_string).collect::<Result<_, _>>()?
    } else {
        let report = ledger.report(options.since).await?;
        if options.json { vec![serde_json::to_string_pretty(&report)?] } else { describe(&report) }
    };
    crate::print(lines)
}

fn describe(report: &Report) -> Vec<String> {
    let section = |title: &str, totals: &BTreeMap<String, Totals>| {
        let heading = [title].into_iter().chain(COLUMNS).map(str::to_owned).collect();
        let rows = totals.iter().map(|(name, totals)| row(name, totals));
        std::iter::once(heading).chain(rows).chain([Vec::new()]).collect::<Vec<_>>()
    };
    let mut lines = vec![format!("No model calls since {}.", report.since)];
    if !report.by_day.is_empty() {
        let rows = [
            section("Day", &report.by_day),
            section("Scope", &report.by_scope),
            section("Model", &report.by_model),
            vec![row(&format!("Since {}", report.since), &report.total)],
        ];
        lines = aligned(&rows.concat());
    }
    if report.total.estimated_cost.is_some() {
        lines.push("~ is estimated, wholly or in part, from a price list.".to_owned());
    }
    if !report.budgets.is_empty() {
        let heading = ["Budget", "used", "cap", ""].map(str::to_owned).into();
        let rows: Vec<_> = [heading].into_iter().chain(report.budgets.iter().map(gauge)).collect();
        lines.push(String::new());
        lines.extend(aligned(&rows));
    }
    lines.extend(report.budgets.iter().filter(|it| it.is_used_up()).map(|it| format!("\n{it}")));
    lines
}

fn row(name: &str, totals: &Totals) -> Vec<String> {
    let known = |figure: Option<String>| figure.unwrap_or_else(|| "?".to_owned());
    let tokens = |count: Option<i64>| known(count.map(grouped));
    let mark = if totals.estimated_cost.is_some() { "~" } else { "" };
    let gaps = [
        (totals.calls - totals.calls_with_usage, "without usage"),
        (totals.calls - totals.calls_with_cost, "without cost"),
        (totals.refused, "more refused"),
    ];
    let gaps: Vec<_> =
        gaps.iter().filter(|(n, _)| *n > 0).map(|(n, what)| format!("{n} {what}")).collect();
    vec![
        // An API client chooses its model's name.
        name.replace(char::is_control, " "),
        grouped(totals.calls),
        tokens(totals.input_tokens),
        tokens(totals.cache_read_tokens),
        tokens(totals.output_tokens),
        known(totals.cost.map(|cost| format!("{mark}{}", dollars(cost)))),
        gaps.join(", "),
    ]
}

fn gauge(gauge: &Gauge) -> Vec<String> {
    let amount = |it: f64| if gauge.is_money() { dollars(it) } else { grouped(it as i64) };
    let note = if gauge.is_used_up() { "used up" } else { "" };
    let name = format!("{} {}", gauge.budget, gauge.cap);
    vec![name, amount(gauge.used), amount(gauge.limit), note.to_owned()]
}

/// Rows as a table: a name, figures flush right, and a note.
fn aligned(rows: &[Vec<String>]) -> Vec<String> {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|it| it.chars().count()).max()
    };
    let line = |row: &Vec<String>| {
        let cell = |(column, text): (usize, &String)| match width(column).unwrap_or(0) {
            width if column == 0 || column + 1 == row.len() => format!("{text:width$}"),
            width => format!("{text:>width$}"),
        };
        row.iter().enumerate().map(cell).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

fn grouped(number: i64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
