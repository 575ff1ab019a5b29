//! Tests that build small models from the protobuf messages, and the helpers that they share.

mod control;
mod encoders;
mod graphs;
mod inputs;
mod layers;
mod leniency;
mod microsoft;
mod ml;
mod operators;
mod optimised;
mod outside;
mod ranks;
mod shapes;
mod tensors;

use prost::Message;
use tensmith_frontend::keep_as_seed;
use tensmith_ir::runtime::{Element, Value};
use tensmith_ir::{DType, Function, Result, Tensor, interpret};

use crate::proto::{
    AttributeProto, Container, Dimension, GraphProto, ModelProto, NodeProto, OperatorSetId,
    ShapeProto, TensorTypeProto, TypeProto, ValueInfo, attribute_kind as kind,
};
use crate::{Options, import_bytes, tensor};

fn of<T: Element>(shape: &[usize], elements: &[T]) -> Tensor {
    Tensor::from_slice(shape, elements).unwrap()
}

fn floats(shape: &[usize], elements: &[f32]) -> Tensor {
    of(shape, elements)
}

fn ints(elements: &[i64]) -> Tensor {
    of(&[elements.len()], elements)
}

fn scalar<T: Element>(element: T) -> Tensor {
    of(&[], &[element])
}

/// 0, 1, 2 and so on, in this shape.
fn counting(shape: &[usize]) -> Tensor {
    Tensor::from_vec(shape, (0..shape.iter().product()).map(|n: usize| n as f32).collect()).unwrap()
}

/// Names with spaces between them. `_` is the empty name.
fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(|name| if name == "_" { "" } else { name }.to_owned()).collect()
}

fn node(op: &str, inputs: &str, outputs: &str) -> NodeProto {
    let (input, output) = (names(inputs), names(outputs));
    NodeProto { op_type: op.to_owned(), input, output, ..NodeProto::default() }
}

macro_rules! attributes {
    ($($ty:ty, $kind:ident, $field:ident, $convert:expr;)*) => {$(
        impl From<$ty> for AttributeProto {
            fn from(value: $ty) -> Self {
                Self { kind: kind::$kind, $field: $convert(value), ..Self::default() }
            }
        }
    )*};
}

attributes! {
    i64, INT, i, i64::from;
    f32, FLOAT, f, Some;
    &'static str, STRING, s, Into::into;
    Vec<i64>, INTS, ints, Vec::from;
    Vec<f32>, FLOATS, floats, Vec::from;
    Vec<&'static str>, STRINGS, strings, |list: Vec<&'static str>| list.into_iter().map(Into::into).collect();
    Tensor, TENSOR, t, |value| Some(Box::new(tensor::encode("", &value).unwrap()));
    GraphProto, GRAPH, g, |value| Some(Box::new(value));
    TypeProto, TYPE, tp, |value| Some(Box::new(value));
}

impl NodeProto {
    fn with(mut self, name: &str, value: impl Into<AttributeProto>) -> Self {
        self.attribute.push(AttributeProto { name: name.to_owned(), ..value.into() });
        self
    }
}

/// A tensor type whose dims are numbers or names, with commas between them.
fn tensor_type(dtype: DType, dims: &str) -> TypeProto {
    let dim = |text: &str| match text.parse() {
        Ok(size) => Dimension { value: Some(size), ..Dimension::default() },
        Err(_) => Dimension { param: text.to_owned(), ..Dimension::default() },
    };
    let shape = Some(ShapeProto { dim: dims.split_terminator(',').map(dim).collect() });
    let elem_type = tensor::dtype_code(dtype).unwrap();
    TypeProto { tensor: Some(TensorTypeProto { elem_type, shape }), ..TypeProto::default() }
}

fn sequence_type(element: TypeProto) -> TypeProto {
    TypeProto { sequence: Some(Box::new(Container { element })), ..TypeProto::default() }
}

fn optional_type(element: TypeProto) -> TypeProto {
    TypeProto { optional: Some(Box::new(Container { element })), ..TypeProto::default() }
}

