//! **Unstable.** The limits on inlining. Calls are inlined, so a small file could otherwise stand
//! for any number of nodes, or exhaust the stack.

use tensmith_ir::{Error, MAX_NESTING, Result};

/// Refuses calls, branches and loops that lie `depth` deep in each other, if that is too deep.
pub fn check_depth(depth: usize) -> Result<()> {
    if depth > MAX_NESTING {
        return Err(Error::limit(format!(
            "a function is recursive, or calls, branches and loops are nested more than \
             {MAX_NESTING} deep"
        )));
    }
    Ok(())
}

/// Refuses a model that has more than `most` nodes once its functions are inlined.
pub fn check_size(nodes: usize, most: usize) -> Result<()> {
    if nodes > most {
        return Err(Error::limit(format!(
            "inlining the functions gives too many nodes: over {most}"
        )));
    }
    Ok(())
}
