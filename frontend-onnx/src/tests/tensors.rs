use std::fs;
use std::path::Path;

use super::*;
use crate::files::ExternalFiles;
use crate::proto::{Entry, SparseTensorProto, TensorProto};
use crate::{ValueKind, decode_value, encode_value, import};

fn blank(dtype: DType, dims: &[i64]) -> TensorProto {
    let data_type = tensor::dtype_code(dtype).unwrap();
    TensorProto { name: "w".into(), data_type, dims: dims.to_vec(), ..TensorProto::default() }
}

fn values(proto: &TensorProto) -> Result<Vec<f64>> {
    Ok(tensor::decode(proto, &ExternalFiles::default())?.to_f64s())
}

#[test]
fn typed_fields_hold_each_dtype() {
    let narrow = |dtype, count, int32_data: &[i32]| {
        values(&TensorProto { int32_data: int32_data.to_vec(), ..blank(dtype, &[count]) }).unwrap()
    };
    assert_eq!(narrow(DType::I8, 2, &[-3, 100]), [-3.0, 100.0]);
    assert_eq!(narrow(DType::U16, 1, &[65535]), [65535.0]);
    assert_eq!(narrow(DType::Bool, 2, &[0, 1]), [0.0, 1.0]);
    assert_eq!(narrow(DType::F16, 1, &[0xC100]), [-2.5]);
    assert_eq!(narrow(DType::I4, 3, &[0x7F, 0x08]), [-1.0, 7.0, -8.0]);
    assert_eq!(narrow(DType::I2, 3, &[0b10_01_11]), [-1.0, 1.0, -2.0]);
    assert_eq!(narrow(DType::F4E2M1, 2, &[0xF1]), [0.5, -6.0]);
    let wide = TensorProto { uint64_data: vec![4_000_000_000], ..blank(DType::U32, &[]) };
    assert_eq!(values(&wide).unwrap(), [4e9]);
}

#[test]
fn every_dtype_survives_a_data_file() {
    for &dtype in DType::ALL {
        let bits = [1.0, -2.0, 0.0, 3.0, 1.0].map(|value| dtype.encode(value));
        let tensor = Tensor::from_bits(dtype, &[5, 1], bits).unwrap();
        let list = Value::from(vec![tensor.clone(), tensor.clone()]);
        for (value, kind) in [
            (tensor.clone().into(), ValueKind::Tensor),
            (tensor.into(), ValueKind::Optional),
            (list.clone(), ValueKind::Sequence),
            (list, ValueKind::Optional),
            (Vec::new().into(), ValueKind::Optional),
            (Value::None, ValueKind::Optional),
        ] {
            assert_eq!(decode_value(&encode_value("x", &value, kind).unwrap(), kind), Ok(value));
        }
    }
}

#[test]
fn data_must_fit_the_dims() {
    let short = TensorProto { float_data: vec![1.0], ..blank(DType::F32, &[2]) };
    assert_mentions(values(&short).unwrap_err(), &["\"w\"", "4 bytes", "takes 8"]);
    for dims in [&[-1][..], &[1 << 40, 1 << 40]] {
        assert_mentions(values(&blank(DType::F32, dims)).unwrap_err(), &["negative or too large"]);
    }
}

#[test]
fn sparse_tensors_take_flat_or_full_indices() {
    let dense = |indices: Tensor, dims: &[i64]| {
        let values = tensor::encode("w", &floats(&[2], &[5.0, 7.0])).unwrap();
        let indices = tensor::encode("", &indices).ok();
        let sparse_initializer = vec![SparseTensorProto { values, indices, dims: dims.to_vec() }];
        GraphProto { sparse_initializer, ..graph("", [], "w") }.model().run(&[])
    };
    let expected = [floats(&[2, 3], &[0.0, 5.0, 0.0, 0.0, 0.0, 7.0])];
    assert_eq!(dense(ints(&[1, 5]), &[2, 3]).unwrap(), expected);
    assert_eq!(dense(of(&[2, 2], &[0_i64, 1, 1, 2]), &[2, 3]).unwrap(), expected);
    assert_mentions(dense(of(&[2, 2], &[0_i64, 3, 1, 2]), &[2, 3]).unwrap_err(), &["out of range"]);
    assert_mentions(dense(ints(&[1, 5]), &[1 << 40]).unwrap_err(), &["1 GiB"]);
}

/// Imports, from `folder`, a model whose output lies at `offset` in the file `location`.
fn import_external(folder: &Path, location: &str, offset: usize) -> Result<Vec<Value>> {
    let entries = [("location", location.to_owned()), ("offset", offset.to_string())];
    let external_data = entries.map(|(key, value)| Entry { key: key.into(), value }).into();
    let weight = TensorProto { is_external: true, external_data, ..blank(DType::I16, &[2]) };
    let model = GraphProto { initializer: vec![weight], ..graph("", [], "w") }.model();
    fs::write(folder.join("model.onnx"), model.encode_to_vec()).unwrap();
    interpret(&import(&folder.join("model.onnx"), &Options::default())?, &[])
}

#[test]
fn external_data_stays_in_the_folder_by_name() {
    let root = tempfile::tempdir().unwrap();
    let (folder, blob) = (root.path().join("model"), root.path().join("blob"));
    fs::create_dir(&folder).unwrap();
    fs::write(&blob, [9, 1, 0, 2, 0]).unwrap();
    std::os::unix::fs::symlink(&blob, folder.join("link")).unwrap();

    assert_eq!(import_external(&folder, "./link", 1).unwrap(), [of(&[2], &[1_i16, 2]).into()]);
    for (location, offset, cause) in [
        ("../blob", 1, "outside"),
        (blob.to_str().unwrap(), 1, "outside"),
        ("absent", 1, "cannot read"),
        (".", 0, "not a regular file"),
        ("link", 2, "4 bytes at offset 2"),
        ("link", usize::MAX, "which has 5"),
    ] {
        assert_mentions(import_external(&folder, location, offset).unwrap_err(), &["\"w\"", cause]);
    }
}

#[test]
fn external_data_may_have_a_length_of_zero() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("data"), [1, 0, 2, 0]).unwrap();
    let files = ExternalFiles::beside(&folder.path().join("model.onnx"), Default::default());
    for (location, dims, expected) in [("data", 2, &[1.0, 2.0][..]), ("missing", 0, &[])] {
        let entries = [("location", location), ("length", "0")];
        let external_data =
            entries.map(|(key, value)| Entry { key: key.into(), value: value.into() }).into();
        let proto = TensorProto { is_external: true, external_data, ..blank(DType::I16, &[dims]) };
        assert_eq!(tensor::decode(&proto, &files).unwrap().to_f64s(), expected);
    }
}
