//! `/bash`: running commands, and reading their events.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use smolpaws_protocol::{BashBody, BashEvent, ExecuteBashRequest, Page};
use smolpaws_sandbox::Command;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Place, repository};
use crate::api::{Answer, Body, Params, Routes, Segments, Success, done};
use crate::commands::{Parts, joined};
use crate::log::{EventOrder, Limit};
use crate::routes;
use crate::{Error, Purpose};

/// Linux takes no longer argument.
const MAX_COMMAND: usize = (128 << 10) - 1;

pub fn routes() -> Routes {
    routes!(
        start_bash_command,
        execute_bash_command,
        stop_bash_command,
        search_bash_events,
        get_bash_event,
        get_bash_events,
        clear_bash_events
    )
}

/// Starts a command. Its output comes as events.
#[utoipa::path(post, path = "/bash/start_bash_command", request_body = ExecuteBashRequest,
    responses((status = OK, body = BashEvent)))]
async fn start_bash_command(
    place: Place,
    Body(request): Body<ExecuteBashRequest>,
) -> Answer<Arc<BashEvent>> {
    Ok(Json(start(&place, request).await?.0))
}

/// Runs a command, and answers its whole output.
#[utoipa::path(post, path = "/bash/execute_bash_command", request_body = ExecuteBashRequest,
    responses((status = OK, body = BashEvent)))]
async fn execute_bash_command(
    place: Place,
    Body(request): Body<ExecuteBashRequest>,
) -> Answer<BashEvent> {
    let parts = start(&place, request).await?.1.await.unwrap_or_default();
    joined(&parts).map(Json).ok_or_else(|| Error::Internal("The command was lost.".to_owned()))
}

pub(super) async fn start(
    place: &Place,
    request: ExecuteBashRequest,
) -> Result<(Arc<BashEvent>, Parts), Error> {
    if request.command.len() > MAX_COMMAND || request.command.contains('\0') {
        let rule = "must be under 128 KiB, without a zero byte. Upload a script instead";
        return Err(Error::invalid("body.command", rule));
    }
    let shell = shell(place, request.cwd.as_deref().filter(|cwd| !cwd.is_empty())).await;
    let command = shell.map(|shell| shell.args(["-c", "--", &request.command]));
    place.server.commands.start(place.owner(), request, command)
}

async fn shell(place: &Place, cwd: Option<&str>) -> Result<Command, Error> {
    let Some(cwd) = cwd else {
        return Ok(Command::new(&place.policy(Purpose::Command(None))?, "bash"));
    };
    let named = place.locate(Path::new(cwd))?;
    let found = place.files(move |files| {
        let missing = |error| Error::BadRequest(format!("`cwd` cannot be used. {error}"));
        files.metadata(&named).map_err(missing)?;
        let folder: PathBuf = files.real_path(&named)?;
        Ok((repository::shared_git_folder(files, &folder), folder))
    });
    let (shared, folder) = found.await?;
    let mut policy = place.policy(Purpose::Command(Some(&folder)))?;
    policy.annexes.extend(shared.filter(|_| place.record.is_none()));
    Ok(Command::new(&policy, "bash").current_dir(folder))
}

#[derive(Deserialize)]
struct Named {
    id: Uuid,
}

/// Ends a command with all that it started. One that has ended already is no error.
#[utoipa::path(post, path = "/bash/bash_commands/{id}/stop", responses((status = OK, body = Success)))]
async fn stop_bash_command(place: Place, Segments(Named { id }): Segments<Named>) -> Answer {
    done(
        place
            .server
            .commands
            .stop(place.owner(), id)
            .then_some(())
            .ok_or(Error::NotFound("Command")),
    )
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    #[serde(rename = "kind__eq")]
    #[param(inline)]
    kind: Option<Kind>,
    /// Only the output of this command.
    #[serde(rename = "command_id__eq")]
    command_id: Option<Uuid>,
    #[serde(rename = "timestamp__gte")]
    #[param(value_type = Option<String>, format = DateTime)]
    from: Option<UtcTime>,
    #[serde(rename = "timestamp__lt")]
    #[param(value_type = Option<String>, format = DateTime)]
    before: Option<UtcTime>,
    /// Only output with a higher `order`.
    #[serde(rename = "order__gt")]
    after_order: Option<i64>,
    #[param(inline)]
    sort_order: Option<EventOrder>,
    /// The id of the page's first event. An unknown one starts over.
    page_id: Option<String>,
    #[serde(default)]
    #[param(value_type = Option<u8>, minimum = 1, maximum = 100)]
    limit: Limit,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
enum Kind {
    BashCommand,
    BashOutput,
}

/// A time, in UTC unless it names its offset.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct UtcTime(Timestamp);

impl TryFrom<String> for UtcTime {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let plain = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.parse()
            .ok()
            .or_else(plain)
            .map(Self)
            .ok_or("must be a time such as 2027-01-31T09:00:00Z")
    }
}

impl Search {
    fn matches(&self, event: &BashEvent) -> bool {
        let fits = match &event.body {
            BashBody::Output(output) => {
                self.kind != Some(Kind::BashCommand)
                    && self.command_id.is_none_or(|id| id == output.command_id)
                    && self.after_order.is_none_or(|order| i64::from(output.order) > order)
            }
            _ => self.kind != Some(Kind::BashOutput) && self.command_id.is_none(),
        };
        fits && self.from.is_none_or(|from| event.timestamp >= from.0)
            && self.before.is_none_or(|before| event.timestamp < before.0)
    }
}

#[utoipa::path(get, path = "/bash/bash_events/search", params(Search), responses((status = OK, body = Page<BashEvent>)))]
async fn search_bash_events(
    place: Place,
    Params(search): Params<Search>,
) -> Json<Page<Arc<BashEvent>>> {
    let (mut events, _) = place.server.commands.history.after(place.owner(), 0);
    events.retain(|event| search.matches(event));
    if search.sort_order == Some(EventOrder::TimestampDesc) {
        events.reverse();
    }
    Json(search.limit.page(events, search.page_id.as_deref(), |event| event.id.to_string()))
}

#[derive(Deserialize)]
struct NamedEvent {
    event_id: String,
}

#[utoipa::path(get, path = "/bash/bash_events/{event_id}", responses((status = OK, body = BashEvent)))]
async fn get_bash_event(
    place: Place,
    Segments(NamedEvent { event_id }): Segments<NamedEvent>,
) -> Answer<Arc<BashEvent>> {
    find(&place, &event_id).map(Json).ok_or(Error::NotFound("Event"))
}

/// Several events, with null for each that is not known.
#[utoipa::path(get, path = "/bash/bash_events/", request_body = Vec<String>,
    responses((status = OK, body = Vec<Option<BashEvent>>)))]
async fn get_bash_events(
    place: Place,
    Body(ids): Body<Vec<String>>,
) -> Answer<Vec<Option<Arc<BashEvent>>>> {
    if ids.len() > Limit::default().0 {
        return Err(Error::invalid("body", "must be at most 100 ids"));
    }
    Ok(Json(ids.iter().map(|id| find(&place, id)).collect()))
}

fn find(place: &Place, id: &str) -> Option<Arc<BashEvent>> {
    place.server.commands.history.get(place.owner(), id.parse().ok()?)
}

#[derive(Serialize, ToSchema)]
struct Cleared {
    cleared_count: usize,
}

#[utoipa::path(delete, path = "/bash/bash_events", responses((status = OK, body = Cleared)))]
async fn clear_bash_events(place: Place) -> Json<Cleared> {
    Json(Cleared { cleared_count: place.server.commands.history.clear(place.owner()) })
}
