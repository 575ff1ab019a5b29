//! Compiles a small digit classifier, and shows what it makes of digits it was not trained on.

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use tensmith::{Model, tensor_files};

const SIDE: usize = 8;
const CLASSES: usize = 10;
const DIGITS_PER_ROW: usize = 5;
const SHADES: [&str; 5] = ["  ", "░░", "▒▒", "▓▓", "██"];
const TIMED_RUNS: usize = 1000;

fn main() -> Result<(), Box<dyn Error>> {
    demo(&mut std::io::stdout())
}

fn demo(out: &mut impl Write) -> Result<(), Box<dyn Error>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/digits");
    let scratch = tempfile::tempdir()?;
    let artifact = scratch.path().join("digits.tsm");

    let start = Instant::now();
    tensmith::compile(folder.join("model.onnx"))?.save(&artifact)?;
    let compile_time = start.elapsed();
    let start = Instant::now();
    let model = Model::load(&artifact)?;
    let load_time = start.elapsed();
    writeln!(out, "\nexamples/digits/model.onnx\n{}", model.signature())?;

    let inputs = tensor_files::read(folder.join("inputs.safetensors"))?;
    let outputs = model.run(inputs.clone())?;
    let images: Vec<_> = inputs[0].1.as_slice::<f32>()?.chunks(SIDE * SIDE).collect();
    let scores: Vec<_> = outputs.tensor("probabilities")?.as_slice()?.chunks(CLASSES).collect();
    for (images, scores) in images.chunks(DIGITS_PER_ROW).zip(scores.chunks(DIGITS_PER_ROW)) {
        for row in 0..SIDE {
            let line: String =
                images.iter().map(|image| draw(&image[row * SIDE..][..SIDE])).collect();
            writeln!(out, "{}", line.trim_end())?;
        }
        let captions: String = scores.iter().map(|scores| caption(scores)).collect();
        writeln!(out, "{}\n", captions.trim_end())?;
    }

    let mut times: Vec<Duration> = Vec::new();
    for _ in 0..TIMED_RUNS {
        let start = Instant::now();
        model.run(inputs.clone())?;
        times.push(start.elapsed());
    }
    times.sort();
    let kilobytes = artifact.metadata()?.len() / 1000;
    writeln!(out, "compiled in {compile_time:.0?}, to one file of {kilobytes} kB")?;
    writeln!(out, "loaded in {load_time:.0?}")?;
    let (count, median) = (images.len(), times[TIMED_RUNS / 2]);
    writeln!(out, "classified {count} digits in {median:.0?} (the median of {TIMED_RUNS} calls)")?;
    if cfg!(debug_assertions) {
        writeln!(
            out,
            "\nThese are the times of a debug build of Tensmith. A release build is faster."
        )?;
    }
    Ok(())
}

/// One row of pixels, two characters to each so that they look square.
fn draw(pixels: &[f32]) -> String {
    let shade = |pixel: &f32| SHADES[(pixel * (SHADES.len() - 1) as f32).round() as usize];
    pixels.iter().map(shade).collect()
}

/// The likeliest digit and its probability, as wide as a picture.
fn caption(scores: &[f32]) -> String {
    let best = (0..CLASSES).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
    format!("{:^1$}", format!("{best} ({:.1}%)", 100.0 * scores[best]), 2 * SIDE)
}

#[test]
fn every_digit_is_recognised() {
    let mut shown = Vec::new();
    demo(&mut shown).unwrap();
    let shown = String::from_utf8(shown).unwrap();
    let captions = shown.lines().filter(|line| line.contains("%)"));
    let digits: String = captions.flat_map(|line| line.split_whitespace().step_by(2)).collect();
    assert_eq!(digits, "0123456789");
}
