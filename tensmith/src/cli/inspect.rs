//! `tensmith inspect`.

use std::collections::BTreeMap;

use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::json;
use tensmith_ir::{ErrorKind, Function, NodeKind};
use tensmith_runtime::program::{Instr, Program};
use tensmith_runtime::{Dim, Port, ValueType};

use super::args::Inspect;
use super::{print, session, text};
use crate::format::Format;
use crate::{Error, Result, Signature, Tensor};

#[derive(Serialize)]
struct Report {
    format: &'static str,
    inputs: Vec<PortReport>,
    outputs: Vec<PortReport>,
    weights: Weights,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
struct PortReport {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    dtype: Option<&'static str>,
    /// A number, a name or null for each.
    dims: Option<Vec<serde_json::Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    required: Option<bool>,
}

#[derive(Default, Serialize)]
struct Weights {
    tensors: usize,
    elements: usize,
    bytes: usize,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Body {
    Model {
        operators: BTreeMap<String, usize>,
        /// So that a script finds this list whether or not the model could be imported.
        unsupported: [String; 0],
    },
    Artifact {
        architecture: String,
        features: Vec<String>,
        kernels: usize,
        launches: usize,
        code_bytes: usize,
    },
}

pub(super) fn inspect(args: &Inspect) -> Result<String> {
    let path = &args.source.model;
    let format = Format::of(path)?.name();
    let (signature, weights, body) = if session::is_artifact(&args.source, None)? {
        let program = Program::load(path)?;
        if args.verify {
            tensmith_runtime::verify_artifact(path)?;
        }
        if args.bytecode {
            return Ok(text::printable(&program.to_string(), &['\n']));
        }
        of_artifact(&program)
    } else if args.bytecode || args.verify {
        return Err(Error::file(path, "has no bytecode or checksum until it is compiled"));
    } else {
        let imported = session::importer(&args.source).import(path);
        if let Err(Error::Compile(error)) = &imported
            && error.kind() == ErrorKind::Unsupported
            && args.json
        {
            let (operators, error) = (error.operators(), error.to_string());
            print(&text::json(
                &json!({ "format": format, "unsupported": operators, "error": error }),
            ))?;
        }
        of_function(&imported?)?
    };
    let report = Report {
        format,
        inputs: signature
            .inputs()
            .iter()
            .map(|port| describe(port, Some(port.is_required())))
            .collect(),
        outputs: signature.outputs().iter().map(|port| describe(port, None)).collect(),
        weights,
        body,
    };
    Ok(if args.json { text::json(&report) } else { report.to_text() })
}

fn of_function(function: &Function) -> Result<(Signature, Weights, Body)> {
    let (mut weights, mut operators) = (Weights::default(), BTreeMap::new());
    function
        .inputs()
        .iter()
        .filter_map(|input| input.default())
        .for_each(|tensor| weights.add(tensor));
    function.body().walk(&mut |node| {
        let name = match node.kind() {
            NodeKind::Constant(tensor) => return weights.add(tensor),
            NodeKind::Op(op) => op.name(),
            NodeKind::Builtin(name, _) => name,
            NodeKind::Compute(_) => "compute",
            NodeKind::Launch(_) => "launch",
            NodeKind::Reshape => "reshape",
            NodeKind::If(_) => "if",
            NodeKind::Loop { .. } => "loop",
            // The rest keep track of sizes and do no work on tensors.
            _ => return,
        };
        *operators.entry(name.to_owned()).or_default() += 1;
    });
    Ok((crate::signature(function)?, weights, Body::Model { operators, unsupported: [] }))
}

fn of_artifact(program: &Program) -> (Signature, Weights, Body) {
    let mut weights = Weights::default();
    program.constants().iter().for_each(|tensor| weights.add(tensor));
    let body = Body::Artifact {
        architecture: program.cpu().map_or("any".to_owned(), |cpu| cpu.architecture.clone()),
        features: program.cpu().map(|cpu| cpu.features.clone()).unwrap_or_default(),
        kernels: program.kernels().len(),
        launches: program.code().iter().filter(|step| matches!(step, Instr::Launch(_))).count(),
        code_bytes: program.object_code().iter().map(Vec::len).sum(),
    };
    (program.signature().clone(), weights, body)
}

fn describe(port: &Port, required: Option<bool>) -> PortReport {
    let mut content = port.ty();
    while let ValueType::Optional(inner) = content {
        content = inner;
    }
    let (dtype, dims) = match content {
        ValueType::Tensor { dtype, dims } => (Some(dtype), Some(dims)),
        ValueType::Sequence { dtype, dims } => (Some(dtype), dims.as_ref()),
        ValueType::UnrankedTensor { dtype } => (Some(dtype), None),
        _ => (None, None),
    };
    let dim = |dim: &Dim| match dim {
        Dim::Fixed(size) => json!(size),
        Dim::Named(name) => json!(name),
        _ => json!(null),
    };
    PortReport {
        name: port.name().to_owned(),
        ty: port.ty().to_string(),
        dtype: dtype.map(|dtype| dtype.name()),
        dims: dims.map(|dims| dims.iter().map(dim).collect()),
        required,
    }
}

impl Weights {
    fn add(&mut self, tensor: &Tensor) {
        self.tensors += 1;
        self.elements += tensor.len();
        self.bytes += tensor.bytes().len();
    }
}

impl Report {
    fn to_text(&self) -> String {
        let ports = |ports: &[PortReport]| {
            let remark = |port: &PortReport| {
                if port.required == Some(false) { "may be left out" } else { "" }
            };
            text::table(
                ports.iter().map(|p| [p.name.clone(), p.ty.clone(), remark(p).to_owned()]),
                0,
            )
        };
        let body = match &self.body {
            Body::Model { operators, .. } => {
                let mut rows: Vec<_> = operators.iter().collect();
                rows.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
                let rows = rows.into_iter().map(|(name, count)| [count.to_string(), name.clone()]);
                format!("operators:\n{}", text::table(rows, 1))
            }
            Body::Artifact { architecture, features, kernels, launches, code_bytes } => format!(
                "code: {} in {}, launched from {}\nneeds: {architecture} {}\n",
                DecimalBytes(*code_bytes as u64),
                text::count(*kernels, "kernel"),
                text::count(*launches, "place"),
                features.join(" "),
            ),
        };
        format!(
            "{}\ninputs:\n{}outputs:\n{}weights: {} in {} ({})\n{body}",
            self.format,
            ports(&self.inputs),
            ports(&self.outputs),
            DecimalBytes(self.weights.bytes as u64),
            text::count(self.weights.tensors, "tensor"),
            text::count(self.weights.elements, "element"),
        )
    }
}
