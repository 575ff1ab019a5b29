//! `tensmith inspect`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use indicatif::DecimalBytes;
use serde::Serialize;
use serde_json::json;
use tensmith_ir::{ErrorKind, Function, NodeKind, TensorType};
use tensmith_runtime::program::{Artifact, Entry, Instr, Program, Shader};
use tensmith_runtime::{Dim, Port, ValueType};

use super::args::Inspect;
use super::{print, session, text};
use crate::format::Format;
use crate::{Error, Result, Signature, Tensor};

/// How many of an artifact's weights the text names. JSON has them all.
const WEIGHTS_SHOWN: usize = 5;

#[derive(Serialize)]
struct Report {
    format: &'static str,
    /// Of an artifact, those of the first entry.
    #[serde(flatten)]
    ports: Ports,
    weights: Weights,
    #[serde(flatten)]
    body: Body,
}

#[derive(Serialize)]
struct Ports {
    inputs: Vec<PortReport>,
    outputs: Vec<PortReport>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    states: Vec<StateReport>,
}

#[derive(Serialize)]
struct StateReport {
    input: String,
    output: String,
    /// The dtype of its store, if it has been compiled to a cache.
    cache: Option<&'static str>,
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

/// What an artifact for a GPU needs of one, and how many of its kernels run there.
#[derive(Serialize)]
struct VulkanReport {
    kernels: usize,
    features: BTreeSet<String>,
}

impl VulkanReport {
    fn of(shaders: &[Shader]) -> Self {
        Self {
            kernels: shaders.iter().map(|shader| shader.kernel).collect::<BTreeSet<_>>().len(),
            features: shaders.iter().flat_map(|shader| shader.features.clone()).collect(),
        }
    }

    fn to_text(&self) -> String {
        let features: String = self.features.iter().map(|name| format!(" {name}")).collect();
        format!("on a GPU: {}, needing Vulkan 1.3{features}\n", text::count(self.kernels, "kernel"))
    }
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
        #[serde(skip_serializing_if = "Option::is_none")]
        vulkan: Option<VulkanReport>,
        kernels: usize,
        launches: usize,
        code_bytes: usize,
        entries: Vec<EntryReport>,
        named_weights: Vec<WeightReport>,
    },
}

#[derive(Serialize)]
struct EntryReport {
    name: String,
    #[serde(flatten)]
    ports: Ports,
}

#[derive(Serialize)]
struct WeightReport {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    bytes: usize,
    /// Those that use it.
    entries: Vec<String>,
}

