//! Reads and writes the body of version 2: a list of named sections, in which each entry is another
//! such list.
//!
//! To store something new, add a [`Tag`] here and its record to `wire`, and write the section only
//! for the programs that need it. Older runtimes then still run all the others.

mod sections;
mod steps;
mod wire;

use std::collections::HashSet;

use sections::{NewSection, Sections, Tag, decode, encode};
use wire::StoredAs;

use super::file::{WeightBytes, padded_size};
use super::{Artifact, Entry, Problem, Weight, malformed};
use crate::program::{Cache, Cpu, Obj, Program, Tie};
use crate::{DType, Port, Signature, ValueType};

const WEIGHTS: Tag = Tag::required("weights");
const ENTRY: Tag = Tag::required("entry");
const METADATA: Tag = Tag::optional("metadata");
const IN_BODY: &[Tag] = &[WEIGHTS, ENTRY, METADATA];

const NAME: Tag = Tag::required("name");
const SIGNATURE: Tag = Tag::required("signature");
const REGISTERS: Tag = Tag::required("registers");
const BYTECODE: Tag = Tag::required("bytecode");
const KERNELS: Tag = Tag::required("kernels");
const CPU_CODE: Tag = Tag::required("cpu-code");
const SOURCES: Tag = Tag::optional("sources");
const POISONS: Tag = Tag::optional("poisons");
const STATES: Tag = Tag::optional("states");
const CACHES: Tag = Tag::required("caches");
const VULKAN_CODE: Tag = Tag::required("vulkan-code");
const IN_ENTRY: &[Tag] = &[
    NAME,
    SIGNATURE,
    REGISTERS,
    BYTECODE,
    KERNELS,
    CPU_CODE,
    SOURCES,
    POISONS,
    STATES,
    CACHES,
    VULKAN_CODE,
];

pub(super) fn write(artifact: &Artifact) -> Vec<u8> {
    let (mut weights, mut offset) = (Vec::new(), 0);
    for Weight { name, tensor } in artifact.weights() {
        let (dtype, shape) = (tensor.dtype().name(), tensor.shape().to_vec());
        weights.push(wire::Weight { name, dtype, shape, offset });
        offset += padded_size(tensor);
    }
    let mut sections = vec![WEIGHTS.holding(&weights)];
    sections.extend(artifact.entries.iter().map(|entry| ENTRY.holding(&write_entry(entry))));
    let metadata = artifact.metadata.iter().map(|(name, bytes)| wire::Metadata { name, bytes });
    sections.extend(metadata.map(|record| METADATA.holding(&record)));
    encode(&sections)
}

pub(super) fn read(body: &[u8], bytes: &WeightBytes<'_>) -> Result<Artifact, Problem> {
    let sections = Sections::read(body, IN_BODY)?;
    let read_weight = |wire::Weight { name, dtype, shape, offset }| {
        Ok(Weight {
            name: name.into(),
            tensor: bytes.window(DType::restore(dtype)?, &shape, offset)?,
        })
    };
    let weights = sections.get::<Vec<_>>(WEIGHTS)?.into_iter().map(read_weight);
    let weights: Vec<Weight> = weights.collect::<Result<_, Problem>>()?;

    let entries = sections.all(ENTRY).map(|entry| read_entry(entry, &weights));
    let entries: Vec<Entry> = entries.collect::<Result<_, _>>()?;
    let mut names = HashSet::new();
    if entries.is_empty() || !entries.iter().all(|entry| names.insert(entry.name())) {
        return Err(malformed("it has no entry, or two of one name"));
    }
    let read_metadata = |record| {
        decode(record).map(|wire::Metadata { name, bytes }| (name.to_owned(), bytes.to_vec()))
    };
    let metadata = sections.all(METADATA).map(read_metadata).collect::<Result<_, _>>()?;
    Ok(Artifact { entries, weights, metadata })
}

