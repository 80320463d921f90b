//! Confinement on macOS: a Seatbelt profile, applied by `sandbox-exec`.

use std::ffi::OsString;
use std::path::Path;

use crate::reach::{Access, Reach};

const BASE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork file-read-metadata ipc-posix-sem)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (literal "/dev/random") (literal "/dev/urandom"))
(allow file-read* file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (subpath "/dev/fd"))
"#;

/// Names are resolved through one Unix socket, and certificates checked by a service.
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup
  (global-name "com.apple.trustd.agent") (global-name "com.apple.networkd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd"))
"#;

/// The arguments of `sandbox-exec`. Paths are parameters, so none can be read as a rule.
fn arguments(reach: &Reach, network: bool, terminal: Option<&Path>) -> Vec<OsString> {
    let mut arguments = Vec::new();
    let mut parameter = |path: &Path| {
        let number = arguments.len();
        let mut definition = OsString::from(format!("-DP{number}="));
        definition.push(path);
        arguments.push(definition);
        format!("(param \"P{number}\")")
    };
    let mut profile = [BASE, if network { NETWORK } else { "" }].concat();
    for grant in &reach.grants {
        let write = if grant.access == Access::Write { " file-write*" } else { "" };
        let root = parameter(&grant.root);
        profile +=
            &format!("(allow file-read* file-map-executable{write} (require-all (subpath {root})");
        for closed in &grant.except {
            profile += &format!(" (require-not (subpath {}))", parameter(closed));
        }
        profile += "))\n";
    }
    // Rules go by path, so moving a folder above a hidden one would bring it into the open.
    for above in reach.hidden.iter().flat_map(|hidden| hidden.ancestors().skip(1)) {
        profile += &format!("(deny file-write-unlink (literal {}))\n", parameter(above));
    }
    if let Some(terminal) = terminal.map(parameter) {
        profile += &format!("(allow file-read* file-write-data file-ioctl (literal {terminal}))\n");
    }
    arguments.extend(["-p".into(), profile.into()]);
    arguments
}

#[cfg(target_os = "macos")]
pub(crate) struct Confinement(Vec<OsString>);

#[cfg(target_os = "macos")]
impl Confinement {
    const PROGRAM: &str = "/usr/bin/sandbox-exec";

    pub fn probe() -> Result<(), crate::Error> {
        static WORKS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            let mut trial = std::process::Command::new(Confinement::PROGRAM);
            trial.args(["-p", "(version 1)(allow default)", "/usr/bin/true"]);
            trial.output().is_ok_and(|output| output.status.success())
        });
        let reason = "sandbox-exec is missing, or smolpaws itself runs in a sandbox";
        if *WORKS { Ok(()) } else { Err(crate::Error::Unavailable(reason.to_owned())) }
    }

    pub fn new(
        reach: &Reach,
        network: bool,
        terminal: Option<&Path>,
    ) -> Result<Self, crate::Error> {
        Self::probe().map(|()| Self(arguments(reach, network, terminal)))
    }

    /// What runs in front of the program.
    pub fn prefix(&self) -> Vec<OsString> {
        std::iter::once(Self::PROGRAM.into()).chain(self.0.clone()).collect()
    }

    /// The prefix does all the work.
    pub fn enter(&self) -> std::io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reach::Grant;

    fn reach() -> Reach {
        let hidden = vec!["/ann/.smolpaws".into()];
        let grants = vec![
            Grant { root: "/ann".into(), access: Access::Write, except: hidden.clone() },
            Grant { root: "/odd\") (allow default".into(), access: Access::Read, except: vec![] },
        ];
        Reach { workspace: "/ann/work".into(), private: "/ann/own".into(), hidden, grants }
    }

    #[test]
    fn paths_are_parameters_and_hidden_folders_are_left_out() {
        let arguments = arguments(&reach(), false, Some(Path::new("/dev/ttys004")));
        let rules = r#"(allow file-read* file-map-executable file-write* (require-all (subpath (param "P0")) (require-not (subpath (param "P1")))))
(allow file-read* file-map-executable (require-all (subpath (param "P2"))))
(deny file-write-unlink (literal (param "P3")))
(deny file-write-unlink (literal (param "P4")))
(allow file-read* file-write-data file-ioctl (literal (param "P5")))
"#;
        let expected = [
            "-DP0=/ann",
            "-DP1=/ann/.smolpaws",
            "-DP2=/odd\") (allow default",
            "-DP3=/ann",
            "-DP4=/",
            "-DP5=/dev/ttys004",
            "-p",
            &format!("{BASE}{rules}"),
        ];
        assert_eq!(arguments, expected);
    }

    #[test]
    fn the_network_is_closed_unless_granted() {
        let profile = |network| arguments(&reach(), network, None).pop().unwrap();
        assert!(profile(true).to_string_lossy().contains("(allow network-outbound (remote ip)"));
        assert!(!profile(false).to_string_lossy().contains("network"));
    }
}
