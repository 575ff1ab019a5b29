//! What a failed download leaves in a file's place.

/// What a file with this start is, and what to do, if it is a pointer or a web page. No weights
/// start like either.
pub fn stand_in(start: &[u8]) -> Option<&'static str> {
    // Weights may be all blanks.
    let start = start.get(..256).unwrap_or(start);
    let text = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start();
    let has = |mark: &str| {
        text.get(..mark.len()).is_some_and(|start| start.eq_ignore_ascii_case(mark.as_bytes()))
    };
    if has("version https://git-lfs") {
        Some("is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`")
    } else if ["<!doctype html", "<html>", "<html lang", "<?xml version"].into_iter().any(has) {
        Some(WEB_PAGE)
    } else {
        None
    }
}

pub const WEB_PAGE: &str = "is an HTML or XML page, not a model or tensors; download the raw file \
    (on Hugging Face, with /resolve/ in the address in place of /blob/)";
