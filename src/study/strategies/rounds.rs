//! Two servers in turn, so that the machine's drift is the same for both.

use crate::error::{Error, Result, require};
use crate::net::Route;
use crate::results::{Comparison, Findings, Measured, SIDES, Trust};
use crate::settings::{Override, PORT_MARK, RoundsSpec, RunSpec};
use crate::study::forecast::forecast;
use crate::study::moment::Moment;
use crate::study::order::{Order, Setback};
use crate::study::planner::Planner;
use crate::study::strategy::{Action, Outline, Strategy, Study};
use crate::words::{counted, time_words};

#[derive(Clone)]
pub struct Rounds {
    planner: Planner,
    spec: RoundsSpec,
    /// What makes a run one of A, or of B.
    aims: [Override; 2],
    is_one_server: bool,
    first_seed: u64,
    /// In the order in which they were made.
    runs: Vec<Measured>,
    /// Two engines may not fit on the devices together.
    must_stop_engine: bool,
}

fn is_url(side: &str) -> bool {
    ["http://", "https://"].iter().any(|scheme| side.starts_with(scheme))
}

/// Whether a side of `compare` is to be measured, rather than read.
pub fn is_server(side: &str) -> bool {
    is_url(side) || side.contains(PORT_MARK)
}

/// The round, from 1, and the side of the run at this place. Each side goes first in every other round, so that neither
/// a steady drift nor going second favours one.
pub(super) fn round_and_side(place: usize) -> (u32, usize) {
    let round = place / 2;
    (round as u32 + 1, (place + round) % 2)
}

/// `None` for one that is launched.
fn address_of(side: &RunSpec) -> Option<String> {
    let routes = Route::all(&side.target, side.request.backend).ok().filter(|_| !side.launch.launches())?;
    let route = routes.first()?;
    Some(route.local_address().map_or_else(|| route.shown_at(""), |address| address.to_string()))
}

impl Rounds {
    /// The text is drawn from `fresh_seed`, unless the user gave a seed.
    pub fn new(planner: Planner, spec: &RoundsSpec, fresh_seed: u64) -> Result<Self> {
        let base = &planner.base;
        for flag in ["base-url", "host", "engine", "launch"] {
            require!(!base.was_given(flag), "A and B are the servers; leave out --{flag}");
        }
        planner.check_ceiling()?;
        let aims = spec
            .sides
            .clone()
            .map(|side| if is_url(&side.0) { Override::BaseUrl(side) } else { Override::Launch(side) });
        let [a, b] = [address_of(&base.with(&aims[..1])?), address_of(&base.with(&aims[1..])?)];
        Ok(Self {
            is_one_server: a.is_some() && a == b,
            first_seed: base.dataset.text_seed.or(base.dataset.seed).unwrap_or(fresh_seed),
            planner,
            spec: spec.clone(),
            aims,
            runs: Vec::new(),
            must_stop_engine: false,
        })
    }

    /// The two runs of a round have the same text, unless they go to the same cache.
    fn order(&mut self, place: usize) -> Result<Order> {
        let (round, side) = round_and_side(place);
        let mut overrides = vec![self.aims[side].clone()];
        if self.planner.base.dataset.dataset_name.has_random_text() {
            let own = 2 * u64::from(round) + if self.is_one_server { side as u64 } else { 0 };
            overrides.push(Override::TextSeed(self.first_seed.wrapping_add(own)));
        }
        let mut order = self.planner.order(overrides, None, Some(round))?;
        order.part.test = SIDES[side].into();
        order.part.name = format!("{}_run_{round}", SIDES[side]);
        order.file_name = format!("{}.json", order.part.name);
        order.words = format!("Round {round} of {}, {}", self.spec.rounds, SIDES[side]);
        order.is_first_of_pair = place.is_multiple_of(2);
        Ok(order)
    }

    fn whole_rounds(&self) -> &[[Measured; 2]] {
        self.runs.as_chunks().0
    }
}

impl Strategy for Rounds {
    fn next(&mut self, _: &mut Moment) -> Result<Option<Action>> {
        if std::mem::take(&mut self.must_stop_engine) {
            return Ok(Some(Action::StopEngine));
        }
        let rounds_left = self.spec.rounds - self.whole_rounds().len() as u32;
        if rounds_left == 0 {
            return Ok(None);
        }
        let mut order = self.order(self.runs.len())?;
        if let Some([first, second]) = self.whole_rounds().last() {
            let left = time_words((first.took + second.took).as_secs_f64() * f64::from(rounds_left));
            order.words += &format!("; about {left} left");
        }
        Ok(Some(order.into()))
    }

    fn learn(&mut self, run: Measured, moment: &mut Moment) -> Result<()> {
        self.planner.tell(&run, "", moment);
        self.must_stop_engine = true;
        if run.result().trust == Trust::Invalid {
            let (round, side) = round_and_side(self.runs.len());
            let reasons = run.result().reasons.join("; ");
            return Err(Error::failed(format!("round {round} of {} is invalid: {reasons}", SIDES[side])));
        }
        self.runs.push(run);
        Ok(())
    }

    fn learn_setback(&mut self, setback: Setback, _: &mut Moment) -> Result<(), Setback> {
        let (_, side) = round_and_side(self.runs.len());
        Err(Setback { error: setback.error.about(SIDES[side]), ..setback })
    }
}

impl Study for Rounds {
    fn outline(&self) -> Result<Outline> {
        let rounds = self.spec.rounds;
        let sides = vec![self.planner.base.with(&self.aims[..1])?, self.planner.base.with(&self.aims[1..])?];
        let mut words = format!("{rounds} rounds of A and B: {}.", forecast(&sides, rounds));
        let launches = sides.iter().filter(|side| side.launch.launches()).count() * rounds as usize;
        if launches > 0 {
            words += &format!(" {} of an engine come on top.", counted(launches, "start"));
        }
        Ok(Outline { forecast: words, widest: sides, open_end: None })
    }

    fn foreseen(&self) -> Result<Vec<Order>> {
        let mut rounds = self.clone();
        (0..2 * self.spec.rounds as usize).map(|place| rounds.order(place)).collect()
    }

    fn findings(&self) -> Result<Option<Findings>> {
        if self.whole_rounds().is_empty() {
            return Ok(None);
        }
        let mut sides = [Vec::new(), Vec::new()];
        for (place, run) in self.whole_rounds().as_flattened().iter().enumerate() {
            sides[round_and_side(place).1].push(run.named.clone());
        }
        Ok(Some(Findings::Comparison(Comparison::of_rounds(sides, &self.spec.judging)?)))
    }

    fn planner(&self) -> &Planner {
        &self.planner
    }
}
