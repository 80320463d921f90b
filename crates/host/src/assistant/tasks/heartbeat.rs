//! The heartbeat: a task that goes through `main`'s `HEARTBEAT.md`, and costs nothing without one.

use std::num::NonZeroU16;
use std::sync::Arc;

use jiff::civil::{Time, date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use super::super::Assistant;
use super::launch::NoCall;
use super::runs::Ending;
use super::schedule::Schedule;
use super::{Target, Task, TaskStatus};
use crate::scopes::Scope;

const ID: &str = "heartbeat";
const FILE: &str = "HEARTBEAT.md";

/// `[heartbeat]` in `config.toml`.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Heartbeat {
    every_minutes: NonZeroU16,
    active_hours: ActiveHours,
    timezone: Zone,
    profile: Option<String>,
}

impl Default for Heartbeat {
    fn default() -> Self {
        let active_hours = ActiveHours(Time::constant(8, 0, 0, 0), Time::constant(22, 0, 0, 0));
        Self {
            every_minutes: NonZeroU16::MIN.saturating_add(59),
            active_hours,
            timezone: Zone::default(),
            profile: None,
        }
    }
}

impl Heartbeat {
    /// Ticks count from the start of the active hours, or a daily one might never fall within them.
    /// The day is a fixed one, so that a tick has the same id in every process.
    fn schedule(&self, now: Timestamp) -> Schedule {
        let zone = TimeZone::get(&self.timezone.name()).unwrap_or(TimeZone::UTC);
        let start = date(1970, 1, 1).to_datetime(self.active_hours.0);
        Schedule::Interval {
            every: SignedDuration::from_mins(self.every_minutes.get().into()),
            since: zone.to_offset(now).to_timestamp(start).unwrap_or(Timestamp::UNIX_EPOCH),
        }
    }
}

/// From one time of day until another, which may be on the next day.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
struct ActiveHours(Time, Time);

impl TryFrom<String> for ActiveHours {
    type Error = &'static str;

    fn try_from(written: String) -> Result<Self, Self::Error> {
        let time = |text: &str| Time::strptime("%H:%M", text.trim().replace("24:00", "00:00")).ok();
        let hours = written
            .split_once(['-', '–'])
            .and_then(|(from, until)| Some(Self(time(from)?, time(until)?)));
        hours.ok_or(r#"write the hours as "08:00-22:00""#)
    }
}

impl ActiveHours {
    fn contain(self, time: Time) -> bool {
        let Self(from, until) = self;
        if from < until { from <= time && time < until } else { from <= time || time < until }
    }
}

/// The IANA name of a time zone that exists. The default is the machine's.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Zone(Option<String>);

impl TryFrom<String> for Zone {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let known =
            TimeZone::get(name.trim()).ok().and_then(|zone| zone.iana_name().map(str::to_owned));
        known
            .map(|name| Self(Some(name)))
            .ok_or(format!("`{name}` is not an IANA time zone such as Europe/Berlin"))
    }
}

impl Zone {
    pub fn name(&self) -> String {
        self.0.clone().unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").to_owned())
    }
}

impl Assistant {
    /// Makes the heartbeat's task match the settings.
    pub(super) async fn configure_heartbeat(self: &Arc<Self>) -> smolpaws_store::Result<()> {
        let heartbeat = (self.settings)().heartbeat;
        let schedule = heartbeat.schedule(Timestamp::now());
        let Heartbeat { every_minutes, timezone, profile, .. } = heartbeat;
        let timezone = timezone.name();
        let stored = self.store.read(|db| Task::load(db, ID))?;
        if stored.is_some_and(|it| {
            (&it.schedule, &it.timezone, &it.profile) == (&schedule, &timezone, &profile)
        }) {
            return Ok(());
        }
        let configure = move |db: &smolpaws_store::Connection| {
            let mut task = Task {
                id: ID.to_owned(),
                scope: smolpaws_protocol::LaneRegistration::MAIN.to_owned(),
                target: Target::Heartbeat,
                prompt: FILE.to_owned(),
                schedule: schedule.clone(),
                timezone: timezone.clone(),
                isolated: true,
                silent: true,
                profile: profile.clone(),
                check_command: None,
                lateness_minutes: Some(every_minutes.get().into()),
                status: Task::load(db, ID)?.map_or(TaskStatus::Active, |old| old.status),
                next_run: None,
                planned_at: Timestamp::UNIX_EPOCH,
                failures: 0,
            };
            task.plan_after(Timestamp::now());
            task.save(db)
        };
        self.store.write_unsynced(configure).await
    }

    /// A tick's prompt, and the name of its day's conversation.
    pub(super) async fn heartbeat(
        &self,
        task: &Task,
        main: &Scope,
        due: Timestamp,
    ) -> Result<(String, Option<String>), NoCall> {
        if !(self.settings)()
            .heartbeat
            .active_hours
            .contain(task.zone().to_datetime(Timestamp::now()).time())
        {
            return Err((Ending::Skipped, "It is outside the active hours.".to_owned()));
        }
        let checklist = self
            .workspace_file(main, FILE)
            .await
            .ok_or((Ending::Skipped, format!("{FILE} is absent or empty.")))?;
        let checklist = checklist
            .map_err(|cause| (Ending::Failed, format!("{FILE} cannot be read: {cause}")))?;
        let prompt = format!(
            "This is a heartbeat. Go through {FILE}, and do not repeat what you have told already:\n\n{checklist}"
        );
        Ok((prompt, Some(format!("{ID}:{}", task.zone().to_datetime(due).date()))))
    }
}
