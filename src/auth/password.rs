//! Passwords, as Argon2id hashes. Each takes 19 MiB and tens of milliseconds, so few run at once.

use std::sync::Arc;

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use tidemark_protocol::{Case, Code, Problem, limits};
use tidemark_storage::control::Password;
use tokio::sync::Semaphore;

use crate::service::{Result, blocking};

/// Hashes that are running or waiting to.
const QUEUED: usize = 64;

pub(crate) struct Passwords {
    queue: Semaphore,
    running: Arc<Semaphore>,
}

impl Passwords {
    /// Leaves half of the cores to those who are signed in.
    pub(crate) fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let running = Arc::new(Semaphore::new((cores / 2).clamp(1, 8)));
        Self { queue: Semaphore::new(QUEUED), running }
    }

    pub(crate) async fn hash(&self, text: &str) -> Result<Password> {
        let (least, most) = limits::PASSWORD_LENGTH.into_inner();
        let text = normal(text);
        if !limits::PASSWORD_LENGTH.contains(&text.chars().count()) {
            let detail = format!("a password has {least} to {most} characters");
            return Err(Problem::new(Code::InvalidRequest, detail));
        }
        self.run(move || hash(&text)).await
    }

    /// With nothing stored it does the same work, so that its time tells nothing.
    pub(crate) async fn verify(&self, text: &str, stored: Option<Password>) -> Result<bool> {
        let text = normal(text);
        self.run(move || match stored {
            Some(Password(stored)) => {
                Argon2::default().verify_password(text.as_bytes(), stored.as_str()).is_ok()
            }
            None => {
                std::hint::black_box(hash(&text));
                false
            }
        })
        .await
    }

    async fn run<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let _queued = self.queue.try_acquire().map_err(|_| {
            Problem::new(Code::Overloaded, "too many passwords are being checked; try again")
        })?;
        let turn = self.running.clone().acquire_owned().await.expect("never closed");
        // The work goes on if its caller hangs up, so it holds the turn itself.
        Ok(blocking(move || (work(), turn).0).await)
    }
}

/// Keyboards differ in how they spell an accent.
fn normal(text: &str) -> String {
    Case::Sensitive.fold(text).into_owned()
}

fn hash(text: &str) -> Password {
    let salt: [u8; 16] = rand::random();
    let hashed = Argon2::default().hash_password_with_salt(text.as_bytes(), &salt);
    Password(hashed.expect("the salt and the password have lengths that Argon2 takes").to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_hash_is_salted_argon2id_and_fits_either_spelling_of_an_accent() {
        let passwords = Passwords::new();
        let stored = passwords.hash("caf\u{e9} noir").await.unwrap();
        assert!(stored.0.starts_with("$argon2id$v=19$m=19456,t=2,p=1$"));
        assert_ne!(stored, passwords.hash("caf\u{e9} noir").await.unwrap());
        assert!(passwords.verify("cafe\u{301} noir", Some(stored.clone())).await.unwrap());
        assert!(!passwords.verify("cafe noir", Some(stored)).await.unwrap());
    }

    #[tokio::test]
    async fn work_past_the_queue_is_refused() {
        let passwords = Passwords::new();
        let outcomes = futures::future::join_all((0..QUEUED + 3).map(|_| passwords.run(|| ())));
        let all = passwords.running.available_permits() as u32;
        let held = passwords.running.acquire_many(all).await;
        let (outcomes, ()) = futures::join!(outcomes, async { drop(held) });
        assert_eq!(outcomes.iter().filter(|outcome| outcome.is_err()).count(), 3);
    }
}
