//! Language models, on a decoder whose logits can be worked out by hand.

use std::io::Write;
use std::process::Stdio;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensmith::language::{GenerateOptions, Message, Prompt, Sequence, StopReason};
use tensmith::{Compiler, DType, LanguageModel, RunOptions, Tensor};

use crate::support::{Shell, fixture, repository};

const CONTEXT: usize = 1200;

static ALPHABET: LazyLock<LanguageModel> = LazyLock::new(|| {
    Compiler::new().checked(true).language_model(fixture("alphabet/model.tsir")).unwrap()
});

fn text(length: usize) -> Vec<u32> {
    (0..length as u32).map(|position| position * position % 26).collect()
}

/// Feeds `new`, and compares with the logits that all of the sequence's tokens should give.
#[track_caller]
fn feed(sequence: &mut Sequence, new: &[u32]) {
    let tokens = [sequence.tokens(), new].concat();
    let checksum: u32 = (0..).zip(&tokens).map(|(at, token)| (token + 1) * (at % 7 + 1)).sum();
    let next = (tokens[tokens.len() - 1] + 1) % 28;
    let expected: Vec<f32> = (0..28).map(|it| checksum as f32 - next.abs_diff(it) as f32).collect();
    assert_eq!(sequence.feed(new).unwrap().as_slice::<f32>().unwrap(), expected);
    assert_eq!(sequence.tokens(), tokens);
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: tensmith::Result<T>, cause: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains(cause), "wanted `{cause}` in: {error}");
}

/// Cancels a run once it has asked `polls` times.
fn cancelled_after(polls: usize) -> RunOptions {
    let asked = AtomicUsize::new(0);
    RunOptions::default().cancel_when(move || asked.fetch_add(1, Ordering::Relaxed) >= polls)
}

fn generated<'a>(prompt: impl Into<Prompt<'a>>, options: GenerateOptions) -> (String, StopReason) {
    let mut generation = ALPHABET.generate(prompt, &options).unwrap();
    let text = generation.by_ref().map(Result::unwrap).collect();
    (text, generation.stop_reason().unwrap())
}

#[test]
fn a_sequence_is_fed_cut_and_forked() {
    let mut sequence = ALPHABET.start();
    feed(&mut sequence, &[3]);
    feed(&mut sequence, &text(1100));
    sequence.truncate(40).unwrap();
    let mut fork = sequence.clone();
    feed(&mut sequence, &[1, 2]);
    feed(&mut fork, &[25]);
    feed(&mut sequence, &[7]);
    fork.truncate(0).unwrap();
    feed(&mut fork, &text(CONTEXT));
}

#[test]
fn a_refused_call_changes_nothing() {
    let mut sequence = ALPHABET.start();
    feed(&mut sequence, &text(10));
    assert_refused(sequence.feed(&[]), "give at least one");
    assert_refused(sequence.feed(&[text(600), vec![28]].concat()), "28 is out of range");
    assert_refused(sequence.feed(&text(CONTEXT - 9)), "would have 1201 tokens");
    assert_refused(sequence.truncate(11), "cannot keep 11 tokens");
    assert_refused(sequence.generate(&text(CONTEXT + 1), &GenerateOptions::new()), "context");
    assert_refused(sequence.generate("a", &GenerateOptions::new().top_p(f32::NAN)), "top_p");
    assert_eq!(sequence.len(), 10);
    feed(&mut sequence, &[5]);
}

#[test]
fn a_call_can_be_cancelled_in_any_piece() {
    let mut sequence = ALPHABET.start();
    feed(&mut sequence, &text(10));
    let mut polls = 0;
    while let Err(error) = sequence.clone().feed_with(&text(1100), &cancelled_after(polls)) {
        assert_eq!(error.to_string(), "the run was cancelled");
        assert!(sequence.feed_with(&text(1100), &cancelled_after(polls)).is_err());
        // This prompt would replace the sequence's tokens.
        let options = GenerateOptions::new().run_options(cancelled_after(polls));
        let outcomes: Vec<_> = sequence.generate(&[9; 1100], &options).unwrap().collect();
        assert!(matches!(outcomes[..], [Err(_)]));
        assert_eq!(sequence.tokens(), text(10));
        feed(&mut sequence, &[4]);
        sequence.truncate(10).unwrap();
        polls += 1;
    }
    assert!(polls >= 3, "each of three pieces asks");
}

