//! Sessions and caches, against the same function run on plain tensors.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use tensmith::ir::{self, Function};
use tensmith::runtime::Error;
use tensmith::{Compiler, DType, Model, RunOptions, Session, Tensor};

use crate::support::{Shell, fixture};

const TIES: [(&str, &str); 3] =
    [("keys", "keys_out"), ("values", "values_out"), ("steps", "steps_out")];

static PLAIN: LazyLock<Model> =
    LazyLock::new(|| Compiler::new().compile(fixture("decoder.tsir")).unwrap());
static CACHED: LazyLock<Arc<Model>> = LazyLock::new(|| compiled(tying()));

fn tying() -> Compiler {
    with_ties(Compiler::new())
}

fn with_ties(compiler: Compiler) -> Compiler {
    TIES.iter().fold(compiler, |compiler, (input, output)| compiler.state(*input, *output))
}

fn compiled(compiler: Compiler) -> Arc<Model> {
    Arc::new(compiler.compile(fixture("decoder.tsir")).unwrap())
}

fn parsed(text: &str) -> ir::Result<Function> {
    ir::parse(text, &tensmith_ops::registry())
}

fn noise(shape: &[usize], seed: usize) -> Tensor {
    let element = |at: usize| ((at * 37 + seed * 101) % 199) as f32 / 199.0 - 0.5;
    Tensor::from_vec(shape, (0..shape.iter().product()).map(element).collect()).unwrap()
}

