//! Runs one plan through the load loop, and says when to give it up.

use super::event::{Event, Observer};
use super::hope::Hope;
use super::prepare::Prepared;
use super::session::Session;
use super::{refusals, requests};
use crate::analysis::Accounts;
use crate::error::Result;
use crate::load::{self, Activity, Gate, Load};
use crate::record::{CutShort, Nanos, Record, RecordWriter, Records, Run};
use crate::server::{Launched, NewestSample};
use crate::settings::{Client, RunSpec};
use crate::workload::Plan;
use std::ops::ControlFlow;

/// After this many rejections and nothing else, the rest of a run would only waste time.
pub const REJECTIONS_TO_GIVE_UP: usize = 20;

/// A closed loop gives up on a server that has only failed for this long, or for `--stall-timeout` if that is less.
const LONGEST_FAILING: Nanos = Nanos::millis(30_000);

/// A stretch of the run with failures, and no success or token of a reply that may become one.
#[derive(Default)]
struct Failing {
    since: Option<Nanos>,
    /// Of the requests that have failed.
    wasted_events: u64,
    /// The most that the others have had.
    useful_events: u64,
}

impl Failing {
    /// Up to its newest failure, since a request that is still waiting may yet succeed.
    fn time_so_far(&mut self, ended: &[Record], activity: Activity) -> Nanos {
        let failed = ended.iter().filter(|record| record.failed());
        self.wasted_events += failed.map(|record| record.reply.token_times.len() as u64).sum::<u64>();
        let useful = activity.token_events.saturating_sub(self.wasted_events);
        let has_new_tokens = useful > self.useful_events;
        self.useful_events = self.useful_events.max(useful);
        if has_new_tokens || ended.iter().any(Record::succeeded) {
            self.since = None;
        } else if ended.iter().any(Record::failed) {
            return activity.elapsed - *self.since.get_or_insert(activity.elapsed);
        }
        Nanos::ZERO
    }
}

pub struct Execution<'a> {
    pub session: &'a Session,
    pub settings: &'a RunSpec,
    pub prepared: &'a Prepared,
    pub of_server: Option<&'a NewestSample>,
}

pub struct Executed {
    pub run: Run,
    /// Members that tokpace added, for which the server refused a request before any had succeeded. That ended the run.
    pub refused: Vec<&'static str>,
}

impl Execution<'_> {
    /// Each record is completed, shown and written as it arrives.
    pub fn run(
        &self,
        plan: &Plan,
        gate: Option<Gate>,
        observer: &mut dyn Observer,
        mut writer: Option<&mut RecordWriter>,
    ) -> Result<Executed> {
        let Self { session, settings, prepared, of_server } = *self;
        let load = plan.own_load();
        let most_requests = load.num_prompts.filter(|_| plan.sessions.is_none());
        let mut hope = Hope::new(plan, &prepared.survey, session.attainment());

        let mut records = Records::new(settings.output.save_detailed);
        let mut accounts = Accounts::new(&settings.request, prepared.tokenizer.local());
        let mut cut_short = None;
        let mut all_rejected = true;
        let mut has_success = false;
        let mut refused = Vec::new();
        let mut failing = Failing::default();
        let patience = LONGEST_FAILING.min(load.stall_timeout.0.into());
        let requests = requests::encoded(settings, prepared, plan);
        let how = Load { settings: &load, rank: plan.share, think_time: plan.pause() };
        let mut facts = load::execute(how, &prepared.routes, requests, gate, |mut ended, activity| {
            ended.iter_mut().for_each(|record| self.complete(record, &mut accounts));
            observer.see(Event::RequestsEnded {
                records: &ended,
                activity,
                server: of_server.and_then(NewestSample::get),
            });
            if let Some(writer) = &mut writer {
                ended.iter().for_each(|record| writer.append(record));
                writer.flush();
            }
            has_success |= ended.iter().any(Record::succeeded);
            for record in ended.iter().filter(|_| !has_success) {
                let mut members = refusals::refused_members(record);
                all_rejected &= !members.is_empty() || matches!(record.reply.status, Some(300..=399 | 401 | 403..=405));
                members.retain(|member| refusals::is_ours(member, settings, prepared));
                if refused.is_empty() {
                    refused = members;
                }
            }
            ended.iter().for_each(|record| hope.count(records.push(record), settings));
            let has_more = !activity.is_over && most_requests.is_none_or(|count| activity.sent < count);
            let is_going = cut_short.is_none() && (has_more || activity.in_flight > 0);
            let is_gone = load.is_closed_loop() && failing.time_so_far(&ended, activity) > patience;
            let is_rejected =
                !refused.is_empty() || (all_rejected && !has_success && records.len() >= REJECTIONS_TO_GIVE_UP);
            if session.cancel.exit_status().is_some() {
                cut_short = Some(CutShort::Interrupted);
            } else if cut_short.is_none() && session.engine().and_then(Launched::death).is_some() {
                cut_short = Some(CutShort::EngineDied);
            } else if is_going && session.is_out_of_time() {
                cut_short = Some(CutShort::TimeLimit);
            } else if is_rejected && has_more {
                cut_short = Some(CutShort::AllRejected);
            } else if is_going && is_gone && has_more {
                cut_short = Some(CutShort::ServerGone);
            } else if is_going && hope.is_lost() {
                cut_short = Some(CutShort::Hopeless);
            }
            if cut_short.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        facts.cut_short = cut_short;
        facts.offered_for.take_if(|_| cut_short.is_some());
        facts.servers = prepared.routes.iter().map(|route| route.shown_at(&route.server_path(""))).collect();
        facts.model_names = prepared.model_names.clone();
        records.put_in_plan_order();
        Ok(Executed { run: Run { records, facts }, refused })
    }

    /// Counts the tokens, and takes out what must not be kept.
    fn complete(&self, record: &mut Record, accounts: &mut Accounts) {
        let secrets = &self.prepared.secrets;
        accounts.balance(record);
        let reply = &mut record.reply;
        if let Some(tokenizer) =
            self.prepared.tokenizer.local().filter(|_| self.settings.dataset.flags_of == Client::Sglang)
        {
            record.tokens.retokenized = tokenizer.count(&reply.text, false).ok();
        }
        if !self.settings.output.save_detailed {
            reply.text = String::new();
        }
        secrets.blank(&mut reply.text);
        reply.model.iter_mut().for_each(|model| secrets.blank(model));
        if let Some(failure) = &mut reply.failure {
            secrets.blank_quoted(&mut failure.message);
            reply.finish_reason.iter_mut().for_each(|reason| secrets.blank_quoted(reason.to_mut()));
        }
    }
}
