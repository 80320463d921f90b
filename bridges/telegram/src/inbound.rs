//! From a Telegram update to the relay's [`Inbound`].

use std::ops::Range;

use jiff::Timestamp;
use smolpaws_relay::{Address, ChatKind, Inbound, Quote, Sender};

use crate::notes;
use crate::wire::{Bot, Message, Peer, Update};

/// `None` for what is not a person's message to us or around us. An error says what is missing.
pub(crate) fn translate(update: Update, bot: &Bot) -> Result<Option<Inbound>, String> {
    let (message, edited) = match (update.message, update.edited_message) {
        (Some(message), _) => (message, false),
        // A live location edits itself every few seconds.
        (None, Some(message)) if message.location.is_none() => (message, true),
        _ => return Ok(None),
    };
    let mut notes = notes::contents(&message);
    if message.text.is_empty() && notes.is_empty() {
        return Ok(None);
    }
    let sender = author(&message).ok_or("the message has no sender")?;
    let chat = match message.chat.kind.as_deref() {
        Some("private") => ChatKind::Private,
        _ => ChatKind::Group { title: message.chat.name.to_string() },
    };
    let named = names_us(&message, bot);
    let for_another_bot = !named && starts_with_named_command(&message);
    if sender.is_bot || (for_another_bot && chat != ChatKind::Private) {
        return Ok(None);
    }
    notes.extend(notes::context(&message));
    let mut id = message.message_id.to_string();
    if edited {
        id = format!("{id}-edit-{}", update.update_id);
        notes.push("this is an edit of an earlier message".to_owned());
    }
    let sent_at = Timestamp::from_second(message.edit_date.unwrap_or(message.date));
    let answers_us = replied_to(&message).and_then(author).is_some_and(|peer| peer.id == bot.id);
    Ok(Some(Inbound {
        address: Address {
            account: bot.id.to_string(),
            chat: message.chat.id.to_string(),
            thread: topic(&message).map(|id| id.to_string()),
        },
        id,
        sender: Sender { id: sender.id.to_string(), name: sender.name.to_string() },
        chat,
        mentions_us: named || answers_us,
        sent_at: sent_at.map_err(|_| "the message's date is out of range")?,
        text: words(&message, bot),
        quote: quote(&message),
        notes,
    }))
}

fn author(message: &Message) -> Option<&Peer> {
    message.sender_chat.as_ref().or(message.from.as_ref())
}

fn topic(message: &Message) -> Option<i64> {
    message.message_thread_id.filter(|_| message.is_topic_message)
}

/// In a topic, a message that replies to nothing arrives as a reply to the topic's root.
fn replied_to(message: &Message) -> Option<&Message> {
    let earlier = message.reply_to_message.as_deref()?;
    let is_root =
        earlier.forum_topic_created.is_some() || topic(message) == Some(earlier.message_id);
    (!is_root).then_some(earlier)
}

fn quote(message: &Message) -> Option<Quote> {
    let part = message.quote.as_ref().map(|part| part.text.clone());
    if let Some(external) = &message.external_reply {
        return Some(Quote { author: external.origin.name(), text: part });
    }
    let earlier = replied_to(message)?;
    let whole = || {
        let contents = notes::contents(earlier).into_iter().map(|note| format!("[{note}] "));
        let text = contents.collect::<String>() + &earlier.text;
        (!text.is_empty()).then(|| text.trim_end().to_owned())
    };
    Some(Quote {
        author: author(earlier).map(|peer| peer.name.to_string()),
        text: part.or_else(whole),
    })
}

/// Where the entities of one kind lie in the text.
fn marked(message: &Message, kind: &str) -> impl Iterator<Item = Range<usize>> {
    let entities = message.entities.iter().filter(move |entity| entity.kind == kind);
    entities.filter_map(|entity| entity.range(&message.text))
}

/// Where `@our_bot` stands in the entities of one kind.
fn our_name(message: &Message, kind: &str, bot: &Bot) -> impl Iterator<Item = Range<usize>> {
    marked(message, kind).filter_map(|range| {
        let (before, name) = message.text[range.clone()].split_once('@')?;
        name.eq_ignore_ascii_case(&bot.username).then_some(range.start + before.len()..range.end)
    })
}

fn names_us(message: &Message, bot: &Bot) -> bool {
    let mut users = message.entities.iter().filter_map(|entity| entity.user.as_ref());
    users.any(|user| user.id == bot.id)
        || ["mention", "bot_command"]
            .iter()
            .any(|kind| our_name(message, kind, bot).next().is_some())
}

fn starts_with_named_command(message: &Message) -> bool {
    marked(message, "bot_command")
        .any(|range| range.start == 0 && message.text[range].contains('@'))
}

/// The text, with `/stop@our_bot` and `@our_bot /stop` both as `/stop`.
fn words(message: &Message, bot: &Bot) -> String {
    let text = &message.text;
    let mut kept_from = marked(message, "bot_command")
        .next()
        .map(|command| command.start)
        .filter(|&start| {
            let before = 0..text[..start].trim_end().len();
            our_name(message, "mention", bot).any(|name| name == before)
        })
        .unwrap_or(0);
    let mut words = String::with_capacity(text.len());
    for name in our_name(message, "bot_command", bot) {
        words.push_str(text.get(kept_from..name.start).unwrap_or_default());
        kept_from = kept_from.max(name.end);
    }
    words + &text[kept_from..]
}