fn write_entry(entry: &Entry) -> Vec<NewSection> {
    // Every field is named, so that a new one does not compile until it has a place in the file.
    let Program {
        signature,
        inputs,
        outputs,
        ties,
        cache_shapes,
        ints,
        objects,
        code,
        sources,
        kernels,
        cpu,
        poisons,
        object_code,
        #[cfg(feature = "vulkan")]
        shaders,
        constants: _,
        constant_names: _,
    } = &entry.program;

    let outputs = outputs.iter().map(|&register| (register, None));
    let signature = wire::Signature {
        inputs: write_ports(&signature.inputs, inputs.iter().copied()),
        outputs: write_ports(&signature.outputs, outputs),
    };
    let (ints, objects, constants) = (ints.clone(), objects.clone(), entry.weights.clone());
    let mut sections = vec![
        NAME.holding(&entry.name),
        SIGNATURE.holding(&signature),
        REGISTERS.holding(&wire::Registers { ints, objects, constants }),
        BYTECODE.holding(&steps::records(code)),
        KERNELS.holding::<Vec<wire::Kernel<'_>>>(&kernels.store()),
        SOURCES.holding::<Vec<wire::Source>>(sources),
    ];
    if let Some(Cpu { architecture, features }) = cpu {
        let objects = object_code.iter().map(Vec::as_slice).collect();
        sections.push(CPU_CODE.holding(&wire::CpuCode {
            architecture,
            features: features.store(),
            objects,
        }));
    }
    #[cfg(feature = "vulkan")]
    sections.extend(
        shaders.iter().map(|all| VULKAN_CODE.holding::<Vec<wire::Shader<'_>>>(&all.store())),
    );
    if *poisons {
        sections.push(POISONS.holding(&()));
    }
    if !ties.is_empty() {
        let states = ties.iter().map(|tie| (tie.input, tie.output));
        sections.push(STATES.holding::<Vec<wire::State>>(&states.collect()));
    }
    if !cache_shapes.is_empty() {
        let shapes = cache_shapes.iter().map(|(before, after)| (before.0, after.0)).collect();
        let stores = ties.iter().map(|tie| tie.cache.as_ref().map(Cache::store)).collect();
        sections.push(CACHES.holding(&wire::Caches { shapes, stores }));
    }
    sections
}

fn read_entry(bytes: &[u8], all_weights: &[Weight]) -> Result<Entry, Problem> {
    let sections = Sections::read(bytes, IN_ENTRY)?;
    if !cfg!(feature = "vulkan") && sections.all(VULKAN_CODE).next().is_some() {
        return Err("is for a GPU, and needs a runtime with the feature `vulkan`".into());
    }
    let wire::Signature { inputs, outputs } = sections.get(SIGNATURE)?;
    let wire::Registers { ints, objects, constants } = sections.get(REGISTERS)?;
    let mut program = Program {
        inputs: inputs.iter().map(|port| (Obj(port.register), port.default.map(Obj))).collect(),
        outputs: outputs.iter().map(|port| Obj(port.register)).collect(),
        signature: Signature { inputs: read_ports(inputs)?, outputs: read_ports(outputs)? },
        ints,
        objects,
        code: steps::read(sections.contents(BYTECODE)?)?,
        sources: sections.find::<Vec<wire::Source>>(SOURCES)?.unwrap_or_default(),
        kernels: Vec::restore(sections.get::<Vec<wire::Kernel<'_>>>(KERNELS)?)?,
        poisons: sections.find::<()>(POISONS)?.is_some(),
        ..Program::default()
    };
    if let Some(wire::CpuCode { architecture, features, objects }) = sections.find(CPU_CODE)? {
        let cpu = Cpu { architecture: architecture.to_owned(), features: Vec::restore(features)? };
        program.set_object_code(cpu, objects.into_iter().map(<[u8]>::to_vec).collect());
    }
    #[cfg(feature = "vulkan")]
    if let Some(shaders) = sections.find::<Vec<wire::Shader<'_>>>(VULKAN_CODE)? {
        program.set_shaders(Vec::restore(shaders)?);
    }
    for (input, output) in sections.find::<Vec<wire::State>>(STATES)?.unwrap_or_default() {
        program.tie(Tie { input, output, cache: None });
    }
    if let Some(wire::Caches { shapes, stores }) = sections.find(CACHES)? {
        if stores.len() != program.ties.len() {
            return Err(malformed("its caches are not those of its states"));
        }
        program.cache_shapes = shapes.into_iter().map(|(a, b)| (Obj(a), Obj(b))).collect();
        for (tie, store) in program.ties.iter_mut().zip(stores) {
            tie.cache = store.map(Cache::restore).transpose()?;
        }
    }
    Entry::with_weights(sections.get(NAME)?, program, constants, all_weights)
}

/// `registers` has each port's register, and that of its default.
fn write_ports(
    ports: &[Port],
    registers: impl Iterator<Item = (Obj, Option<Obj>)>,
) -> Vec<wire::Port<'_>> {
    let ports = ports.iter().zip(registers).map(|(port, (register, default))| wire::Port {
        name: port.name(),
        ty: port.checked.store(),
        register: register.0,
        default: default.map(|register| register.0),
    });
    ports.collect()
}

fn read_ports(ports: Vec<wire::Port<'_>>) -> Result<Vec<Port>, Problem> {
    let read = |port: wire::Port<'_>| {
        Ok(Port::new(port.name, ValueType::restore(port.ty)?, port.default.is_some()))
    };
    ports.into_iter().map(read).collect()
}
