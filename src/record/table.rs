//! A run's records in memory: only what its figures need, packed field by field. The file has them whole.

use super::column::Column;
use super::{CountSource, Doubt, Failure, FailureKind, Leeway, Nanos, Record, Timing};
use indexmap::IndexSet;
use std::collections::BTreeMap;
use std::ops::Range;

/// Each line gives a column, how it is filled from a record, and a method of `Row` that reads it.
macro_rules! fields {
    (|$record:ident| $($name:ident: $type:ty = $value:expr,)*) => {
        #[derive(Debug, Clone, Default)]
        struct Fields {
            $($name: Column<$type>,)*
        }

        impl Fields {
            fn push(&mut self, $record: &Record) {
                $(self.$name.push($value);)*
            }

            #[cfg(test)]
            fn bytes(&self) -> usize {
                [$(self.$name.bytes()),*].iter().sum()
            }
        }

        impl Row<'_> {
            $(pub fn $name(self) -> $type {
                self.table.fields.$name.get(self.place)
            })*
        }
    };
}

fields! {
    |record|
    index: u64 = record.asked.index,
    target: usize = record.asked.target,
    arrival: u64 = record.asked.arrival(),
    is_follow_up: bool = record.asked.is_follow_up(),
    turn_number: Option<u32> = record.asked.turn.map(|turn| turn.number_in_agent.unwrap_or(turn.number)),
    turns_in_session: Option<u32> = record.asked.turn.map(|turn| turn.of),
    is_of_sub_agent: bool = record.asked.turn.is_some_and(|turn| turn.agent > 0),
    answers_user: bool = record.asked.turn.is_some_and(|turn| turn.for_user) && !record.reply.calls_tools,
    reusable_tokens: Option<u32> = record.asked.turn.and_then(|turn| turn.reusable_tokens),
    is_of_joined_session: bool = record.asked.turn.is_some_and(|turn| turn.joined),
    asked_input: u32 = record.asked.input_tokens,
    asked_output: u32 = record.asked.output_tokens,
    input_estimated: bool = record.asked.input_estimated,
    input_is_minimum: bool = record.asked.input_is_minimum,
    shared_tokens: u32 = record.asked.shared_tokens,
    repeats_prompt: bool = record.asked.repeats_prompt,
    inputs: Option<u32> = record.asked.inputs,
    images: u32 = record.asked.images,
    videos: u32 = record.asked.videos,
    has_media: bool = record.asked.has_media(),
    audio_in: Nanos = record.asked.audio,
    adapter: Option<u32> = record.asked.adapter,

    scheduled: Nanos = record.dispatch.scheduled,
    due: Nanos = record.dispatch.due,
    cap_wait: Nanos = record.dispatch.cap_wait,
    connect_wait: Nanos = record.dispatch.connect_wait,
    connect_time: Option<Nanos> = record.dispatch.connect_time,
    sent: Option<Nanos> = record.dispatch.sent,
    resent: bool = record.dispatch.resent,

    status: Option<u16> = record.reply.status,
    failure_kind: Option<FailureKind> = record.reply.failure.as_ref().map(|failure| failure.kind),
    succeeded: bool = record.succeeded(),
    failed: bool = record.failed(),
    overflowed_context: bool = record.reply.failure.as_ref().is_some_and(|failure| failure.is_context_overflow()),
    first_event: Option<Nanos> = record.reply.token_times.first().copied(),
    last_event: Option<Nanos> = record.reply.token_times.last().copied(),
    first_answer: Option<Nanos> = record.reply.first_answer,
    ended: Nanos = record.reply.ended,
    token_events: usize = record.reply.token_times.len(),
    sent_together: u32 = record.reply.sent_together,
    reasoned: bool = record.reply.reasoned,
    stopped_at_once: bool = record.reply.stopped_at_once,
    usage_input: Option<u32> = record.reply.usage.input,
    usage_output: Option<u32> = record.reply.usage.output,
    usage_cached: Option<u32> = record.reply.usage.cached,
    has_server_timing: bool = record.reply.server_timing.is_some(),
    server_queue: Option<Nanos> = record.reply.server_timing.as_ref().and_then(|timing| timing.queue),
    server_ttft: Option<Nanos> = record.reply.server_timing.as_ref().and_then(|timing| timing.ttft),
    audio_out: Option<Nanos> = record.reply.speech.as_ref().map(|speech| speech.length),
    playback_gap: Option<Nanos> = record.reply.speech.as_ref().map(|speech| speech.longest_gap),

    input_tokens: Option<u32> = record.tokens.input,
    output_tokens: u32 = record.tokens.output,
    output_source: CountSource = record.tokens.output_source,
    in_first_event: u32 = record.tokens.in_first_event,
    in_later_events: u32 = record.tokens.in_later_events,
    unseen_before: u32 = record.tokens.unseen.before,
    unseen_lead: Nanos = record.tokens.unseen.lead,
    unseen_after: u32 = record.tokens.unseen.after,
    unseen_tail: Nanos = record.tokens.unseen.tail,
    unseen_unread: Nanos = record.tokens.unseen.unread,
    recounted: bool = record.tokens.recounted,
    retokenized: Option<u32> = record.tokens.retokenized,
    corrected: bool = record.tokens.corrected,
    finish_held_back: bool = record.tokens.finish_held_back,
    had_idle_events: bool = record.tokens.had_idle_events,
    repetitive: bool = record.tokens.repetitive,
}

