//! `tensmith tune`.

use super::args::Tune;
use super::bench::milliseconds;
use super::{inputs, session, text};
use crate::{Result, TuneReport, Tuner};

pub(super) fn tune(args: &Tune) -> Result<String> {
    let call = &args.call;
    let records = call.build.records.as_ref().expect("the command requires --records");
    let function = session::importer(&call.source).import(&call.source.model)?;
    let feed = inputs::gather(call, &crate::signature(&function)?)?;
    let TuneReport { rounds, tried, rejected, changed, is_complete, before, after } =
        Tuner::new(session::compiler_for(call), records)
            .budget(args.budget)
            .threads(call.threads.map_or(0, usize::from))
            .tune_function(&function, feed)?;
    let [before, after] = [before, after].map(milliseconds);
    if args.json {
        return Ok(text::json(&serde_json::json!({
            "before_ms": before, "after_ms": after, "rounds": rounds, "tried": tried,
            "rejected": rejected, "changed": changed, "complete": is_complete,
        })));
    }
    let [before, after] = [before, after].map(text::number);
    let mut summary = match changed {
        0 => format!("{before} ms, and nothing faster was found\n"),
        _ => format!(
            "from {before} to {after} ms, with {} changed\n",
            text::count(changed, "choice")
        ),
    };
    let left = if is_complete { "none is left" } else { "run it again to try more" };
    let (tried, rounds) = (text::count(tried, "candidate"), text::count(rounds, "round"));
    summary += &format!("tried {tried} in {rounds}; {left}\n");
    if rejected > 0 {
        summary += &format!("{rejected} failed or changed the outputs; -v says how\n");
    }
    Ok(summary)
}