/// A graph whose inputs and outputs have no types.
fn graph(inputs: &str, nodes: impl Into<Vec<NodeProto>>, outputs: &str) -> GraphProto {
    let untyped = |list| names(list).into_iter().map(|name| ValueInfo { name, ty: None }).collect();
    let (input, output) = (untyped(inputs), untyped(outputs));
    GraphProto { input, output, node: nodes.into(), ..GraphProto::default() }
}

impl GraphProto {
    fn typed_input(mut self, name: &str, ty: TypeProto) -> Self {
        self.input.push(ValueInfo { name: name.to_owned(), ty: Some(ty) });
        self
    }

    fn input(self, name: &str, dtype: DType, dims: &str) -> Self {
        self.typed_input(name, tensor_type(dtype, dims))
    }

    fn constant(mut self, name: &str, value: Tensor) -> Self {
        self.initializer.push(tensor::encode(name, &value).unwrap());
        self
    }

    fn at_opset(self, version: i64) -> ModelProto {
        let mut opset_import = vec![OperatorSetId { domain: String::new(), version }];
        let own = self.node.iter().find(|node| node.domain == "com.microsoft");
        opset_import.extend(own.map(|n| OperatorSetId { domain: n.domain.clone(), version: 1 }));
        ModelProto { ir_version: 9, graph: Some(self), opset_import, functions: Vec::new() }
    }

    fn model(self) -> ModelProto {
        self.at_opset(21)
    }
}

impl ModelProto {
    fn import_with(&self, options: &Options) -> Result<Function> {
        let bytes = self.encode_to_vec();
        keep_as_seed(&bytes, "onnx");
        import_bytes(bytes, options)
    }

    fn import(&self) -> Result<Function> {
        self.import_with(&Options::default())
    }

    /// The error that importing gives.
    fn refusal(&self) -> String {
        self.import().expect_err("the model should be refused").to_string()
    }

    fn run_values(&self, inputs: &[Value]) -> Result<Vec<Value>> {
        interpret(&self.import()?, inputs)
    }

    fn run(&self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        let inputs: Vec<Value> = inputs.iter().cloned().map(Value::from).collect();
        self.run_values(&inputs)?.into_iter().map(|value| Ok(value.into_tensor()?)).collect()
    }
}

fn input_types(function: &Function) -> Vec<String> {
    function.inputs().iter().map(|input| function.ty(input.value()).to_string()).collect()
}

fn output_types(model: &ModelProto) -> Vec<String> {
    let function = model.import().unwrap();
    function.outputs().map(|(_, value)| function.ty(value).to_string()).collect()
}

/// The outputs of one node. They have to be the same whether its inputs are constants, arrive at
/// run time, or do so with the first one's dims symbolic.
fn evaluate(node: &NodeProto, opset: i64, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    let bare = graph("", [node.clone()], &node.output.join(" "));
    let given = || node.input.iter().filter(|name| !name.is_empty()).zip(inputs).enumerate();
    let fed = |symbolic: bool| {
        let declare =
            |graph: GraphProto, (position, (name, value)): (usize, (&String, &Tensor))| {
                let dim = |(axis, size): (usize, &usize)| match symbolic && position == 0 {
                    true => format!("dim{axis},"),
                    false => format!("{size},"),
                };
                let dims: String = value.shape().iter().enumerate().map(dim).collect();
                graph.input(name, value.dtype(), &dims)
            };
        given().fold(bare.clone(), declare).at_opset(opset).run(inputs)
    };
    let constant =
        given().fold(bare.clone(), |g, (_, (name, value))| g.constant(name, value.clone()));
    let expected = constant.at_opset(opset).run(&[]);
    for symbolic in [false, true] {
        let actual = fed(symbolic);
        assert_eq!(actual.as_ref().ok(), expected.as_ref().ok(), "{actual:?} and {expected:?}");
    }
    expected
}

#[track_caller]
fn assert_mentions(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{parts:?} are not all in: {message}");
}
