//! Flags into settings, for a door other than the command line.

use super::spelling::like_vllm;
use super::tips::without_opposite_tip;
use super::unsupported::value_refusal;
use crate::error::{Error, Result};
use crate::words::printable;
use clap::error::ContextKind;

pub fn parse<'a, T: clap::Args + clap::FromArgMatches>(flags: impl IntoIterator<Item = &'a str>) -> Result<T> {
    let command = like_vllm(T::augment_args(clap::Command::new("tokpace").no_binary_name(true)));
    command.try_get_matches_from(flags).and_then(|matches| T::from_arg_matches(&matches)).map_err(|error| {
        let value = error.get(ContextKind::InvalidValue).and_then(|value| value_refusal(&value.to_string()));
        let text = without_opposite_tip(error).to_string();
        // What follows is advice for a command line.
        let message = text.trim_start_matches("error: ").split("\n\nUsage:").next().unwrap_or_default();
        Error::Input(
            value.unwrap_or_else(|| printable(message.split("For more information").next().unwrap_or_default())),
        )
    })
}
