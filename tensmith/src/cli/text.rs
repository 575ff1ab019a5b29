//! Numbers, names and tables as the commands print them.

/// `text` with its control characters spelled out, but for those `kept`. Names come from the
/// model, and must not drive the terminal.
pub(super) fn printable(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !kept.contains(&character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// Such as `1 run` or `2 runs`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A float to four significant digits, or to a whole number if that has more.
pub(super) fn number(value: f64) -> String {
    let exponent = value.abs().log10().floor();
    if value == 0.0 || !value.is_finite() {
        value.to_string()
    } else if (-4.0..9.0).contains(&exponent) {
        format!("{value:.*}", (3.0 - exponent).max(0.0) as usize)
    } else {
        format!("{value:.3e}")
    }
}

pub(super) fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("reports have only text for keys") + "\n"
}

/// Rows in aligned columns, of which the first `numeric` are set to the right.
pub(super) fn table<const N: usize>(
    rows: impl IntoIterator<Item = [String; N]>,
    numeric: usize,
) -> String {
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| printable(&cell, &[]))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).enumerate().map(|(column, (cell, width))| {
            let padding = " ".repeat(width - cell.chars().count());
            if column < numeric {
                format!("  {padding}{cell}")
            } else {
                format!("  {cell}{padding}")
            }
        });
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_keep_four_digits() {
        let shown = [0.0, -1.23456, 0.00123456, 123456.7, 1.5e-7, f64::NAN].map(number);
        assert_eq!(shown, ["0", "-1.235", "0.001235", "123457", "1.500e-7", "NaN"]);
    }

    #[test]
    fn tables_align_and_escape() {
        let rows = [["1", "é", "x"], ["200", "\u{1b}", ""]].map(|row| row.map(str::to_owned));
        assert_eq!(table(rows, 1), "    1  é       x\n  200  \\u{1b}\n");
    }
}
