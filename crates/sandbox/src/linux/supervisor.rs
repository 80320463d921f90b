//! Makes, on a command's behalf, the calls on files that Landlock does not see.
//!
//! Seccomp suspends such a call and tells us. We open the file that it names, check where that file
//! lies, and act on our own descriptor. The call itself never goes on, so nothing that the command
//! changes after the check can matter. If we stop listening, the calls fail.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{fs, io, mem, thread};

use libc::{c_long, seccomp_notif, seccomp_notif_resp};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::request::{self, Request};
use super::{drop_capabilities, seccomp};
use crate::keeper::check;
use crate::reach::Reach;

/// Calls come in bursts, as from `tar`, so a thread waits this long for the next.
const LINGER_MILLISECONDS: i32 = 200;

/// Runs `spawn`, and answers for the processes that it starts until the last has ended.
pub(crate) fn supervise<T: Send>(
    reach: Reach,
    spawn: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    let runtime = Handle::current();
    // A filter stays with its thread for good and passes to its children, so it gets its own.
    let filtered = || {
        let _runtime = runtime.enter();
        io::Result::Ok((listen()?, spawn()?))
    };
    let (listener, spawned) = thread::scope(|scope| {
        let thread = thread::Builder::new().spawn_scoped(scope, filtered)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })?;
    if let Some(listener) = listener {
        runtime.spawn(serve(listener, reach));
    }
    Ok(spawned)
}

/// Filters the calling thread. `None` where the system rules that out: the calls then go
/// unchecked, since without `chmod` not even `git init` works.
fn listen() -> io::Result<Option<OwnedFd>> {
    // From level 2 on, Yama hides even a descendant's memory, and so the paths in its calls.
    let yama = fs::read("/proc/sys/kernel/yama/ptrace_scope");
    if yama.is_ok_and(|level| matches!(level.first(), Some(b'2' | b'3'))) {
        return Ok(None);
    }
    rustix::thread::set_no_new_privs(true)?;
    let mut filter = seccomp::suspend(&request::calls());
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr().cast() };
    let install = |flags: libc::c_ulong| {
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: `program` points to a filter of that length, and the answer is a new descriptor.
        unsafe {
            let fd =
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &program);
            check(fd).map(|fd| OwnedFd::from_raw_fd(fd as i32))
        }
    };
    // Since Linux 5.19, a signal need not interrupt a call that we have begun to answer.
    match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV).or_else(|_| install(0)) {
        Ok(listener) => Ok(Some(listener)),
        Err(error) => match error.raw_os_error() {
            // A sandbox around us has the one listener that a process can have, or forbids any.
            Some(libc::EBUSY | libc::EINVAL | libc::EPERM | libc::EACCES) => Ok(None),
            _ => Err(error),
        },
    }
}

/// Holds no thread between bursts.
async fn serve(mut listener: OwnedFd, mut reach: Reach) -> io::Result<()> {
    // Since Linux 6.6, caller and answerer can hand one processor back and forth.
    const SYNC_WAKE_UP: u64 = 1;
    // SAFETY: this request takes no pointer.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    loop {
        // SAFETY: an `OwnedFd` stays open, as the same file, until it is dropped.
        let resting = unsafe { AsyncFd::register_with_interest(listener, Interest::READABLE) }?;
        if resting.readable().await?.ready().is_read_closed() {
            return Ok(());
        }
        let (busy, (done, burst)) = (resting.into_inner(), oneshot::channel());
        thread::Builder::new().spawn(move || {
            let _ = done.send(answer_burst(&busy, &reach).map(|()| (busy, reach)));
        })?;
        (listener, reach) = burst.await.map_err(io::Error::other)??;
    }
}

fn answer_burst(listener: &OwnedFd, reach: &Reach) -> io::Result<()> {
    // From here on the kernel allows this thread what it would allow the command, even as root.
    drop_capabilities()?;
    let mut wait = libc::pollfd { fd: listener.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: the list has one entry.
    while unsafe { libc::poll(&mut wait, 1, LINGER_MILLISECONDS) } == 1
        && wait.revents & libc::POLLIN != 0
    {
        // This fails if the caller was interrupted or killed, and then nobody waits for an answer.
        let _ = answer(listener, reach);
    }
    Ok(())
}

fn answer(listener: &OwnedFd, reach: &Reach) -> io::Result<()> {
    let listener = listener.as_raw_fd();
    // SAFETY: it holds only numbers, and is what this request fills in.
    let call = unsafe {
        let mut call: seccomp_notif = mem::zeroed();
        check(libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call))?;
        call
    };
    let request = Request::read(call.pid, c_long::from(call.data.nr), call.data.args);
    // If the caller still waits, its id was not given to another process while we read.
    // SAFETY: this request reads one id.
    check(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &call.id) })?;
    let (val, error) = match request.and_then(|request| request.perform(reach)) {
        Ok(value) => (value.into(), 0),
        Err(error) => (0, -error.raw_os_error()),
    };
    let response = seccomp_notif_resp { id: call.id, val, error, flags: 0 };
    // SAFETY: this request reads one response.
    check(unsafe { libc::ioctl(listener, libc::SECCOMP_IOCTL_NOTIF_SEND, &response) }).map(drop)
}
