//! Checks cases in another process, so that a crash or a hang is one more kind of fault.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use crate::case::Case;
use crate::check::{Fault, Verdict, check};

/// Interned expressions are never freed, so a process is replaced after this many cases.
const CASES_PER_PROCESS: usize = 500;

/// A process that runs [`serve`], and is started again when it dies.
pub struct Worker {
    program: PathBuf,
    timeout: Duration,
    process: Option<Process>,
}

struct Process {
    child: Child,
    answers: Receiver<String>,
    cases: usize,
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Worker {
    /// `program --worker` must serve. A case that takes longer than `timeout` has hung.
    pub fn new(program: impl Into<PathBuf>, timeout: Duration) -> Self {
        Self { program: program.into(), timeout, process: None }
    }

    /// [`check`], in the other process.
    pub fn check(&mut self, case: &Case) -> Verdict {
        self.ask(case).unwrap_or_else(|error| Err(Fault::new("no worker", error)))
    }

    fn ask(&mut self, case: &Case) -> io::Result<Verdict> {
        let mut process = match self.process.take() {
            Some(process) if process.cases < CASES_PER_PROCESS => process,
            _ => self.start()?,
        };
        process.cases += 1;
        let request = serde_json::to_string(&case.to_string())?;
        process.child.stdin.iter_mut().try_for_each(|input| writeln!(input, "{request}"))?;
        Ok(match process.answers.recv_timeout(self.timeout) {
            Ok(answer) => {
                self.process = Some(process);
                serde_json::from_str(&answer)?
            }
            Err(RecvTimeoutError::Timeout) => {
                Err(Fault::new("hang", format!("no answer in {:?}", self.timeout)))
            }
            Err(RecvTimeoutError::Disconnected) => Err(Fault::new("crash", process.child.wait()?)),
        })
    }

    fn start(&self) -> io::Result<Process> {
        let mut command = Command::new(&self.program);
        let mut child =
            command.arg("--worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let (sender, answers) = mpsc::channel();
        std::thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Ok(Process { child, answers, cases: 0 })
    }
}

/// Answers each case on standard input with its verdict, a line of JSON for each.
pub fn serve() -> io::Result<()> {
    // A panic is reported as a fault, and shrinking repeats it many times.
    std::panic::set_hook(Box::new(|_| {}));
    for request in io::stdin().lines() {
        let case = serde_json::from_str::<String>(&request?)?.parse().map_err(io::Error::other)?;
        writeln!(io::stdout(), "{}", serde_json::to_string(&check(&case))?)?;
    }
    Ok(())
}
