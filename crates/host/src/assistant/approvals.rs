//! Actions that wait for the owner's word. An approval is for one call, expires, and is kept on disk.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smolpaws_agent::{Call, Effect, Gate, Observation, Tool};
use smolpaws_protocol::{ActionEvent, Errand, SEND_MESSAGE, SecurityRisk, Work};
use smolpaws_store::{Cached, Connection, rusqlite};
use uuid::Uuid;

use super::{Assistant, Caller, Chat, Said, chat_of, errands, observe, once, verbatim, words};
use crate::settings::{Confirm, Folder};
use crate::{Grant, ScopeKey};

const LIFETIME: SignedDuration = SignedDuration::from_mins(30);

/// The gate of the caller's scope, if its `confirm` setting asks for one.
pub fn gate(caller: &Caller) -> Option<Arc<dyn Gate>> {
    let settings = (caller.assistant.settings)();
    let confirm = ScopeKey::covering(&caller.scope.key)
        .iter()
        .rev()
        .find_map(|key| settings.scopes.get(key)?.confirm)?;
    (confirm != Confirm::Never)
        .then(|| Arc::new(OwnersGate { caller: caller.clone(), confirm }) as _)
}

struct OwnersGate {
    caller: Caller,
    confirm: Confirm,
}

#[async_trait]
impl Gate for OwnersGate {
    fn wants_risk(&self) -> bool {
        self.confirm == Confirm::Risky
    }

    async fn pass(&self, action_id: &str, call: &ActionEvent) -> Result<(), String> {
        let arguments =
            call.action.as_ref().map(|action| action.arguments.clone()).unwrap_or_default();
        let only_talks = call.tool_name == SEND_MESSAGE
            && arguments.get("chat").is_none_or(|chat| chat.is_null());
        // These two pass each of their own steps through the gate or the owner.
        let asks_later = [RequestAccess::NAME, super::delegate::Delegate::NAME]
            .contains(&call.tool_name.as_str());
        let is_mild = self.wants_risk()
            && matches!(call.security_risk, SecurityRisk::Low | SecurityRisk::Medium);
        if (only_talks || asks_later || is_mild) && !self.is_holding(action_id) {
            return Ok(());
        }
        let exact = serde_json::to_string_pretty(&arguments).map_err(words)?;
        self.caller.ask_owner(action_id, &format!("{} {exact}", call.tool_name)).await
    }

    fn is_holding(&self, action_id: &str) -> bool {
        let sql = "SELECT state <> 'used' FROM approvals WHERE action = ?";
        let holding =
            self.caller.assistant.store.read(|db| db.first(sql, [action_id], |row| row.get(0)));
        holding.ok().flatten().unwrap_or(false)
    }
}

impl Caller {
    /// Shows the owner `what`, once for each action, and waits for their answer.
    async fn ask_owner(&self, action_id: &str, what: &str) -> Result<(), String> {
        let (assistant, mut decided) = (&self.assistant, self.assistant.decided.subscribe());
        let (action, home, asker) =
            (action_id.to_owned(), assistant.home_chat(), chat_of(&self.conversation.record()));
        let hold = Hold {
            action: action.clone(),
            conversation: self.conversation.id(),
            chat: asker.clone(),
        };
        let _withdrawn_if_dropped = Asking { assistant: assistant.clone(), hold: hold.clone() };
        let asker = asker.filter(|chat| !self.scope.is_main || chat.platform != home.platform);
        let request = format!("`{}` asks for:\n{}", self.scope.key, verbatim(&visible(what)));
        let ask = move |db: &Connection| {
            hold.tell_relay(db, true)?;
            let expires = (Timestamp::now() + LIFETIME).as_second();
            while db
                .first("SELECT 1 FROM approvals WHERE action = ?", [&action], |_| Ok(()))?
                .is_none()
            {
                let code = Uuid::new_v4().simple().to_string()[..6].to_owned();
                let sql = "INSERT OR IGNORE INTO approvals (code, action, expires, request) VALUES (?, ?, ?, ?)";
                if db.run(sql, (&code, &action, expires, &request))? > 0 {
                    errands::post(
                        db,
                        &format!("{}{code}", Errand::ASKING),
                        &home,
                        Work::Say(question(&request, &code)),
                    )?;
                }
            }
            let waiting = Work::Notice("I am waiting for my owner's approval.".to_owned());
            asker.iter().try_for_each(|chat| {
                errands::post(db, &format!("waiting:{action}"), chat, waiting.clone())
            })
        };
        assistant.commit(ask).await.map_err(words)?;

        loop {
            let action = action_id.to_owned();
            // `used` is on disk before the call starts: from then on a crash leaves it in doubt.
            let sql = "UPDATE approvals SET state = CASE WHEN state = 'approved' THEN 'used'
                WHEN state = 'pending' AND expires <= unixepoch() THEN 'expired' ELSE state END
                WHERE action = ? RETURNING state, expires - unixepoch()";
            let now = assistant.store.write(move |db| {
                db.prepare_cached(sql)?.query_row([&action], |row| row.try_into())
            });
            let (state, seconds_left): (String, i64) = now.await.map_err(words)?;
            match state.as_str() {
                "used" => return Ok(()),
                "pending" => drop(
                    tokio::time::timeout(
                        SignedDuration::from_secs(seconds_left).unsigned_abs(),
                        decided.changed(),
                    )
                    .await,
                ),
                "denied" => return Err("The owner denied it. Do not try another way.".to_owned()),
                _ => return Err("The owner did not answer in time.".to_owned()),
            }
        }
    }
}

