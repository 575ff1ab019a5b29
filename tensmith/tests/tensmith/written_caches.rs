//! A session grows a cache in place also where a model writes its rows by their positions.

use std::sync::Arc;

use tensmith::{Compiler, Session, Tensor, ir};

/// `kept` has the last two rows by the model's own account.
const DECODER: &str = "
func f(%new: f32[2, n], %starts: i64[2], %mask: bool[total], %all: f32[2, a], %kept: f32[2, k])
  state all = all_out
  state kept = kept_out
{
  %all_out = write_rows(%all, %new, %starts, axis=1, length=max(a, total))
  %staged = write_rows(%kept, %new, %starts, axis=1, length=k + n)
  %lost = compute i64[2] { %starts[i0] + index(n - 2) }
  %kept_out = evict_rows(%staged, %lost, axis=1, length=2)
  %sums = compute f32[2] sum [max(a, total)] { %all_out[i0, r0] }
  return all_out = %all_out, kept_out = %kept_out, sums = %sums
}";

fn step(
    session: &mut Session,
    new: &[f32],
    starts: [i64; 2],
    total: usize,
) -> Result<Vec<f64>, String> {
    let inputs = [
        ("new", Tensor::from_slice(&[2, new.len() / 2], new).unwrap()),
        ("starts", Tensor::from_slice(&[2], &starts).unwrap()),
        ("mask", Tensor::from_vec(&[total], vec![true; total]).unwrap()),
    ];
    let outputs = session.run(inputs).map_err(|error| error.to_string())?;
    Ok(outputs.tensor("sums").unwrap().to_f64s())
}

#[test]
fn rows_must_follow_those_that_the_session_holds() {
    let function = ir::parse(DECODER, &tensmith_ops::registry()).unwrap();
    let mut session = Session::new(Arc::new(Compiler::new().compile_function(function).unwrap()));
    assert_eq!(step(&mut session, &[1.0, 2.0, 10.0, 20.0], [0, 0], 2), Ok(vec![3.0, 30.0]));
    for (starts, total, cause) in [
        ([2, 1], 3, "holds 2 rows, but the new ones start at 1"),
        ([2, 2], 4, "grows to 3 rows, but 4 are expected"),
    ] {
        let error = step(&mut session, &[4.0, 40.0], starts, total).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert_eq!(step(&mut session, &[4.0, 40.0], [2, 2], 3), Ok(vec![7.0, 70.0]));
    // Nothing was evicted, so the session can go back.
    assert_eq!(session.state("kept").unwrap(), session.state("all").unwrap());
    session.truncate(1).unwrap();
    assert_eq!(step(&mut session, &[8.0, 80.0], [1, 1], 2), Ok(vec![9.0, 90.0]));
}
