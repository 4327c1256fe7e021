//! Real children, which are this very program.

use std::process::{Command, ExitCode};

use tidemark_media::child::{self, Failure, Parsers};
use tidemark_media::{Excerpt, Facts, Step, probe};
use tidemark_testbed::photos;

/// The server's, since the child's memory limit must suit it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The size of the file that ends a `fragile` child.
const FATAL_BYTES: usize = 100_000;

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("as-child") => return child::main(),
        Some("as-fragile-child") => return fragile(),
        _ => {}
    }
    a_child_gives_facts_thumbnails_and_reasons();
    a_file_that_stops_the_parser_costs_the_others_nothing();
    a_child_that_cannot_start_is_no_fault_of_the_file();
    println!("test result: ok");
    ExitCode::SUCCESS
}

/// Hands each request on to a real child, but stops at a large one.
fn fragile() -> ExitCode {
    let minute = std::time::Duration::from_secs(60);
    let limits = tidemark_confine::Limits {
        address_space_bytes: 4 << 30,
        cpu_seconds: 60,
        wall_time: minute,
        idle_time: minute,
        niceness: 0,
    };
    tidemark_confine::serve(limits, |request| {
        assert!(request.len() < FATAL_BYTES, "as planned");
        tidemark_confine::ask_once(this_program("as-child")?, limits, &[&request], usize::MAX)
    })
}

fn this_program(role: &str) -> std::io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role);
    Ok(command)
}

fn whole(file: &[u8]) -> Excerpt {
    let mut excerpt = Excerpt::new(file.len() as u64);
    excerpt.add(0, file);
    excerpt
}

fn photo() -> Vec<u8> {
    photos::jpeg(300, 200, Some("2021:03:04 10:11:12"), None, 6)
}

fn a_child_gives_facts_thumbnails_and_reasons() {
    let parsers = Parsers::new(|| this_program("as-child"));
    let (photo, junk) = (whole(&photo()), whole(b"this is no photo"));
    let steps = parsers.probe(&[photo.clone(), Excerpt::new(50), junk.clone()]).unwrap();
    assert_eq!(steps, [probe(&photo), Step::Need(0..50), Step::Done(Facts::default())].map(Some));
    let sizes = parsers.thumbnails(&photo, &[60, 150]).unwrap();
    let sizes = sizes.map(|jpegs| Vec::from_iter(jpegs.iter().map(|it| photos::upright_size(it))));
    assert_eq!(sizes, Step::Done(vec![Some((60, 40)), Some((150, 100))]));
    assert!(matches!(parsers.thumbnails(&junk, &[60]), Err(Failure::Unreadable(_))));
}

fn a_file_that_stops_the_parser_costs_the_others_nothing() {
    let parsers = Parsers::new(|| this_program("as-fragile-child"));
    let mut batch = vec![whole(&photo()); 5];
    let mut expected = vec![Some(probe(&batch[0])); 5];
    batch[3] = whole(&[photo(), vec![0; FATAL_BYTES]].concat());
    expected[3] = None;
    assert_eq!(parsers.probe(&batch).unwrap(), expected);
    assert!(matches!(parsers.thumbnails(&batch[3], &[60]), Err(Failure::Stopped(_))));
}

fn a_child_that_cannot_start_is_no_fault_of_the_file() {
    let parsers = Parsers::new(|| Ok(Command::new("/no/such/program")));
    assert!(matches!(parsers.probe(&[whole(&photo())]), Err(Failure::NotStarted(_))));
}
