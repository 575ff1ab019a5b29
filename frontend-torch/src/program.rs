//! The parts of `model.json` that matter, as `torch/_export/serde/schema.py` defines them.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;
use serde::de::IgnoredAny;
use tensmith_ir::{DType, Error, Result};

#[derive(Deserialize)]
pub(crate) struct Program {
    pub graph_module: GraphModule,
    /// By the infix text of a symbol or of an expression.
    pub range_constraints: BTreeMap<String, Bounds>,
    #[serde(default)]
    pub guards_code: Vec<String>,
    /// Such as `2.9.0+cpu`.
    #[serde(default)]
    pub torch_version: String,
}

/// Inclusive bounds.
#[derive(Deserialize)]
pub(crate) struct Bounds {
    pub min_val: Option<i64>,
    pub max_val: Option<i64>,
}

#[derive(Deserialize)]
pub(crate) struct GraphModule {
    pub graph: Graph,
    pub signature: Signature,
    /// The whole module comes first.
    #[serde(default)]
    pub module_call_graph: Vec<Module>,
    #[serde(default)]
    pub treespec_namedtuple_fields: HashMap<String, NamedTuple>,
}

#[derive(Deserialize)]
pub(crate) struct Module {
    pub signature: Option<Forward>,
}

/// The arguments of a module's `forward`.
#[derive(Deserialize)]
pub(crate) struct Forward {
    /// How they nest, as JSON.
    pub in_spec: String,
    pub forward_arg_names: Option<Vec<String>>,
}

#[derive(Deserialize)]
pub(crate) struct NamedTuple {
    pub field_names: Vec<String>,
}

#[derive(Deserialize)]
pub(crate) struct Signature {
    pub input_specs: Vec<InputSpec>,
    pub output_specs: Vec<OutputSpec>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InputSpec {
    UserInput {},
    ConstantInput { name: String },
    Parameter { parameter_name: String },
    Buffer { buffer_name: String },
    TensorConstant { tensor_constant_name: String },
    CustomObj { custom_obj_name: String },
    Token {},
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum OutputSpec {
    #[serde(alias = "loss_output")]
    UserOutput {},
    /// A functional graph returns the new value of what the module changes in place.
    #[serde(
        rename = "buffer_mutation",
        alias = "parameter_mutation",
        alias = "user_input_mutation"
    )]
    Mutation {
        #[serde(rename = "buffer_name", alias = "parameter_name", alias = "user_input_name")]
        target: String,
    },
    #[serde(rename = "gradient_to_parameter", alias = "gradient_to_user_input")]
    Gradient {
        #[serde(rename = "parameter_name", alias = "user_input_name")]
        target: String,
    },
    Token {},
}

#[derive(Deserialize)]
pub(crate) struct Graph {
    pub inputs: Vec<Argument>,
    pub outputs: Vec<Argument>,
    pub nodes: Vec<Call>,
    pub tensor_values: HashMap<String, TensorMeta>,
    pub sym_int_values: HashMap<String, SymInt>,
}

/// One node of a graph.
#[derive(Deserialize)]
pub(crate) struct Call {
    pub target: String,
    pub inputs: Vec<NamedArgument>,
    pub outputs: Vec<Argument>,
    pub name: Option<String>,
    pub metadata: Metadata,
}

#[derive(Deserialize)]
pub(crate) struct Metadata {
    pub stack_trace: Option<String>,
}

impl Graph {
    /// This graph, and those of its branches and loops at any depth.
    pub fn with_inner(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let graph = pending.pop()?;
            let inputs = graph.nodes.iter().flat_map(|call| &call.inputs);
            pending.extend(inputs.filter_map(|input| match &input.arg {
                Argument::Graph { graph } => Some(&**graph),
                _ => None,
            }));
            Some(graph)
        })
    }
}

impl Call {
    /// The target as users write it, such as `aten.add.Tensor`.
    pub fn operator(&self) -> &str {
        self.target.strip_prefix("torch.ops.").unwrap_or(&self.target)
    }

    /// The operator that it wraps, if it is how a functional graph calls one that writes in place.
    pub fn functionalized(&self) -> Option<&str> {
        let is_wrapper = self.operator().starts_with("higher_order.auto_functionalized");
        match &self.inputs.first()?.arg {
            Argument::Operator(target) if is_wrapper => target.strip_prefix("torch.ops."),
            _ => None,
        }
    }

    /// The innermost place outside PyTorch that made this node, as `file:line`, and its code.
    pub fn source_line(&self) -> Option<(String, &str)> {
        let frames = self.metadata.stack_trace.as_deref()?.rsplit("File \"");
        let mut frames = frames.filter_map(|frame| frame.split_once("\", line "));
        let is_torch = |path: &str| path.replace('\\', "/").contains("-packages/torch/");
        let (path, rest) = frames.clone().find(|(path, _)| !is_torch(path)).or(frames.next())?;
        let (file, line) = (path.rsplit(['/', '\\']).next()?, rest.split(',').next()?);
        Some((format!("{file}:{line}"), rest.lines().nth(1).unwrap_or_default().trim()))
    }

    /// How errors and profiles name it.
    pub fn label(&self) -> String {
        let name = self.name.as_deref().or_else(|| self.outputs.first()?.name());
        let name = name.map(|name| format!(" {name:?}")).unwrap_or_default();
        let place = self.source_line().map(|(place, _)| format!(" at {place}")).unwrap_or_default();
        format!("{}{name}{place}", self.operator())
    }
}

#[derive(Deserialize)]
pub(crate) struct NamedArgument {
    pub name: String,
    pub arg: Argument,
    kind: Option<u32>,
}

