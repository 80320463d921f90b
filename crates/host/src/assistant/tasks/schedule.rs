//! When a task falls due. Pure arithmetic: the caller brings the time.

use std::fmt;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const SHORTEST_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
const LONGEST_INTERVAL: SignedDuration = SignedDuration::from_hours(10 * 366 * 24);
/// A model takes a while to write its call, so "now" may have passed by then.
const JUST_PAST: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Cron,
    Interval,
    Once,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Schedule {
    Cron(String),
    /// Each time is counted from `since`, so that none drifts.
    Interval {
        every: SignedDuration,
        since: Timestamp,
    },
    Once(Timestamp),
}

impl Schedule {
    /// Reads what a model wrote, or says how to put it right.
    pub fn parse(kind: Kind, value: &str, zone: &TimeZone, now: Timestamp) -> Result<Self, String> {
        let value = value.trim();
        let schedule = match kind {
            Kind::Cron => {
                cron(value).map_err(|problem| {
                    format!("`{value}` is not a cron pattern such as `0 9 * * 1-5`: {problem}.")
                })?;
                let fields: Vec<_> = value.split_whitespace().collect();
                if fields.len() > 5 && fields[0].parse::<u8>().is_err() {
                    return Err(
                        "A task can run at most once a minute. Leave out the seconds.".to_owned()
                    );
                }
                Self::Cron(value.to_owned())
            }
            Kind::Interval => {
                let every = value.parse().map(SignedDuration::from_millis).ok();
                let every =
                    every.filter(|every| (SHORTEST_INTERVAL..=LONGEST_INTERVAL).contains(every));
                let every = every.ok_or("An interval is a number of milliseconds, from 60000 (a minute) up to ten years.")?;
                Self::Interval { every, since: now }
            }
            Kind::Once => {
                let local = || zone.to_timestamp(value.parse::<DateTime>().ok()?).ok();
                let at = value
                    .parse()
                    .ok()
                    .or_else(local)
                    .ok_or(format!("`{value}` is not a time such as 2027-01-31T09:00."))?;
                if at < now - JUST_PAST {
                    return Err(format!(
                        "{value} has passed. It is now {:.0}.",
                        zone.to_datetime(now)
                    ));
                }
                return Ok(Self::Once(at));
            }
        };
        schedule.next_after(now, zone).map(|_| schedule).ok_or(format!("`{value}` never comes."))
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Cron(_) => Kind::Cron,
            Self::Interval { .. } => Kind::Interval,
            Self::Once(_) => Kind::Once,
        }
    }

    pub fn is_once(&self) -> bool {
        matches!(self, Self::Once(_))
    }

    /// The first time of a schedule that is new at `now`.
    pub fn first(&self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        if let Self::Once(at) = self { Some(*at) } else { self.next_after(now, zone) }
    }

    /// Its first time after `time`.
    pub fn next_after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Cron(pattern) => {
                let start = whole_second(time).to_zoned_datetime(zone.clone());
                Some(cron(pattern).ok()?.find_next_occurrence(&start, false).ok()?.timestamp())
            }
            Self::Interval { every, .. } => self.last_by(time, zone)?.checked_add(*every).ok(),
            Self::Once(at) => Some(*at).filter(|at| *at > time),
        }
    }

    /// Its last time that is not after `time`.
    pub fn last_by(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Self::Cron(pattern) => {
                let start = whole_second(time).to_zoned_datetime(zone.clone());
                Some(cron(pattern).ok()?.find_previous_occurrence(&start, true).ok()?.timestamp())
            }
            Self::Interval { every, since } => {
                let past_last =
                    time.duration_since(*since).as_nanos().checked_rem_euclid(every.as_nanos())?;
                time.checked_sub(SignedDuration::from_nanos(past_last.try_into().ok()?)).ok()
            }
            Self::Once(at) => Some(*at).filter(|at| *at <= time),
        }
    }
}

/// A pattern with fixed hours fires once in an hour that the clocks repeat, and right after an
/// hour that they skip. One with `*` in its hours or minutes follows real time.
fn cron(pattern: &str) -> Result<Cron, croner::errors::CronError> {
    CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(pattern)
}

