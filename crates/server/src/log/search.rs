//! Pages and counts of events and conversations.

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use smolpaws_protocol::{Body, Event, Page, Status, timestamp};
use smolpaws_store::rusqlite::{self, Row, params};
use smolpaws_store::{Cached, Connection, Json, Result};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::Log;

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EventQuery {
    /// The id of the page's first event. An unknown one starts over.
    pub page_id: Option<String>,
    #[serde(default)]
    #[param(value_type = Option<u8>, minimum = 1, maximum = 100)]
    pub limit: Limit,
    pub kind: Option<String>,
    pub source: Option<String>,
    /// Words in a message, whatever their case.
    pub body: Option<String>,
    #[param(inline)]
    pub sort_order: Option<EventOrder>,
    #[serde(rename = "timestamp__gte")]
    #[param(value_type = Option<String>, format = DateTime)]
    pub from: Option<LocalTime>,
    #[serde(rename = "timestamp__lt")]
    #[param(value_type = Option<String>, format = DateTime)]
    pub before: Option<LocalTime>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum EventOrder {
    Timestamp,
    TimestampDesc,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ConversationQuery {
    /// The id of the page's first conversation. An unknown one starts over.
    page_id: Option<String>,
    #[serde(default)]
    #[param(value_type = Option<u8>, minimum = 1, maximum = 100)]
    limit: Limit,
    #[param(inline)]
    status: Option<Status>,
    #[param(inline)]
    sort_order: Option<ConversationOrder>,
}

#[derive(Clone, Copy, Deserialize, ToSchema)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ConversationOrder {
    CreatedAt,
    UpdatedAt,
    CreatedAtDesc,
    UpdatedAtDesc,
}

/// How many items a page holds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
pub struct Limit(pub usize);

impl Limit {
    /// The page of `all` that starts at the item whose id is `first`, or else at the beginning.
    pub fn page<T>(self, all: Vec<T>, first: Option<&str>, id: impl Fn(&T) -> String) -> Page<T> {
        let start = first.and_then(|first| all.iter().position(|item| id(item) == first));
        let mut rest = all.into_iter().skip(start.unwrap_or(0));
        let items = rest.by_ref().take(self.0).collect();
        Page { items, next_page_id: rest.next().as_ref().map(id) }
    }
}

impl Default for Limit {
    fn default() -> Self {
        Self(100)
    }
}

impl TryFrom<i64> for Limit {
    type Error = &'static str;

    fn try_from(limit: i64) -> std::result::Result<Self, Self::Error> {
        let limit = usize::try_from(limit).ok().filter(|limit| (1..=100).contains(limit));
        limit.map(Self).ok_or("must be from 1 to 100")
    }
}

/// A time, with or without a zone, in the form of events' timestamps.
#[derive(Clone)]
pub struct LocalTime(pub String);

impl<'de> Deserialize<'de> for LocalTime {
    fn deserialize<D: Deserializer<'de>>(field: D) -> std::result::Result<Self, D::Error> {
        let text = String::deserialize(field)?;
        let zoned = text.parse().map(|instant| TimeZone::system().to_datetime(instant));
        let local = zoned.or_else(|_| text.parse::<DateTime>());
        let wrong = |_| serde::de::Error::custom("must be a time such as 2027-01-31T09:00:00");
        local.map(|time| Self(timestamp(time))).map_err(wrong)
    }
}

/// An event as a search finds it.
pub struct Found {
    pub seq: i64,
    pub id: String,
    pub json: Box<RawValue>,
}

impl Log {
    /// Up to one page of events, and the first of the next page.
    pub async fn events(&self, id: Uuid, query: EventQuery) -> Result<Page<Found>> {
        let filtered = [&query.kind, &query.source, &query.body].iter().any(|it| it.is_some())
            || query.from.is_some()
            || query.before.is_some();
        let search = move |db: &Connection| {
            let mut items = Vec::new();
            query.for_each_match(db, id, |row| {
                let (seq, id, Json(json)) = row.try_into()?;
                items.push(Found { seq, id, json });
                Ok(items.len() <= query.limit.0)
            })?;
            let next = items.drain(query.limit.0.min(items.len())..).next();
            Ok(Page { next_page_id: next.map(|found| found.id), items })
        };
        if filtered { self.store.scan(search).await } else { self.store.read(search) }
    }

