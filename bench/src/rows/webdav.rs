//! `rclone copy` of the source tree over WebDAV, beside `rclone serve webdav`, which syncs nothing.

use std::net::SocketAddr;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use tokio::net::TcpStream;

use super::sync::{describe, prepare_tree};
use crate::process::Process;
use crate::report::{Figure, Goal, Unit};
use crate::rig::{Rig, Trial};
use crate::systems::tidemark::Service;

/// As in the manual's recipe. By default rclone waits 10 ms between requests, and the row would
/// measure only that.
const FLAGS: [&str; 4] =
    ["--transfers=16", "--webdav-pacer-min-sleep=0", "--webdav-vendor=rclone", "--skip-links"];

const USER: &str = "admin";

pub(super) async fn copy(rig: &Rig) -> Result<Vec<Figure>> {
    let ours = async |trial: &Trial<'_>| {
        let service = Service::single(trial).await?;
        send(trial, service.addresses[0], &service.token).await
    };
    let rclone = async |trial: &Trial<'_>| {
        let (address, password) = (trial.address(), "secret");
        let mut command = trial.peer("rclone");
        command.args(["serve", "webdav", "--baseurl=/dav", "--user", USER, "--pass", password]);
        command.arg(format!("--addr={address}")).arg(trial.folder("served")?);
        let mut server = Process::start(trial, "server", &mut command)?;
        server.ready(async || Ok(TcpStream::connect(address).await?)).await?;
        send(trial, address, password).await
    };
    let sides = rig.alternate(ours, rclone).await?;
    let what = format!("`rclone copy` of {} over WebDAV", sides.ours[0].0);
    let figure = sides.figure(what, "rclone serve webdav", Unit::Seconds, |it| it.1);
    Ok(vec![figure.goal(Goal::Times(1.0))])
}

/// Gives what was sent and the seconds that it took, having read all of it back.
async fn send(trial: &Trial<'_>, server: SocketAddr, password: &str) -> Result<(String, f64)> {
    let (tree, listing) = prepare_tree(trial, trial.rig.scale.tree)?;
    let obscured = trial.peer("rclone").args(["obscure", password]).output()?;
    ensure!(obscured.status.success(), "rclone cannot obscure the password");
    let obscured = String::from_utf8(obscured.stdout)?;
    let rclone = |verb: &[&str]| -> Command {
        let mut command = trial.peer("rclone");
        command.args(verb).arg(&tree).arg(":webdav:tree").args(FLAGS);
        command.arg(format!("--webdav-url=http://{server}/dav/"));
        command.args(["--webdav-user", USER]).arg(format!("--webdav-pass={}", obscured.trim()));
        command
    };
    rustix::fs::sync();
    let started = Instant::now();
    Process::start(trial, "copy", &mut rclone(&["copy"]))?.finish().await?;
    let seconds = started.elapsed().as_secs_f64();
    Process::start(trial, "check", &mut rclone(&["check", "--download"]))?.finish().await?;
    Ok((describe(&listing), seconds))
}
