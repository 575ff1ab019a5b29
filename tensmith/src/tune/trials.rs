//! Picks the candidates of a round.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use tensmith_passes::{Choice, Knob};

use super::measure::{Nodes, Profile, nodes_in};
use super::records::Records;

/// One candidate at one site.
pub(super) struct Trial {
    pub site: String,
    pub knob: Knob,
    pub value: i64,
    /// The value that it has to beat.
    pub rival: i64,
    /// The source nodes of every layer that has this site.
    pub nodes: Nodes,
}

/// An untried candidate for every site that ran. A launch has one time, so the choices that share
/// it take turns. They do so in the order of the passes, as an early choice, such as Winograd's
/// tile, decides which later ones exist.
pub(super) fn next(choices: &[Choice], records: &Records, profile: &Profile) -> Vec<Trial> {
    let mut sites = IndexMap::<(&str, Knob), (&Choice, Nodes)>::new();
    for choice in choices {
        let (_, nodes) = sites.entry((&choice.site, choice.knob)).or_insert((choice, Nodes::new()));
        nodes.extend(nodes_in(&choice.source).map(str::to_owned));
    }
    let mut taken = BTreeSet::new();
    let trial = |(choice, nodes): (&Choice, Nodes)| {
        let (rival, mut untried) = records.standing(choice);
        // A value near the best so far is the likeliest to beat it.
        untried.sort_by_key(|value| value.abs_diff(rival));
        let value = *untried.first()?;
        let launches = profile.launches_of(&nodes);
        if launches.is_empty() || !launches.is_disjoint(&taken) {
            return None;
        }
        taken.extend(launches);
        Some(Trial { site: choice.site.clone(), knob: choice.knob, value, rival, nodes })
    };
    sites.into_values().filter_map(trial).collect()
}
