//! Starts a sync at login, through the system's own means: systemd, launchd or Task Scheduler.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use etcetera::BaseStrategy;
use tidemark_client::sync::Root;

use super::known;
use crate::cli::connection::Login;
use crate::cli::output::Output;

#[derive(Clone, Copy)]
enum System {
    Systemd,
    Launchd,
    TaskScheduler,
}

/// What to write, and what to run.
struct Service {
    /// From the folder that the system looks in.
    file: Option<(String, String)>,
    start: Vec<Vec<String>>,
    stop: Vec<String>,
}

impl System {
    const THIS: Self = if cfg!(windows) {
        Self::TaskScheduler
    } else if cfg!(target_os = "macos") {
        Self::Launchd
    } else {
        Self::Systemd
    };

    fn folder(self) -> Result<PathBuf> {
        let folders = etcetera::choose_base_strategy().context("no home folder; set HOME")?;
        Ok(match self {
            Self::Systemd => folders.config_dir().join("systemd/user"),
            _ => folders.home_dir().join("Library/LaunchAgents"),
        })
    }

    fn service(self, folder: &str, program: &str, root: &str) -> Service {
        let name = format!("tidemark-sync-{}", known::label(root.as_ref()));
        let words = |words: &[&str]| words.iter().map(|&word| word.to_owned()).collect();
        match self {
            Self::Systemd => {
                let unit = format!("{name}.service");
                let systemctl = |verb: &[&str]| words(&[&["systemctl", "--user"], verb].concat());
                Service {
                    start: vec![
                        systemctl(&["daemon-reload"]),
                        systemctl(&["enable", "--now", &unit]),
                    ],
                    stop: systemctl(&["disable", "--now", &unit]),
                    file: Some((unit, unit_text(program, root))),
                }
            }
            Self::Launchd => {
                let path = format!("{folder}/{name}.plist");
                Service {
                    file: Some((format!("{name}.plist"), plist_text(&name, program, root))),
                    start: vec![words(&["launchctl", "load", "-w", &path])],
                    stop: words(&["launchctl", "unload", "-w", &path]),
                }
            }
            Self::TaskScheduler => {
                // A backslash before the closing quote would escape it.
                let root = if root.ends_with('\\') { format!("{root}\\") } else { root.to_owned() };
                let line = format!("\"{program}\" sync \"{root}\"");
                let create =
                    ["schtasks", "/Create", "/F", "/SC", "ONLOGON", "/TN", &name, "/TR", &line];
                Service {
                    file: None,
                    start: vec![words(&create), words(&["schtasks", "/Run", "/TN", &name])],
                    stop: words(&["schtasks", "/Delete", "/F", "/TN", &name]),
                }
            }
        }
    }
}

fn unit_text(program: &str, root: &str) -> String {
    let quoted = |word: &str| {
        let word = word.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("\"{}\"", word.replace('%', "%%"))
    };
    // Variables are expanded in the arguments, but not in the program's path.
    let (program, root) = (quoted(program), quoted(root).replace('$', "$$"));
    format!(
        "[Unit]\nDescription=Tidemark sync\n\n\
        [Service]\nExecStart={program} sync {root}\nRestart=on-failure\nRestartSec=30\n\n\
        [Install]\nWantedBy=default.target\n"
    )
}

fn plist_text(name: &str, program: &str, root: &str) -> String {
    let [program, root] = [program, root].map(|it| it.replace('&', "&amp;").replace('<', "&lt;"));
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<plist version="1.0"><dict>
  <key>Label</key><string>{name}</string>
  <key>ProgramArguments</key>
  <array><string>{program}</string><string>sync</string><string>{root}</string></array>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><dict><key>SuccessfulExit</key><false/></dict>
</dict></plist>
"#
    )
}

fn service_for(root: &Path) -> Result<(PathBuf, Service)> {
    let (folder, program) = (System::THIS.folder()?, env::current_exe()?);
    let text = |path: &Path| {
        let text = path.to_str().map(str::to_owned);
        text.with_context(|| format!("{} is not UTF-8, which a service needs", path.display()))
    };
    let service = System::THIS.service(&text(&folder)?, &text(&program)?, &text(root)?);
    Ok((folder, service))
}

fn run(command: &[String]) -> Result<()> {
    let shown = command.join(" ");
    let output = Command::new(&command[0]).args(&command[1..]).output();
    let output = output.with_context(|| format!("cannot run `{shown}`"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{shown}` failed: {}", complaint.trim());
    Ok(())
}

pub(super) fn install(root: &Root, out: Output) -> Result<ExitCode> {
    ensure!(
        Login::load()?.is_some(),
        "a service does not see this shell's TIDEMARK_URL and TIDEMARK_TOKEN; run `tidemark login \
        URL` first"
    );
    let (folder, service) = service_for(root.path())?;
    let file = service.file.as_ref().map(|(name, _)| folder.join(name));
    if let Some((path, (_, text))) = file.as_ref().zip(service.file) {
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    service.start.iter().try_for_each(|command| run(command))?;
    let line = format!("{} is syncing, and will at each login", root.path().display());
    out.result(&serde_json::json!({ "installed": true, "file": file }), [line])?;
    Ok(ExitCode::SUCCESS)
}

pub(super) fn uninstall(dir: &Path, out: Output) -> Result<ExitCode> {
    let (folder, service) = service_for(&known::spelled(dir))?;
    let file = service.file.map(|(name, _)| folder.join(name));
    ensure!(file.as_deref().is_none_or(Path::exists), "no sync of {} is installed", dir.display());
    run(&service.stop)?;
    file.map_or(Ok(()), fs::remove_file)?;
    let line = format!("{} no longer syncs at login", dir.display());
    out.result(&serde_json::json!({ "installed": false }), [line])?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_one_literal_word_for_each_system() {
        let text = |system: System, root| system.service("/f", "/bin/t m", root).file.unwrap().1;
        let unit = text(System::Systemd, "/a \"b\"/100%/$HOME");
        assert!(unit.contains(r#"ExecStart="/bin/t m" sync "/a \"b\"/100%%/$$HOME""#), "{unit}");
        let plist = text(System::Launchd, "/R&D/<x>");
        assert!(plist.contains("<string>/R&amp;D/&lt;x></string>"), "{plist}");
        let task = System::TaskScheduler.service("", r"C:\t m.exe", r"D:\");
        assert_eq!(task.start[0].last().unwrap(), r#""C:\t m.exe" sync "D:\\""#);
    }
}
