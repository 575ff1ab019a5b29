//! One run in Chrome's trace event format.

use std::time::Duration;

use serde_json::json;
use tensmith_runtime::LaunchRecord;

use crate::cli::text;

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// A lane for each thread, with a slice for its part in each launch.
pub(super) fn chrome(launches: &[LaunchRecord], threads: usize) -> String {
    let lanes = (0..threads).map(|thread| {
        let name = if thread == 0 { "caller".to_owned() } else { format!("worker {thread}") };
        json!({ "ph": "M", "name": "thread_name", "pid": 0, "tid": thread, "args": { "name": name } })
    });
    let slices = launches.iter().flat_map(|launch| {
        launch.spans.iter().map(|span| {
            json!({
                "ph": "X",
                "name": launch.name,
                "pid": 0,
                "tid": span.thread,
                "ts": microseconds(span.start),
                "dur": microseconds(span.end - span.start),
                "args": {
                    "source": launch.source,
                    "types": launch.types,
                    "sizes": launch.sizes,
                    "flops": launch.flops,
                    "bytes": launch.bytes,
                },
            })
        })
    });
    text::json(&json!({ "traceEvents": lanes.chain(slices).collect::<Vec<_>>() }))
}
