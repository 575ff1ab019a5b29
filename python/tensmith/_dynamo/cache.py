"""Keeps compiled graphs in the compile cache, under names that take no tracing to find.

A name is a digest of all that `building.build` depends on, but for the values of dynamic sizes. If
tracing narrowed those, the model itself checks them on each call.
"""

import dataclasses
import hashlib
import json
import logging
import sys
import weakref
from pathlib import Path
from typing import Any

import sympy
import torch
from torch.fx.experimental import _config as shapes_config
from torch.nn.modules import module as modules

from .. import _native, _operators
from .._compile import options_of
from .._model import Model
from . import building, callees, memory, spelling
from .building import Binding, Job
from .callees import Unsettled
from .writes import Checksums

_log = logging.getLogger("tensmith")

# For each weight of a storage, by its address and length: its checksum and its digest, when it last
# had one taken. A model's graphs share their weights, and a checksum is several times as quick.
_digests: weakref.WeakKeyDictionary[torch.UntypedStorage, dict[tuple[int, int], tuple[int, str]]]
_digests = weakref.WeakKeyDictionary()


def find_or_build(job: Job, checksums: Checksums, pins_sizes: bool) -> tuple[Model, Binding]:
    """With `pins_sizes`, only a model that was exported for these very sizes will do."""
    is_off = torch.compiler.config.force_disable_caches
    cache = None if is_off else _native.Cache.open(options_of())
    name = _name(job, checksums, pins_sizes) if cache else None
    if cache is None or name is None:
        return building.build(job)
    if found := cache.find(name):
        _log.info("a graph is found in the cache")
        native, note = found
        return Model(native), Binding(**json.loads(note))
    model, binding = building.build(job)
    # Another thread or process may have written a weight or a definition meanwhile. What is stored
    # rests on no checksum.
    if _name(job, {}, pins_sizes) == name:
        cache.keep(name, model._native, json.dumps(dataclasses.asdict(binding)))
    return model, binding


def _name(job: Job, checksums: Checksums, pins_sizes: bool) -> bytes | None:
    try:
        parts = [
            _versions(),
            _settings(),
            callees.aliases(),
            (job.graph.autocast, job.graph.is_grad_enabled),
            spelling.spell(job.graph),
            job.results.computed,
            _definitions(job.operators),
            _weights(job, checksums),
            [_form(value) for value in job.inputs] if pins_sizes else None,
        ]
    # Besides `Unsettled`, a later PyTorch may lack one of the private things that are read here.
    except Exception as reason:  # noqa: BLE001
        _log.info("a graph is not cached: %s", reason)
        return None
    return hashlib.sha256(repr(parts).encode()).digest()


def _digest_of_package() -> str | None:
    folder = Path(__file__).parents[1]
    try:
        sources = {x.relative_to(folder): x.read_bytes() for x in sorted(folder.rglob("[!.]*.py"))}
    except OSError:
        return None
    return hashlib.sha256(repr(sources).encode()).hexdigest() if sources else None


# It is read as the code is imported, since an upgrade may replace the files under a live process.
_PACKAGE = _digest_of_package()


def _versions() -> tuple[Any, ...]:
    """The extension adds its own build, and the target."""
    if _PACKAGE is None:
        raise Unsettled("Tensmith's source files cannot be read")
    pytorch = str(torch.__version__), torch.version.git_version
    return _PACKAGE, pytorch, sympy.__version__, sys.version_info[:2]


def _settings() -> tuple[Any, ...]:
    """Those that PyTorch reads as it traces."""
    if torch._C._len_torch_function_stack() or torch._C._len_torch_dispatch_stack():
        raise Unsettled("a mode intercepts PyTorch's functions")
    if modules._global_forward_hooks or modules._global_forward_pre_hooks:
        raise Unsettled("a hook is on all modules, and so on the one that is exported")
    return (
        torch.get_default_dtype(),
        # A region of autocast takes this dtype unless it names one.
        torch.get_autocast_dtype("cpu"),
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.mkldnn.enabled,
        torch.backends.mha.get_fastpath_enabled(),
        # These two choose the CPU's attention as well, and with it the strides of the result.
        torch.backends.cuda.flash_sdp_enabled(),
        torch.backends.cuda.math_sdp_enabled(),
        shapes_config.backed_size_oblivious,
    )


def _definitions(operators: _operators.Operators) -> list[tuple[str, str | bytes]]:
    files, texts = _operators.files_and_texts(operators)
    try:
        return [*texts.items(), *((name, Path(path).read_bytes()) for name, path in files.items())]
    except OSError as error:
        raise Unsettled(f"a definition cannot be read: {error}") from error


def _weights(job: Job, checksums: Checksums) -> list[tuple[Any, ...]]:
    digests, unknown = {}, []
    for position in job.frozen:
        weight = job.inputs[position]
        known = _digests.setdefault(weight.untyped_storage(), {})
        place = memory.address(weight), memory.extent(weight) * weight.element_size()
        if place in known and known[place][0] == checksums.get(position):
            digests[position] = known[place][1]
        else:
            unknown.append((position, known, place))
    contents = [memory.contents(job.inputs[position]) for position, _, _ in unknown]
    taken = _native.digests(contents, torch.get_num_threads())
    for (position, known, place), digest in zip(unknown, taken, strict=True):
        digests[position] = digest
        if position in checksums:
            known[place] = checksums[position], digest
    return [(at, _form(job.inputs[at]), digests[at]) for at in job.frozen]


def _form(value: torch.Tensor | int) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.dtype, tuple(value.shape), value.stride(), value.is_neg(), value.is_conj()
