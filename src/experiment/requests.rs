//! A plan's requests as bytes: for the load loop, or to be shown in a dry run.

use super::prepare::Prepared;
use crate::error::Result;
use crate::load::Request;
use crate::protocol::{Call, RequestEncoder};
use crate::record::{Nanos, Record, Reply};
use crate::report;
use crate::settings::Settings;
use crate::workload::Plan;
use std::ops::ControlFlow;
use std::sync::Arc;

const LISTED_REQUESTS: u64 = 10;
const STAND_IN_REPLY: &str = "(the server's reply)";

pub fn encoded<'a>(
    settings: &Settings,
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
        let (asked, (bytes, conversation)) = (first.asked, encoder.encode(first, calls));
        let sequel = conversation.zip(plan.think_time).map(Box::new);
        Ok(Request { offset: entry.offset, asked, api: plan.api, choices, bytes: Arc::new(bytes), sequel })
    })
}

pub fn show(
    settings: &Settings,
    prepared: &Prepared,
    mut print: impl FnMut(&str) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let listed = settings.output.list_requests;
    let (plan, survey) = (&prepared.plan, &prepared.survey);
    if !settings.output.show_bodies {
        return print(&report::dry_run(plan, survey, &prepared.setup, settings, listed.unwrap_or(LISTED_REQUESTS))?)
            .map(drop);
    }
    for request in encoded(settings, prepared, plan) {
        let mut next = Some(request?);
        while let Some(request) = next {
            let asked = request.asked;
            let due = Some(request.offset).filter(|_| !asked.is_follow_up());
            let mut line = report::planned_request(&asked, due, &request.bytes);
            prepared.secrets.blank(&mut line);
            if asked.index >= listed.unwrap_or(survey.requests) || print(&line)?.is_break() {
                return Ok(());
            }
            let reply = Reply { text: STAND_IN_REPLY.into(), ..Reply::default() };
            next = request.follow_up(&Record { asked, reply, ..Record::default() }, Nanos::ZERO);
        }
    }
    Ok(())
}