/// A request that nothing waits for any more, as after `/stop`, can no longer be approved.
struct Asking {
    assistant: Arc<Assistant>,
    hold: Hold,
}

impl Drop for Asking {
    fn drop(&mut self) {
        let sql = "UPDATE approvals SET state = 'expired' WHERE action = ? AND state = 'pending'";
        let hold = self.hold.clone();
        drop(self.assistant.commit(move |db| {
            db.run(sql, [&hold.action])?;
            hold.tell_relay(db, false)
        }));
    }
}

/// A call that waits, and the chat that would otherwise see its run as busy.
#[derive(Clone)]
struct Hold {
    action: String,
    conversation: Uuid,
    chat: Option<Chat>,
}

impl Hold {
    fn tell_relay(&self, db: &Connection, held: bool) -> rusqlite::Result<()> {
        let (key, work) = (
            format!("held:{held}:{}", self.action),
            Work::Hold { conversation: self.conversation, held },
        );
        self.chat.as_ref().map_or(Ok(()), |chat| errands::post(db, &key, chat, work))
    }
}

fn question(request: &str, code: &str) -> String {
    format!(
        "{request}\nAnswer `/approve {code}` or `/deny {code}`. It expires after {} minutes.",
        LIFETIME.as_mins()
    )
}

/// Spells out the characters that could hide or reorder what the owner reads.
fn visible(text: &str) -> String {
    let shown = |c: char| match c {
        '\n' | '"' | '\'' | '\\' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    text.chars().map(shown).collect()
}

impl Assistant {
    /// The owner's `/approve` or `/deny`. Without a code, it shows what waits.
    pub(super) async fn decide(
        &self,
        key: String,
        code: &str,
        approve: bool,
    ) -> smolpaws_store::Result<Said> {
        const OPEN: &str = "state = 'pending' AND expires > unixepoch()";
        let (code, verdict) =
            (code.trim_matches('`').to_lowercase(), if approve { "approved" } else { "denied" });
        let decide = move |db: &Connection| -> rusqlite::Result<Said> {
            if db.run(
                &format!("UPDATE approvals SET state = ? WHERE code = ? AND {OPEN}"),
                (verdict, &code),
            )? > 0
            {
                return Ok(Ok(if approve { "Approved." } else { "Denied." }.to_owned()));
            }
            let ask_again = |row: &rusqlite::Row<'_>| {
                Ok(question(row.get_ref(0)?.as_str()?, row.get_ref(1)?.as_str()?))
            };
            let waiting = db.all(
                &format!(
                    "SELECT request, code FROM approvals WHERE {OPEN} ORDER BY expires LIMIT 5"
                ),
                (),
                ask_again,
            )?;
            Ok(Err(match (code.is_empty(), waiting.is_empty()) {
                (true, true) => "Nothing waits for approval.".to_owned(),
                (true, false) => waiting.join("\n\n"),
                (false, _) => {
                    "No request waits under that code. It may have expired or been answered."
                        .to_owned()
                }
            }))
        };
        let said = self.store.write(move |db| once(db, &key, || decide(db))).await;
        self.decided.send_replace(());
        said
    }
}

pub struct RequestAccess(pub(super) Caller);

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RequestAccessAction {
    /// An absolute path. Leave it out to ask for network.
    folder: Option<PathBuf>,
    /// Also to change the folder, not only read it.
    write: Option<bool>,
    reason: String,
}

impl Tool for RequestAccess {
    const NAME: &str = "request_access";
    const DESCRIPTION: &str = "Ask your owner for a folder or for network that the sandbox refuses, and wait for the answer.";
    const EFFECT: Effect = Effect::Idempotent;
    type Action = RequestAccessAction;

    async fn run(&self, action: RequestAccessAction, call: Call<'_>) -> Observation {
        observe(self.request(action, call.action_id).await)
    }
}

impl RequestAccess {
    async fn request(&self, action: RequestAccessAction, action_id: &str) -> Said {
        let Caller { assistant, conversation, scope, .. } = &self.0;
        let grant = match action
            .folder
            .map(Folder::try_from)
            .transpose()
            .map_err(|problem| format!("`folder`: {problem}."))?
        {
            None => Grant::Network,
            Some(Folder(folder)) => {
                // The owner must see where a link leads, also if it is changed while they decide.
                // A path that does not exist yet could later lead anywhere.
                let missing =
                    |_| "There is no such folder. Ask for one that exists, such as its parent.";
                let real = folder.canonicalize().map_err(missing)?;
                if real.starts_with(assistant.home.root()) {
                    return Err("That folder cannot be granted.".to_owned());
                }
                if action.write == Some(true) { Grant::Folder(real) } else { Grant::ReadOnly(real) }
            }
        };
        let (key, first_asked) =
            (format!("grant:{action_id}"), serde_json::to_string(&grant).map_err(words)?);
        let grant = assistant
            .store
            .write(move |db| once(db, &key, || Ok(Ok(first_asked.clone()))))
            .await
            .map_err(words)??;
        let grant: Grant = serde_json::from_str(&grant).map_err(words)?;

        self.0
            .ask_owner(
                action_id,
                &format!("{grant}, from now on.\nIts reason: {:?}", action.reason),
            )
            .await?;
        assistant.home.grant(scope.family(), &grant).map_err(words)?;
        conversation.renew_agent();
        Ok("Granted, from your next step on. The shell starts afresh.".to_owned())
    }
}