#[test]
fn a_generation_says_why_it_stopped() {
    let new = GenerateOptions::new;
    let near_the_end = vec![0; CONTEXT - 2];
    let cases: [(Prompt, _, _, _); 8] = [
        ("uv".into(), new(), "wxyz", StopReason::StopToken),
        ("".into(), new().max_tokens(3), "abc", StopReason::MaxTokens),
        ("a".into(), new().max_tokens(0), "", StopReason::MaxTokens),
        ("a".into(), new().stop_token(4), "bcd", StopReason::StopToken),
        ("a".into(), new().stop("bcx").stop("efg").stop("a"), "bcd", StopReason::StopString),
        ("a".into(), new().stop("cde").max_tokens(3), "bcd", StopReason::MaxTokens),
        ("w".into(), new().stop("yz!"), "xyz", StopReason::StopToken),
        ((&near_the_end).into(), new(), "bc", StopReason::Context),
    ];
    for (prompt, options, text, reason) in cases {
        assert_eq!(generated(prompt, options), (text.to_owned(), reason));
    }
}

#[test]
fn a_seed_repeats_a_sample() {
    let sample = |seed| generated("a", GenerateOptions::new().seed(seed).max_tokens(12)).0;
    assert_eq!(sample(1), sample(1));
    assert_ne!(sample(1), sample(2));
}

#[test]
fn a_chat_keeps_its_cache_and_has_one_first_token() {
    assert_eq!(
        [ALPHABET.encode("abc").unwrap(), ALPHABET.encode("<s>abc").unwrap()],
        [[27, 0, 1, 2]; 2]
    );
    let (mut sequence, options) = (ALPHABET.start(), GenerateOptions::new());
    let mut chat = vec![Message::system("k")];
    for (said, reply, reused) in [("w", "xyz", 0), ("x", "yz", 8)] {
        chat.push(Message::user(said));
        let mut generation = sequence.generate(&chat, &options).unwrap();
        assert_eq!(generation.by_ref().map(Result::unwrap).collect::<String>(), reply);
        assert_eq!(generation.statistics().reused_tokens, reused);
        chat.push(Message::assistant(reply));
    }
    assert_eq!(ALPHABET.apply_chat_template(&chat).unwrap(), "<s>skuwxyz</s>uxyz</s>");
    assert_eq!(sequence.tokens(), ALPHABET.encode(&chat).unwrap());
    feed(&mut sequence, &[0]);
}

#[test]
fn a_step_gives_what_the_whole_model_does() {
    let path = repository("frontend-gguf/tests/fixtures/llama.gguf");
    let (whole, tokens) = (Compiler::new().import(&path).unwrap(), [5, 1, 17, 3, 9, 22]);
    let input = |input: &tensmith::ir::Input| {
        let dims = whole.ty(input.value()).sizes();
        let size = |axis: usize| dims[axis].as_const().unwrap() as usize;
        let tensor = match dims.len() {
            2 => Tensor::from_slice(&[1, 6], &tokens.map(i64::from)),
            _ => Tensor::zeros(DType::F32, &[1, size(1), 0, size(3)]),
        };
        (input.name().to_owned(), tensor.unwrap())
    };
    let outputs = tensmith::interpret(&whole, whole.inputs().iter().map(input)).unwrap();
    let expected = outputs[0].as_tensor().unwrap().to_f64s();

    let model = Compiler::new().language_model(&path).unwrap();
    let (mut sequence, width) = (model.start(), model.vocabulary_size());
    for piece in [&tokens[..3], &tokens[3..4], &tokens[4..]] {
        let logits = sequence.feed(piece).unwrap().to_f64s();
        let expected = &expected[(sequence.len() - 1) * width..][..width];
        assert!(
            logits.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-3),
            "{logits:?} {expected:?}"
        );
    }
}

