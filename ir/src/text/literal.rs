//! Numbers, names and strings, written so that they read back exactly.

use tensmith_runtime::DType;

/// An element as text. One that no decimal gives, such as a NaN with a payload, is in hexadecimal.
pub(super) fn number(dtype: DType, bits: u64) -> String {
    let value = dtype.decode(bits);
    let text = match dtype {
        DType::Bool => (bits != 0).to_string(),
        _ if dtype.is_int() => dtype.decode_int(bits).to_string(),
        _ if value.is_nan() => "nan".to_owned(),
        DType::F64 => format!("{value:?}"),
        _ => format!("{:?}", value as f32),
    };
    if read_number(dtype, &text) == Some(bits) { text } else { format!("{bits:#x}") }
}

/// The element that `text` stands for, if `dtype` has one.
pub(super) fn read_number(dtype: DType, text: &str) -> Option<u64> {
    if let Some(digits) = text.strip_prefix("0x") {
        let bits = u64::from_str_radix(digits, 16).ok()?;
        let fits = bits.checked_shr(dtype.bits()).unwrap_or(0) == 0;
        return fits.then(|| match dtype.is_float() {
            true => bits,
            false => dtype.encode_int(dtype.decode_int(bits)),
        });
    }
    match (dtype, dtype.int_range()) {
        (DType::Bool, _) => text.parse::<bool>().ok().map(u64::from),
        (_, Some((least, most))) => {
            text.parse().ok().filter(|n| (least..=most).contains(n)).map(|n| dtype.encode_int(n))
        }
        // Going through `f64` would round twice.
        (DType::F32, _) => text.parse::<f32>().ok().map(|value| value.to_bits().into()),
        _ => text.parse().ok().map(|value| dtype.encode(value)),
    }
}

/// `bits` without what lies above an element's bytes.
pub(super) fn low_bytes(dtype: DType, bits: u64) -> u64 {
    bits & u64::MAX >> (64 - 8 * dtype.size())
}

/// As [`read_number`], for a kernel, in which an element's bytes may hold any bits.
pub(super) fn read_bits(dtype: DType, text: &str) -> Option<u64> {
    let Some(digits) = text.strip_prefix("0x") else { return read_number(dtype, text) };
    u64::from_str_radix(digits, 16).ok().filter(|&bits| low_bytes(dtype, bits) == bits)
}

/// Whether `c` may be part of a name that has no quotes.
pub(super) fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

/// Whether `text` is a name that needs no quotes.
pub(super) fn is_plain(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(is_name_char)
}

/// A name, in quotes if it needs them.
pub(super) fn name(text: &str) -> String {
    if is_plain(text) { text.to_owned() } else { string(text) }
}

/// `text` in whichever quotes need no escape.
pub(super) fn string(text: &str) -> String {
    quoted(text, if text.contains('"') && !text.contains('\'') { '\'' } else { '"' })
}

/// `text` between two `quote`s, with nothing left in it that a terminal would act on.
pub(super) fn quoted(text: &str, quote: char) -> String {
    let mut out = String::from(quote);
    for c in text.chars() {
        match c {
            _ if c == quote || c == '\\' => out.extend(['\\', c]),
            _ if c.is_control() => out.extend(c.escape_unicode()),
            _ => out.push(c),
        }
    }
    out.push(quote);
    out
}

/// ` @ "source"`. There is none for a line's number, which the parser gives a node that names none.
pub(super) fn source(source: &str) -> String {
    let is_line =
        source.strip_prefix("line ").is_some_and(|number| number.parse::<usize>().is_ok());
    if source.is_empty() || is_line { String::new() } else { format!(" @ {}", string(source)) }
}
