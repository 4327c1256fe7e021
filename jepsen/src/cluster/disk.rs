//! A small ext4 file system of the harness's own, which can fill up, stall or lose its power.
//!
//! `kill -9` leaves the page cache, so it cannot show a missing fsync. `EXT4_IOC_SHUTDOWN` can, but
//! it stops whichever file system holds the descriptor, and the host's may be ext4 too. So it is
//! issued only through [`Proven`], and so is a freeze.

use std::cell::RefCell;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, major, minor};
use tokio::task::spawn_blocking;

/// `_IOR('X', 125, __u32)`
const EXT4_IOC_SHUTDOWN: u32 = 0x8004_587d;
const EXT4_GOING_FLAGS_NOLOGFLUSH: u32 = 2;

/// Gives this thread, and all that it starts, mounts of their own. The kernel drops those when the
/// last of them ends, even by `kill -9`. Then tries out a disk in `scratch`.
pub(crate) fn enable(scratch: &Path) -> Result<()> {
    ensure!(rustix::process::geteuid().is_root(), "it needs root");
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointer, and leaves the table of descriptors shared.
    if unsafe { libc::unshare(libc::CLONE_NEWNS) } == 0 {
        run(Command::new("mount").args(["--make-rprivate", "/"]))?;
        return Disk::create(&scratch.join("trial"), 8 << 20).map(drop);
    }
    Err(io::Error::last_os_error()).context("it needs a mount namespace")
}

pub(crate) struct Disk {
    image: PathBuf,
    root: PathBuf,
    /// The loop device, while the image is mounted.
    device: RefCell<Option<PathBuf>>,
}

impl Disk {
    /// Mounts a new, sparse image at `root`.
    pub(crate) fn create(root: &Path, bytes: u64) -> Result<Self> {
        fs::create_dir_all(root)?;
        let root = root.canonicalize()?;
        let disk = Self { image: root.with_extension("img"), root, device: RefCell::default() };
        File::create_new(&disk.image)?.set_len(bytes)?;
        let lazily = ["-E", "lazy_itable_init=1,lazy_journal_init=1"];
        run(Command::new("mkfs.ext4").args(["-q", "-m", "0"]).args(lazily).arg(&disk.image))?;
        disk.mount()?;
        Ok(disk)
    }

    fn mount(&self) -> Result<()> {
        let device = run(Command::new("losetup").args(["--find", "--show"]).arg(&self.image))?;
        let options = ["-t", "ext4", "-o", "noinit_itable", &device];
        let mounted = run(Command::new("mount").args(options).arg(&self.root));
        if mounted.is_ok() {
            self.device.replace(Some(device.clone().into()));
        }
        // While the device is mounted this only marks it, to be detached when the mount goes.
        run(Command::new("losetup").args(["--detach", &device])).and(mounted).map(drop)
    }

    fn unmount(&self) -> Result<()> {
        if self.device.take().is_some() {
            run(Command::new("umount").arg(&self.root))?;
        }
        Ok(())
    }

    fn prove(&self) -> Result<Proven> {
        let device = self.device.borrow().clone().context("the disk is not mounted")?;
        Proven::new(File::open(&self.root)?, &device, &self.image)
    }

    /// Makes a folder below which every write is synced before it returns.
    pub(crate) fn write_through(&self, name: &str) -> Result<PathBuf> {
        let folder = self.root.join(name);
        fs::create_dir(&folder)?;
        run(Command::new("chattr").arg("+S").arg(&folder)).map(|_| folder)
    }

    /// Holds up every write for `length`, and tells how long one of its own waited.
    pub(crate) async fn stall(&self, length: Duration) -> Result<Duration> {
        let (proven, probe) = (self.prove()?, self.root.join("probe"));
        let write = move || {
            let start = Instant::now();
            fs::write(probe, "").map(|()| start.elapsed())
        };
        Ok(spawn_blocking(move || proven.while_frozen(length, write)).await???)
    }

