//! How ranks find each other and start together. Rank 0 leads: it reads every notice, and the others read only its.

use super::agreement::Agreement;
use super::clocks::{Crossings, align};
use super::rendezvous::{Member, Notice, Rendezvous, Stage, wall_now};
use crate::error::{Error, Result};
use crate::record::{Alignment, Nanos, RankFacts, Run, Share, rank_names};
use crate::results::{Setup, is_rank_file, setup_json};
use crate::run::cancel::{Cancel, Cleanup};
use crate::run::event::Observer;
use crate::run::planning::fresh_number;
use crate::settings::{RankSettings, RunSpec};
use crate::sys;
use crate::words::printable;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

/// The more ranks, the more seldom each looks at the folder.
const PAUSE_FOR_EACH_RANK: Duration = Duration::from_millis(1);
const PAUSES: [Duration; 2] = [Duration::from_millis(10), Duration::from_millis(500)];
/// A rank that has found no rank 0 shows that it lives once in this many looks.
const LOOKS_FOR_A_POSTING: u32 = 100;
const STOPPED: &str = "it was stopped by a signal";

pub struct Meeting {
    share: Share,
    flags: RankSettings,
    cancel: Cancel,
    rendezvous: Rendezvous,
    /// A signal's clean-up posts it too.
    own: Arc<Mutex<Notice>>,
    _cleanup: Cleanup,
    /// The notice of the rank 0 that has listed this one, and the shortest time that any took to be read.
    lead: Option<(Notice, Nanos)>,
    agreement: Agreement,
    /// On the monotonic clock.
    start: Option<(Nanos, Alignment)>,
}