fn whole_second(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cron(pattern) => write!(f, "cron {pattern}"),
            Self::Interval { every, .. } => write!(f, "every {every:#}"),
            Self::Once(_) => f.write_str("once"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn berlin() -> TimeZone {
        TimeZone::get("Europe/Berlin").unwrap()
    }

    fn times(kind: Kind, value: &str, now: &str, count: usize) -> Vec<String> {
        let (zone, now) = (berlin(), now.parse().unwrap());
        let schedule = Schedule::parse(kind, value, &zone, now).unwrap();
        let times = std::iter::successors(schedule.first(now, &zone), |last| {
            schedule.next_after(*last, &zone)
        });
        let show = |time: Timestamp| {
            assert_eq!(schedule.last_by(time, &zone), Some(time));
            assert_eq!(schedule.last_by(time + SignedDuration::from_secs(59), &zone), Some(time));
            time.to_zoned_datetime(zone.clone()).strftime("%d %H:%M%z").to_string()
        };
        times.take(count).map(show).collect()
    }

    #[test]
    fn a_fixed_time_stays_put_when_the_clocks_change() {
        assert_eq!(
            times(Kind::Cron, "0 9 * * 1-5", "2026-10-23T06:00:00.5Z", 2),
            ["23 09:00+0200", "26 09:00+0100"]
        );
        assert_eq!(
            times(Kind::Cron, "30 2,14 * * *", "2026-10-24T20:00Z", 2),
            ["25 02:30+0200", "25 14:30+0100"]
        );
        assert_eq!(
            times(Kind::Cron, "30 2 * * *", "2027-03-27T12:00Z", 2),
            ["28 03:00+0200", "29 02:30+0200"]
        );
    }

    #[test]
    fn wildcards_and_intervals_follow_real_time() {
        let hourly = ["25 02:00+0200", "25 02:00+0100", "25 03:00+0100"];
        assert_eq!(times(Kind::Cron, "0 * * * *", "2026-10-24T23:00Z", 3), hourly);
        assert_eq!(times(Kind::Interval, "3600000", "2026-10-24T23:00Z", 3), hourly);
    }

    #[test]
    fn an_interval_keeps_its_beat_however_late_it_is_asked() {
        let since: Timestamp = "2027-01-01T00:00:00.25Z".parse().unwrap();
        let schedule = Schedule::parse(Kind::Interval, "90000", &berlin(), since).unwrap();
        let much_later = since + SignedDuration::from_secs(90 * 100_000 + 89);
        assert_eq!(
            schedule.next_after(much_later, &berlin()),
            Some(since + SignedDuration::from_secs(90 * 100_001))
        );
    }

    #[test]
    fn a_time_without_an_offset_is_in_the_tasks_zone() {
        assert_eq!(
            times(Kind::Once, "2027-07-01T09:00", "2027-01-01T00:00Z", 2),
            ["01 09:00+0200"]
        );
        assert_eq!(
            times(Kind::Once, "2027-07-01T09:00:00Z", "2027-01-01T00:00Z", 2),
            ["01 11:00+0200"]
        );
    }

    #[test]
    fn what_cannot_be_kept_is_refused() {
        let refusals = [
            (Kind::Cron, "* * * * * *", "once a minute"),
            (Kind::Cron, "every day", "not a cron pattern"),
            (Kind::Cron, "0 0 30 2 *", "never comes"),
            (Kind::Interval, "59999", "60000"),
            (Kind::Interval, "9223372036854775807", "ten years"),
            (Kind::Once, "2026-12-31T09:00", "It is now 2027-01-01T01:00:00"),
            (Kind::Once, "tomorrow", "not a time"),
        ];
        for (kind, value, words) in refusals {
            let refusal =
                Schedule::parse(kind, value, &berlin(), "2027-01-01T00:00Z".parse().unwrap())
                    .unwrap_err();
            assert!(refusal.contains(words), "{refusal}");
        }
    }
}