    pub async fn count_events(&self, id: Uuid, query: EventQuery) -> Result<u64> {
        let count = move |db: &Connection| {
            let mut count = 0;
            query.for_each_match(db, id, |_| {
                count += 1;
                Ok(true)
            })?;
            Ok(count)
        };
        self.store.scan(count).await
    }

    pub async fn conversations(&self, query: ConversationQuery) -> Result<Page<Uuid>> {
        let (column, onward, direction) = match query.sort_order {
            Some(ConversationOrder::CreatedAt) => ("created_at", ">=", "ASC"),
            Some(ConversationOrder::UpdatedAt) => ("updated_at", ">=", "ASC"),
            Some(ConversationOrder::CreatedAtDesc) | None => ("created_at", "<=", "DESC"),
            Some(ConversationOrder::UpdatedAtDesc) => ("updated_at", "<=", "DESC"),
        };
        let sql = format!(
            "SELECT id FROM progress WHERE (?1 IS NULL OR progress -> 'status' = ?1)
            AND coalesce(({column}, id) {onward} (SELECT {column}, id FROM progress WHERE id = ?2), TRUE)
            ORDER BY {column} {direction}, id {direction} LIMIT ?3 + 1"
        );
        let (first, limit) = (query.page_id.and_then(|id| id.parse::<Uuid>().ok()), query.limit.0);
        let values = (query.status.map(Json), first, limit as i64);
        let mut items: Vec<Uuid> =
            self.store.scan(move |db| db.all(&sql, values, |row| row.get(0))).await?;
        let next = items.drain(limit.min(items.len())..).next();
        Ok(Page { items, next_page_id: next.map(|id| id.to_string()) })
    }

    pub async fn count_conversations(&self, status: Option<Status>) -> Result<i64> {
        let sql = "SELECT count(*) FROM progress WHERE ?1 IS NULL OR progress -> 'status' = ?1";
        self.store.scan(move |db| db.query_row(sql, [status.map(Json)], |row| row.get(0))).await
    }
}

impl EventQuery {
    /// Shows `visit` each match as `(seq, id, json)`, until it answers false.
    fn for_each_match(
        &self,
        db: &Connection,
        conversation: Uuid,
        mut visit: impl FnMut(&Row<'_>) -> rusqlite::Result<bool>,
    ) -> rusqlite::Result<()> {
        let (onward, start, direction) = match self.sort_order {
            Some(EventOrder::TimestampDesc) => ("<=", i64::MAX, "DESC"),
            Some(EventOrder::Timestamp) | None => (">=", 0, "ASC"),
        };
        let mut statement = db.prepare_cached(&format!(
            "SELECT seq, id, json FROM events WHERE conversation = ?1
            AND seq {onward} coalesce((SELECT seq FROM events WHERE conversation = ?1 AND id = ?2), {start})
            AND (?3 IS NULL OR kind = ?3) AND (?4 IS NULL OR source = ?4)
            AND (?5 IS NULL OR timestamp >= ?5) AND (?6 IS NULL OR timestamp < ?6)
            AND (?7 IS NULL OR kind = 'MessageEvent') ORDER BY seq {direction}"
        ))?;
        // Upstream also takes a kind with its Python module in front.
        let kind = self.kind.as_deref().and_then(|kind| kind.rsplit('.').next());
        let [from, before] =
            [&self.from, &self.before].map(|time| time.as_ref().map(|time| &time.0));
        let (source, words) =
            (self.source.as_ref().map(Json), self.body.as_ref().map(|it| it.to_lowercase()));
        let mut rows = statement.query(params![
            conversation,
            self.page_id,
            kind,
            source,
            from,
            before,
            words
        ])?;
        while let Some(row) = rows.next()? {
            if let Some(words) = &words
                && let Json(Event { body: Body::Message(said), .. }) = row.get(2)?
                && !said.llm_message.text().to_lowercase().contains(words)
            {
                continue;
            }
            if !visit(row)? {
                break;
            }
        }
        Ok(())
    }
}