fn step(x: Tensor, pick: i64) -> [(&'static str, Tensor); 2] {
    [("x", x), ("pick", Tensor::from_slice(&[], &[pick]).unwrap())]
}

#[track_caller]
fn assert_close(found: &Tensor, expected: &Tensor, tolerance: f64) {
    assert_eq!((found.dtype(), found.shape()), (expected.dtype(), expected.shape()));
    for (found, expected) in found.to_f64s().into_iter().zip(expected.to_f64s()) {
        assert!((found - expected).abs() <= tolerance, "{found} is not {expected}");
    }
}

/// A session, beside the tensors that a caller would carry without one.
#[derive(Clone)]
struct Pair {
    session: Session,
    carried: [Tensor; 3],
    tolerance: f64,
}

impl Pair {
    fn new(model: &Arc<Model>) -> Self {
        let (empty, ten) = (noise(&[2, 2, 0, 40], 0), Tensor::from_slice(&[], &[10i64]).unwrap());
        let carried = [empty.clone(), empty, ten];
        Self { session: Session::new(model.clone()), carried, tolerance: 1e-5 }
    }

    #[track_caller]
    fn feed(&mut self, tokens: usize, seed: usize) {
        let inputs = step(noise(&[2, 2, tokens, 40], seed), 1);
        let carried = TIES.iter().map(|tie| tie.0).zip(self.carried.clone());
        let expected = PLAIN.run(inputs.clone().into_iter().chain(carried)).unwrap();
        self.carried = TIES.map(|(_, output)| expected.tensor(output).unwrap().clone());
        let found = self.session.run(inputs).unwrap();
        assert_eq!(found.values().len(), 1);
        assert_close(found.tensor("y").unwrap(), expected.tensor("y").unwrap(), self.tolerance);
        self.check();
    }

    #[track_caller]
    fn check(&self) {
        for ((name, _), expected) in TIES.iter().zip(&self.carried) {
            assert_close(&self.session.state(name).unwrap(), expected, self.tolerance);
        }
    }

    fn truncate(&mut self, length: usize) {
        self.session.truncate(length).unwrap();
        for cache in &mut self.carried[..2] {
            let heads = cache.as_slice::<f32>().unwrap().chunks(cache.shape()[2] * 40);
            let kept = heads.flat_map(|head| &head[..length * 40]).copied().collect();
            *cache = Tensor::from_vec(&[2, 2, length, 40], kept).unwrap();
        }
        self.check();
    }
}

#[test]
fn a_cache_grows_across_tiles_and_is_cut_and_grown_again() {
    let half = compiled(tying().cache_dtype(DType::F16).checked(true));
    for mut pair in [Pair::new(&CACHED), Pair { tolerance: 2e-3, ..Pair::new(&half) }] {
        for (seed, tokens) in [0, 1, 62, 1, 1, 0, 70, 1].into_iter().enumerate() {
            pair.feed(tokens, seed);
        }
        for length in [128, 65, 64, 63, 1, 0] {
            pair.truncate(length);
            pair.feed(2, length);
        }
        // The block is enlarged between runs, and then outgrown within one.
        [130, 150, 1, 1, 500, 1].into_iter().for_each(|tokens| pair.feed(tokens, tokens));
    }
}

#[test]
fn a_cache_on_a_gpu_grows_and_is_cut_forked_and_set() {
    let mut pair = Pair::new(&compiled(with_ties(crate::vulkan::compiler())));
    [0, 1, 70, 1].into_iter().for_each(|tokens| pair.feed(tokens, tokens));
    let mut fork = pair.clone();
    fork.truncate(63);
    for (seed, tokens) in [2, 300].into_iter().enumerate() {
        fork.feed(tokens, seed);
        pair.feed(1, seed + 5);
    }
    for ((name, _), state) in TIES.iter().zip(&fork.carried) {
        pair.session.set_state(name, state.clone()).unwrap();
    }
    Pair { session: pair.session, ..fork }.feed(1, 9);
}

#[test]
fn the_signature_shows_dense_tensors_and_the_program_has_stores() {
    let shown = CACHED.signature().to_string();
    assert!(shown.contains("input  values: f32[batch, 2, past_values, 40]\n"), "{shown}");
    assert!(shown.contains("output keys_out: f32[batch, 2, past + tokens, 40]\n"), "{shown}");
    assert_eq!(CACHED.signature().inputs().len(), PLAIN.signature().inputs().len());
    assert_eq!(CACHED.states().collect::<Vec<_>>(), TIES);
    let orders = CACHED.program().ties().iter().map(|it| Some(it.cache?.layout.positions_last));
    assert_eq!(orders.collect::<Vec<_>>(), [Some(true), Some(false), None]);
    let error = CACHED.run(step(noise(&[2, 2, 1, 40], 0), 0)).unwrap_err();
    assert!(error.to_string().contains("run it in a session"), "{error}");
}

#[test]
fn forks_go_their_own_ways_on_their_own_threads() {
    let mut first = Pair::new(&CACHED);
    first.feed(70, 0);
    std::thread::scope(|scope| {
        for (seed, length) in [70, 70, 66, 3].into_iter().enumerate() {
            let mut fork = first.clone();
            scope.spawn(move || {
                fork.truncate(length);
                (0..4).for_each(|turn| fork.feed(1, 10 * seed + turn));
            });
        }
        first.feed(3, 99);
    });
    first.feed(1, 100);
}

#[test]
fn a_run_that_fails_or_is_cancelled_anywhere_leaves_the_state() {
    let mut pair = Pair::new(&CACHED);
    let x = || noise(&[2, 2, 5, 40], 7);
    // A first run that fails settles no size.
    pair.session.run(step(noise(&[3, 2, 1, 40], 0), 2)).unwrap_err();
    pair.feed(62, 0);
    pair.session.run(step(x(), 2)).unwrap_err();
    pair.check();
    let error = pair.session.run(step(noise(&[3, 2, 1, 40], 0), 0)).unwrap_err().to_string();
    assert!(error.contains("`batch` is 2 here but 3 in `x`") && error.contains("reset"), "{error}");
    let error = pair.session.run([("keys", x())]).unwrap_err().to_string();
    assert!(error.contains("`set_state`"), "{error}");
    let error = pair.session.truncate(63).unwrap_err().to_string();
    assert!(error.contains("`keys` has 62"), "{error}");

    let mut cancelled = 0;
    loop {
        let (polls, mut fork) = (AtomicUsize::new(0), pair.clone());
        fork.feed(1, 1);
        let stop = move || polls.fetch_add(1, Ordering::Relaxed) >= cancelled;
        match fork.session.run_with(step(x(), 0), &RunOptions::default().cancel_when(stop)) {
            Err(Error::Cancelled) => fork.feed(2, 2),
            outcome => break drop(outcome.unwrap()),
        }
        cancelled += 1;
    }
    assert!(cancelled > 3);
    pair.session.reset();
    pair.session.run(step(noise(&[3, 2, 1, 40], 0), 0)).unwrap();
}

#[test]
fn state_moves_to_a_model_that_was_saved_and_loaded() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("decoder.tsm");
    CACHED.save(&path).unwrap();
    let mut first = Pair::new(&CACHED);
    first.feed(65, 0);
    let session = Session::new(Arc::new(Model::load(&path).unwrap()));
    let mut second = Pair { session, ..first.clone() };
    second.session.set_state("keys", first.carried[0].clone()).unwrap();
    // The values are still empty.
    second.session.run(step(noise(&[2, 2, 1, 40], 0), 0)).unwrap_err();
    for (name, _) in TIES {
        second.session.set_state(name, first.session.state(name).unwrap()).unwrap();
    }
    second.feed(2, 1);
    let error = second.session.set_state("keys", noise(&[2, 3, 1, 40], 0)).unwrap_err();
    assert!(error.to_string().contains("axis 1 must be 2"), "{error}");
    assert!(second.session.state("x").unwrap_err().to_string().contains("no state `x`"));
}

