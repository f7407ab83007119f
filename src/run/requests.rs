//! A plan's requests as bytes: for the load loop, or to be shown in a dry run.

use super::prepare::Prepared;
use crate::error::Result;
use crate::load::Request;
use crate::protocol::{Call, RequestEncoder};
use crate::record::{Asked, Nanos, Record, Reply};
use crate::settings::RunSpec;
use crate::workload::Plan;
use serde_json::json;
use std::ops::ControlFlow;
use std::sync::Arc;

const STAND_IN_REPLY: &str = "(the server's reply)";

pub fn encoded<'a>(
    settings: &RunSpec,
    prepared: &'a Prepared,
    plan: &'a Plan,
) -> impl Iterator<Item = Result<Request>> + Send + use<'a> {
    let setup = &prepared.setup;
    let id_prefix = format!("{}{}", setup.workload.request_id_prefix, if plan.is_warm_up { "warmup-" } else { "" });
    let encoder =
        RequestEncoder::new(settings, &prepared.routes, &setup.server.served_model, &prepared.adapters, &id_prefix)
            .leaving_out(&setup.server.members_left_out);
    let choices = settings.request.choices();
    plan.requests().map(move |request| {
        let (entry, prompts) = request?;
        let mut calls: Vec<Call> = (entry.steps.into_iter().zip(prompts))
            .map(|(step, prompt)| {
                let mut asked = step.asked;
                let cache_guard = prepared.guard.member(&mut asked);
                Call { asked, prompt, cache_guard }
            })
            .collect();
        let first = calls.remove(0);
        let asked = first.asked;
        let (bytes, conversation) = encoder.encode(first, calls);
        let sequel = conversation.zip(plan.think_time).map(Box::new);
        Ok(Request { offset: entry.offset, asked, api: plan.api, choices, bytes: Arc::new(bytes), sequel })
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
        for request in encoded(settings, prepared, &prepared.plan) {
            let mut next = Some(request?);
            while let Some(request) = next {
                let asked = request.asked;
                let due = Some(request.offset).filter(|_| !asked.is_follow_up());
                let mut line = planned_request(&asked, due, &request.bytes);
                prepared.secrets.blank(&mut line);
                if asked.index >= listed || take(&line)?.is_break() {
                    return Ok(());
                }
                let reply = Reply { text: STAND_IN_REPLY.into(), ..Reply::default() };
                next = request.follow_up(&Record { asked, reply, ..Record::default() }, Nanos::ZERO);
            }
        }
        Ok(())
    }
}

/// A line of JSON. `request` is the head and the body. A later turn has no time of its own.
fn planned_request(asked: &Asked, due: Option<Nanos>, request: &[u8]) -> String {
    let request = String::from_utf8_lossy(request);
    let index = asked.index;
    let due_s = json!(due.map(Nanos::as_secs));
    let body = request.split_once("\r\n\r\n").unwrap_or_default().1;
    let lengths = format!(r#""input_tokens":{},"output_tokens":{}"#, asked.input_tokens, asked.output_tokens);
    format!("{{\"index\":{index},\"due_s\":{due_s},{lengths},\"body\":{body}}}\n")
}
