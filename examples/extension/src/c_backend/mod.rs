//! Adds a back end, which writes plain loops, prints them as C and has the system's `cc` compile them.
//!
//! Importing, simplifying, fusing, the memory plan and the runtime are Tensmith's. A back end says
//! which chains of stages should be one kernel, plans each, writes its loops and makes its object.
//! This one writes:
//!
//! ```text
//! for each row of this task:
//!     for each stage of the group:
//!         for each of the stage's elements in that row:
//!             reduce its terms, if it has any, and store it
//! ```

mod print;

use std::fmt;
use std::process::Command;

use tensmith::ir::axes::coordinates;
use tensmith::ir::fused::{Group, Stage};
use tensmith::ir::tir::Kernel;
use tensmith::ir::{Expr, Result, Target};
use tensmith::passes::write::{Effort, Point, Writer};
use tensmith::passes::{Backend, Chain, CodeError, Context, NamedCode};

/// A longer row would not stay in the cache until the next stage reads it.
const MAX_ROW_ELEMENTS: i64 = 1 << 14;

/// A task of fewer terms than this is not worth handing to another thread.
const TERMS_PER_TASK: i64 = 1 << 12;

/// The runtime loads objects without a linker, and the loop IR's integers wrap.
const CC_FLAGS: [&str; 7] = [
    "-O1",
    "-c",
    "-fPIC",
    "-fno-stack-protector",
    "-fno-math-errno",
    "-fno-strict-aliasing",
    "-fwrapv",
];

/// The back end. Use it with `Compiler::new().backend(PrintsC)`.
pub struct PrintsC;

/// The one choice that it makes for a group. Dumps show it.
#[derive(Debug)]
pub struct Plan {
    rows_per_task: i64,
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} rows in a task", self.rows_per_task)
    }
}

impl Backend for PrintsC {
    type Plan = Plan;

    fn accepts(&self, cx: &Context<'_>, chain: &Chain<'_>) -> bool {
        chain.stages.iter().all(|stage| {
            let row = chain.tensors[stage.output].row_length(chain.rows);
            row.is_some_and(|row| cx.estimates.of(row) <= MAX_ROW_ELEMENTS)
        })
    }

    fn plan(&self, cx: &Context<'_>, group: &Group) -> Result<Plan> {
        let terms_per_row = group.stages.iter().map(|stage| {
            let rows = group.rows.unwrap_or(own_rows(stage));
            cx.estimates.of(stage.points()) / cx.estimates.of(rows).max(1)
        });
        let most_terms = terms_per_row.fold(1, i64::max);
        Ok(Plan { rows_per_task: (TERMS_PER_TASK / most_terms).max(1) })
    }

    fn write(&self, _target: &Target, group: &Group, plan: &Plan) -> Result<Kernel> {
        let (mut w, mut tasks) = (Writer::new(group), Expr::from(0));
        match group.rows {
            Some(rows) => tasks = write_task(&mut w, &group.stages, rows, plan),
            // The stages do not read each other, so each gets tasks of its own.
            None => {
                for stage in group.stages.chunks(1) {
                    tasks +=
                        w.tasks_from(tasks, |w| write_task(w, stage, own_rows(&stage[0]), plan));
                }
            }
        }
        w.finish("plain loops".to_owned(), tasks, Effort::of(group, 1))
    }

    fn generate(
        &self,
        target: &Target,
        kernels: &[NamedCode],
        progress: &(dyn Fn(usize) + Sync),
    ) -> Result<Vec<Vec<u8>>, CodeError> {
        if target.arch != Target::host()?.arch {
            return Err("`cc` compiles only for this machine; leave out the target".into());
        }
        let mut objects = Vec::new();
        for (name, code) in kernels {
            objects.push(compile(&print::function(name, code)?)?);
            progress(objects.len());
        }
        Ok(objects)
    }
}

/// A stage that is in no chain has a row for each step of its outermost loop.
fn own_rows(stage: &Stage) -> Expr {
    stage.axes.first().map_or(1.into(), |&(_, extent)| extent)
}

/// Writes what one task does, and gives the number of tasks.
fn write_task(w: &mut Writer<'_>, stages: &[Stage], rows: Expr, plan: &Plan) -> Expr {
    let first = w.task() * plan.rows_per_task;
    w.repeat(first, rows.minimum(first + plan.rows_per_task), |w, row| {
        for stage in stages {
            // A result that only the next stages read needs room for just this row.
            if let Some(length) = w.group().tensors[stage.output].row_length(rows) {
                w.keep_in_scratch(stage.output, row * length, length);
            }
            write_row(w, stage, rows, row);
        }
    });
    rows.ceil_div(plan.rows_per_task)
}

