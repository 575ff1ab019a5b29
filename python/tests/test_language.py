"""Language models: sequences, generation, and the forms in which decoders are exported."""

import copy
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from models import TESTS, parse
from numpy.testing import assert_array_equal

import tensmith

ALPHABET = TESTS.parents[1] / "tensmith/tests/fixtures/alphabet"


@pytest.fixture(scope="module")
def model():
    return tensmith.LanguageModel(ALPHABET / "model.tsir")


def expected(tokens):
    checksum = sum((token + 1) * (position % 7 + 1) for position, token in enumerate(tokens))
    return np.float32(checksum - abs(np.arange(28) - (tokens[-1] + 1)))


@pytest.mark.parametrize(
    "tokens",
    [[4, 2], (4, 2), np.int64([4, 2]), np.uint8([4, 2]), np.array([2, 0, 4], ">i4")[::-2]],
)
def test_any_integers_are_tokens(model, tokens):
    assert_array_equal(model.start().feed(tokens), expected([4, 2]), strict=True)


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ([], "at least one"),
        (np.int64([1, -1]), "-1 is out of range"),
        (np.int64([2**32]), "4294967296 is out of range"),
        (np.uint64([2**64 - 1]), "is out of range"),
        ([28], "tokens 0 to 27"),
        ([1.0], "integers, got float64"),
        ([True], "integers, got bool"),
        (np.int64([[1]]), r"1-d .* got int64\[1, 1\]"),
        (3, "1-d"),
        ("ab", "got a str"),
        ([[1], []], "tokens"),
        ([0] * 1199, "context holds 1200"),
    ],
)
def test_bad_tokens_change_nothing(model, tokens, cause):
    sequence = model.start()
    sequence.feed([4, 2])
    with pytest.raises(tensmith.InputError, match=cause):
        sequence.feed(tokens)
    assert_array_equal(sequence.feed([1]), expected([4, 2, 1]))


def test_forks_go_their_own_ways_on_any_thread(model):
    prefix = model.start()
    logits = prefix.feed([1, 2, 3])
    for length in (-1, 4, 2**70):
        with pytest.raises(tensmith.InputError, match="cannot keep"):
            prefix.truncate(length)
    prefix.truncate(2)

    def continued(token):
        fork = (prefix.fork, lambda: copy.copy(prefix))[token % 2]()
        return [fork.feed([token]) for _ in range(20)][-1]

    with ThreadPoolExecutor(4) as pool:
        for token, found in enumerate(pool.map(continued, range(8))):
            assert_array_equal(found, expected([1, 2] + [token] * 20))
    assert (len(prefix), prefix.tokens) == (2, [1, 2])
    assert_array_equal(logits, expected([1, 2, 3]))


def test_text_is_streamed(model):
    generation = model.generate("a", stop="ef")
    assert generation.stop_reason is None
    assert list(generation) == ["b", "c", "d"]
    assert (generation.text, generation.stop_reason) == ("bcd", "stop_string")
    assert generation.tokens == [1, 2, 3, 4, 5] and generation.tokens_per_second > 0
    assert "".join(model.generate(np.int32([0]), stop_tokens={3})) == "bc"
    assert model.decode(model.encode("hello")) == "hello"

    first, again, other = ("".join(model.generate("a", seed=n, max_tokens=12)) for n in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"temperature": -1}, tensmith.InputError),
        ({"max_tokens": -1}, tensmith.InputError),
        ({"stop": [""]}, tensmith.InputError),
        ({"stop_tokens": [28]}, tensmith.InputError),
        ({"template_variables": {"tools": []}}, tensmith.InputError),
        ({"top_k": 0.5}, TypeError),
        ({"max_new_tokens": 3}, TypeError),
    ],
)
def test_bad_options_are_refused_at_once(model, options, error):
    with pytest.raises(error):
        model.generate("a", **options)


def test_a_saved_model_chats_with_one_cache(model, tmp_path):
    model.save(tmp_path / "alphabet.tsm")
    saved = tensmith.LanguageModel(tmp_path / "alphabet.tsm", threads=1)
    assert (saved.context, saved.vocabulary_size, saved.threads) == (1200, 28, 1)
    sequence, chat = saved.start(), []
    for said, reply, reused in [("w", "xyz", 0), ("x", "yz", 6)]:
        chat.append({"role": "user", "content": said})
        generation = sequence.generate(chat)
        assert ("".join(generation), generation.reused_tokens) == (reply, reused)
        chat.append({"role": "assistant", "content": reply})
    with pytest.raises(tensmith.Error, match="already compiled"):
        tensmith.LanguageModel(tmp_path / "alphabet.tsm", weights="f16")