#[derive(Debug, Clone, Default)]
pub struct Records {
    /// The rows' places in the columns, which are in the order that requests ended.
    order: Column<usize>,
    fields: Fields,
    gaps: Column<Nanos>,
    gap_ends: Column<usize>,
    doubted_events: Column<usize>,
    doubted_from: Column<Nanos>,
    doubt_ends: Column<usize>,
    finish_reasons: Names,
    models: Names,
    /// By place, of the few that have any.
    leeways: BTreeMap<usize, Leeway>,
    /// With its request's index.
    first_failures: BTreeMap<FailureKind, (u64, Failure)>,
    /// The replies' texts, and the errors.
    texts: Option<[Texts; 2]>,
}

/// A column of texts of which only a few differ.
#[derive(Debug, Clone, Default)]
struct Names {
    distinct: IndexSet<String>,
    places: Column<Option<usize>>,
}

#[derive(Debug, Clone, Default)]
struct Texts {
    joined: String,
    ends: Column<usize>,
}

/// One request of a `Records`. Its fields mean what those of a `Record` do.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a Records,
    place: usize,
}

/// Some requests that follow each other. It is never empty.
#[derive(Clone)]
pub struct Rows<'a> {
    table: &'a Records,
    positions: Range<usize>,
}

impl Records {
    /// Unless it `keeps_texts`, each row's text and error are empty.
    pub fn new(keeps_texts: bool) -> Self {
        Self { texts: keeps_texts.then(Default::default), ..Self::default() }
    }