    /// Throws away all that was not synced. Whoever uses the disk must be paused or dead, and must
    /// be dead by the time of [`Self::restore_power`].
    pub(crate) fn cut_power(&self) -> Result<()> {
        let proven = self.prove()?;
        fs::write(self.canary(), "never synced")?;
        proven.shut_down()
    }

    /// Tells whether the cut really lost what was not synced.
    pub(crate) fn restore_power(&self) -> Result<bool> {
        self.unmount()?;
        self.mount()?;
        let survived = fs::read(self.canary()).is_ok_and(|bytes| !bytes.is_empty());
        _ = fs::remove_file(self.canary());
        Ok(!survived)
    }

    fn canary(&self) -> PathBuf {
        self.root.join("canary")
    }

    /// Leaves about `spare_bytes` free until the file is dropped, and tells how much is.
    pub(crate) fn fill(&self, spare_bytes: u64) -> Result<(File, u64)> {
        let path = self.root.join("filler");
        let filler = File::create(&path)?;
        fs::remove_file(path)?;
        let free = || rustix::fs::fstatvfs(&filler).map(|it| it.f_bavail * it.f_frsize);
        let wanted = free()?.saturating_sub(spare_bytes).max(1);
        match rustix::fs::fallocate(&filler, FallocateFlags::empty(), 0, wanted) {
            Ok(()) | Err(rustix::io::Errno::NOSPC) => {}
            Err(error) => return Err(error.into()),
        }
        let left = free()?;
        Ok((filler, left))
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if let Err(error) = self.unmount() {
            eprintln!("{error:#}");
        }
    }
}

/// A descriptor that is known to be on the harness's own image.
struct Proven(File);

impl Proven {
    fn new(file: File, device: &Path, image: &Path) -> Result<Self> {
        let (on, node) = (file.metadata()?.dev(), fs::metadata(device)?);
        let is_on_device = node.file_type().is_block_device() && node.rdev() == on;
        ensure!(is_on_device, "refusing to strike: that is not on {}", device.display());
        let backing = format!("/sys/dev/block/{}:{}/loop/backing_file", major(on), minor(on));
        let backing = fs::read_to_string(backing).context("refusing to strike")?;
        ensure!(
            backing.strip_suffix('\n').map(Path::new) == Some(image),
            "refusing to strike: {} is not backed by {}",
            device.display(),
            image.display()
        );
        Ok(Self(file))
    }

    /// A process of its own does the thawing, so that the harness can die at any moment: whoever waits
    /// for a frozen file system cannot even be killed.
    fn while_frozen<T>(self, length: Duration, work: impl FnOnce() -> T) -> Result<T> {
        let script =
            "trap '' PIPE; fsfreeze -f /dev/stdin && { echo; sleep $0; fsfreeze -u /dev/stdin; }";
        let mut shell = Command::new("sh");
        shell.args(["-c", script, &length.as_secs_f64().to_string()]).process_group(0);
        let mut shell = shell.stdin(self.0).stdout(Stdio::piped()).spawn()?;
        let frozen = shell.stdout.take().expect("it is piped").read_exact(&mut [0]);
        let done = frozen.map(|()| work());
        ensure!(shell.wait()?.success(), "cannot freeze and thaw the disk");
        Ok(done?)
    }

    fn shut_down(self) -> Result<()> {
        let flags = EXT4_GOING_FLAGS_NOLOGFLUSH;
        // SAFETY: the descriptor is open, and the call only reads the `u32` behind the pointer.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), EXT4_IOC_SHUTDOWN as _, &raw const flags) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()).context("cannot cut the power"),
        }
    }
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {}", complaint.trim());
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only the proof is tried here, never the call that it guards.
    #[test]
    fn a_plain_folder_does_not_pass_for_a_disk_of_the_harness() {
        let folder = tempfile::tempdir().unwrap();
        let image = folder.path().join("disk.img");
        fs::write(&image, "").unwrap();
        let refusal = Proven::new(File::open(&folder).unwrap(), &image, &image).err().unwrap();
        assert!(refusal.to_string().starts_with("refusing"), "{refusal}");
    }
}
