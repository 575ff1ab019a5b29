//! Strings and maps in programs, in artifacts, in files and at the command line.

use tensmith::runtime::builtins;
use tensmith::{DType, Maps, Strings, Tensor, Value, tensor_files};

use crate::support::{Shell, fixture};

const SCORES: &str = "
func f(%words: string[n], %weights: map<i64, f32>[]) {
  %keys: i64[k], %values: f32[k] = builtin maps.parts(%weights)
  %labels: string[k] = builtin strings.format(%keys) [8, 0]
  %ranks: i64[n] = builtin strings.ranks(%words)
  %table = compute f32[n, k] { f32(%ranks[i0]) * %values[i1] }
  %scores: map<string, f32>[n] = builtin maps.from_parts(%labels, %table)
  %twice: string[n] = builtin strings.append(%words, %words) [n]
  return twice = %twice, scores = %scores
}";

fn strings(items: &[&str]) -> Value {
    Strings::new(&[items.len()], items).unwrap().into()
}

fn shell() -> Shell {
    let shell = Shell::new();
    shell.put("scores.tsir", SCORES);
    let keys = Tensor::from_slice(&[2], &[7_i64, -1]).unwrap();
    let weights = Maps::new(keys, Tensor::from_slice(&[2], &[2_f32, 3.0]).unwrap()).unwrap();
    let inputs = [("words", &strings(&["ü", "a\0b"])), ("weights", &weights.into())];
    tensor_files::write(shell.path("in.npz"), inputs).unwrap();
    shell
}

#[test]
fn an_artifact_runs_from_files_to_files() {
    let shell = shell();
    shell.put("printed.tsir", shell.prints("opt scores.tsir --passes eliminate-dead-code"));
    shell.prints("compile printed.tsir -o scores.tsm");
    let outputs = &shell.json("inspect scores.tsm --json")["outputs"];
    assert_eq!(outputs[0]["type"], "string[n]");
    assert_eq!(outputs[1]["type"], "map<string, f32>[n]");

    let expected = [
        ("twice".to_owned(), strings(&["üü", "a\0ba\0b"])),
        ("scores.keys".to_owned(), strings(&["7", "-1"])),
        (
            "scores.values".to_owned(),
            Tensor::from_slice(&[2, 2], &[2_f32, 3., 0., 0.]).unwrap().into(),
        ),
    ];
    for model in ["scores.tsm", "scores.tsir --interpret"] {
        shell.prints(&format!("run {model} --inputs in.npz --output out.npz"));
        assert_eq!(tensor_files::read_values(shell.path("out.npz")).unwrap(), expected);
    }
    let printed = shell.prints("run scores.tsm --inputs in.npz");
    assert!(
        printed.starts_with("twice: string[2]\n  [\"üü\", \"a\\0ba\\0b\"]\nscores: map<"),
        "{printed}"
    );
    shell.refuses("run scores.tsm --inputs in.npz --output out.safetensors", "write .npz");
    shell.refuses("run scores.tsm --inputs digits.safetensors", "`weights.keys`");
    assert!(shell.prints("verify scores.tsir --dim n=3").contains("agrees"));
}

#[test]
fn a_folder_holds_strings_and_maps() {
    let shell = shell();
    shell.put(
        "same.tsir",
        "func f(%a: string[n], %b: map<string, f32>[n]) { return c = %a, d = %b }",
    );
    std::fs::create_dir(shell.path("data")).unwrap();
    shell.prints("run scores.tsir --inputs in.npz --output data");
    for n in 0..2 {
        shell.put(&format!("data/input_{n}.pb"), shell.read(&format!("data/output_{n}.pb")));
    }
    let direct = shell.prints("run scores.tsir --inputs in.npz");
    let renamed = direct.replace("twice", "c").replace("scores", "d");
    assert_eq!(shell.prints("run same.tsir --inputs data"), renamed);
}

#[test]
fn numpy_strings_are_read_in_any_layout() {
    let expected = Value::from(Strings::new(&[2, 2], ["a", "grün", "", "b\0c"]).unwrap());
    for name in ["fortran_big_endian_text.npy", "bytes.npy"] {
        assert_eq!(tensor_files::read_npy_value(fixture(name)).unwrap(), expected, "{name}");
    }
    let error = tensor_files::read_npy_value(fixture("objects.npy")).unwrap_err().to_string();
    assert!(error.contains("astype(str)"), "{error}");

    let shell = Shell::new();
    let whole = std::fs::read(fixture("bytes.npy")).unwrap();
    shell.put("cut.npy", &whole[..whole.len() - 1]);
    assert!(tensor_files::read_npy_value(shell.path("cut.npy")).is_err());
    let write = |item: &[u8]| {
        let value = Value::from(Strings::new(&[], [item]).unwrap());
        tensor_files::write(shell.path("raw.npy"), [("raw", &value)]).map(|()| value)
    };
    let raw = write(b"\xff").unwrap();
    assert!(write(b"a\0").unwrap_err().to_string().contains("would drop the zero"));
    assert_eq!(tensor_files::read_npy_value(shell.path("raw.npy")).unwrap(), raw);
}

#[test]
fn builtins_check_what_they_are_given() {
    let ints =
        |elements: &[i64]| Value::from(Tensor::from_slice(&[elements.len()], elements).unwrap());
    let table = |shape: &[usize]| Value::from(Tensor::zeros(DType::U16, shape).unwrap());
    let words = || strings(&["a", "b"]);
    let cases: [(_, Vec<Value>, &[i64], _); 8] = [
        ("strings.take", vec![ints(&[2]), words()], &[], "out of range"),
        ("strings.take", vec![ints(&[-1]), words()], &[], "out of range"),
        ("strings.reshape", vec![words()], &[3], "cannot reshape"),
        ("strings.equal", vec![words(), words()], &[3], "1 or 3 strings"),
        ("strings.matches", vec![words(), table(&[513]), table(&[1, 0])], &[], "wrong shapes"),
        ("strings.pad_rows", vec![words(), ints(&[3, -1]), strings(&[""])], &[], "add up"),
        ("strings.format", vec![ints(&[1])], &[1 << 40, 0], "precision"),
        ("maps.from_parts", vec![words(), ints(&[1])], &[], "a value for each"),
    ];
    for (name, inputs, ints, cause) in cases {
        let error = builtins::call(name, inputs, ints).unwrap_err().to_string();
        assert!(error.contains(cause), "{name}: {error}");
    }

    let bytes = Tensor::from_slice(&[2], b"ab").unwrap().into();
    let made = builtins::call("strings.from_parts", vec![bytes, ints(&[1, 9, -1, 2])], &[]);
    assert_eq!(made.unwrap(), [strings(&["a", "", "", ""])]);
}