def test_a_tokeniser_can_come_from_elsewhere(tmp_path):
    shutil.copy(ALPHABET / "model.tsir", tmp_path)
    bare = tensmith.LanguageModel(tmp_path / "model.tsir")
    assert_array_equal(bare.start().feed([3]), expected([3]))
    with pytest.raises(tensmith.Error, match="no tokeniser"):
        bare.generate("a")
    model = tensmith.LanguageModel(tmp_path / "model.tsir", tokenizer=ALPHABET)
    assert "".join(model.generate("w")) == "xyz"


def summing(
    past="past_0", present="present_0", dims="batch, old, 2", count="new", more="", grow=None
):
    """A decoder whose two logits are sums of its tokens and of their squares."""
    grow = grow or f"{present} = Concat<axis = 1>({past}, rows)"
    return parse(
        f"""(int32[batch, {count}] input_ids, float[{dims}] {past} {more})
            => (float[batch, 2] scores, float[batch, all, 2] {present}) {{
            floats = Cast<to = 1>(input_ids)
            column = Unsqueeze(floats, last)
            squares = Mul(column, column)
            rows = Concat<axis = 2>(column, squares)
            {grow}
            scores = ReduceSum<keepdims = 0>({present}, middle)
        }}""",
        last=np.int64([2]),
        middle=np.int64([1]),
        start=np.int64([-2]),
        end=np.int64([2**40]),
    )


MERGED = """present_0 = If(use_cache_branch) <
    then_branch = t () => (float[batch, all, 2] a) { a = Concat<axis = 1>(past_0, rows) },
    else_branch = e () => (float[batch, all, 2] b) { b = Identity(rows) }>"""
# It does not grow in place, so a truncated sequence is read again.
TURNED = """a = Transpose<perm = [0, 2, 1]>(past_0)
    b = Transpose<perm = [0, 2, 1]>(rows)
    c = Concat<axis = 2>(a, b)
    present_0 = Transpose<perm = [0, 2, 1]>(c)"""
WINDOW = """all = Concat<axis = 1>(past_0, rows)
    present_0 = Slice(all, start, end, middle)"""


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"past": "memory", "present": "longer"},
        {"dims": "other_batch, old, width"},
        {"more": ", int64[new] cache_position, float[batch, total] attention_mask"},
        {"more": ", bool[1] use_cache_branch", "grow": MERGED},
        {"grow": TURNED},
        {"count": 1},
    ],
)
def test_each_form_of_export_is_found_in_its_repository(form, tmp_path):
    (tmp_path / "onnx").mkdir()
    (tmp_path / "config.json").write_text('{"n_positions": 9}')
    onnx.save(summing(**form), tmp_path / "onnx/decoder.onnx")
    model = tensmith.LanguageModel(tmp_path)
    sequence = model.start()
    sequence.feed([1, 0, 1, 1, 1])
    sequence.truncate(3)
    assert (sequence.feed([0, 1]).tolist(), model.context) == ([3, 3], 9)


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        ({"more": ", int64[batch, new] token_type_ids"}, "nothing says what `token_type_ids"),
        ({"more": ", float[batch, frames, 8] encoder_hidden_states"}, "no output continues"),
        ({"grow": "present_0 = Identity(past_0)"}, "does not grow"),
        ({"dims": "batch, 4, 2"}, "does not grow"),
        ({"grow": WINDOW}, "must keep every token"),
    ],
)
def test_what_cannot_be_placed_is_named(form, cause, tmp_path):
    onnx.save(summing(**form), tmp_path / "model.onnx")
    with pytest.raises(tensmith.Error, match=cause):
        tensmith.LanguageModel(tmp_path).start().feed([1, 1, 1])


def test_ctrl_c_leaves_the_sequence_as_it_was(tmp_path):
    # With no context to refuse it, this prompt takes seconds.
    shutil.copy(ALPHABET / "model.tsir", tmp_path)
    sequence, prompt = tensmith.LanguageModel(tmp_path / "model.tsir").start(), np.ones(2**22, int)
    sequence.feed([4, 2])
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            sequence.feed(prompt)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert_array_equal(sequence.feed([1]), expected([4, 2, 1]))
