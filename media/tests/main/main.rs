mod damage;
mod dates;
mod files;
mod heic;
mod names;
mod pictures;
mod reading;

use tidemark_media::{Excerpt, Facts, Step, Taken, Unreadable, probe};

/// Adds what each step asks for, starting from nothing. Also returns the ranges' number and bytes.
fn drive<T>(file: &[u8], step: impl Fn(&Excerpt) -> Step<T>) -> (T, usize, u64) {
    let mut excerpt = Excerpt::new(file.len() as u64);
    let mut steps = 0;
    loop {
        match step(&excerpt) {
            Step::Done(done) => return (done, steps, excerpt.len()),
            Step::Need(range) => {
                let held = excerpt.len();
                excerpt.add(range.start, &file[range.start as usize..range.end as usize]);
                assert!(excerpt.len() > held, "{range:?} was there already");
                steps += 1;
            }
        }
    }
}

fn facts(file: &[u8]) -> Facts {
    drive(file, probe).0
}

fn thumbnails_step(excerpt: &Excerpt, edges: &[u32]) -> Step<Result<Vec<Vec<u8>>, Unreadable>> {
    match tidemark_media::thumbnails(excerpt, edges) {
        Ok(step) => step.map(Ok),
        Err(unreadable) => Step::Done(Err(unreadable)),
    }
}

fn thumbnail(file: &[u8], edge: u32) -> Result<Vec<u8>, Unreadable> {
    Ok(drive(file, |excerpt| thumbnails_step(excerpt, &[edge])).0?.remove(0))
}

/// Like `2021-03-04T10:11:12.5 -480`, or `none`.
fn show(taken: Option<Taken>) -> String {
    let Some(Taken { local_ms, offset_minutes }) = taken else { return "none".into() };
    let time = jiff::Timestamp::from_millisecond(local_ms).unwrap().to_string().replace('Z', "");
    offset_minutes.map_or(time.clone(), |minutes| format!("{time} {minutes:+}"))
}