fn write_row(w: &mut Writer<'_>, stage: &Stage, rows: Expr, row: Expr) {
    let row_axes = stage.row_axes(rows).expect("a group's stages can be cut into its rows");
    let (outer, inner) = stage.axes.split_at(row_axes);
    let start = Point::scalar(coordinates(row, outer));
    w.nest(&[inner, &stage.unrolled].concat(), &start, &mut |w, point| {
        let total = stage.reduce.as_ref().map(|reduce| {
            let total = w.new_total(reduce, 1);
            w.nest(&reduce.axes, point, &mut |w, term| w.accumulate(reduce, term.clone(), total));
            w.read(total)
        });
        w.store(stage, point, total);
    });
}

/// From C to an object.
fn compile(source: &str) -> Result<Vec<u8>, CodeError> {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("kernel.c"), source)?;
    let cc = Command::new("cc").args(CC_FLAGS).arg("kernel.c").current_dir(&folder).output();
    let cc = cc.map_err(|cause| format!("cannot run `cc`: {cause}"))?;
    if !cc.status.success() {
        return Err(format!("`cc` failed: {}", String::from_utf8_lossy(&cc.stderr)).into());
    }
    Ok(std::fs::read(folder.path().join("kernel.o"))?)
}

#[cfg(test)]
mod tests {
    use tensmith::ir::{Function, parse};
    use tensmith::{Compiler, RunOptions, Tensor};

    use super::*;

    fn function(text: &str) -> Function {
        parse(text, &tensmith_ops::registry()).unwrap()
    }

    fn waves(shape: &[usize]) -> Tensor {
        let elements = (0..shape.iter().product()).map(|n| (n as f32 * 0.7).sin()).collect();
        Tensor::from_vec(shape, elements).unwrap()
    }

    /// Compares the compiled function with the interpreter, and gives the names of its kernels.
    #[track_caller]
    fn kernels_that_agree(function: Function, inputs: &[(&str, Tensor)]) -> Vec<String> {
        let expected = tensmith::interpret(&function, inputs.to_vec()).unwrap();
        let model = Compiler::new().backend(PrintsC).compile_function(function).unwrap();
        let outputs =
            model.run_with(inputs.to_vec(), &RunOptions::default().profile(true)).unwrap();
        for (found, expected) in outputs.values().iter().zip(&expected) {
            let [found, expected] = [found, expected].map(|value| value.as_tensor().unwrap());
            assert_eq!(found.shape(), expected.shape());
            for (found, expected) in found.to_f64s().into_iter().zip(expected.to_f64s()) {
                assert!((found - expected).abs() < 1e-5, "{found} is not {expected}");
            }
        }
        outputs.profile().iter().map(|launch| launch.name.clone()).collect()
    }

    #[test]
    fn a_trained_model_agrees_with_the_interpreter() {
        let onnx = concat!(env!("CARGO_MANIFEST_DIR"), "/../digits/model.onnx");
        let digits = Compiler::new().import(onnx).unwrap();
        let kernels = kernels_that_agree(digits, &[("pixels", waves(&[1, 1, 8, 8]))]);
        assert!(!kernels.is_empty() && kernels.iter().all(|name| name == "plain loops"));
    }

    #[test]
    fn attention_is_one_kernel() {
        let attention = function(
            "func f(%q: f32[n, 8], %keys: f32[8, m], %values: f32[m, 8]) {
               %scores = matmul(%q, %keys)
               %weights = softmax(%scores, axis=1)
               %y = matmul(%weights, %values)
               return y = %y
             }",
        );
        let inputs = [("q", waves(&[37, 8])), ("keys", waves(&[8, 5])), ("values", waves(&[5, 8]))];
        assert_eq!(kernels_that_agree(attention, &inputs).len(), 1);
    }

    #[test]
    fn indices_from_data_are_checked() {
        let lookup = function(
            "func f(%table: f32[n], %ids: i64[m]) {
               %y = compute f32[m] {
                 bind id < n = %ids[i0] / 2
                 %table[id] + %table[(i0 - 3) / 2 | i0 >= 3 && i0 < 2*n]
               }
               return y = %y
             }",
        );
        let inputs = |last: i64| {
            [
                ("table", waves(&[3])),
                ("ids", Tensor::from_slice(&[5], &[4, 0, 1, 3, last]).unwrap()),
            ]
        };
        kernels_that_agree(lookup.clone(), &inputs(5));
        let model = Compiler::new().backend(PrintsC).compile_function(lookup).unwrap();
        assert!(model.run(inputs(6)).unwrap_err().to_string().contains("out of range"));
    }

    #[test]
    fn what_it_cannot_print_is_refused() {
        let halves = function("func f(%x: f16[n]) { %y = neg(%x) return y = %y }");
        let refusal = Compiler::new().backend(PrintsC).compile_function(halves).unwrap_err();
        assert!(refusal.to_string().contains("the C back end lacks f16"), "{refusal}");
    }
}
