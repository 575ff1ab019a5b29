//! One run in Chrome's trace event format.

use std::time::Duration;

use serde_json::json;
use tensmith_runtime::LaunchRecord;

use crate::cli::text;

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// A lane for each thread and for a GPU, with a slice for its part in each launch.
pub(super) fn chrome(launches: &[LaunchRecord], threads: usize) -> String {
    let lane = |number: usize, name: String| json!({ "ph": "M", "name": "thread_name", "pid": 0, "tid": number, "args": { "name": name } });
    let lanes = (0..threads).map(|thread| {
        lane(thread, if thread == 0 { "caller".to_owned() } else { format!("worker {thread}") })
    });
    let is_on_gpu = |launch: &LaunchRecord| launch.device != "cpu";
    let gpu = launches.iter().any(is_on_gpu).then(|| lane(threads, "GPU".to_owned()));
    let slices = launches.iter().flat_map(|launch| {
        let on_gpu = is_on_gpu(launch).then_some((threads, launch.start, launch.duration));
        let on_threads =
            launch.spans.iter().map(|span| (span.thread, span.start, span.end - span.start));
        on_threads.chain(on_gpu).map(|(lane, start, duration)| {
            json!({
                "ph": "X",
                "name": launch.name,
                "pid": 0,
                "tid": lane,
                "ts": microseconds(start),
                "dur": microseconds(duration),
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
    text::json(&json!({ "traceEvents": lanes.chain(gpu).chain(slices).collect::<Vec<_>>() }))
}
