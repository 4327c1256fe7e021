//! Prints the words that search would find in a file: `words FILE`.

use std::error::Error;
use std::process::{Command, ExitCode};

use tidemark_text::{Flat, Format, Tokenizer, child};

/// The server's, since the child's memory limit must suit it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let Some(path) = std::env::args().nth(1) else { return Ok(child::main()) };
    let bytes = std::fs::read(&path)?;
    let format = Format::of(&path, &bytes).ok_or("this is not a format that has text")?;
    let text = child::extract(Command::new(std::env::current_exe()?), format, &bytes, 1 << 20)?;
    let mut flat = Flat::default();
    Tokenizer::default().flatten(&text, &mut flat);
    println!("{}\n{}", flat.words, flat.parts);
    Ok(ExitCode::SUCCESS)
}
