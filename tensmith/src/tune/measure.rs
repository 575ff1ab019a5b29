//! Times models in turns, so that a machine's changes of speed reach all of them alike.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use tensmith_runtime::LaunchRecord;

use crate::runtime::Rehearsal;
use crate::{Model, Outputs, Result, RunOptions, Value};

/// How long a series of profiled calls lasts, and the final race, within the bounds below.
const SERIES: Duration = Duration::from_millis(200);
pub(super) const RACE: Duration = Duration::from_secs(1);
const MIN_TURNS: usize = 3;
const MAX_TURNS: usize = 500;

/// Calls in a turn. The first finds the caches full of another model.
const CALLS_PER_TURN: usize = 2;

/// A candidate wins if it saves this part of its launches' time, and more than a clock's jitter.
const MARGIN: f64 = 0.03;
const JITTER: Duration = Duration::from_nanos(200);

/// Names of source nodes.
pub(super) type Nodes = BTreeSet<String>;

/// The nodes in the source of a launch or a choice. A long list of them ends in dots.
pub(super) fn nodes_in(source: &str) -> impl Iterator<Item = &str> {
    source.split(" + ").filter(|name| !name.is_empty() && *name != "...")
}

/// The least time of each launch of a model, over several calls.
#[derive(Default)]
pub(super) struct Profile {
    /// By the step, and by how often that step had run before in the same call.
    times: IndexMap<(usize, usize), Duration>,
    /// The positions in `times` of the launches that compute each source node.
    launches: HashMap<String, Vec<usize>>,
}

impl Profile {
    /// Takes in the step, the source and the time of each launch of a call.
    pub fn add<'a>(&mut self, call: impl IntoIterator<Item = (usize, &'a str, Duration)>) {
        let mut trips = HashMap::<usize, usize>::new();
        for (step, source, time) in call {
            let trip = *trips.entry(step).and_modify(|trip| *trip += 1).or_default();
            let position = self.times.len();
            let least = self.times.entry((step, trip)).or_insert_with(|| {
                for node in nodes_in(source) {
                    self.launches.entry(node.to_owned()).or_default().push(position);
                }
                time
            });
            *least = time.min(*least);
        }
    }

    fn add_records(&mut self, call: &[LaunchRecord]) {
        self.add(call.iter().map(|launch| (launch.step, launch.source.as_str(), launch.duration)));
    }

    /// A number for each launch that computes any of the nodes.
    pub fn launches_of(&self, nodes: &Nodes) -> BTreeSet<usize> {
        nodes.iter().filter_map(|node| self.launches.get(node)).flatten().copied().collect()
    }

    fn time_of(&self, nodes: &Nodes) -> Duration {
        self.launches_of(nodes).into_iter().map(|launch| self.times[launch]).sum()
    }
}

/// Two independent series, each with a profile of the leader and one of the candidate.
pub(super) struct Comparison([[Profile; 2]; 2]);

impl Comparison {
    /// Whether the candidate computed these nodes clearly faster, in both series.
    pub fn favours_candidate(&self, nodes: &Nodes) -> bool {
        self.0.iter().all(|[leader, candidate]| {
            let (old, new) = (leader.time_of(nodes), candidate.time_of(nodes));
            // No time means that no launch names the nodes, not that they are free.
            !new.is_zero() && new + JITTER < old.mul_f64(1.0 - MARGIN)
        })
    }
}

/// Calls models with one set of inputs.
pub(super) struct Bench {
    inputs: Vec<(String, Value)>,
}

impl Bench {
    pub fn new(inputs: Vec<(String, Value)>) -> Self {
        Self { inputs }
    }

    pub fn outputs(&self, model: &Model) -> Result<Vec<Value>> {
        Ok(self.call(model, false)?.into_values())
    }

    /// The launches of one call.
    pub fn profile(&self, model: &Model) -> Result<Profile> {
        let mut profile = Profile::default();
        profile.add_records(self.call(model, true)?.profile());
        Ok(profile)
    }

    pub fn compare(&self, leader: &Model, candidate: &Model) -> Result<Comparison> {
        let series = || -> Result<_> {
            let (models, mut profiles) = ([leader, candidate], <[Profile; 2]>::default());
            take_turns(models.len(), SERIES, |n| {
                self.call(models[n], true).map(|outputs| profiles[n].add_records(outputs.profile()))
            })?;
            Ok(profiles)
        };
        Ok(Comparison([series()?, series()?]))
    }

    /// The time of a whole call of each model: the lower quartile, which neither a lucky call nor
    /// a busy moment moves.
    pub fn race<const N: usize>(&self, models: [&Model; N]) -> Result<[Duration; N]> {
        let mut times = [(); N].map(|()| Vec::new());
        take_turns(N, RACE, |n| {
            let start = Instant::now();
            self.call(models[n], false).map(|_| times[n].push(start.elapsed()))
        })?;
        Ok(times.map(|mut times| {
            times.sort_unstable();
            times[times.len() / 4]
        }))
    }

    fn call(&self, model: &Model, is_profiled: bool) -> Result<Outputs> {
        let inputs = self.inputs.iter().map(|(name, value)| (name, value.clone()));
        Ok(Rehearsal::new(model, inputs)?.finish(&RunOptions::default().profile(is_profiled))?)
    }
}

/// Calls each of the models, by number, equally often for about `time`.
fn take_turns(
    models: usize,
    time: Duration,
    mut call: impl FnMut(usize) -> Result<()>,
) -> Result<()> {
    let start = Instant::now();
    for _ in (0..MAX_TURNS).take_while(|&turn| turn < MIN_TURNS || start.elapsed() < time) {
        (0..models * CALLS_PER_TURN).try_for_each(|n| call(n / CALLS_PER_TURN))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A profile of calls in which `a` is launched twice by a loop, and `b` once.
    fn profile(calls: &[[u64; 3]]) -> Profile {
        let mut profile = Profile::default();
        for call in calls {
            let [first, second, third] = call.map(Duration::from_micros);
            profile.add([(0, "a + relu", first), (0, "a + relu", second), (1, "b + ...", third)]);
        }
        profile
    }

    #[test]
    fn a_site_wins_by_its_own_launches_and_in_both_series() {
        let favours = |node: &str, first: &[[u64; 3]], second: &[[u64; 3]]| {
            let series = [first, second].map(|calls| [profile(&[[100; 3]]), profile(calls)]);
            Comparison(series).favours_candidate(&[node.to_owned()].into())
        };
        let disturbed = [[90, 900, 99], [900, 90, 99]];
        assert!(favours("a", &disturbed, &disturbed));
        assert!(!favours("b", &disturbed, &disturbed));
        assert!(!favours("a", &disturbed, &[[100; 3]]));
        assert!(!favours("absent", &disturbed, &disturbed));
    }
}