    pub fn push(&mut self, record @ Record { asked, reply, .. }: &Record) -> Row<'_> {
        let place = self.len();
        self.order.push(place);
        self.fields.push(record);
        self.gaps.extend(record.gaps());
        self.gap_ends.push(self.gaps.len());
        self.doubted_events.extend(reply.doubts.iter().map(|doubt| doubt.event));
        self.doubted_from.extend(reply.doubts.iter().map(|doubt| doubt.earliest));
        self.doubt_ends.push(self.doubted_events.len());
        self.finish_reasons.push(reply.finish_reason.as_deref());
        self.models.push(reply.model.as_deref());
        if record.tokens.leeway.is_open() {
            self.leeways.insert(place, record.tokens.leeway);
        }
        if let Some(failure) = reply.failure.as_deref()
            && self.first_failures.get(&failure.kind).is_none_or(|(index, _)| asked.index < *index)
        {
            self.first_failures.insert(failure.kind, (asked.index, failure.clone()));
        }
        if let Some([texts, errors]) = &mut self.texts {
            texts.push(&reply.text);
            errors.push(&reply.failure.as_ref().map(ToString::to_string).unwrap_or_default());
        }
        Row { table: self, place }
    }

    pub fn put_in_plan_order(&mut self) {
        let mut places = Vec::from_iter(0..self.len());
        places.sort_by_key(|&place| self.fields.index.get(place));
        self.order = places.into_iter().collect();
    }

    pub fn len(&self) -> usize {
        self.order.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.at(0..self.len())
    }

    pub fn successes(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.iter().filter(|row| row.succeeded())
    }

    /// Those that are not a session's later turns.
    pub fn openers(&self) -> impl Iterator<Item = Row<'_>> + Clone {
        self.iter().filter(|row| !row.is_follow_up())
    }

    /// The turns of each session, or each request by itself where there are none.
    pub fn arrivals(&self) -> impl Iterator<Item = Rows<'_>> + Clone {
        self.chunk_by(|one, next| next.is_follow_up() && one.arrival() == next.arrival())
    }

    pub fn chunk_by(&self, go_together: impl Fn(Row, Row) -> bool + Clone) -> impl Iterator<Item = Rows<'_>> + Clone {
        let mut end = 0;
        std::iter::from_fn(move || {
            let start = Some(end).filter(|&start| start < self.len())?;
            let is_break = |&next: &usize| !go_together(self.row(next - 1), self.row(next));
            end = (start + 1..self.len()).find(is_break).unwrap_or(self.len());
            Some(Rows { table: self, positions: start..end })
        })
    }

    /// In plan order.
    pub fn first_failure(&self, kind: FailureKind) -> Option<&Failure> {
        self.first_failures.get(&kind).map(|(_, failure)| failure)
    }

    fn row(&self, position: usize) -> Row<'_> {
        Row { table: self, place: self.order.get(position) }
    }

    fn at(&self, positions: Range<usize>) -> impl Iterator<Item = Row<'_>> + Clone {
        positions.map(|position| self.row(position))
    }
}

#[cfg(any(test, fuzzing))]
impl FromIterator<Record> for Records {
    fn from_iter<I: IntoIterator<Item = Record>>(all: I) -> Self {
        let mut records = Self::default();
        all.into_iter().for_each(|record| _ = records.push(&record));
        records
    }
}

impl Names {
    fn push(&mut self, name: Option<&str>) {
        let distinct = &mut self.distinct;
        let place = name.map(|name| distinct.get_index_of(name).unwrap_or_else(|| distinct.insert_full(name.into()).0));
        self.places.push(place);
    }

    fn get(&self, place: usize) -> Option<&str> {
        self.distinct.get_index(self.places.get(place)?).map(String::as_str)
    }
}

impl Texts {
    fn push(&mut self, text: &str) {
        self.joined.push_str(text);
        self.ends.push(self.joined.len());
    }

    fn get(&self, place: usize) -> &str {
        &self.joined[self.ends.span(place)]
    }
}

impl<'a> Rows<'a> {
    pub fn first(&self) -> Row<'a> {
        self.table.row(self.positions.start)
    }

    /// The one that ended last.
    pub fn last(&self) -> Row<'a> {
        self.iter().max_by_key(|row| row.ended()).unwrap_or(self.first())
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'a>> + Clone + use<'a> {
        self.table.at(self.positions.clone())
    }
}

