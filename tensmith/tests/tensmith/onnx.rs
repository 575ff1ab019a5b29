//! Writes small ONNX models, field by field.

fn varint(value: u64) -> Vec<u8> {
    match value {
        ..0x80 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], varint(value >> 7)].concat(),
    }
}

pub fn number(tag: u64, value: u64) -> Vec<u8> {
    [varint(tag << 3), varint(value)].concat()
}

pub fn field(tag: u64, contents: impl AsRef<[u8]>) -> Vec<u8> {
    let contents = contents.as_ref();
    [&varint(tag << 3 | 2), &varint(contents.len() as u64), contents].concat()
}

/// ONNX's numbers for dtypes.
pub const F32: u64 = 1;
pub const I64: u64 = 7;
pub const BOOL: u64 = 9;

/// A graph's node, from `output Op input..`.
pub fn node(line: &str, attributes: &[Vec<u8>]) -> Vec<u8> {
    let words = line.split(' ').zip([2, 4].into_iter().chain(std::iter::repeat(1)));
    let attributes = attributes.iter().map(|attribute| field(5, attribute));
    field(
        1,
        words.map(|(word, tag)| field(tag, word)).chain(attributes).flatten().collect::<Vec<_>>(),
    )
}

pub fn input(name: &str, dtype: u64, dims: &[u64]) -> Vec<u8> {
    let shape: Vec<u8> = dims.iter().flat_map(|&dim| field(1, number(1, dim))).collect();
    let ty = field(1, [number(1, dtype), field(2, shape)].concat());
    field(11, [field(1, name), field(2, ty)].concat())
}

pub fn output(name: &str) -> Vec<u8> {
    field(12, field(1, name))
}

fn initializer(name: &str, dtype: u64, dims: &[u64], data: Vec<u8>) -> Vec<u8> {
    let dims = dims.iter().flat_map(|&dim| number(1, dim)).collect();
    field(5, [dims, number(2, dtype), field(8, name), data].concat())
}

pub fn ints(name: &str, values: &[u64]) -> Vec<u8> {
    let data = values.iter().flat_map(|&value| number(7, value)).collect();
    initializer(name, I64, &[values.len() as u64], data)
}

/// Floats that lie in another file.
pub fn external(name: &str, dims: &[u64], location: &str, offset: u64) -> Vec<u8> {
    let entry = |key, value: &str| field(13, [field(1, key), field(2, value)].concat());
    let place = [entry("location", location), entry("offset", &offset.to_string()), number(14, 1)];
    initializer(name, F32, dims, place.concat())
}

pub fn model(graph: &[Vec<u8>]) -> Vec<u8> {
    [number(1, 8), field(7, graph.concat()), field(8, number(2, 17))].concat()
}
