//! What a terminal has printed, as plain text in bounded memory.

use smolpaws_agent::Secrets;

/// Kept of each end. It is far more than is shown, so no secret that is shown was cut in two.
const KEPT: usize = 128 << 10;

/// Drops escape sequences, and lets a carriage return start its line again.
#[derive(Default)]
pub(super) struct Screen {
    text: Vec<u8>,
    state: State,
    /// The line is replaced, unless a line feed comes next.
    returned: bool,
    /// Bytes printed since the text was last taken.
    pub received: usize,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Text,
    Escape,
    /// After `ESC [`, as for a colour.
    Control,
    /// After `ESC ]` and the like, as for a title or a link.
    String,
}

impl Screen {
    pub fn print(&mut self, bytes: &[u8]) {
        self.received = self.received.saturating_add(bytes.len());
        for &byte in bytes {
            self.state = self.advance(byte);
        }
        if self.text.len() > 3 * KEPT {
            self.text.drain(KEPT..self.text.len() - KEPT);
            // Keeps a later carriage return from reaching into the head.
            self.text[KEPT] = b'\n';
        }
    }

    fn advance(&mut self, byte: u8) -> State {
        match (self.state, byte) {
            (_, 0x1b) => return State::Escape,
            // A line feed ends any sequence, so stray bytes cannot swallow what follows.
            (_, b'\n') => {
                self.returned = false;
                self.text.push(byte);
            }
            (State::Escape, b'[') | (State::Control, 0x20..=0x3f) => return State::Control,
            (State::Escape, b']' | b'P' | b'_' | b'^') => return State::String,
            (State::Escape, 0x20..=0x2f) => return State::Escape,
            (State::String, _) if byte != 0x07 => return State::String,
            (State::Escape | State::Control | State::String, _) => {}
            (State::Text, b'\r') => self.returned = true,
            (State::Text, 0x08) => drop(self.text.pop_if(|last| matches!(last, b' '..=b'~'))),
            (State::Text, _) if byte.is_ascii_control() && byte != b'\t' => {}
            (State::Text, _) => {
                if std::mem::take(&mut self.returned) {
                    let line = self.text.iter().rposition(|byte| *byte == b'\n');
                    self.text.truncate(line.map_or(0, |end| end + 1));
                }
                self.text.push(byte);
            }
        }
        State::Text
    }

    /// Whether the last line is unfinished, as a prompt is.
    pub fn shows_prompt(&self) -> bool {
        self.text.last().is_some_and(|last| *last != b'\n')
    }

    /// The text, while more may follow. The start of a secret, a character or a sequence stays
    /// until its rest has come.
    pub fn take_so_far(&mut self, secrets: &Secrets) -> String {
        let broken_end = self.text.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
        let whole = self.text.len() - broken_end.len();
        let rest = self.text.split_off(secrets.safe_length(&self.text[..whole]));
        self.received = 0;
        String::from_utf8_lossy(&std::mem::replace(&mut self.text, rest)).into_owned()
    }

    /// All the text, leaving the screen blank.
    pub fn take(&mut self) -> String {
        String::from_utf8_lossy(&std::mem::take(self).text).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_may_be_split_anywhere() {
        let mut screen = Screen::default();
        let bytes = "\x1b[1;31mré\x1b(B\x1b]0;title\x07d\r\n10%\r\x1b[K100%\r\nab\x08c\0".bytes();
        bytes.for_each(|byte| screen.print(&[byte]));
        assert_eq!(screen.take(), "réd\n100%\nac");
    }

    #[test]
    fn the_text_may_be_taken_anywhere() {
        let values = [("A", "abéca"), ("B", "abécade"), ("C", "x\ny")];
        let secrets: Secrets = values.map(|(k, v)| (k.into(), v.into())).into_iter().collect();
        let bytes = "🐾 abéca \x1b[31mabécade x\ny a".as_bytes();
        for cut in 0..bytes.len() {
            let mut screen = Screen::default();
            screen.print(&bytes[..cut]);
            let first = screen.take_so_far(&secrets);
            screen.print(&bytes[cut..]);
            let mut parts = [first, screen.take()];
            parts.iter_mut().for_each(|part| secrets.mask(part));
            assert_eq!(parts.concat(), format!("🐾 {0} {0} {0} a", "<secret-hidden>"), "{cut}");
        }
    }

    #[test]
    fn keeps_both_ends_in_bounded_memory() {
        let mut screen = Screen::default();
        screen.print(b"first");
        (0..1000).for_each(|_| screen.print(&[b'x'; 4096]));
        screen.print(b"last");
        assert!(screen.text.capacity() <= 8 * KEPT);
        let text = screen.take();
        assert!(text.starts_with("firstx") && text.ends_with("xlast"));
    }
}
