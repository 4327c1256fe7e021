//! Does to files what a server does, through a child process: `thumbnails FOLDER EDGES FILE...`.
//! It prints each file's facts, and writes a thumbnail into FOLDER for each of EDGES, such as `256,1600`.

use std::error::Error;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, ExitCode};

use tidemark_media::child::{self, Failure, Parsers};
use tidemark_media::{Excerpt, Step};

/// The server's, since the child's memory limit must suit it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let (folder, edges, paths) = match &arguments[..] {
        [] => return Ok(child::main()),
        [folder, edges, paths @ ..] => (Path::new(folder), edges, paths),
        _ => return Err("usage: thumbnails FOLDER EDGES FILE...".into()),
    };
    let edges = edges.split_terminator(',').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
    let parsers = Parsers::new(|| Ok(Command::new(std::env::current_exe()?)));
    for path in paths {
        let mut file = File::open(path)?;
        let mut excerpt = Excerpt::new(file.metadata()?.len());
        let probe = |excerpt: &Excerpt| {
            parsers
                .probe(std::slice::from_ref(excerpt))?
                .remove(0)
                .ok_or(Failure::Stopped("by the file".into()))
        };
        let facts = finish(&mut file, &mut excerpt, probe)?;
        println!("{path}: {facts:?}, from {excerpt:?}");
        let name = Path::new(path).file_name().unwrap_or_default().display();
        match finish(&mut file, &mut excerpt, |excerpt| parsers.thumbnails(excerpt, &edges)) {
            Ok(jpegs) => {
                for (edge, jpeg) in edges.iter().zip(jpegs) {
                    fs::write(folder.join(format!("{name}.{edge}.jpg")), jpeg)?;
                }
            }
            Err(failure) => eprintln!("{path}: {failure}"),
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn finish<T>(
    file: &mut File,
    excerpt: &mut Excerpt,
    step: impl Fn(&Excerpt) -> Result<Step<T>, Failure>,
) -> Result<T, Box<dyn Error>> {
    loop {
        match step(excerpt)? {
            Step::Done(done) => return Ok(done),
            Step::Need(range) => {
                let mut bytes = vec![0; (range.end - range.start) as usize];
                file.seek(SeekFrom::Start(range.start))?;
                file.read_exact(&mut bytes)?;
                excerpt.add(range.start, &bytes);
            }
        }
    }
}
