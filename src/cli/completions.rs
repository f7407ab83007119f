//! Shell completions and man pages, from the same definitions as the help.

use super::commands::Command;
use super::terminal::{print, tell};
use crate::error::{Error, Result};
use crate::results::write_atomically;
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::Path;

const EXIT_STATUS: &str = "Exit status: 0 for a valid or suspect run; 1 for an invalid run, or if the work failed; \
                           2 for wrong flags or input; 3 for a regression; 129, 130 or 143 after SIGHUP, SIGINT or SIGTERM.";

/// Without the commands that are not for users, which generators would list.
fn program() -> clap::Command {
    let whole = Command::command();
    let shown = whole.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let about = whole.get_about().cloned().unwrap_or_default();
    clap::Command::new("tokpace").version(env!("CARGO_PKG_VERSION")).about(about).subcommands(shown)
}

pub fn for_shell(shell: Shell) -> Result<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut program(), "tokpace", &mut script);
    print(&String::from_utf8_lossy(&script)).map(|_| 0)
}

pub fn man(folder: Option<&Path>) -> Result<u8> {
    let mut program = program().after_help(EXIT_STATUS).disable_help_subcommand(true);
    program.build();
    let Some(folder) = folder else { return print(&String::from_utf8_lossy(&page(&program)?)).map(|_| 0) };
    std::fs::create_dir_all(folder)
        .map_err(|error| Error::input(format!("cannot make {}: {error}", folder.display())))?;
    write_pages(&program, folder)?;
    tell(format_args!("Saved tokpace.1, and a page for each command, in {}", folder.display()));
    Ok(0)
}

fn write_pages(command: &clap::Command, folder: &Path) -> Result<()> {
    let name = command.get_display_name().unwrap_or(command.get_name());
    write_atomically(&folder.join(format!("{name}.1")), &page(command)?)?;
    command.get_subcommands().try_for_each(|command| write_pages(command, folder))
}

fn page(command: &clap::Command) -> Result<Vec<u8>> {
    let mut roff = Vec::new();
    let source = concat!("tokpace ", env!("CARGO_PKG_VERSION"));
    clap_mangen::Man::new(command.clone()).source(source).render(&mut roff).map_err(Error::failed)?;
    Ok(roff)
}