fn lock(notice: &Mutex<Notice>) -> MutexGuard<'_, Notice> {
    notice.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Meeting {
    pub fn open(results: &Path, share: Share, flags: &RankSettings, cancel: &Cancel) -> Result<Self> {
        let names = std::fs::read_dir(results).into_iter().flatten().flatten().map(|entry| entry.file_name());
        if let Some(name) = names.filter(|name| is_rank_file(name)).min() {
            return Err(Error::input(format!(
                "{} is there already, from an earlier job or one that began without this rank {}; \
                 give each job a --result-dir of its own",
                results.join(name).display(),
                share.rank
            )));
        }
        let rendezvous = Rendezvous::open(results)?;
        let (written, heard, members) = Default::default();
        let id = fresh_number()?;
        let host = sys::host_name();
        let clock = sys::clock_state();
        let notice = Notice { id, share, host, clock, written, heard, stage: Stage::Preparing, members };
        let on_signal = rendezvous.clone();
        let (_cleanup, own) = cancel.with_cleanup(
            || rendezvous.post(&notice).map(|()| Mutex::new(notice)),
            move |own, _| drop(on_signal.post(&Notice { stage: Stage::GaveUp(STOPPED.into()), ..lock(own).clone() })),
        )?;
        let flags = flags.clone();
        let cancel = cancel.clone();
        let agreement = Agreement::default();
        Ok(Self { share, flags, cancel, rendezvous, own, _cleanup, lead: None, agreement, start: None })
    }

    pub fn leads(&self) -> bool {
        self.share.rank == 0
    }

    pub fn has_started(&self) -> bool {
        self.start.is_some()
    }

    /// Waits until every rank is there. Returns the job's id.
    pub fn gather(&mut self, observer: &mut dyn Observer) -> Result<u64> {
        let Share { rank, ranks } = self.share;
        if self.leads() && ranks > 1 {
            observer.step(&format!("Waiting for all {ranks} ranks"));
        }
        let mut posted = Instant::now();
        let found = self.wait(|meeting| {
            let lead = meeting.look()?.0;
            if lead.is_none() && posted.elapsed() >= meeting.look_every() * LOOKS_FOR_A_POSTING {
                posted = Instant::now();
                meeting.post(Stage::Preparing)?;
            }
            // A rank 0 that is about to give up also lists those that must not be there.
            let is_whole =
                |lead: &Notice| lead.share.ranks == ranks && lead.members.iter().map(|m| m.rank).eq(0..ranks);
            Ok(lead.filter(is_whole).map(|lead| lead.id))
        })?;
        let Some(job) = found else {
            let present = match &self.lead {
                Some((lead, _)) => BTreeSet::from_iter(lead.members.iter().map(|member| member.rank)),
                None => self.present_without_lead()?,
            };
            let advice = "start them all, with srun or mpirun, and with a --result-dir that all of them see";
            return Err(self.timed_out(present.into_iter().chain([rank]), "did not come", advice));
        };
        Ok(job)
    }

    /// With no rank 0 to answer to, a rank is there if it posts, or has itself given up waiting.
    fn present_without_lead(&self) -> Result<BTreeSet<u32>> {
        let is_present = |(notice, read_at): &(Notice, Nanos)| match &notice.stage {
            Stage::Preparing => *read_at - notice.written < (self.look_every() * LOOKS_FOR_A_POSTING * 3).into(),
            Stage::GaveUp(why) => why != STOPPED && *read_at - notice.written < self.flags.rank_timeout.0.into(),
            _ => false,
        };
        let present = self.rendezvous.read(false)?.into_iter().filter(is_present);
        Ok(present.map(|(notice, _)| notice.share.rank).filter(|&rank| rank != 0).collect())
    }

    /// What this rank is about to measure.
    pub fn offer(&mut self, settings: &RunSpec, setup: &Setup) {
        self.agreement = Agreement::of(&setup_json(settings, setup));
    }

    /// For rank 0: waits until the others have warmed up, and have nothing left to do but send.
    pub fn await_ready(&mut self) -> Result<()> {
        self.post(Stage::Ready(self.agreement.clone()))?;
        let all_ready = self.wait(|meeting| {
            let (_, notices) = meeting.look()?;
            let mut ready = 0;
            for Notice { stage, share, .. } in &notices {
                let Stage::Ready(agreement) = stage else { continue };
                meeting.agreement.against(0, agreement, share.rank).map_or(Ok(()), |words| Err(Error::Input(words)))?;
                ready += 1;
            }
            Ok((ready == meeting.share.ranks).then_some(()))
        })?;
        all_ready.ok_or_else(|| self.not_ready())
    }

    /// Returns the start on the monotonic clock, once it is time to open connections.
    pub fn agree_on_start(&mut self) -> Result<Nanos> {
        let (at, delay, alignment) = if self.leads() {
            self.look()?;
            let delay = self.flags.start_delay.0.into();
            let at = wall_now() + delay;
            self.post(Stage::Starting { at, delay })?;
            (at, delay, Alignment::default())
        } else {
            self.post(Stage::Ready(self.agreement.clone()))?;
            let told = self.wait(|meeting| Ok(meeting.look()?.0.and_then(|lead| meeting.start_by(&lead))))?;
            told.ok_or_else(|| self.not_ready())?
        };
        let start = Nanos::from(sys::monotonic_now()) + (at + alignment.offset - wall_now());
        while let left @ Nanos(1..) = start - delay / 2 - sys::monotonic_now().into() {
            self.look()?;
            self.pause(self.look_every().min(left.into()))?;
        }
        self.start = Some((start, alignment));
        Ok(start)
    }

    fn start_by(&self, lead: &Notice) -> Option<(Nanos, Nanos, Alignment)> {
        let (own, &Stage::Starting { at, delay }) = (lock(&self.own), &lead.stage) else { return None };
        let to_lead = lead.members.iter().find(|member| member.id == own.id)?.crossing;
        let crossings = Crossings { to_lead, from_lead: self.lead.as_ref()?.1 };
        Some((at, delay, align(crossings, [own.clock, lead.clock], own.host == lead.host)))
    }

    /// Says that this rank has ended, and adds what `merge` needs to the run.
    pub fn finish(&mut self, run: &mut Run, sampled: bool) {
        let (start, alignment) = self.start.unwrap_or_default();
        let agreed_start = start - run.facts.monotonic_origin;
        let own = lock(&self.own).clone();
        let first_wait = run.records.iter().next().and_then(|record| record.queue_time()).unwrap_or_default();
        run.facts.ranks = vec![RankFacts {
            rank: self.share.rank,
            host: own.host,
            hardware: sys::host(),
            requests: run.records.len() as u64,
            agreed_start,
            late: run.facts.start.since(agreed_start) + first_wait,
            clock: own.clock,
            alignment,
            cores_used: run.facts.client.cores_used(),
            sampled,
        }];
        // Rank 0's notice keeps the start, for a rank that has yet to read it. If this one is lost, rank 0 says so.
        if !self.leads() {
            let _ = self.post(Stage::Done { output_tokens: run.counted_output_tokens() });
        }
    }

    /// For rank 0, whose samplers cover them all. Returns the tokens that the others got.
    pub fn await_ends(&mut self) -> Result<u64> {
        let mut ended = vec![0];
        let all = self.wait(|meeting| {
            let own = lock(&meeting.own).clone();
            let mut tokens = 0u64;
            ended.truncate(1);
            for (notice, _) in meeting.rendezvous.read(false)?.iter().filter(|(notice, _)| own.lists(notice)) {
                check_going(notice)?;
                let Stage::Done { output_tokens } = notice.stage else { continue };
                tokens = tokens.saturating_add(output_tokens);
                ended.push(notice.share.rank);
            }
            Ok((ended.len() == meeting.share.ranks as usize).then_some(tokens))
        })?;
        all.ok_or_else(|| self.timed_out(ended, "had not ended", "raise --rank-timeout"))
    }

    /// Tells the others, so that they need not wait.
    pub fn give_up(&mut self, error: &Error) {
        let _ = self.post(Stage::GaveUp(error.to_string()));
    }

    /// Reads the board, and answers it. Returns the lead's notice, and for rank 0 those of its members.
    fn look(&mut self) -> Result<(Option<Notice>, Vec<Notice>)> {
        let notices = self.rendezvous.read(!self.leads())?;
        let before = lock(&self.own).clone();
        let mut own = before.clone();
        own.heard.extend(notices.iter().filter(|(notice, _)| notice.share.rank == 0).map(|(notice, _)| notice.id));
        let answers = Vec::from_iter(notices.iter().filter(|(notice, _)| notice.heard.contains(&own.id)));
        let listed = if self.leads() { own.list(&answers) } else { self.follow(&notices, &own) };
        if own != before {
            *lock(&self.own) = own.clone();
            self.rendezvous.post(&own)?;
        }
        listed?;
        if self.leads() {
            self.lead = Some((own, Nanos::ZERO));
        }
        let answers = answers.into_iter().map(|(notice, _)| notice.clone()).collect();
        Ok((self.lead.as_ref().map(|(lead, _)| lead.clone()), answers))
    }

    fn follow(&mut self, notices: &[(Notice, Nanos)], own: &Notice) -> Result<()> {
        for (lead, read_at) in notices.iter().filter(|(lead, _)| lead.lists(own)) {
            check_going(lead)?;
            let shortest = match &self.lead {
                Some((known, _)) if known.id != lead.id => return Err(twice(known, lead)),
                known => known.as_ref().map_or(Nanos::NEVER, |known| known.1),
            };
            self.lead = Some((lead.clone(), shortest.min(*read_at - lead.written)));
        }
        Ok(())
    }

    fn post(&mut self, stage: Stage) -> Result<()> {
        let mut own = lock(&self.own);
        own.stage = stage;
        self.rendezvous.post(&own)
    }

    /// `None` after `--rank-timeout`.
    fn wait<T>(&mut self, mut ask: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<Option<T>> {
        let began = Instant::now();
        loop {
            let answer = ask(self)?;
            if answer.is_some() || began.elapsed() >= self.flags.rank_timeout.0 {
                return Ok(answer);
            }
            self.pause(self.look_every())?;
        }
    }

    fn look_every(&self) -> Duration {
        (PAUSE_FOR_EACH_RANK * self.share.ranks).clamp(PAUSES[0], PAUSES[1])
    }

    fn pause(&self, time: Duration) -> Result<()> {
        thread::sleep(time);
        self.cancel.exit_status().map_or(Ok(()), |_| Err(Error::failed(STOPPED)))
    }

    fn not_ready(&self) -> Error {
        let is_ready = |notice: &Notice| {
            matches!(notice.stage, Stage::Ready(_)) && self.lead.as_ref().is_some_and(|(lead, _)| lead.lists(notice))
        };
        let notices = self.rendezvous.read(false).unwrap_or_default().into_iter().map(|(notice, _)| notice);
        let mut ready = Vec::from_iter(notices.filter(is_ready).map(|notice| notice.share.rank));
        // Then it is rank 0 that has not gone on.
        if ready.len() == self.share.ranks as usize {
            ready.retain(|&rank| rank != 0);
        }
        self.timed_out(ready, "did not get ready", "read their output, or raise --rank-timeout")
    }

    fn timed_out(&self, present: impl IntoIterator<Item = u32>, what: &str, advice: &str) -> Error {
        let present = BTreeSet::from_iter(present);
        let ranks = self.share.ranks;
        let missing = rank_names(&Vec::from_iter((0..ranks).filter(|rank| !present.contains(rank))));
        Error::failed(format!("{missing} of {ranks} {what} within {:?}; {advice}", self.flags.rank_timeout.0))
    }
}

impl Notice {
    fn lists(&self, other: &Self) -> bool {
        let from = self.members.partition_point(|member| member.rank < other.share.rank);
        self.members[from..].iter().take_while(|member| member.rank == other.share.rank).any(|m| m.id == other.id)
    }

    /// Lists those that have answered rank 0, also where one must not be there, so that each hears of the fault.
    fn list(&mut self, answers: &[&(Notice, Nanos)]) -> Result<()> {
        for (notice, read_at) in answers {
            let rank = notice.share.rank;
            let id = notice.id;
            let crossing = *read_at - notice.written;
            match self.members.binary_search_by_key(&(rank, id), |member| (member.rank, member.id)) {
                // Its own notice is left as it is, or each posting would be the cause of another.
                Ok(_) if id == self.id => {}
                Ok(at) => self.members[at].crossing = self.members[at].crossing.min(crossing),
                Err(at) => self.members.insert(at, Member { rank, id, crossing }),
            }
        }
        if let Some(pair) = answers.windows(2).find(|pair| pair[0].0.share.rank == pair[1].0.share.rank) {
            return Err(twice(&pair[0].0, &pair[1].0));
        }
        let ranks = self.share.ranks;
        if let Some((Notice { share, .. }, _)) = answers.iter().find(|(notice, _)| notice.share.ranks != ranks) {
            let rank = share.rank;
            let its = share.ranks;
            return Err(Error::input(format!("rank {rank} is one of {its}, and rank 0 one of {ranks}; check --ranks")));
        }
        answers.iter().try_for_each(|(notice, _)| check_going(notice))
    }
}

fn check_going(Notice { stage, share, host, .. }: &Notice) -> Result<()> {
    let Stage::GaveUp(why) = stage else { return Ok(()) };
    Err(Error::failed(printable(&format!("rank {} on {host} gave up: {why}", share.rank))))
}

fn twice(one: &Notice, other: &Notice) -> Error {
    Error::input(printable(&format!(
        "there are two of rank {}, on {} and on {}; give each process a rank, and each job a --result-dir, of its own",
        one.share.rank, one.host, other.host
    )))
}
