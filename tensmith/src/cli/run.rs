//! `tensmith run`.

use tensmith_runtime::{Port, Rehearsal};

use super::args::Run;
use super::inputs::{self, Feed};
use super::{session, text};
use crate::{Result, RunOptions, Strings, Tensor, Value, tensor_files};

const SHOWN_ELEMENTS: usize = 10;
const SHOWN_BYTES: usize = 200;

pub(super) fn run(args: &Run) -> Result<String> {
    let call = &args.call;
    args.output.iter().try_for_each(|path| tensor_files::check_output_path(path))?;
    let save = |feed: &Feed| {
        let named = || feed.iter().map(|(name, value)| (name.as_str(), value));
        args.save_inputs.iter().try_for_each(|path| tensor_files::write(path, named()))
    };
    let (signature, values) = if args.interpret {
        let function = session::importer(&call.source).import(&call.source.model)?;
        let signature = crate::signature(&function)?;
        let feed = inputs::gather(call, &signature)?;
        save(&feed)?;
        (signature, crate::interpret(&function, feed)?)
    } else {
        let (model, feed) = session::prepare(call)?;
        save(&feed)?;
        let outputs = Rehearsal::new(&model, feed)?.finish(&RunOptions::default())?;
        (model.signature().clone(), outputs.into_values())
    };
    match &args.output {
        Some(path) => {
            tensor_files::write_outputs(path, signature.outputs(), &values)?;
            Ok(String::new())
        }
        None => Ok(signature.outputs().iter().zip(&values).map(summary).collect()),
    }
}

fn summary((port, value): (&Port, &Value)) -> String {
    lines(&text::printable(port.name(), &[]), value)
}

fn lines(name: &str, value: &Value) -> String {
    match value {
        Value::Strings(strings) => format!("{name}: {}", describe_strings(strings)),
        Value::Maps(maps) => {
            format!("{name}: {}\n", value.describe())
                + &lines(&format!("{name}.keys"), maps.keys())
                + &lines(&format!("{name}.values"), maps.values())
        }
        Value::Tensor(tensor) => format!("{name}: {}", describe(tensor)),
        Value::Sequence(elements) => {
            let head = format!("{name}: a sequence of {}\n", text::count(elements.len(), "tensor"));
            let shown = elements.iter().enumerate().take(SHOWN_ELEMENTS);
            shown.fold(head, |all, (index, tensor)| {
                all + &format!("{name}.{index}: {}", describe(tensor))
            })
        }
        _ => format!("{name}: none\n"),
    }
}

fn describe_strings(strings: &Strings) -> String {
    let spell = |item: &[u8]| {
        let text = String::from_utf8_lossy(item);
        let rest = if text.len() > SHOWN_BYTES { "..." } else { "" };
        format!("{:?}{rest}", &text[..text.floor_char_boundary(SHOWN_BYTES)])
    };
    let mut elements: Vec<_> = strings.iter().take(SHOWN_ELEMENTS).map(spell).collect();
    if strings.len() > SHOWN_ELEMENTS {
        elements.push("...".to_owned());
    }
    format!("string{:?}\n  [{}]\n", strings.shape(), elements.join(", "))
}

/// The type and the first elements, and the range of all if there are more.
fn describe(tensor: &Tensor) -> String {
    let dtype = tensor.dtype();
    let spell = |index: usize| match tensor.bits(index) {
        bits if dtype.is_float() => text::number(dtype.decode(bits)),
        bits => dtype.decode_int(bits).to_string(),
    };
    let mut elements: Vec<_> = (0..tensor.len().min(SHOWN_ELEMENTS)).map(spell).collect();
    let mut head = format!("{dtype}{:?}", tensor.shape());
    if tensor.len() > SHOWN_ELEMENTS {
        elements.push("...".to_owned());
        let value = |index: &usize| dtype.decode(tensor.bits(*index));
        let numbers = (0..tensor.len()).filter(|index| !value(index).is_nan());
        let order = |a: &usize, b: &usize| value(a).total_cmp(&value(b));
        if let Some((least, greatest)) =
            numbers.clone().min_by(order).zip(numbers.clone().max_by(order))
        {
            head += &format!(", from {} to {}", spell(least), spell(greatest));
        }
        if let nans @ 1.. = tensor.len() - numbers.count() {
            head += &format!(", with {}", text::count(nans, "NaN"));
        }
    }
    format!("{head}\n  [{}]\n", elements.join(", "))
}
