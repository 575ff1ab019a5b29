use std::sync::Arc;

use tensmith_runtime::{DType, MAX_DIM, Tensor};

use crate::assert_fails;

#[test]
fn sizes_are_checked() {
    assert_fails(Tensor::from_slice(&[2, 2], &[1.0f32; 3]), "needs 4 elements");
    assert_fails(Tensor::from_bits(DType::U8, &[2], [1]), "got fewer");
    assert_fails(Tensor::from_bits(DType::U8, &[2], std::iter::repeat(1)), "got more");
    assert_fails(Tensor::zeros(DType::F32, &[MAX_DIM]), "out of memory");
    assert_fails(Tensor::zeros(DType::F32, &[MAX_DIM, MAX_DIM]), "memory");
    assert_fails(Tensor::zeros(DType::U8, &[0, MAX_DIM + 1]), "memory");
    let empty = Tensor::zeros(DType::F64, &[MAX_DIM, 0]).unwrap();
    assert_eq!(empty.as_slice::<f64>().unwrap(), []);
    assert_fails(empty.reshaped(&[1]), "the sizes differ");
    assert_fails(empty.as_slice::<i64>(), "expected a tensor of i64");
}

#[test]
fn storage_is_shared_where_it_can_be() {
    let elements = vec![1i32, 2];
    let address = elements.as_ptr().cast();
    let tensor = Tensor::from_vec(&[2], elements).unwrap();
    assert_eq!(tensor.reshaped(&[1, 2]).unwrap().bytes().as_ptr(), address);

    let owner = Arc::new((0..16).collect::<Vec<u8>>());
    let window = |dtype, range| Tensor::from_shared(dtype, &[2], owner.clone(), range);
    assert_eq!(window(DType::U16, 2..6).unwrap().bytes().as_ptr(), owner[2..].as_ptr());
    assert_eq!(window(DType::U16, 1..5).unwrap().as_slice::<u16>().unwrap(), [0x0201, 0x0403]);
    assert_eq!(window(DType::Bool, 1..3).unwrap().bytes(), [1, 1]);
    assert_eq!(window(DType::I4, 7..9).unwrap().as_slice::<i8>().unwrap(), [7, -8]);
    assert_fails(window(DType::U8, 15..17), "beyond the end");
}
