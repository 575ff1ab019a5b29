//! ONNX models in which many sizes arrive at run time, so that their formulas could grow unbounded.

use tensmith::{Compiler, Tensor};

use crate::onnx::{self, F32, I64, field, input, node, number, output};

fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|n| n as f32).collect()).unwrap()
}

fn list(sizes: &[i64]) -> Tensor {
    Tensor::from_slice(&[sizes.len()], sizes).unwrap()
}

/// `x` after `op` has been applied to it once for each step, with the step's lists as inputs.
fn chained(op: &str, x: Tensor, steps: &[Vec<Vec<i64>>]) -> Tensor {
    let dims: Vec<u64> = x.shape().iter().map(|&dim| dim as u64).collect();
    let (mut graph, mut inputs) = (vec![input("v0", F32, &dims)], vec![("v0".to_owned(), x)]);
    for (step, lists) in steps.iter().enumerate() {
        let mut line = format!("v{} {op} v{step}", step + 1);
        for (position, sizes) in lists.iter().enumerate() {
            let name = format!("list{step}_{position}");
            graph.push(input(&name, I64, &[sizes.len() as u64]));
            line += &format!(" {name}");
            inputs.push((name, list(sizes)));
        }
        graph.push(node(&line, &[]));
    }
    let last = format!("v{}", steps.len());
    graph.push(output(&last));
    let model = Compiler::new().compile_bytes(onnx::model(&graph)).unwrap();
    model.run(inputs).unwrap().tensor(&last).unwrap().clone()
}

#[track_caller]
fn assert_holds(tensor: &Tensor, shape: &[usize], values: impl IntoIterator<Item = i32>) {
    assert_eq!(tensor.shape(), shape);
    assert_eq!(tensor.to_f64s(), values.into_iter().map(f64::from).collect::<Vec<_>>());
}

#[test]
fn long_chains_of_sizes_from_data_compile() {
    let shapes = [[4, -1, 2], [0, 2, -1], [-1, 0, 6]].iter().cycle().take(12);
    let reshapes: Vec<_> = shapes.map(|shape| vec![shape.to_vec()]).collect();
    assert_holds(&chained("Reshape", counting(&[2, 3, 4]), &reshapes), &[2, 2, 6], 0..24);

    let slices = vec![vec![vec![1], vec![-2]]; 12];
    assert_holds(&chained("Slice", counting(&[44]), &slices), &[8], 12..20);

    let pads = vec![vec![vec![-1, 1]]; 24];
    assert_holds(&chained("Pad", counting(&[30]), &pads), &[30], (24..30).chain([0; 24]));

    let expansions: Vec<_> = (0..24).map(|n| vec![vec![if n < 20 { 1 } else { 2 }, 1]]).collect();
    assert_holds(&chained("Expand", counting(&[1, 3]), &expansions), &[2, 3], [0, 1, 2, 0, 1, 2]);
}

#[test]
fn a_thousand_pieces_may_have_sizes_from_data() {
    const PIECES: usize = 1100;
    let names: Vec<String> = (0..PIECES).map(|n| format!("piece{n}")).collect();
    let outputs: Vec<u8> = names.iter().flat_map(|name| field(2, name)).collect();
    let split = field(1, [field(1, "x"), field(1, "sizes"), outputs, field(4, "Split")].concat());
    let swapped = [&names[3..], &names[..3]].concat().join(" ");
    let axis = [field(1, "axis"), number(3, 0), number(20, 2)].concat();
    let sizes: Vec<i64> = (0..PIECES as i64).map(|n| n % 3).collect();
    let rows = sizes.iter().sum::<i64>() as usize;
    let graph = [
        input("x", F32, &[rows as u64, 2]),
        input("sizes", I64, &[PIECES as u64]),
        split,
        node(&format!("y Concat {swapped}"), &[axis]),
        output("y"),
    ];
    let model = Compiler::new().compile_bytes(onnx::model(&graph)).unwrap();
    let run = |sizes: &[i64]| model.run([("x", counting(&[rows, 2])), ("sizes", list(sizes))]);

    let outputs = run(&sizes).unwrap();
    assert_holds(outputs.tensor("y").unwrap(), &[rows, 2], (6..2 * rows as i32).chain(0..6));
    for wrong in [[0, 1, 3], [0, 1, 1], [-1, 2, 2]] {
        let error = run(&[&wrong, &sizes[3..]].concat()).unwrap_err().to_string();
        assert!(error.contains("Split"), "{error}");
    }
}
