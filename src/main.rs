fn main() -> std::process::ExitCode {
    tokpace::run_command_line(std::env::args_os())
}
