//! Names for what several of a model's nodes have become.

use indexmap::IndexSet;

/// How many source nodes a fused node names.
const MAX_SOURCES: usize = 24;

/// One name for the source nodes that went into a computation.
pub(crate) fn joined_sources<'a>(sources: impl IntoIterator<Item = &'a str>) -> String {
    let names: IndexSet<&str> = sources.into_iter().flat_map(|s| s.split(" + ")).collect();
    let shown = names.iter().copied().filter(|name| !name.is_empty() && *name != "...");
    let mut shown: Vec<&str> = shown.collect();
    if shown.len() > MAX_SOURCES || names.contains("...") {
        shown.truncate(MAX_SOURCES);
        shown.push("...");
    }
    shown.join(" + ")
}
