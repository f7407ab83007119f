use super::terminal::{print, tell};
use crate::error::Result;
use crate::run::Cancel;
use crate::settings::SimSettings;
use crate::sim::Simulator;

pub fn run(settings: &SimSettings) -> Result<u8> {
    let _exit_on_signals = Cancel::on_signals()?;
    let simulator = Simulator::bind(settings)?;
    tell(format_args!("Simulating the model \"{}\" until Ctrl-C, at", settings.model));
    _ = print(&format!("{}\n", simulator.url()))?;
    match simulator.serve()? {}
}
