//! Starts the installed servers on loopback, and stops them.

use crate::support::{Workspace, wait_for};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Two engines at once would only slow each other.
pub fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn installed(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers").join(name);
    assert!(path.exists(), "{} is missing; run the install.sh beside these tests", path.display());
    path.display().to_string()
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// It has a process group of its own, so that its helpers end with it.
pub struct Server {
    child: Child,
    pub url: String,
}

impl Server {
    /// It may not be listening yet.
    pub fn spawn(workspace: &Workspace, command: &mut Command, port: u16) -> Self {
        let log = std::fs::File::create(workspace.path(&format!("server-{port}.log"))).unwrap();
        let child = command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        Self { child, url: format!("http://127.0.0.1:{port}") }
    }

    pub fn start(workspace: &Workspace, command: &mut Command, port: u16) -> Self {
        let (mut server, log_name) = (Self::spawn(workspace, command, port), format!("server-{port}.log"));
        wait_for("the server to listen", || {
            assert!(server.child.try_wait().unwrap().is_none(), "the server died:\n{}", workspace.read(&log_name));
            std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        server
    }

    pub fn get(&self, path: &str) -> String {
        let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
        agent.get(format!("{}{path}", self.url)).call().unwrap().body_mut().read_to_string().unwrap()
    }

    pub fn kill(&self) {
        let _ = Command::new("sh").args(["-c", &format!("kill -s KILL -- -{}", self.child.id())]).output();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        let _ = self.child.wait();
    }
}

pub fn llama_cpp(workspace: &Workspace) -> Server {
    llama_cpp_with(workspace, "smol.gguf", "-c 4096 -np 4")
}

/// It may still be loading its model. Files are named from the folder of installed things.
pub fn llama_cpp_with(workspace: &Workspace, model: &str, flags: &str) -> Server {
    let port = free_port();
    let mut command = workspace.command(installed("llama/bin/llama-server"));
    command.current_dir(installed("")).args(["-m", &installed(model), "--port", &port.to_string()]);
    command.args("--alias smol --host 127.0.0.1 -t 1 --metrics --offline".split(' ')).args(flags.split(' '));
    Server::start(workspace, &mut command, port)
}

pub const WHEN_READY: &str = "--ready-check-timeout-sec 120 --temperature 0";