#[test]
fn the_cache_is_narrow_where_the_weights_are() {
    let stored = |compiler: Compiler, path: &str| {
        let model = compiler.language_model(repository(path)).unwrap();
        model.step().program().ties()[0].cache.unwrap().dtype
    };
    let (plain, narrowing) =
        ("tensmith/tests/fixtures/alphabet/model.tsir", Compiler::new().weights(DType::BF16));
    assert_eq!(stored(Compiler::new(), plain), DType::F32);
    assert_eq!(stored(Compiler::new(), "frontend-gguf/tests/fixtures/blocks.gguf"), DType::F16);
    assert_eq!(stored(narrowing.clone(), plain), DType::F16);
    assert_eq!(stored(narrowing.cache_dtype(DType::F32), plain), DType::F32);
}

/// A shell whose folder holds the alphabet's files.
fn shell() -> Shell {
    let shell = Shell::new();
    for entry in fixture("alphabet").read_dir().unwrap().map(Result::unwrap) {
        shell.put(entry.file_name().to_str().unwrap(), std::fs::read(entry.path()).unwrap());
    }
    shell
}

#[test]
fn the_command_answers_and_reads_the_description_afresh() {
    let shell = shell();
    let (text, report) = shell.exits(0, "generate model.tsir t --max-tokens 4");
    assert_eq!(text, "uvwx\n");
    assert!(report.contains("prompt: 3 tokens") && report.contains("tokens/s"), "{report}");

    shell.put("chat_template.jinja", "{{ messages[0].content }}w");
    let (text, log) = shell.exits(0, "generate model.tsir t -v");
    assert!(text == "xyz\n" && log.contains("found in the cache"), "{text}{log}");
    assert_eq!(shell.prints("generate model.tsir t --raw --stop x"), "uvw\n");
    // The cache does not mistake the step for the model.
    assert!(
        shell.prints("run model.tsir --dim total=2 --dim old=1 --dim new=1").contains("present")
    );

    shell.refuses("generate model.tsir t --top-p 2", "from 0 to 1");
    shell.refuses("generate digits.onnx t", "no input is plainly its tokens");
    std::fs::remove_file(shell.path("tokenizer.json")).unwrap();
    shell.refuses("generate model.tsir", "has no tokeniser");
}

#[test]
fn one_file_is_enough_to_chat() {
    let (source, shell) = (shell(), Shell::new());
    source.prints("compile model.tsir --language -o alphabet.tsm");
    source.prints("compile model.tsir -o plain.tsm");
    source.refuses("generate plain.tsm a", "was not compiled as a language model");
    source.refuses("generate alphabet.tsm a --weights f16", "is already compiled");
    source.refuses("compile model.tsir --language -o model.tsir", "is the model itself");

    // Saving what was loaded loses nothing.
    let model = LanguageModel::open(source.path("alphabet.tsm")).unwrap();
    assert_eq!(model.context(), Some(CONTEXT));
    model.save(shell.path("alphabet.tsm")).unwrap();
    let mut command = shell.command("generate alphabet.tsm");
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    child.stdin.take().unwrap().write_all(b"w\r\n\nx").unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "xyz\nyz\n");
    assert!(String::from_utf8_lossy(&output.stderr).contains("6 from the cache"));
}

#[test]
fn a_generation_of_no_tokens_reads_its_prompt() {
    let mut sequence = ALPHABET.start();
    assert_eq!(
        sequence.generate(&text(9), &GenerateOptions::new().max_tokens(0)).unwrap().count(),
        0
    );
    assert_eq!(sequence.tokens(), text(9));
}

#[test]
fn a_model_is_not_saved_over_its_source_and_a_name_is_not_downloaded() {
    let shell = shell();
    let (source, before) = (shell.path("model.tsir"), shell.contents());
    assert_refused(
        Compiler::new().language_model(&source).unwrap().save(&source),
        "is the model itself",
    );
    assert!(shell.contents() == before);
    assert_refused(Compiler::new().language_model("maker/model-135M"), "nothing is downloaded");
}
