//! The elements of NumPy's arrays of strings: bytes (`S`) or UTF-32 (`U`), padded with zeros.

use npyz::{Endianness, TypeChar, TypeStr};
use tensmith_runtime::address_space::check_room;
use tensmith_runtime::{Strings, StringsWriter};

use super::npy::damaged;

/// `stored_at` gives the place in the file of the string at a row-major index.
pub(super) fn decode(
    element: &TypeStr,
    shape: &[usize],
    bytes: &[u8],
    stored_at: &dyn Fn(usize) -> usize,
) -> Result<Strings, String> {
    let refused = |cause| super::unreadable(cause, |cause| damaged(cause));
    let unit = if element.type_char() == TypeChar::UnicodeStr { 4 } else { 1 };
    let count: usize = shape.iter().product();
    let width = (element.size_field() as usize).saturating_mul(unit);
    // With no width, a short file could claim any number of strings.
    if width.max(1).checked_mul(count) != Some(bytes.len()) || (width == 0 && count > 0) {
        return Err(damaged(format_args!("{} bytes are not {count} of {element}", bytes.len())));
    }
    let code = if element.endianness() == Endianness::Big {
        u32::from_be_bytes
    } else {
        u32::from_le_bytes
    };
    let mut writer = StringsWriter::for_count(count).map_err(refused)?;
    for index in 0..count {
        let padded = &bytes[stored_at(index) * width..][..width];
        let length = padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let item = &padded[..length.next_multiple_of(unit)];
        if unit == 1 {
            writer.push(item).map_err(refused)?;
            continue;
        }
        let text = item.as_chunks().0.iter().map(|&bytes| char::from_u32(code(bytes)));
        let text = text.collect::<Option<String>>();
        let text =
            text.ok_or_else(|| format!("has a string, number {index}, that is not Unicode"))?;
        writer.push(text.as_bytes()).map_err(refused)?;
    }
    writer.finish(shape).map_err(refused)
}

/// The elements' type, which is `U` if all are text, and their bytes.
pub(super) fn encode(name: &str, strings: &Strings) -> Result<(String, Vec<u8>), String> {
    if strings.iter().any(|item| item.ends_with(&[0])) {
        let why = "NumPy would drop the zero that one of its strings ends with";
        return Err(format!("cannot hold `{name}`, as {why}; write to a folder"));
    }
    let texts = strings.to_strs().ok();
    let (kind, unit, longest) = match &texts {
        Some(texts) => ("<U", 4, texts.iter().map(|text| text.chars().count()).max()),
        None => ("|S", 1, strings.iter().map(<[u8]>::len).max()),
    };
    let length = longest.unwrap_or(0).max(1);
    let size = strings.len().saturating_mul(length * unit);
    // The file's own bytes are another copy, which may be moved as it grows.
    check_room(size.saturating_mul(3)).map_err(|cause| format!("cannot hold `{name}`: {cause}"))?;
    let mut bytes = Vec::with_capacity(size);
    for (index, item) in strings.iter().enumerate() {
        match &texts {
            Some(texts) => {
                bytes.extend(texts[index].chars().flat_map(|c| u32::from(c).to_le_bytes()))
            }
            None => bytes.extend_from_slice(item),
        }
        bytes.resize((index + 1) * length * unit, 0);
    }
    Ok((format!("{kind}{length}"), bytes))
}
