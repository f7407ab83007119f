use super::progress::Progress;
use super::terminal::print;
use crate::error::Result;
use crate::run::Cancel;
use crate::settings::FetchSettings;

pub fn run(settings: FetchSettings) -> Result<u8> {
    let _exit_on_signals = Cancel::on_signals()?;
    let lines = crate::run::fetch(&settings.resolved()?, &mut Progress::default())?;
    print(&(lines.join("\n") + "\n")).map(|_| 0)
}
