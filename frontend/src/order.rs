//! **Unstable.** Puts a graph's nodes in an order in which each follows those that it reads.

/// Two nodes of a cycle: `reader` reads `source`, which depends on `reader`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle {
    /// The node that closes the cycle.
    pub reader: usize,
    /// The node that it reads.
    pub source: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Unseen,
    /// It is on the path that is being followed, and waits for its sources.
    Waiting,
    Placed,
}

/// The numbers below `count`, each after its `sources`. Nodes that are already in order stay so.
///
/// It is a depth-first search with a stack of its own, since a chain may be of any length.
pub fn topological<I: Iterator<Item = usize>>(
    count: usize,
    sources: impl Fn(usize) -> I,
) -> Result<Vec<usize>, Cycle> {
    let mut progress = vec![Progress::Unseen; count];
    let (mut order, mut path) = (Vec::with_capacity(count), Vec::new());
    for first in 0..count {
        if progress[first] == Progress::Unseen {
            progress[first] = Progress::Waiting;
            path.push((first, sources(first)));
        }
        while let Some((reader, unvisited)) = path.last_mut() {
            let reader = *reader;
            match unvisited.next().map(|source| (source, progress[source])) {
                Some((source, Progress::Unseen)) => {
                    progress[source] = Progress::Waiting;
                    path.push((source, sources(source)));
                }
                Some((source, Progress::Waiting)) => return Err(Cycle { reader, source }),
                Some((_, Progress::Placed)) => {}
                None => {
                    progress[reader] = Progress::Placed;
                    order.push(reader);
                    path.pop();
                }
            }
        }
    }
    Ok(order)
}
