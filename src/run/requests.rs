//! A plan's requests as bytes: for the load loop, or to be shown in a dry run.

use super::prepare::Prepared;
use crate::error::Result;
use crate::load::{Arrival, Play, Request};
use crate::protocol::{Call, RequestEncoder, form_fields};
use crate::record::{Nanos, Record, Reply};
use crate::settings::{Api, RunSpec};
use crate::workload::{Drafter, Phase, Plan, own_prompt};
use serde_json::{Value, json};
use std::ops::ControlFlow;
use std::sync::Arc;

const STAND_IN_REPLY: &str = "(the server's reply)";

pub fn encoded<'a>(
    settings: &RunSpec,
    prepared: &'a Prepared,
    plan: &'a Plan,
) -> impl Iterator<Item = Result<Arrival>> + Send + use<'a> {
    let setup = &prepared.setup;
    let id_prefix = &setup.workload.request_id_prefix;
    let encoder =
        RequestEncoder::new(settings, &prepared.routes, &setup.server.served_model, &prepared.adapters, id_prefix)
            .leaving_out(&setup.server.members_left_out);
    let encoder = Arc::new(if plan.phase == Phase::Measured { encoder } else { encoder.for_warm_up() });
    let choices = settings.request.choices();
    let returns_session_token = !settings.dataset.sessions.no_session_headers;
    let mut maker = plan.maker();
    plan.entries().map(move |mut entry| {
        let offset = entry.offset;
        if plan.sessions.is_some() {
            let guards = entry.steps.iter_mut().map(|step| prepared.guard.member(&mut step.asked)).collect();
            let drafter = Drafter::new(entry, guards, plan.source.clone(), plan.maker(), encoder.clone());
            return Ok(Arrival::Session(offset, Play::new(drafter, returns_session_token).into()));
        }
        let mut asked = entry.steps[0].asked;
        let cache_guard = prepared.guard.member(&mut asked);
        let prompt = own_prompt(&entry, 0, &plan.source, &mut maker)?;
        let chunks = vec![Arc::new(encoder.encode(Call { asked, prompt, cache_guard }))];
        Ok(Arrival::Request(Request { offset, asked, api: plan.api, choices, chunks }))
    })
}

/// A run that is planned, and is not to be sent.
pub struct DryRun {
    pub settings: RunSpec,
    pub prepared: Prepared,
}

impl DryRun {
    /// Gives a line of JSON for each request, with no secret in it, until `take` has had enough.
    pub fn bodies(&self, mut take: impl FnMut(&str) -> Result<ControlFlow<()>>) -> Result<()> {
        let Self { settings, prepared } = self;
        let listed = settings.output.list_requests.unwrap_or(prepared.survey.requests);
        let mut show = |request: &Request, due: Option<Nanos>| {
            let mut line = planned_request(request, due);
            prepared.secrets.blank(&mut line);
            Ok(request.asked.index < listed && take(&line)?.is_continue())
        };
        for arrival in encoded(settings, prepared, &prepared.plan) {
            let goes_on = match arrival? {
                Arrival::Request(request) => show(&request, Some(request.offset))?,
                Arrival::Session(offset, play) => show_turns(*play, offset, &mut show)?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }
}

/// In their order, as if each got the same reply. Returns whether `show` wants more.
fn show_turns(
    mut play: Play,
    offset: Nanos,
    show: &mut impl FnMut(&Request, Option<Nanos>) -> Result<bool>,
) -> Result<bool> {
    for turn in 0..play.turns.count() {
        let request = play.texts.request(play.turns.take(turn))?;
        if !show(&request, (turn == 0).then_some(offset))? {
            return Ok(false);
        }
        let reply = Reply { text: STAND_IN_REPLY.into(), ..Reply::default() };
        play.texts.keep(turn, &reply);
        play.turns.note_end(turn, &Record { asked: request.asked, reply, ..Record::default() }, Nanos::ZERO);
    }
    Ok(true)
}

/// A line of JSON. A later turn has no time of its own.
fn planned_request(Request { asked, chunks, api, .. }: &Request, due: Option<Nanos>) -> String {
    let request = Vec::from_iter(chunks.iter().map(|chunk| chunk.as_slice())).concat();
    let index = asked.index;
    let due_s = json!(due.map(Nanos::as_secs));
    let body = memchr::memmem::find(&request, b"\r\n\r\n").map_or(&[][..], |end| &request[end + 4..]);
    let shown = |(name, value): (&str, &[u8])| match name {
        "file" => (name.to_owned(), json!(format!("({} bytes)", value.len()))),
        _ => (name.to_owned(), json!(String::from_utf8_lossy(value))),
    };
    let body = match api {
        Api::Transcription => Value::from_iter(form_fields(body).map(shown)).to_string().into(),
        _ => String::from_utf8_lossy(body),
    };
    let lengths = format!(r#""input_tokens":{},"output_tokens":{}"#, asked.input_tokens, asked.output_tokens);
    format!("{{\"index\":{index},\"due_s\":{due_s},{lengths},\"body\":{body}}}\n")
}