pub(super) fn inspect(args: &Inspect) -> Result<String> {
    let path = &args.source.model;
    let format = Format::of(path)?.name();
    let (ports, weights, body) = if session::is_artifact(&args.source, None)? {
        let artifact = Artifact::load(path)?;
        if args.verify {
            tensmith_runtime::verify_artifact(path)?;
        }
        if args.bytecode {
            return Ok(text::printable(&bytecode(artifact.entries()), &['\n']));
        }
        of_artifact(&artifact)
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
    let report = Report { format, ports, weights, body };
    Ok(if args.json { text::json(&report) } else { report.to_text() })
}

fn of_function(function: &Function) -> Result<(Ports, Weights, Body)> {
    let (mut weights, mut operators) = (Weights::default(), BTreeMap::new());
    function
        .inputs()
        .iter()
        .filter_map(|input| input.default())
        .for_each(|tensor| weights.add(tensor));
    let mut counted = HashSet::new();
    function.body().walk(&mut |node| {
        let name = match node.kind() {
            // A constant that was reshaped is a second node with the same bytes.
            NodeKind::Constant(tensor) if !counted.insert(tensor.bytes().as_ptr_range()) => return,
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
    let states = function.states().iter().map(|state| (state.input(), state.output(), None));
    let ports = Ports::of(&crate::signature(function)?, states);
    Ok((ports, weights, Body::Model { operators, unsupported: [] }))
}

fn bytecode(entries: &[Entry]) -> String {
    let titled = |entry: &Entry| format!("entry {}:\n{}", entry.name(), entry.program());
    match entries {
        [only] => only.program().to_string(),
        _ => entries.iter().map(titled).collect(),
    }
}

fn of_artifact(artifact: &Artifact) -> (Ports, Weights, Body) {
    let mut weights = Weights::default();
    artifact.weights().iter().for_each(|weight| weights.add(weight.tensor()));
    let entries = artifact.entries();
    let first = entries[0].program();
    let total = |of: fn(&Program) -> usize| entries.iter().map(|entry| of(entry.program())).sum();
    let entry = |entry: &Entry| EntryReport {
        name: entry.name().to_owned(),
        ports: Ports::of_program(entry.program()),
    };
    let body = Body::Artifact {
        architecture: first.cpu().map_or("any".to_owned(), |cpu| cpu.architecture.clone()),
        features: first.cpu().map(|cpu| cpu.features.clone()).unwrap_or_default(),
        vulkan: first.shaders().map(VulkanReport::of),
        kernels: total(|program| program.kernels().len()),
        launches: total(|program| {
            program.code().iter().filter(|step| matches!(step, Instr::Launch(_))).count()
        }),
        code_bytes: total(|program| {
            let shaders =
                program.shaders().into_iter().flatten().map(|own| size_of_val(&own.words[..]));
            program.object_code().iter().map(Vec::len).chain(shaders).sum()
        }),
        entries: entries.iter().map(entry).collect(),
        named_weights: named_weights(artifact),
    };
    (Ports::of_program(first), weights, body)
}

fn named_weights(artifact: &Artifact) -> Vec<WeightReport> {
    let reports = artifact.weights().iter().map(|weight| WeightReport {
        name: weight.name().to_owned(),
        ty: TensorType::of(weight.tensor()).to_string(),
        bytes: weight.tensor().bytes().len(),
        entries: Vec::new(),
    });
    let mut reports: Vec<_> = reports.collect();
    for entry in artifact.entries() {
        for &position in entry.weights().iter().collect::<BTreeSet<_>>() {
            reports[position].entries.push(entry.name().to_owned());
        }
    }
    reports
}

/// A table of the largest weights, with the entries that use each if there are several.
fn largest(weights: &[WeightReport], has_several_entries: bool) -> String {
    let mut weights: Vec<_> = weights.iter().collect();
    weights.sort_by_key(|weight| Reverse(weight.bytes));
    let rows = weights.into_iter().take(WEIGHTS_SHOWN).map(|weight| {
        let users = if has_several_entries { weight.entries.join(", ") } else { String::new() };
        [
            DecimalBytes(weight.bytes as u64).to_string(),
            weight.ty.clone(),
            weight.name.clone(),
            users,
        ]
    });
    text::table(rows, 1)
}

fn describe(port: &Port, required: Option<bool>) -> PortReport {
    let mut content = port.ty();
    while let ValueType::Optional(inner) = content {
        content = inner;
    }
    let (dtype, dims) = match content {
        ValueType::Tensor { dtype, dims } => (Some(dtype.name()), Some(dims)),
        ValueType::Sequence { dtype, dims } => (Some(dtype.name()), dims.as_ref()),
        ValueType::UnrankedTensor { dtype } => (Some(dtype.name()), None),
        ValueType::Strings { dims } => (Some("string"), Some(dims)),
        ValueType::Maps { values, dims, .. } => (Some(values.name()), Some(dims)),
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
        dtype,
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

impl Ports {
    fn of_program(program: &Program) -> Self {
        let states = program.ties().iter().map(|tie| {
            let (input, output) = program.tied_names(tie);
            (input, output, tie.cache.map(|cache| cache.dtype.name()))
        });
        Self::of(program.signature(), states)
    }

    fn of<'a>(
        signature: &Signature,
        states: impl Iterator<Item = (&'a str, &'a str, Option<&'static str>)>,
    ) -> Self {
        let states = states.map(|(input, output, cache)| StateReport {
            input: input.to_owned(),
            output: output.to_owned(),
            cache,
        });
        let input = |port: &Port| describe(port, Some(port.is_required()));
        Self {
            inputs: signature.inputs().iter().map(input).collect(),
            outputs: signature.outputs().iter().map(|port| describe(port, None)).collect(),
            states: states.collect(),
        }
    }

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
        let mut all = format!("inputs:\n{}outputs:\n{}", ports(&self.inputs), ports(&self.outputs));
        if !self.states.is_empty() {
            let rows = self.states.iter().map(|StateReport { input, output, cache }| {
                let remark = cache.map(|dtype| format!("grows in place, as {dtype}"));
                [input.clone(), format!("from {output}"), remark.unwrap_or_default()]
            });
            all += &format!("states:\n{}", text::table(rows, 0));
        }
        all
    }
}

impl Report {
    fn to_text(&self) -> String {
        let titled = |EntryReport { name, ports }: &EntryReport| {
            format!("entry {}\n{}", text::printable(name, &[]), ports.to_text())
        };
        let ports = match &self.body {
            Body::Artifact { entries, .. } if entries.len() > 1 => {
                entries.iter().map(titled).collect()
            }
            _ => self.ports.to_text(),
        };
        let body = match &self.body {
            Body::Model { operators, .. } => {
                let mut rows: Vec<_> = operators.iter().collect();
                rows.sort_by_key(|(_, count)| Reverse(**count));
                let rows = rows.into_iter().map(|(name, count)| [count.to_string(), name.clone()]);
                format!("operators:\n{}", text::table(rows, 1))
            }
            Body::Artifact {
                architecture,
                features,
                vulkan,
                kernels,
                launches,
                code_bytes,
                entries,
                named_weights,
            } => format!(
                "{}code: {} in {}, launched from {}\nneeds: {architecture} {}\n{}",
                largest(named_weights, entries.len() > 1),
                DecimalBytes(*code_bytes as u64),
                text::count(*kernels, "kernel"),
                text::count(*launches, "place"),
                features.join(" "),
                vulkan.as_ref().map(VulkanReport::to_text).unwrap_or_default(),
            ),
        };
        format!(
            "{}\n{ports}weights: {} in {} ({})\n{body}",
            self.format,
            DecimalBytes(self.weights.bytes as u64),
            text::count(self.weights.tensors, "tensor"),
            text::count(self.weights.elements, "element"),
        )
    }
}