#[test]
fn caches_of_equal_dims_must_be_set_to_equal_lengths() {
    let text = "func f(%x: u8[n], %a: u8[m], %b: u8[m]) state a = a2 state b = b2 {
      %a2 = concat(%a, %x, axis=0)
      %b2 = concat(%b, %x, %x, axis=0)
      %c2 = concat(%b, %x, axis=0)
      %old = add(%a, %b)
      return a2 = %a2, b2 = %c2, longer = %b2, old = %old
    }";
    let model = Compiler::new().compile_function(parsed(text).unwrap()).unwrap();
    let mut session = Session::new(Arc::new(model));
    let bytes = |all: &[u8]| Tensor::from_slice(&[all.len()], all).unwrap();
    session.run([("x", bytes(&[1, 2]))]).unwrap();
    let outputs = session.run([("x", bytes(&[3]))]).unwrap();
    assert_eq!(outputs.values(), [bytes(&[1, 2, 3, 3]).into(), bytes(&[2, 4]).into()]);
    session.set_state("b", bytes(&[7; 100])).unwrap();
    let error = session.run([("x", bytes(&[3]))]).unwrap_err().to_string();
    assert!(error.contains("`m` is 100 here but 3 in `a`"), "{error}");
}

#[test]
fn plain_state_starts_as_zeros_and_is_still_an_ordinary_port() {
    let text = "func f(%x: f32[n], %total: f32[n], %last: f32[m])
      state total = sum
      state last = x
    {
      %sum = add(%x, %total)
      return sum = %sum, x = %x, before = %last
    }";
    let model = Arc::new(Compiler::new().compile_function(parsed(text).unwrap()).unwrap());
    let floats = |all: &[f32]| Tensor::from_slice(&[all.len()], all).unwrap();
    let x = floats(&[1.0, 2.0]);
    let mut session = Session::new(model.clone());
    assert_eq!(session.run([("x", x.clone())]).unwrap().values(), [floats(&[]).into()]);
    assert_eq!(session.run([("x", x.clone())]).unwrap().values(), [x.clone().into()]);
    assert_eq!(session.state("total").unwrap(), floats(&[2.0, 4.0]));
    assert!(session.truncate(0).unwrap_err().to_string().contains("no cache"));
    let outputs = model.run(["x", "total", "last"].map(|name| (name, x.clone()))).unwrap();
    assert_eq!(outputs.tensor("sum").unwrap(), &floats(&[2.0, 4.0]));
}

