"""Programs that use onnxruntime through a library. None of them knows of Tensmith.

Usage: programs.py never|first|last|absent FOLDER

The word says when `replace_onnxruntime` is called: never, before the libraries are imported, after
that, or with onnxruntime hidden. FOLDER has the exported models, and gets the results.
"""

import importlib
import pickle
import sys
from pathlib import Path

import numpy as np

TEXTS = ["A cat sleeps.", "Compilers turn trained models into fast machine code."]
ENCODER, RANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
DECODER, TRANSLATOR = "distilbert/distilgpt2", "google-t5/t5-small"
LIBRARIES = (
    "optimum.onnxruntime.modeling optimum.onnxruntime.modeling_decoder "
    "optimum.onnxruntime.modeling_seq2seq sentence_transformers "
    "rapidocr.inference_engine.onnxruntime faster_whisper.vad"
)


def export(folder):
    from optimum.exporters.onnx import main_export

    for part, name, task in [
        ("encoder", ENCODER, "feature-extraction"),
        ("ranker", RANKER, "text-classification"),
        ("decoder", DECODER, "text-generation-with-past"),
        ("translator", TRANSLATOR, "text2text-generation-with-past"),
    ]:
        main_export(name, folder / part, task, do_validation=False, library_name="transformers")


def tokens(folder, *texts, **options):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder, **options)
    return tokenizer(*texts, padding=True, return_tensors="pt")


def both_ways(model, work):
    """What `work` gives through `run`, and then through a binding to torch's memory."""
    results = []
    for use_io_binding in (False, True):
        model.use_io_binding = use_io_binding
        results += work()
    return results


def generated(model, inputs):
    options = {"return_dict_in_generate": True, "output_logits": True, "do_sample": False}
    result = model.generate(**inputs, max_new_tokens=6, **options)
    return [result.sequences, *result.logits]


def feature_extraction(folder):
    from optimum.onnxruntime import ORTModelForFeatureExtraction

    model = ORTModelForFeatureExtraction.from_pretrained(folder / "encoder")
    return both_ways(model, lambda: [model(**tokens(folder / "encoder", TEXTS)).last_hidden_state])


def classification(folder):
    from optimum.onnxruntime import ORTModelForSequenceClassification

    model = ORTModelForSequenceClassification.from_pretrained(folder / "ranker")
    inputs = tokens(folder / "ranker", ["What does a compiler do?"] * 2, TEXTS)
    return both_ways(model, lambda: [model(**inputs).logits])


def causal_generation(folder):
    from optimum.onnxruntime import ORTModelForCausalLM

    model = ORTModelForCausalLM.from_pretrained(folder / "decoder")
    inputs = tokens(folder / "decoder", TEXTS, pad_token="<|endoftext|>", padding_side="left")
    # Without a cache, the binding leaves out all outputs but one.
    last = {name: value[1:] for name, value in inputs.items()}
    return both_ways(
        model, lambda: [*generated(model, inputs), model(**last, use_cache=False).logits]
    )


def translation(folder, use_merged=False):
    from optimum.onnxruntime import ORTModelForSeq2SeqLM

    model = ORTModelForSeq2SeqLM.from_pretrained(folder / "translator", use_merged=use_merged)
    assert model.decoder.path.name.endswith("merged.onnx") == use_merged
    inputs = tokens(folder / "translator", [f"translate English to German: {x}" for x in TEXTS])
    return both_ways(model, lambda: generated(model, inputs))


def merged_translation(folder):
    return translation(folder, use_merged=True)


def sentence_embeddings(folder):
    from sentence_transformers import SentenceTransformer

    return [SentenceTransformer(str(folder / "encoder"), backend="onnx").encode(TEXTS)]


def text_recognition(_):
    import rapidocr
    from PIL import Image, ImageDraw, ImageFont

    image = Image.new("RGB", (640, 200), "white")
    font = ImageFont.load_default(40)
    ImageDraw.Draw(image).text((20, 30), "Hello world\nInvoice 2048", "black", font, spacing=40)
    # With the paths of its own models, it downloads nothing.
    models = Path(rapidocr.__file__).with_name("models")
    paths = {
        f"{step}.model_path": str(next(models.glob(f"*_{step.lower()}_*.onnx")))
        for step in ("Det", "Cls", "Rec")
    }
    result = rapidocr.RapidOCR(params=paths)(np.array(image))
    assert result.txts == ("Hello world", "Invoice 2048"), result.txts
    return [result.boxes, result.scores]


def voice_detection(_):
    from faster_whisper import vad

    # Syllables of a vowel whose pitch falls, between two silences.
    time = np.arange(32 * 1024) / 16000
    pitch = 150 - 20 * time + 10 * np.sin(2 * np.pi * 3 * time)
    phase, voice = 2 * np.pi * np.cumsum(pitch) / 16000, 0
    for n in range(1, 30):
        formants = (600 + 200 * np.sin(9 * time), 1400 + 400 * np.cos(7 * time), 2500)
        gain = sum(1 / (1 + ((n * pitch - formant) / 90) ** 2) for formant in formants)
        voice = voice + gain * np.sin(n * phase) / n
    audio = np.pad(0.5 * voice * np.abs(np.sin(2 * np.pi * 2 * time)), 16384).astype(np.float32)
    spans = vad.get_speech_timestamps(audio, min_silence_duration_ms=200)
    assert spans
    return [[[span["start"], span["end"]] for span in spans], vad.get_vad_model()(audio)]


PROGRAMS = [
    feature_extraction,
    classification,
    causal_generation,
    translation,
    merged_translation,
    sentence_embeddings,
    text_recognition,
    voice_detection,
]


def main(when, folder):
    import tensmith

    if when == "absent":
        sys.modules["onnxruntime"] = None
    if when in ("first", "absent"):
        tensmith.replace_onnxruntime()
    for name in LIBRARIES.split():
        importlib.import_module(name)
    if when == "last":
        tensmith.replace_onnxruntime()
    if when == "never" and not (folder / "translator").exists():
        export(folder)

    # Who ran is told by the calls of each engine's native code.
    engines, results = set(), {}

    def watch(frame, event, function):
        if (
            event == "c_call"
            and type(getattr(function, "__self__", None)) is tensmith._native.Model
        ):
            engines.update({"tensmith"} if function.__name__ == "run" else ())
        elif event == "call" and frame.f_code.co_name in ("run", "run_with_iobinding"):
            is_theirs = frame.f_code.co_filename.endswith("onnxruntime_inference_collection.py")
            engines.update({"onnxruntime"} if is_theirs else ())

    for program in PROGRAMS:
        engines.clear()
        sys.setprofile(watch)
        arrays = [np.asarray(result) for result in program(folder)]
        sys.setprofile(None)
        results[program.__name__] = set(engines), arrays
    (folder / f"{when}.pickle").write_bytes(pickle.dumps(results))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
