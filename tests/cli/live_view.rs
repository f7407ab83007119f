//! The live view, in a real pseudo-terminal.

use crate::support::{PROGRAM, Process, Workspace, wait_for};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{Winsize, tcgetattr, tcsetwinsize};
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, Mutex};

const ROWS: u16 = 200;
const SHORT: &str = "--input-len 16 --output-len 8";

struct Terminal {
    screen: Arc<Mutex<vt100::Parser>>,
    /// The program's side.
    device: File,
    modes_before: String,
    process: Process,
}

impl Terminal {
    fn run(workspace: &Workspace, line: &str, columns: u16) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        tcsetwinsize(&controller, Winsize { ws_row: ROWS, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).unwrap();
        let name = ptsname(&controller, Vec::new()).unwrap();
        let device = File::options().read(true).write(true).open(std::ffi::OsStr::from_bytes(name.as_bytes())).unwrap();
        let modes_before = format!("{:?}", tcgetattr(&device).unwrap());

        let screen = Arc::new(Mutex::new(vt100::Parser::new(ROWS, columns, 0)));
        let shown = screen.clone();
        let mut controller = File::from(controller);
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = controller.read(&mut bytes) {
                shown.lock().unwrap().process(&bytes[..count]);
            }
        });
        let mut command = workspace.command(PROGRAM);
        command.args(line.split_whitespace()).env("TERM", "xterm-256color");
        let child = command.stdout(device.try_clone().unwrap()).stderr(device.try_clone().unwrap()).spawn();
        Self { screen, device, modes_before, process: Process(child.unwrap()) }
    }

    fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) -> String {
        let mut text = String::new();
        wait_for(what, || {
            text = Vec::from_iter(self.screen.lock().unwrap().screen().rows(0, u16::MAX)).join("\n");
            holds(&text)
        });
        text
    }

    fn assert_is_as_found(mut self) {
        self.process.0.wait().unwrap();
        assert_eq!(format!("{:?}", tcgetattr(&self.device).unwrap()), self.modes_before);
        let parser = self.screen.lock().unwrap();
        assert!(!parser.screen().hide_cursor());
        assert!(!parser.screen().alternate_screen());
    }
}

fn figure(screen: &str, label: &str) -> Option<f64> {
    screen
        .lines()
        .find_map(|line| line.trim().strip_prefix(label)?.split_whitespace().next()?.replace(',', "").parse().ok())
}

#[test]
fn a_server_that_finishes_nothing_shows_its_waiting_requests_and_ctrl_c_counts_none_as_done() {
    let workspace = Workspace::new();
    let line = "serve --engine sim --max-num-seqs 1 --step-ms 50 --input-len 16 --output-len 20000 --max-concurrency 5 \
                --num-prompts 50 --sample-interval 0.1";
    let terminal = Terminal::run(&workspace, line, 100);
    let is_overloaded =
        |text: &str| figure(text, "TTFT ms") > Some(1_000.0) && figure(text, "Server's queue") == Some(4.0);
    let live = terminal.wait_until("the wait to show", is_overloaded);
    assert_eq!([figure(&live, "In flight"), figure(&live, "no token yet")], [Some(5.0), Some(4.0)]);
    assert!(live.contains("Sending 50 requests, 5 at a time: about"));

    terminal.process.signal("INT");
    let ended = terminal.wait_until("the summary", |text| text.contains("Verdict: invalid"));
    assert!(ended.contains("0/50 done, 0 failed, 5 cancelled"), "{ended}");
    assert!(!ended.contains("Server's queue"), "{ended}");
    terminal.assert_is_as_found();
}

#[test]
fn a_study_shows_its_runs_so_far_and_its_failures_on_a_narrow_terminal_and_a_kill_leaves_that_as_it_was() {
    let workspace = Workspace::new();
    let line = format!(
        "sweep --engine sim --fault http-500:10% --max-error-rate 50% {SHORT} --max-concurrency 1,2,4,8 --duration 2"
    );
    let terminal = Terminal::run(&workspace, &line, 40);
    let live =
        terminal.wait_until("the second run", |text| text.contains("So far:") && text.contains("failed; the last"));
    assert!(live.contains("  sweep_concurrency_1: "), "{live}");
    assert_eq!(live.matches("Output tok/s").count(), 1, "{live}");
    terminal.process.signal("KILL");
    terminal.assert_is_as_found();
    wait_for("the engine's end", || workspace.processes().is_empty());
}