impl<'a> Row<'a> {
    /// The time between each two token events.
    pub fn gaps(self) -> impl Iterator<Item = Nanos> + Clone + use<'a> {
        self.table.gaps.part(self.table.gap_ends.span(self.place))
    }

    pub fn token_times(self) -> impl Iterator<Item = Nanos> + use<'a> {
        let mut gaps = self.gaps();
        std::iter::successors(self.first_event(), move |&at| Some(at + gaps.next()?))
    }

    pub fn doubts(self) -> impl ExactSizeIterator<Item = Doubt> + use<'a> {
        let Records { doubted_events, doubted_from, doubt_ends, .. } = self.table;
        let doubt = |place| Doubt { event: doubted_events.get(place), earliest: doubted_from.get(place) };
        doubt_ends.span(self.place).map(doubt)
    }

    pub fn finish_reason(self) -> Option<&'a str> {
        self.table.finish_reasons.get(self.place)
    }

    pub fn model(self) -> Option<&'a str> {
        self.table.models.get(self.place)
    }

    pub fn leeway(self) -> Option<Leeway> {
        self.table.leeways.get(&self.place).copied()
    }

    pub fn first_token(self) -> Option<Nanos> {
        Some(self.first_event()? - self.unseen_lead())
    }

    pub fn last_token(self) -> Option<Nanos> {
        Some(self.last_event()? + self.unseen_tail())
    }

    pub fn text(self) -> &'a str {
        self.table.texts.as_ref().map_or("", |[texts, _]| texts.get(self.place))
    }

    pub fn error(self) -> &'a str {
        self.table.texts.as_ref().map_or("", |[_, errors]| errors.get(self.place))
    }

    pub fn timing(self) -> Timing {
        Timing {
            sent: self.sent(),
            first_token: self.first_token(),
            last_token: self.last_token(),
            later_tokens: self.in_later_events(),
        }
    }

    /// What it made or else was sent, if any.
    pub fn audio(self) -> Option<Nanos> {
        Some(self.audio_out().unwrap_or(self.audio_in())).filter(|&length| length > Nanos::ZERO)
    }

    /// From due to sent.
    pub fn wait(self) -> Option<Nanos> {
        Some(self.sent()?.since(self.due()))
    }

    /// The part of the wait that neither the cap nor connecting explains.
    pub fn lag(self) -> Option<Nanos> {
        Some(self.wait()?.since(self.cap_wait() + self.connect_wait()))
    }

    /// vLLM's client queue time: from its place in the schedule to sent.
    pub fn queue_time(self) -> Option<Nanos> {
        Some(self.sent()?.since(self.scheduled()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::{Asked, Reply, Turn};

    /// Its index shows in each of its parts that has no fixed size.
    fn record(index: u64) -> Record {
        let count = index as usize % 5;
        let at = |event: usize| Nanos(index as i64 * 1_000 + (event * event) as i64);
        let reply = Reply {
            token_times: (0..count).map(at).collect(),
            doubts: (1..count).map(|event| Doubt { event, earliest: at(event - 1) }).collect(),
            finish_reason: (count > 1).then(|| format!("reason {count}").into()),
            text: "é".repeat(count),
            failure: (index % 7 == 3).then(|| Failure::new(FailureKind::Timeout, format!("number {index}")).into()),
            ..Reply::default()
        };
        let turn = Some(Turn { conversation: index / 3, number: index as u32 % 3 + 1, of: 3, ..Turn::default() });
        Record { asked: Asked { index, turn, ..Asked::default() }, reply, ..Record::default() }
    }

    fn shuffled(keeps_texts: bool) -> Records {
        let mut records = Records::new(keeps_texts);
        (0..500).rev().for_each(|place| _ = records.push(&record(place * 77 % 500)));
        records.put_in_plan_order();
        records
    }

    #[test]
    fn rows_come_back_in_plan_order_with_their_own_lists() {
        let records = shuffled(true);
        assert_eq!(records.len(), 500);
        for (row, Record { asked, reply, .. }) in records.iter().zip((0..).map(record)) {
            assert_eq!((row.index(), row.finish_reason()), (asked.index, reply.finish_reason.as_deref()));
            assert_eq!((row.token_times().collect(), row.doubts().collect()), (reply.token_times, reply.doubts));
            let error = reply.failure.map(|failure| failure.to_string()).unwrap_or_default();
            assert_eq!((row.text(), row.error()), (reply.text.as_str(), error.as_str()));
        }
        let ends = Vec::from_iter(records.arrivals().map(|turns| (turns.first().index(), turns.last().index())));
        assert_eq!((ends.len(), ends[1], ends[166]), (167, (3, 5), (498, 499)));
    }

    #[test]
    fn a_request_takes_tens_of_bytes_and_a_token_a_few() {
        let records = Records::from_iter((0..100_000).map(record));
        let for_request = records.fields.bytes() / 100_000;
        let for_gap = records.gaps.bytes() / records.gaps.len();
        assert!(for_request < 32, "{for_request} and {for_gap}");
        assert!(for_gap < 2, "{for_request} and {for_gap}");
    }

    #[test]
    fn without_texts_the_plans_first_failure_still_has_its_words() {
        let records = shuffled(false);
        assert!(records.iter().all(|row| row.text().is_empty() && row.error().is_empty()));
        assert_eq!(records.first_failure(FailureKind::Timeout).unwrap().message, "number 3");
    }
}
