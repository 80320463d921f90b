//! The way to a bash on another agent-server: the near end of `relay.bash`.
//!
//! Orders and keys go there as files, and output comes back as files, so the server's record of
//! commands holds none of them. Reports come within the output, each after a random mark.

use std::io;
use std::ops::Range;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::bash::{End, MAX_REPORT};
use super::screen::Screen;
use crate::Remote;

/// Tells the shell in folder `$1` the line `$2`. Opening the pipe would wait for a dead one.
const TELL: &str = r#"timeout 5 bash -c 'echo "$1" >"$0/control"' "$1" "$2" 2>/dev/null ||
{ echo 'The remote shell is gone.' >&2; exit 1; }"#;

/// Confirms the output before number `$3`, and prints `+` if that one comes within a minute.
const AWAIT: &str = r#"cd -- "$1" || exit
if rm "out.$(($3 - 1))" 2>/dev/null; then echo 1<>ack; fi
patience=50; [ -e "out.$3" ] && patience=1
read -rt $patience <>bell; [ ! -e "out.$3" ] || printf +"#;

const MAX_CHUNK: usize = 2 << 20;
/// Waiting for output can be repeated, so a short outage does not cost the shell.
const RETRIES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(3)];

pub(super) struct Relay {
    /// Closing it ends the shell.
    outbox: Option<mpsc::UnboundedSender<Message>>,
    inbox: mpsc::Receiver<io::Result<Vec<u8>>>,
    sender: JoinHandle<()>,
    receiver: AbortOnDropHandle<()>,
    /// What comes before each report.
    mark: String,
    /// Output after the last report, or what may be the start of one.
    held: Vec<u8>,
}

/// A verb of `relay.bash`, and the file that goes with it.
type Message = (&'static str, Option<Vec<u8>>);

impl Relay {
    pub async fn start(remote: &Remote, folder: &str) -> io::Result<Self> {
        let mark = Uuid::new_v4().simple().to_string();
        let home = remote.run(include_str!("relay.bash"), &[folder, &mark]).await?;
        let ((outbox, messages), (output, inbox)) = (mpsc::unbounded_channel(), mpsc::channel(1));
        let sender = tokio::spawn(send(remote.clone(), home.clone(), messages, output.clone()));
        let receiver = AbortOnDropHandle::new(tokio::spawn(receive(remote.clone(), home, output)));
        Ok(Self { outbox: Some(outbox), inbox, sender, receiver, mark, held: Vec::new() })
    }

    /// Defines `__report` there. A command that traps Ctrl-C must not keep bash from stopping too.
    pub fn setup(&self) -> String {
        let report = format!(r#"builtin printf '\0%s%s\0' {} "$1" >&197"#, self.mark);
        format!("export -n __home; trap 'kill -INT $$' USR1; __report() {{ {report}; }}; ")
    }

    pub fn tell(&self, verb: &'static str, file: Option<Vec<u8>>) {
        let _ = self.outbox.as_ref().map(|outbox| outbox.send((verb, file)));
    }

    /// There is no terminal to give keys their meaning.
    pub fn press(&self, keys: &[u8]) {
        match keys {
            [] => {}
            [0x03] => self.tell("interrupt", None),
            [0x04] => self.tell("close", None),
            _ => self.tell("keys", Some(keys.to_vec())),
        }
    }

    pub async fn end(&mut self) {
        self.receiver.abort();
        self.inbox.close();
        if self.outbox.take().is_some() {
            let _ = (&mut self.sender).await;
        }
    }

    /// Takes in output, as far as the next report. Cancel safe.
    pub async fn step(&mut self, screen: &mut Screen, reports: &mut Vec<u8>) -> Option<End> {
        let (text, report) = loop {
            match next_report(&self.held, self.mark.as_bytes()) {
                (0, None) => match self.inbox.recv().await {
                    Some(Ok(bytes)) => self.held.extend(bytes),
                    Some(Err(error)) => return Some(End::Lost(error.to_string())),
                    None => std::future::pending().await,
                },
                found => break found,
            }
        };
        screen.print(&self.held[..text]);
        let rest = self.held.split_off(report.as_ref().map_or(text, |report| report.end));
        match &std::mem::replace(&mut self.held, rest)[report?] {
            [b'=', code @ .., 0] => {
                Some(End::Exited(String::from_utf8_lossy(code).parse().unwrap_or(1)))
            }
            report => {
                reports.extend(report);
                None
            }
        }
    }
}

/// How much of `bytes` is surely output, and where the report after that lies, if it is whole.
fn next_report(bytes: &[u8], mark: &[u8]) -> (usize, Option<Range<usize>>) {
    for zero in memchr::memchr_iter(0, bytes) {
        let (after, start) = (&bytes[zero + 1..], zero + 1 + mark.len());
        match after.strip_prefix(mark).map(|report| (memchr::memchr(0, report), report.len())) {
            Some((Some(end), _)) => return (zero, Some(start..start + end + 1)),
            Some((None, ..MAX_REPORT)) => return (zero, None),
            None if mark.starts_with(after) => return (zero, None),
            _ => {}
        }
    }
    (bytes.len(), None)
}

type Output = mpsc::Sender<io::Result<Vec<u8>>>;

/// Sends each message once and in order. After a failure it sends no more of them.
async fn send(
    remote: Remote,
    home: String,
    mut messages: mpsc::UnboundedReceiver<Message>,
    output: Output,
) {
    let deliver = async {
        while let Some((verb, file)) = messages.recv().await {
            let name = Uuid::new_v4();
            if let Some(bytes) = file {
                remote.upload(&format!("{home}/{name}"), bytes).await?;
            }
            remote.run(TELL, &[&home, &format!("{verb} {name}")]).await?;
        }
        Ok(())
    };
    if let Err(error) = deliver.await {
        let _ = output.send(Err(error)).await;
    }
    let _ = remote.run(TELL, &[&home, "end"]).await;
}

async fn receive(remote: Remote, home: String, output: Output) {
    let script = format!("{TELL}\n{AWAIT}");
    let (mut number, mut pauses) = (0_u64, RETRIES.iter());
    loop {
        let next = async {
            if remote.run(&script, &[&home, "waiting", &number.to_string()]).await?.is_empty() {
                return Ok(None);
            }
            remote.download(&format!("{home}/out.{number}"), MAX_CHUNK).await.map(Some)
        };
        match next.await {
            Ok(chunk) => {
                pauses = RETRIES.iter();
                if let Some(chunk) = chunk {
                    number += 1;
                    let _ = output.send(Ok(chunk)).await;
                }
            }
            Err(error) => match pauses.next() {
                Some(pause) => tokio::time::sleep(*pause).await,
                None => return drop(output.send(Err(error)).await),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::next_report;

    #[test]
    fn a_report_may_be_split_anywhere() {
        let bytes = b"a\0b\0MARK0 /\0c";
        for end in 4..=11 {
            assert_eq!(next_report(&bytes[..end], b"MARK"), (3, None));
        }
        assert_eq!(next_report(bytes, b"MARK"), (3, Some(8..12)));
    }
}
