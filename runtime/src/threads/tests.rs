use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Barrier;
use std::thread;

use super::sync::SPIN_BEFORE_SLEEP;
use super::*;
use crate::float_mode::tests::{behaviour, in_odd_mode};

/// A pool that no other test borrows from.
struct OwnPool(Pool);

impl OwnPool {
    fn new() -> Self {
        // This makes forks known.
        Pool::current();
        Self(Pool::default())
    }

    fn run(&self, threads: usize, count: i64, cycles: u64, body: Body<'_>) -> i32 {
        let stop = &StopFlag::default();
        Tasks { count, cycles, threads, stop, should_stop: None }.run_in(&|| &self.0, body)
    }

    /// Runs two tasks that wait for each other, and so need a thread each.
    fn run_pair(&self, task: impl Fn(usize) -> i32 + Sync) -> i32 {
        let meeting = Barrier::new(2);
        self.run(2, 2, 1 << 20, &|thread, _| {
            meeting.wait();
            task(thread)
        })
    }
}

impl Drop for OwnPool {
    fn drop(&mut self) {
        self.0.shrink_to(0);
    }
}

/// The exit status of a child process that does `work`.
fn in_child(work: impl FnOnce() -> bool) -> i32 {
    // SAFETY: the child leaves without unwinding into the test's harness.
    match unsafe { libc::fork() } {
        0 => leave(catch_unwind(AssertUnwindSafe(work)).unwrap_or(false)),
        child => wait_for(child),
    }
}

fn leave(has_passed: bool) -> ! {
    // SAFETY: it only ends the process.
    unsafe { libc::_exit(i32::from(!has_passed)) }
}

fn wait_for(child: libc::pid_t) -> i32 {
    let mut status = -1;
    // SAFETY: it only writes to `status`.
    unsafe { libc::waitpid(child, &raw mut status, 0) };
    status
}

#[test]
fn every_task_runs_once_with_callers_competing() {
    let pool = &OwnPool::new();
    let call = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        for _ in 0..1000 {
            let _call = pool.0.count_call();
            let (threads, count) = (random.usize(1..9), random.i64(1..700));
            let runs: Vec<_> = (0..count).map(|_| AtomicUsize::new(0)).collect();
            let status = pool.run(threads, count, 1 << random.u32(10..36), &|thread, range| {
                range.for_each(|task| _ = runs[task as usize].fetch_add(1, Relaxed));
                i32::from(thread >= threads)
            });
            assert!(status == 0 && runs.iter().all(|count| count.load(Relaxed) == 1));
        }
    };
    thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || call(seed))));
}

#[test]
fn the_first_failing_task_gives_the_status() {
    let pool = OwnPool::new();
    let fail_from_300 =
        |_, mut range: Range<i64>| range.find(|&task| task >= 300).unwrap_or(0) as i32;
    for (threads, cycles) in (1..5).flat_map(|threads| [(threads, 1 << 20), (threads, 1 << 34)]) {
        assert_eq!(pool.run(threads, 1000, cycles, &fail_from_300), 300);
    }
}

#[test]
fn a_sleeping_worker_wakes_and_then_wakes_the_caller() {
    let pool = OwnPool::new();
    for _ in 0..2 {
        let status = pool.run_pair(|thread| {
            thread::sleep(SPIN_BEFORE_SLEEP * 10 * thread as u32);
            thread as i32
        });
        assert_eq!(status, 1);
        thread::sleep(SPIN_BEFORE_SLEEP * 10);
    }
}

#[test]
fn a_panic_on_either_thread_reaches_the_caller_once_both_have_ended() {
    let pool = OwnPool::new();
    for panicking in [0, 1] {
        let has_ended = AtomicBool::new(false);
        let task = |thread| {
            if thread == panicking {
                resume_unwind(Box::new(thread));
            }
            thread::sleep(SPIN_BEFORE_SLEEP * 20);
            has_ended.store(true, Relaxed);
            0
        };
        let cause = catch_unwind(AssertUnwindSafe(|| pool.run_pair(task))).unwrap_err();
        assert_eq!((cause.downcast_ref(), has_ended.load(Relaxed)), (Some(&panicking), true));
        assert_eq!(pool.run_pair(|_| 0), 0);
    }
}

#[test]
fn a_worker_does_not_inherit_the_float_mode() {
    in_odd_mode(|| {
        let is_wrong = |thread| i32::from(behaviour() != [thread == 1; 2]);
        assert_eq!(OwnPool::new().run_pair(is_wrong), 0);
    });
}

#[test]
fn only_the_caller_is_asked_and_both_many_tasks_and_endless_ones_stop() {
    let (pool, caller) = (OwnPool::new(), thread::current().id());
    for (threads, is_endless) in [(1, false), (3, false), (1, true), (3, true)] {
        let (stop, asked) = (&StopFlag::default(), Cell::new(0));
        let should_stop = || {
            assert_eq!(thread::current().id(), caller);
            asked.replace(asked.get() + 1) == 0
        };
        let (count, cycles) = if is_endless { (3, 1 << 50) } else { (100, 100 * SLICE_CYCLES) };
        let tasks = Tasks { count, cycles, threads, stop, should_stop: Some(&should_stop) };
        let status = tasks.run_in(&|| &pool.0, &|thread, range| {
            assert!(thread < threads && range.count() == 1);
            while thread::current().id() != caller && !stop.0.load(Relaxed) {
                thread::yield_now();
            }
            if is_endless { STOPPED } else { 0 }
        });
        assert_eq!((status, asked.get()), (STOPPED, 1));
    }
}

#[test]
fn a_child_forked_while_the_workers_are_lent_has_its_own() {
    let _call = count_call();
    let _crew = Pool::current().lend(1, 2, true);
    let pair = || {
        let (meeting, stop) = (Barrier::new(2), &StopFlag::default());
        let tasks = Tasks { count: 2, cycles: 1 << 20, threads: 2, stop, should_stop: None };
        tasks.run(&|_, _| i32::from(meeting.wait().is_leader())) == 1
    };
    assert_eq!(in_child(pair), 0);
}

#[test]
fn a_child_forked_by_the_run_s_own_condition_finishes_the_launch() {
    let (has_forked, child) = (AtomicBool::new(false), Cell::new(-1));
    let should_stop = || {
        if !has_forked.load(Relaxed) {
            // SAFETY: the child leaves below, without unwinding into the test's harness.
            child.set(unsafe { libc::fork() });
            has_forked.store(true, Relaxed);
        }
        false
    };
    let (stop, done) = (&StopFlag::default(), AtomicUsize::new(0));
    let tasks =
        Tasks { count: 2, cycles: 1 << 50, threads: 2, stop, should_stop: Some(&should_stop) };
    let status = tasks.run(&|_, range| {
        while !has_forked.load(Relaxed) {
            thread::yield_now();
        }
        done.fetch_add(range.count(), Relaxed);
        0
    });
    let has_passed = (status, done.load(Relaxed)) == (0, 2);
    if child.get() == 0 {
        leave(has_passed);
    }
    assert!(has_passed && wait_for(child.get()) == 0);
}
