"""The examples, run as their users run them, agree with the frameworks that the models are from."""

import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import pytest
import skimage.data
import timm
import torch
import transformers
from PIL import Image

ROOT = Path(__file__).parents[3]


def python(*words):
    return subprocess.run([sys.executable, *words], stdout=subprocess.PIPE, text=True, check=True)


def run(example, *words):
    return python(ROOT / "examples" / example, *words).stdout


def ranking(output):
    lines = [line.split(maxsplit=1) for line in output.splitlines()]
    return [float(score) for score, _ in lines], [text for _, text in lines]


def test_a_cat_is_a_cat(tmp_path):
    picture = Image.fromarray(skimage.data.chelsea())
    picture.save(tmp_path / "picture.png")
    chances, labels = ranking(run("classify_picture.py", tmp_path / "picture.png"))
    assert labels[0].endswith(" cat")

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(model))(picture)
    want = model(pixels[None])[0].softmax(0).topk(5).values
    assert chances == pytest.approx(want.tolist(), abs=2e-4)


def test_sentences_are_ranked_by_meaning():
    sentences = ["A cat sleeps on the sofa.", "Stocks fell.", "The kitten is having a long nap."]
    scores, ranked = ranking(run("embed_sentences.py", *sentences))
    assert ranked == [sentences[2], sentences[1]]

    name = "sentence-transformers/all-MiniLM-L6-v2"
    tokenize = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModel.from_pretrained(name)
    query, *others = (
        model(**tokenize(sentence, return_tensors="pt")).last_hidden_state.mean(1)
        for sentence in (sentences[0], *ranked)
    )
    want = [torch.cosine_similarity(query, other).item() for other in others]
    assert scores == pytest.approx(want, abs=2e-4)


def test_gpt2_writes_what_transformers_does():
    prompt, name = "The best way to learn a language is", "openai-community/gpt2"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    tokens = model.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=30)
    assert run("generate_text.py", prompt) == tokenizer.decode(tokens[0]) + "\n"


def test_whisper_hears_what_transformers_does(tmp_path):
    # A buzz whose pitch and loudness swing, as a voice's do.
    time = np.arange(32000) / 16000
    phase = 120 * time + 10 * np.sin(5 * time)
    samples = (16000 * (phase % 1 - 0.5) * np.sin(9 * time) ** 2).astype("<i2")
    with wave.open(str(tmp_path / "sound.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())

    name = "openai/whisper-tiny"
    processor = transformers.AutoProcessor.from_pretrained(name)
    features = processor(samples / np.float32(32768), sampling_rate=16000, return_tensors="pt")
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    tokens = model.generate(**features, language="en", task="transcribe")
    expected = processor.decode(tokens[0], skip_special_tokens=True).strip()
    assert expected and run("transcribe.py", tmp_path / "sound.wav") == expected + "\n"


def test_an_artifact_takes_either_branch_without_pytorch(tmp_path):
    assert run("branch_on_data.py", tmp_path / "limiter.tsm").splitlines() == [
        "[0.5, -0.25] -> [0.5, -0.25]",
        "[1.0, -4.0, 2.0] -> [0.25, -1.0, 0.5]",
    ]
    script = """
import sys
sys.modules["torch"] = None
import numpy, tensmith
print(tensmith.load(sys.argv[1])(numpy.float32([8])))
"""
    assert python("-c", script, tmp_path / "limiter.tsm").stdout == "[1.]\n"
