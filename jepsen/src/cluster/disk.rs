//! A small ext4 file system of the harness's own, which can be filled up or lose its power.
//!
//! `kill -9` leaves the page cache, so it cannot show a missing fsync. `EXT4_IOC_SHUTDOWN` can, but
//! it stops whichever file system holds the descriptor, and the host's may be ext4 too. So it is
//! issued only through [`Proven`].

use std::cell::RefCell;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use rustix::fs::{FallocateFlags, major, minor};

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

    /// Throws away all that was not synced. Whoever uses the disk must be paused or dead, and must
    /// be dead by the time of [`Self::restore_power`].
    pub(crate) fn cut_power(&self) -> Result<()> {
        let device = self.device.borrow().clone().context("the disk is not mounted")?;
        let proven = Proven::new(File::open(&self.root)?, &device, &self.image)?;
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
        ensure!(is_on_device, "refusing to cut the power: that is not on {}", device.display());
        let backing = format!("/sys/dev/block/{}:{}/loop/backing_file", major(on), minor(on));
        let backing = fs::read_to_string(backing).context("refusing to cut the power")?;
        ensure!(
            backing.strip_suffix('\n').map(Path::new) == Some(image),
            "refusing to cut the power: {} is not backed by {}",
            device.display(),
            image.display()
        );
        Ok(Self(file))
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
