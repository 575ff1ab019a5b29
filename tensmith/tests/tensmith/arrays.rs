//! Tensor files.

use tensmith::runtime::ValueType;
use tensmith::{DType, Tensor, Value, tensor_files};

use crate::support::{Shell, fixture};

fn counting(dtype: DType, shape: &[usize]) -> Tensor {
    let count: usize = shape.iter().product();
    Tensor::from_bits(dtype, shape, (0..count).map(|n| dtype.encode(n as f64))).unwrap()
}

#[test]
fn every_order_that_numpy_writes_gives_the_same_array() {
    for (name, dtype) in [
        ("fortran_f32.npy", DType::F32),
        ("big_endian_f64.npy", DType::F64),
        ("fortran_big_endian_i16.npy", DType::I16),
        ("version_2_f16.npy", DType::F16),
    ] {
        assert_eq!(tensor_files::read_npy(fixture(name)).unwrap(), counting(dtype, &[2, 3, 4]));
    }
}

#[test]
fn a_compressed_archive_is_read() {
    let expected = [
        ("counting".to_owned(), counting(DType::U8, &[2, 3, 4])),
        ("scalar".to_owned(), Tensor::from_slice(&[], &[true]).unwrap()),
        ("empty".to_owned(), counting(DType::I64, &[0, 3])),
    ];
    assert_eq!(tensor_files::read(fixture("compressed.npz")).unwrap(), expected);
}

#[test]
fn what_is_written_is_read_back_or_refused_by_name() {
    let shell = Shell::new();
    for (file, dtypes) in [("t.safetensors", 16), ("t.NPZ", 12)] {
        let mut held = 0;
        for &dtype in DType::ALL {
            let tensors = [("a/b:0", &[2, 3][..]), ("empty", &[3, 0]), ("scalar", &[])]
                .map(|(name, shape)| (name.to_owned(), counting(dtype, shape)));
            let values = tensors.clone().map(|(name, tensor)| (name, Value::from(tensor)));
            match tensor_files::write(shell.path(file), values.iter().map(|(n, v)| (&**n, v))) {
                Ok(()) => {
                    assert_eq!(tensor_files::read(shell.path(file)).unwrap(), tensors);
                    held += 1;
                }
                Err(error) => assert!(error.to_string().contains("cannot hold `a/b:0`"), "{error}"),
            }
        }
        assert_eq!(held, dtypes, "{file}");
    }
}

#[test]
fn any_name_is_read_back_or_refused_with_a_format_that_holds_it() {
    let (shell, long) = (Shell::new(), "n".repeat(70_000));
    let cases: &[(&[&str], Option<&str>)] = &[
        (&["", "/a/b:0", "../a", "a/", "a\\b", "\"\u{e9}\n", "b.npy"], None),
        (&["__metadata__"], Some("safetensors")),
        (&["a\0b"], Some("npz")),
        (&["__MACOSX/a"], Some("npz")),
        (&["a", "a.npy"], Some("npz")),
        (&["a/b", "a\\b"], Some("npz")),
        (&[&long], Some("npz")),
    ];
    for &(names, refusing) in cases {
        let values = Vec::from_iter((0..names.len()).map(|n| counting(DType::U8, &[n]).into()));
        for (format, other) in [("safetensors", "npz"), ("npz", "safetensors")] {
            let path = shell.path(&format!("t.{format}"));
            let written = tensor_files::write(&path, names.iter().copied().zip(&values));
            if refusing == Some(format) {
                assert!(written.unwrap_err().to_string().ends_with(&format!("write .{other}")));
                continue;
            }
            written.unwrap();
            let mut found = tensor_files::read(&path).unwrap();
            found.sort_by_key(|(_, tensor)| tensor.len());
            assert!(found.iter().map(|(name, _)| name).eq(names), "{names:?} in {format}");
        }
    }
}

#[test]
fn a_header_s_length_is_not_taken_for_another_format() {
    let shell = Shell::new();
    let name = "n".repeat(usize::from(u16::from_le_bytes(*b"PK")) - 56);
    shell.put_tensors("t.safetensors", &[(&name, counting(DType::U8, &[1]))]);
    assert!(shell.read("t.safetensors").starts_with(b"PK"));
    assert_eq!(tensor_files::read(shell.path("t.safetensors")).unwrap()[0].0, name);
}

#[test]
fn an_input_named_like_an_element_is_not_taken_into_the_sequence() {
    let shell = Shell::new();
    let mut program = tensmith::runtime::program::Program::default();
    program.input("s", ValueType::Sequence { dtype: DType::U8, dims: None }, None);
    program.input("s.1", ValueType::UnrankedTensor { dtype: DType::U8 }, None);
    let [element, tensor] = [1, 2].map(|length| counting(DType::U8, &[length]));
    shell.put_tensors("t.npz", &[("s.0", element.clone()), ("s.1", tensor.clone())]);
    let inputs = tensor_files::read_inputs(shell.path("t.npz"), program.signature()).unwrap();
    assert_eq!(inputs, [("s".into(), vec![element].into()), ("s.1".into(), tensor.into())]);
}

#[test]
fn arrays_of_other_things_are_refused() {
    for name in ["strings.npy", "records.npy"] {
        let error = tensor_files::read_npy(fixture(name)).unwrap_err().to_string();
        assert!(error.contains("not plain numbers"), "{error}");
    }
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let shell = Shell::new();
    shell.put_tensors("whole.safetensors", &[("x", counting(DType::F32, &[4]))]);
    for path in
        [shell.path("whole.safetensors"), fixture("compressed.npz"), fixture("fortran_f32.npy")]
    {
        let whole = std::fs::read(path).unwrap();
        for length in 0..whole.len() {
            shell.put("cut", &whole[..length]);
            assert!(tensor_files::read(shell.path("cut")).is_err());
            assert!(tensor_files::read_npy(shell.path("cut")).is_err());
        }
    }
}

#[test]
fn a_header_that_claims_too_much_is_refused() {
    let shell = Shell::new();
    let header = "{'descr': '<f4', 'fortran_order': True, 'shape': (4294967296, 4294967296, 2)}\n";
    let huge_shape =
        [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
    for bytes in [&huge_shape[..], b"\x93NUMPY\x02\x00\xff\xff\xff\xff{"] {
        shell.put("x.npy", bytes);
        let error = tensor_files::read_npy(shell.path("x.npy")).unwrap_err().to_string();
        assert!(error.contains("damaged"), "{error}");
    }
}