#[test]
fn ties_that_cannot_hold_are_refused() {
    let function = Compiler::new().import(fixture("decoder.tsir")).unwrap();
    let function = function.with_state("keys", "keys_out").unwrap();
    for (input, output, cause) in [
        ("key", "y", "no input `key`"),
        ("values", "value", "no output `value`"),
        ("steps", "y", "cannot take `y`"),
        ("values", "keys_out", "another state"),
    ] {
        let error = function.clone().with_state(input, output).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let error = tying().cache_dtype(DType::I8).compile_function(function).unwrap_err();
    assert!(error.to_string().contains("caches cannot be stored as i8"), "{error}");
}

#[test]
fn stores_are_printed_parsed_and_interpreted() {
    let function = tying().import(fixture("decoder.tsir")).unwrap();
    assert_eq!(parsed(&function.to_string()).unwrap().states(), function.states());
    let grown = tying().run_passes(function, &["grow-caches", "eliminate-dead-code"]).unwrap();
    let text = grown.to_string();
    insta::assert_snapshot!(text);
    assert!(parsed(&text).unwrap_err().to_string().contains("before `grow-caches`"));
    let grown = ir::parse_trusted(&text, &tensmith_ops::registry()).unwrap();
    assert_eq!(grown.to_string(), text);

    let inputs = step(noise(&[1, 2, 3, 40], 0), 1);
    let shape = Tensor::from_slice(&[4], &[1i64, 2, 0, 40]).unwrap();
    let stores = [
        ("keys", noise(&[0, 1, 2, 40, 64], 0)),
        ("values", noise(&[0, 1, 2, 64, 40], 0)),
        ("keys.shape", shape.clone()),
        ("values.shape", shape),
    ];
    let found = tensmith::interpret(&grown, inputs.clone().into_iter().chain(stores)).unwrap();
    let expected = Session::new(CACHED.clone()).run(inputs).unwrap();
    assert_close(found[1].as_tensor().unwrap(), expected.tensor("y").unwrap(), 1e-5);
}

#[test]
fn the_command_ties_shows_runs_times_and_verifies_state() {
    let shell = Shell::new();
    shell.put("decoder.tsir", std::fs::read(fixture("decoder.tsir")).unwrap());
    let ties = "--state keys=keys_out --state values=values_out";
    shell.prints(&format!("compile decoder.tsir -o decoder.tsm {ties} --cache-dtype f16"));
    let shown = shell.prints("inspect decoder.tsm");
    assert!(shown.contains("from values_out  grows in place, as f16"), "{shown}");
    let states = &shell.json(&format!("inspect decoder.tsir --json {ties}"))["states"];
    assert_eq!(
        states[0],
        serde_json::json!({"input": "keys", "output": "keys_out", "cache": null})
    );
    shell.refuses("run decoder.tsm --state steps=steps_out", "already compiled");
    shell.refuses("compile decoder.tsir -o other.tsm --state keys=key", "no output `key`");

    // State that is left out starts afresh, and what is given is gone on from.
    let first = step(noise(&[1, 2, 3, 40], 0), 0);
    shell.put_tensors("first.safetensors", &first);
    assert!(
        shell.prints("run decoder.tsm --inputs first.safetensors").contains("f32[1, 2, 3, 40]")
    );
    let past = ["keys", "values"].map(|name| (name, noise(&[1, 2, 63, 40], 1)));
    shell.put_tensors("later.safetensors", &[first, past].concat());
    let later = "--inputs later.safetensors";
    assert!(
        shell.prints(&format!("run decoder.tsm {later}")).contains("keys_out: f32[1, 2, 66, 40]")
    );
    assert_eq!(shell.json(&format!("bench decoder.tsm {later} --runs 2 --json"))["runs"], 2);
    shell.prints(&format!("verify decoder.tsir {ties} {later}"));
}