impl NamedArgument {
    /// Whether the call gave it by keyword, and not by position.
    pub fn is_keyword(&self) -> bool {
        const KEYWORD: u32 = 2;
        self.kind == Some(KEYWORD)
    }
}

#[derive(Deserialize)]
pub(crate) enum Argument {
    #[serde(rename = "as_none")]
    None(IgnoredAny),
    #[serde(rename = "as_name")]
    Name(String),
    #[serde(rename = "as_tensor")]
    Tensor(Named),
    #[serde(rename = "as_tensors")]
    Tensors(Vec<Named>),
    #[serde(rename = "as_int")]
    Int(i128),
    #[serde(rename = "as_ints")]
    Ints(Vec<i64>),
    #[serde(rename = "as_float")]
    Float(Float),
    #[serde(rename = "as_floats")]
    Floats(Vec<Float>),
    #[serde(rename = "as_complex")]
    Complex { real: Float, imag: Float },
    #[serde(rename = "as_bool")]
    Bool(bool),
    #[serde(rename = "as_bools")]
    Bools(Vec<bool>),
    #[serde(rename = "as_string")]
    Text(String),
    #[serde(rename = "as_scalar_type")]
    DType(u32),
    #[serde(rename = "as_memory_format")]
    MemoryFormat(u32),
    #[serde(rename = "as_graph")]
    Graph { graph: Box<Graph> },
    #[serde(rename = "as_operator")]
    Operator(String),
    /// A name or a literal.
    #[serde(rename = "as_sym_int", alias = "as_sym_float", alias = "as_sym_bool")]
    #[serde(alias = "as_optional_tensor")]
    Either(Box<Argument>),
    #[serde(rename = "as_sym_ints", alias = "as_sym_floats", alias = "as_sym_bools")]
    #[serde(alias = "as_optional_tensors")]
    List(Vec<Argument>),
    /// What no supported operator computes with.
    #[serde(rename = "as_device", alias = "as_layout")]
    #[serde(alias = "as_strings", alias = "as_custom_obj")]
    #[serde(alias = "as_nested_tensors", alias = "as_int_lists")]
    #[serde(alias = "as_float_lists", alias = "as_string_to_argument")]
    Opaque(IgnoredAny),
}

impl Argument {
    /// The name of the one value that it refers to.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Name(name) | Self::Tensor(Named { name }) => Some(name),
            Self::Either(inner) => inner.name(),
            _ => None,
        }
    }

    /// The name of each value that it stands for, where there is one.
    pub fn names(&self) -> Vec<Option<&str>> {
        match self {
            Self::Tensors(list) => list.iter().map(|named| Some(named.name.as_str())).collect(),
            Self::List(list) => list.iter().map(Self::name).collect(),
            _ => vec![self.name()],
        }
    }
}

#[derive(Deserialize)]
pub(crate) struct Named {
    pub name: String,
}

/// A number, or the name of one that JSON lacks.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct Float(pub f64);

impl TryFrom<serde_json::Value> for Float {
    type Error = &'static str;

    fn try_from(json: serde_json::Value) -> Result<Self, Self::Error> {
        json.as_f64().or_else(|| json.as_str()?.parse().ok()).map(Self).ok_or("expected a float")
    }
}

/// What the exporter recorded of a tensor.
#[derive(Deserialize, PartialEq)]
pub(crate) struct TensorMeta {
    dtype: u32,
    layout: u32,
    pub sizes: Vec<SymInt>,
    pub strides: Vec<SymInt>,
    pub storage_offset: SymInt,
    pub device: Device,
}

#[derive(Deserialize, PartialEq)]
pub(crate) struct Device {
    #[serde(rename = "type")]
    pub kind: String,
    index: Option<i64>,
}

impl TensorMeta {
    pub fn is_complex(&self) -> bool {
        matches!(self.dtype, 9..=11)
    }

    /// The dtype of a dense tensor, or of its parts if it is complex. Any other is refused.
    pub fn dtype(&self) -> Result<DType> {
        const STRIDED: u32 = 7;
        if self.layout != STRIDED {
            return Err(Error::unsupported("sparse tensors are not supported")
                .with_remedy("in the model's source, make them dense with `.to_dense()`"));
        }
        dtype(self.dtype)
    }
}

#[derive(Deserialize, PartialEq)]
pub(crate) enum SymInt {
    #[serde(rename = "as_int")]
    Int(i64),
    /// SymPy's `srepr` of an expression, and its value for the example inputs.
    #[serde(rename = "as_expr")]
    Expr { expr_str: String, hint: Option<Hint> },
}

#[derive(Deserialize, PartialEq)]
pub(crate) struct Hint {
    pub as_int: Option<i64>,
}

/// The dtype that the file writes as `code`, or that of its parts if it is complex.
pub(crate) fn dtype(code: u32) -> Result<DType> {
    Ok(match code {
        1 => DType::U8,
        2 => DType::I8,
        3 => DType::I16,
        4 => DType::I32,
        5 => DType::I64,
        6 | 9 => DType::F16,
        7 | 10 => DType::F32,
        8 | 11 => DType::F64,
        12 => DType::Bool,
        13 => DType::BF16,
        28 => DType::U16,
        29 => DType::F8E4M3FN,
        30 => DType::F8E5M2,
        31 => DType::F8E4M3FNUZ,
        32 => DType::F8E5M2FNUZ,
        33 => DType::F8E8M0,
        34 => DType::U32,
        35 => DType::U64,
        _ => return Err(Error::unsupported(format!("dtype number {code} is not known"))),
    })
}
