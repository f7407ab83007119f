//! Runs the built program in a folder of its own, with nothing of the machine's environment.

pub mod history;

use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_tokpace");
/// Only there so that a hang fails the test. No test depends on how long something takes.
const PATIENCE: Duration = Duration::from_secs(300);

/// A process that is killed when the test ends, however it ends.
pub struct Process(pub Child);

impl Process {
    pub fn signal(&self, name: &str) {
        signal(self.0.id(), name);
    }
}

/// A negative id is that of a group.
pub fn signal(id: impl std::fmt::Display, name: &str) {
    assert!(Command::new("sh").args(["-c", &format!("kill -s {name} -- {id}")]).status().unwrap().success());
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn wait_for(what: &str, mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

pub struct Workspace {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

pub struct Ran {
    pub exit: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Null if none was saved.
    pub result: Value,
}

impl Workspace {
    pub fn new() -> Self {
        let workspace = Self { folder: TempDir::new().unwrap(), variables: Vec::new() };
        let home = workspace.path("home").display().to_string();
        // Offline mode keeps the hubs away; should that ever fail, their addresses are on loopback too.
        let workspace =
            workspace.with("HF_ENDPOINT", "http://127.0.0.1:0").with("MODELSCOPE_ENDPOINT", "http://127.0.0.1:0");
        let temporary = workspace.path("tmp").display().to_string();
        fs::create_dir(&temporary).unwrap();
        // The machine's own accelerators are hidden too.
        let workspace =
            ["CUDA", "ASCEND_RT"].iter().fold(workspace, |all, kind| all.with(&format!("{kind}_VISIBLE_DEVICES"), ""));
        workspace.with("HOME", &home).with("TMPDIR", &temporary).with("HF_HUB_OFFLINE", "1")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// A shell script in `bin`, which `with_scripts` puts on the path.
    pub fn script(&self, name: &str, body: &str) {
        self.write("script", format!("#!/bin/sh\n{body}\n"));
        // A file that this process had open for writing could still be open in another thread's child, and not run.
        let install = format!("mkdir -p bin && cp script bin/{name} && chmod +x bin/{name}");
        assert!(self.command("/bin/sh").args(["-c", &install]).status().unwrap().success());
    }

    pub fn with_scripts(self) -> Self {
        let path = format!("{}:/usr/bin:/bin", self.path("bin").display());
        self.with("PATH", &path).with("TOKPACE", PROGRAM)
    }

    /// A C file of `tests/fixtures`.
    pub fn compile(&self, source: &str, flags: &str, name: &str) -> PathBuf {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(source);
        let built = self.path(name);
        assert!(
            Command::new("cc")
                .args(flags.split_whitespace())
                .arg(source)
                .arg("-o")
                .arg(&built)
                .status()
                .unwrap()
                .success()
        );
        built
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// The names in a folder, in order.
    pub fn files(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(|entry| entry.unwrap().file_name());
        let mut names: Vec<String> = entries.map(|name| name.into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(self.folder.path()).stdin(Stdio::null());
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Process {
        let _ = fs::remove_file(self.path("result.json"));
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| fs::File::create(self.path(name)).unwrap());
        Process(command.stdout(stdout).stderr(stderr).spawn().unwrap())
    }

    pub fn finish(&self, mut process: Process) -> Ran {
        wait_for("the program to end", || process.0.try_wait().unwrap().is_some());
        let result =
            fs::read(self.path("result.json")).map_or(Value::Null, |json| serde_json::from_slice(&json).unwrap());
        let ran = Ran {
            exit: process.0.wait().unwrap().code(),
            stdout: self.read("stdout"),
            stderr: self.read("stderr"),
            result,
        };
        // The test harness shows this only when the test fails.
        println!("exit {:?}\n{}{:.5000}", ran.exit, ran.stderr, ran.stdout);
        ran
    }

    /// In a process group of its own. The line is split at spaces, and the words after it are not.
    pub fn start(&self, line: &str, words: &[&str]) -> Process {
        self.spawn(self.command(PROGRAM).args(line.split_whitespace()).args(words).process_group(0))
    }

    pub fn run(&self, line: &str) -> Ran {
        self.finish(self.start(line, &[]))
    }

    /// Of a run that saves `result.json`.
    pub fn wait_for_reply(&self) {
        let records = || fs::read_to_string(self.path("result.records.jsonl.partial")).unwrap_or_default();
        wait_for("a reply", || records().lines().count() > 1);
    }

    /// The ids and names of all that run in this folder, however they have been renamed or orphaned. Linux only.
    pub fn processes(&self) -> Vec<(u32, String)> {
        let here = self.folder.path().canonicalize().unwrap();
        let describe = |entry: fs::DirEntry| {
            fs::read_link(entry.path().join("cwd")).ok().filter(|folder| folder.starts_with(&here))?;
            let name = fs::read_to_string(entry.path().join("comm")).ok()?;
            Some((entry.file_name().to_str()?.parse().ok()?, name.trim().to_owned()))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
    }

    pub fn serve(&self, url: &str, flags: &str) -> Ran {
        self.run(&serve_line(url, flags))
    }

    /// A dry run with no server. `Ran::planned` has its requests.
    pub fn plan(&self, flags: &str) -> Ran {
        let (_held, nowhere) = closed_port();
        self.run(&format!("serve --base-url {nowhere} --model m --dry-run --show-bodies {flags}"))
    }

    /// A simulator, and its URL.
    pub fn sim(&self, flags: &str) -> (Process, String) {
        let mut command = self.command(PROGRAM);
        command.args("sim --port 0 --step-ms 2".split(' ')).args(flags.split_whitespace());
        let mut process = Process(command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap());
        let url = BufReader::new(process.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        (process, url)
    }
}

/// A small run that saves everything. Later flags override these.
pub fn serve_line(url: &str, flags: &str) -> String {
    format!(
        "serve --base-url {url} --num-prompts 6 --max-concurrency 3 --random-input-len 32 --random-output-len 8 \
         --save-result --save-detailed --result-filename result.json {flags}"
    )
}

/// An address on which nothing listens, and nothing else can while the socket lives.
pub fn closed_port() -> (socket2::Socket, String) {
    let socket = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    socket.bind(&std::net::SocketAddr::from(([127, 0, 0, 1], 0)).into()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap().as_socket().unwrap());
    (socket, url)
}

impl Ran {
    /// What lies at the pointer in each request of a dry run.
    #[track_caller]
    pub fn planned(&self, pointer: &str) -> Vec<Value> {
        assert_eq!(self.exit, Some(0), "{}", self.stderr);
        let requests = self.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        requests.map(|request| request.pointer(pointer).cloned().unwrap_or_default()).collect()
    }

    pub fn ours(&self, pointer: &str) -> &Value {
        self.result["tokpace"].pointer(pointer).unwrap_or_else(|| panic!("the result has no tokpace{pointer}"))
    }

    /// The exit status, and the requests that completed and failed.
    pub fn outcome(&self) -> (i32, u64, u64) {
        (self.exit.unwrap(), self.result["completed"].as_u64().unwrap(), self.result["failed"].as_u64().unwrap())
    }

    pub fn codes(&self) -> Vec<&str> {
        self.ours("/verdict/reasons")
            .as_array()
            .unwrap()
            .iter()
            .map(|reason| reason["code"].as_str().unwrap())
            .collect()
    }

    /// Without those that a busy test machine can cause.
    pub fn lasting_codes(&self) -> Vec<&str> {
        let by_chance = [
            "client_lag",
            "connect_wait",
            "merged_stamps",
            "rate_missed",
            "buffered_replies",
            "ranks_apart",
            "ranks_uneven",
        ];
        self.codes().into_iter().filter(|code| !by_chance.contains(code)).collect()
    }
}
