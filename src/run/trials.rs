//! Single requests outside a run, for what only a reply can show. Each gets a note.

use super::Session;
use super::event::{Event, Observer};
use super::execution::{Executed, Execution};
use super::planning::fresh_number;
use super::prepare::Prepared;
use super::refusals::tries_again;
use crate::analysis::are_all_called_cached;
use crate::error::Result;
use crate::net::Route;
use crate::server::{Identity, Kind};
use crate::settings::RunSpec;

/// The least that OpenAI's Responses API takes. With one token, a request may never reach the server that decodes.
const SHORT_REPLY_TOKENS: u32 = 16;

/// A warm cache and a server that does the prefill elsewhere both call each prompt cached. Only the second does so for a
/// prompt that nobody has seen.
pub fn calls_a_new_prompt_cached(
    session: &Session,
    settings: &RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> bool {
    let note =
        "every prompt was called cached, so one new prompt was sent after the run to tell a cache from disaggregation";
    observer.note(note);
    prepared.setup.notes.push(note.into());
    try_new_prompt(session, settings, prepared, observer).is_ok_and(|tried| are_all_called_cached(&tried.run.records))
}

/// Ranks have one start and cannot begin again, so each first finds out what a server that may be strict refuses.
pub fn try_members(
    session: &Session,
    settings: &mut RunSpec,
    prepared: &mut Prepared,
    observer: &mut dyn Observer,
) -> Result<()> {
    let may_be_strict = |(server, route): (&Identity, &Route)| {
        server.kind == Kind::Other && (server.owner.is_some() || !route.is_loopback())
    };
    if !prepared.servers.iter().zip(prepared.routes.iter()).any(may_be_strict) {
        return Ok(());
    }
    let note = "each rank sent a new prompt before the run, to see whether the server takes all of a request's members";
    observer.note(note);
    prepared.setup.notes.push(note.into());
    loop {
        let Executed { refused, .. } = try_new_prompt(session, settings, prepared, observer)?;
        if !tries_again(session, &refused, settings, prepared, observer) {
            return Ok(());
        }
    }
}

/// One short request of random text, outside any run.
fn try_new_prompt(
    session: &Session,
    settings: &RunSpec,
    prepared: &Prepared,
    observer: &mut dyn Observer,
) -> Result<Executed> {
    let mut plan = prepared.plan.warm_up();
    plan.load.num_prompts = Some(1);
    plan.forced_output_tokens = Some(SHORT_REPLY_TOKENS);
    plan.text_seed = fresh_number()?;
    observer.see(Event::StageBegan { name: "check", requests: Some(1), schedule: None });
    let executed = Execution { session, settings, prepared, of_server: None }.run(&plan, None, observer, None);
    observer.see(Event::StageEnded);
    executed
}
