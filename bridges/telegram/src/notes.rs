//! What a message holds beside its words, put into words.

use crate::wire::{Contact, Dice, File, Location, Message, Poll, Venue};

/// What is attached or shared. A message with neither this nor words is a service message.
pub(crate) fn contents(message: &Message) -> Vec<String> {
    let notes = [
        media(message).map(|what| format!("{what} is attached, which cannot be opened here")),
        message.sticker.as_ref().map(|sticker| match &sticker.emoji {
            Some(emoji) => format!("a sticker: {emoji}"),
            None => "a sticker".to_owned(),
        }),
        message
            .venue
            .as_ref()
            .map(|Venue { title, address }| format!("a place: {title}, {address}")),
        message.location.as_ref().map(|Location { latitude, longitude }| {
            format!("a location: latitude {latitude}, longitude {longitude}")
        }),
        message
            .contact
            .as_ref()
            .map(|Contact { name, phone_number }| format!("a contact: {name}, {phone_number}")),
        message.poll.as_ref().map(|Poll { question, options }| {
            let options: Vec<_> = options.iter().map(|option| option.text.as_str()).collect();
            format!("a poll: {question} ({})", options.join(" / "))
        }),
        message.dice.as_ref().map(|Dice { emoji, value }| format!("a throw of {emoji}: {value}")),
    ];
    notes.into_iter().flatten().collect()
}

/// Where the words come from, and where their links lead.
pub(crate) fn context(message: &Message) -> impl Iterator<Item = String> {
    let forward = message.forward_origin.as_ref().map(|origin| match origin.name() {
        Some(name) => format!("forwarded from {name}"),
        None => "forwarded".to_owned(),
    });
    let links = message.entities.iter().filter_map(|entity| {
        let url = entity.url.as_ref()?;
        Some(format!("\"{}\" links to {url}", &message.text[entity.range(&message.text)?]))
    });
    forward.into_iter().chain(links)
}

fn media(message: &Message) -> Option<String> {
    // An animation comes with a `document` too, so the order matters.
    let files = [
        (&message.animation, "an animation"),
        (&message.video, "a video"),
        (&message.audio, "an audio file"),
        (&message.document, "a file"),
    ];
    let nameless = [
        (&message.photo, "a photo"),
        (&message.voice, "a voice message"),
        (&message.video_note, "a video message"),
        (&message.story, "a story"),
        (&message.paid_media, "paid media"),
        (&message.checklist, "a checklist"),
    ];
    let file = files.into_iter().find_map(|(file, what)| match file.as_ref()? {
        File { file_name: Some(name) } => Some(format!("{what} named \"{name}\"")),
        File { file_name: None } => Some(what.to_owned()),
    });
    file.or_else(|| nameless.into_iter().find_map(|(found, what)| found.map(|_| what.to_owned())))
}
