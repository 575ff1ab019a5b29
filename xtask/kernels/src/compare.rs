//! Says in which kernels two listings differ, and how.

use std::collections::HashSet;
use std::fmt;

use similar::{Algorithm, DiffTag, TextDiff, capture_diff_slices};

use crate::Result;
use crate::listing::{Launch, Listing};

pub struct Comparison<'a> {
    old: &'a Listing<'a>,
    new: &'a Listing<'a>,
    changes: Vec<Change<'a>>,
}

enum Change<'a> {
    Removed(&'a Launch<'a>),
    Added(&'a Launch<'a>),
    /// The old and the new launch for the same source nodes.
    Altered(&'a Launch<'a>, &'a Launch<'a>),
}

impl<'a> Comparison<'a> {
    /// Sets aside the launches that are the same, and then pairs the rest by their source nodes.
    pub fn new(old: &'a Listing<'a>, new: &'a Listing<'a>) -> Self {
        let behaviour = |l: &'a Launch| (l.code.digest.as_bytes(), &l.weights, &l.settings);
        let mut changes = Vec::new();
        for (tag, old, new) in align(&old.launches, &new.launches, behaviour) {
            if tag == DiffTag::Equal {
                continue;
            }
            for (tag, old, new) in align(old, new, |launch| launch.source) {
                if tag == DiffTag::Equal {
                    let pairs = old.iter().zip(new).filter(|(a, b)| behaviour(a) != behaviour(b));
                    changes.extend(pairs.map(|(old, new)| Change::Altered(old, new)));
                } else {
                    changes.extend(old.iter().map(Change::Removed));
                    changes.extend(new.iter().map(Change::Added));
                }
            }
        }
        Self { old, new, changes }
    }

    pub fn is_same(&self) -> bool {
        self.old.lines == self.new.lines
    }

    /// A unified diff of the bytecode, and one of each altered kernel's assembly.
    pub fn diff(&self) -> Result<String> {
        let text = |listing: &Listing| listing.lines.join("\n") + "\n";
        let mut diff = unified(["bytecode"; 2], &text(self.old), &text(self.new));
        let mut shown = HashSet::new();
        for change in &self.changes {
            if let Change::Altered(old, new) = change
                && old.code.digest != new.code.digest
                && shown.insert((old.name, new.name))
            {
                diff +=
                    &unified([old.name, new.name], &old.code.assembly()?, &new.code.assembly()?);
            }
        }
        Ok(diff)
    }
}

/// Cuts both lists into stretches whose keys are equal, and stretches whose keys are not.
fn align<'a, Key: Ord + std::hash::Hash>(
    old: &'a [Launch<'a>],
    new: &'a [Launch<'a>],
    key: impl Fn(&'a Launch<'a>) -> Key,
) -> impl Iterator<Item = (DiffTag, &'a [Launch<'a>], &'a [Launch<'a>])> {
    let [old_keys, new_keys] = [old, new].map(|list| list.iter().map(&key).collect::<Vec<_>>());
    let stretches = capture_diff_slices(Algorithm::Myers, &old_keys, &new_keys).into_iter();
    stretches.map(|s| (s.tag(), &old[s.old_range()], &new[s.new_range()]))
}

fn unified([old_name, new_name]: [&str; 2], old: &str, new: &str) -> String {
    let (old_name, new_name) = (format!("old/{old_name}"), format!("new/{new_name}"));
    TextDiff::from_lines(old, new).unified_diff().header(&old_name, &new_name).to_string()
}

impl fmt::Display for Comparison<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.changes.is_empty() {
            return writeln!(f, "  the kernels are the same, but the bytecode around them is not");
        }
        for change in &self.changes {
            let (launch, what) = match change {
                Change::Removed(launch) => (launch, "removed".to_owned()),
                Change::Added(launch) => (launch, "added".to_owned()),
                Change::Altered(old, new) => {
                    let parts = [
                        (old.code.digest != new.code.digest).then_some("code"),
                        (old.settings != new.settings).then_some("launch"),
                        (old.weights != new.weights).then_some("weights"),
                    ];
                    (new, parts.into_iter().flatten().collect::<Vec<_>>().join(", "))
                }
            };
            writeln!(f, "  {}: {what}  # {}", launch.name, launch.source)?;
        }
        Ok(())
    }
}
