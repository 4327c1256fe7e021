//! Real children, which are this very program. It reads `/proc`, so it runs on Linux alone.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader};
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tidemark_confine::{Failure, Limits, Pool, ask_once, serve};

const PATIENCE: Duration = Duration::from_secs(120);
const LIMITS: Limits = Limits {
    address_space_bytes: 256 << 20,
    cpu_seconds: 0,
    wall_time: PATIENCE,
    idle_time: Duration::from_secs(600),
    niceness: 0,
};

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("as-child") => return serve(LIMITS, obey),
        Some("as-parent") => {
            let pool = Pool::new(child, LIMITS);
            println!("{}", ask(&pool, "pid"));
            ask(&pool, "hang");
        }
        _ if cfg!(target_os = "linux") => {
            each_way_that_a_request_ends_is_told_apart();
            a_child_serves_many_requests_and_is_replaced_when_it_dies();
            a_child_that_hangs_or_idles_is_ended();
            a_child_that_is_asked_once_is_gone_with_its_answer();
            many_callers_share_a_few_children();
            children_end_with_their_pool_and_their_parent();
            println!("test result: ok");
        }
        _ => println!("skipped: these tests need Linux"),
    }
    ExitCode::SUCCESS
}

fn obey(request: Vec<u8>) -> Result<Vec<u8>, Failure> {
    match &request[..] {
        b"pid" => Ok(std::process::id().to_string().into()),
        b"environment" => Ok(format!("{} variables", std::env::vars_os().count()).into()),
        b"refuse" => Err(Failure::Unreadable("bad\x1bfile".into())),
        b"give up" => Err(Failure::Stopped("too deep".into())),
        b"flood" => Ok(vec![0; 1 << 20]),
        b"allocate" => Ok(vec![1; 1 << 30]),
        b"panic" => panic!("oh no"),
        b"exit" => std::process::exit(2),
        b"spin" => loop {
            std::hint::spin_loop();
        },
        b"hang" => loop {
            thread::park();
        },
        _ => Ok(request),
    }
}

fn this_program(role: &str) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(role);
    Ok(command)
}

fn child() -> io::Result<Command> {
    this_program("as-child")
}

fn ask(pool: &Pool, request: &str) -> String {
    let answer = pool.ask(&[request.as_bytes()], 100);
    answer.map_or_else(|failure| failure.to_string(), |bytes| String::from_utf8(bytes).unwrap())
}

fn wait_for_end(pid: &str) {
    let started = Instant::now();
    while fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|it| !it.contains(") Z ")) {
        assert!(started.elapsed() < PATIENCE, "{pid} still runs");
        thread::sleep(Duration::from_millis(5));
    }
}

fn each_way_that_a_request_ends_is_told_apart() {
    let pool = Pool::new(child, LIMITS);
    for (request, expected) in [
        ("environment", "0 variables"),
        ("refuse", "cannot be read: bad file"),
        ("give up", "stopped: too deep"),
        ("flood", "stopped: it wrote more than 100 bytes"),
        ("allocate", "memory allocation of 1073741824 bytes failed"),
        ("panic", "stopped: it panicked at"),
        ("exit", "could not be started: exit status: 2"),
        ("spin", "stopped: it used more than 0 s of CPU time"),
    ] {
        let outcome = ask(&pool, request);
        assert!(outcome.contains(expected), "{request}: {outcome}");
        assert_eq!(ask(&pool, "next"), "next");
    }
    let missing = Pool::new(|| Ok(Command::new("/no/such/program")), LIMITS);
    assert!(ask(&missing, "pid").contains("could not be started: No such file"));
}

fn a_child_serves_many_requests_and_is_replaced_when_it_dies() {
    let pool = Pool::new(child, LIMITS);
    let pid = thread::scope(|scope| scope.spawn(|| ask(&pool, "pid")).join().unwrap());
    ask(&pool, "refuse");
    let large = vec![7; 3 << 20];
    assert_eq!(pool.ask(&[&large[..5], &large[5..]], large.len()).unwrap(), large);
    assert_eq!(ask(&pool, "pid"), pid, "it outlives a refusal, and the thread that first asked");
    Command::new("sh").args(["-c", &format!("kill -KILL {pid}")]).status().unwrap();
    wait_for_end(&pid);
    assert_eq!(ask(&pool, "next"), "next");
}

fn a_child_that_hangs_or_idles_is_ended() {
    let brief = Duration::from_millis(10);
    let pool = Pool::new(child, Limits { wall_time: brief, ..LIMITS });
    assert!(ask(&pool, "hang").ends_with("stopped: it ran for more than 10ms"));
    let pool = Pool::new(child, Limits { idle_time: brief, ..LIMITS });
    wait_for_end(&ask(&pool, "pid"));
    assert_eq!(ask(&pool, "next"), "next");
}

fn a_child_that_is_asked_once_is_gone_with_its_answer() {
    let pid = ask_once(child().unwrap(), LIMITS, &[b"pid"], 100).unwrap();
    assert!(!fs::exists(format!("/proc/{}", str::from_utf8(&pid).unwrap())).unwrap());
    let mut killed = Command::new("/bin/sh");
    killed.args(["-c", "kill -KILL $$"]);
    let failure = ask_once(killed, LIMITS, &[b"pid"], 100).unwrap_err().to_string();
    assert!(failure.ends_with("stopped: signal: 9 (SIGKILL): "), "{failure}");
}

fn many_callers_share_a_few_children() {
    let pool = Pool::new(child, LIMITS);
    let call = |caller: usize| {
        assert_eq!(ask(&pool, &caller.to_string()), caller.to_string());
        ask(&pool, "pid")
    };
    let pids: HashSet<_> = thread::scope(|scope| {
        let callers: Vec<_> = (0..64).map(|caller| scope.spawn(move || call(caller))).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).collect()
    });
    assert!(pids.len() <= 16, "{pids:?}");
}

fn children_end_with_their_pool_and_their_parent() {
    let pid = ask(&Pool::new(child, LIMITS), "pid");
    wait_for_end(&pid);
    let mut parent = this_program("as-parent").unwrap().stdout(Stdio::piped()).spawn().unwrap();
    let pid = BufReader::new(parent.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    parent.kill().unwrap();
    parent.wait().unwrap();
    wait_for_end(&pid);
}
