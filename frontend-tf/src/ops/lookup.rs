//! Declaring, filling and reading lookup tables.

use tensmith_ir::{Builder, DType, Error, Result, Value};
use tensmith_ops::strings::constant_array;

use super::{Row, items, row};
use crate::item::Item;
use crate::lookup::{self, Field, Table, TextFile};
use crate::node::{Node, TypeCode};
use crate::proto::Shape;
use crate::tensor;

const fn declaring(name: &'static str) -> Row {
    items(name, declare).ignoring(&[
        "container",
        "initial_num_buckets",
        "max_load_factor",
        "shared_name",
        "use_node_name_sharing",
    ])
}

const DTYPES: &[&str] = &["Tkey", "Tout", "Tval"];

pub(super) const ROWS: &[Row] = &[
    declaring("AnonymousHashTable"),
    declaring("AnonymousMutableDenseHashTable"),
    declaring("AnonymousMutableHashTable"),
    declaring("AnonymousMutableHashTableOfTensors"),
    declaring("HashTable"),
    declaring("HashTableV2"),
    declaring("MutableDenseHashTable"),
    declaring("MutableDenseHashTableV2"),
    declaring("MutableHashTable"),
    declaring("MutableHashTableOfTensors"),
    declaring("MutableHashTableOfTensorsV2"),
    declaring("MutableHashTableV2"),
    items("InitializeTable", from_tensors).ignoring(DTYPES),
    items("InitializeTableV2", from_tensors).ignoring(DTYPES),
    items("InitializeTableFromTextFile", from_text_file),
    items("InitializeTableFromTextFileV2", from_text_file),
    items("LookupTableImport", from_tensors).ignoring(DTYPES),
    items("LookupTableImportV2", from_tensors).ignoring(DTYPES),
    row("LookupTableFind", find).ignoring(DTYPES),
    row("LookupTableFindV2", find).ignoring(DTYPES),
    row("LookupTableSize", size),
    row("LookupTableSizeV2", size),
];

fn table<'n>(n: &'n Node<'_>) -> Result<&'n Table> {
    match n.item(0)? {
        Item::Table(table) => Ok(table),
        other => Err(other.is_not("a lookup table")),
    }
}

fn declare(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let element = |name| n.required(name).and_then(|TypeCode(code)| tensor::element_type(code));
    let types = [element("key_dtype")?, element("value_dtype")?];
    let value_shape = n.get::<&Shape>("value_shape")?.map_or(Ok(Vec::new()), Shape::whole)?;
    let mut blanks = Vec::new();
    for blank in n.all_inputs()? {
        if b.rank(blank)? > 0 {
            return Err(Error::unsupported("a table whose keys are vectors is not supported"));
        }
        blanks.push(lookup::known(b, blank)?);
    }
    let is_mutable = lookup::is_mutable(&n.def.op) == Some(true);
    let table = Table::new(is_mutable, types, value_shape, blanks);
    Ok(vec![Item::Table(n.model.table(b, n.def, table)?)])
}

fn from_tensors(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    n.model.fill(b, table(n)?, [n.input(1)?, n.input(2)?]).map(|()| Vec::new())
}

fn from_text_file(b: &mut Builder, n: &Node<'_>) -> Result<Vec<Item>> {
    let field = |name| match n.required::<i64>(name)? {
        -2 => Ok(Field::WholeLine),
        -1 => Ok(Field::LineNumber),
        _ => n.required(name).map(Field::Column),
    };
    let &[delimiter] = n.get_or::<&[u8]>("delimiter", b"\t")? else {
        return Err(Error::invalid("its delimiter must be one byte"));
    };
    let layout = TextFile {
        fields: [field("key_index")?, field("value_index")?],
        delimiter,
        length: n.get_or("vocab_size", -1_i64)?.try_into().ok(),
        offset: n.get_or("offset", 0)?,
    };
    let (table, (path, text)) = (table(n)?, n.model.assets.read(&n.text(b, 1)?)?);
    let filled = layout.read(&text, table.types).and_then(|[keys, values]| {
        let entries = [constant_array(b, &keys)?, constant_array(b, &values)?];
        n.model.fill(b, table, entries)
    });
    filled.map(|()| Vec::new()).map_err(|error| error.at(&format!("{} of {path:?}", b.source())))
}

fn find(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    table(n)?.find(b, n.input(1)?, n.input(2)?)
}

fn size(b: &mut Builder, n: &Node<'_>) -> Result<Value> {
    b.ints(DType::I64, &[], &[table(n)?.size(b)?])
}
