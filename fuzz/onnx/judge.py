"""Compares Tensmith with onnxruntime, and finds the step at which they part."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import exclusions
from campaign import AGREED
from comparison import difference, largest
from engines import Refusal, run_onnxruntime, run_tensmith
from steps import Data, Model, Step, Value, operator_of


@dataclass
class Fault:
    """A model that shows the fault in these outputs."""

    text: str
    model: Model
    outputs: Sequence[Value]


@dataclass
class Judge:
    tensmith: str
    folder: Path
    only_interprets: bool = False

    def run(self, model: Model, outputs: Sequence[Value], interprets: bool) -> list[Data]:
        command = [self.tensmith, "run", "--interpret" if interprets else "--threads=2"]
        return run_tensmith(command, model, outputs, self.folder)

    def judge(self, model: Model, outputs: Sequence[Value]) -> Fault | str:
        """A fault, or how the model passed."""
        found = None
        try:
            found = self.run(model, outputs, self.only_interprets)
            problem = difference(found, [value.data for value in outputs])
            if problem is None:
                return AGREED
        except Refusal as refusal:
            problem = str(refusal)
            if exclusions.is_known_limit(problem):
                return "refused at a known limit"
        for interprets in [True] if self.only_interprets else [True, False]:
            traced = self.trace(model, interprets)
            if isinstance(traced, Fault):
                if found is None and exclusions.is_known_limit(traced.text):
                    return "refused at a known limit"
                who = "the interpreter" if interprets else "only the compiled model"
                return replace(traced, text=f"{traced.text} ({who})")
            if not traced:
                return "parted by rounding"
            if found is not None and not difference(found, [traced[value] for value in outputs]):
                return "parted by rounding"
        return Fault(f"only with inner values hidden: {problem}", model, outputs)

    def trace(self, model: Model, interprets: bool) -> Fault | dict[Value, Data]:
        """Tensmith's result for every value, or its first wrong step. There are no results if
        rounding changed a size, and a later step failed for that.

        onnxruntime repeats each step on Tensmith's own inputs to it, so that a comparison or a
        cancellation cannot magnify the rounding of the steps before.
        """
        values = model.results()
        try:
            traced = dict(zip(values, self.run(model, values, interprets), strict=True))
        except Refusal as refusal:
            return self.first_refusal(model, interprets, refusal)
        for step in model.steps:
            inputs = [replace(value, data=traced.get(value, value.data)) for value in step.inputs]
            try:
                expected = run_onnxruntime(step.nodes, inputs, step.nodes[-1].output, model.opset)
            except Refusal:
                continue
            if exclusions.find(Step(step.nodes, inputs, expected), model.opset):
                continue
            found = [traced[value] for value in step.outputs]
            scale = max([1, *(largest(value.data) for value in inputs)])
            wanted = [value.data for value in expected]
            problem = difference(found, wanted, scale)
            if problem and not exclusions.rounds_either_way(step, found[0], wanted[0]):
                return _fault_at(step, problem, model)
        return traced

    def first_refusal(
        self, model: Model, interprets: bool, whole: Refusal
    ) -> Fault | dict[Value, Data]:
        for step in model.steps:
            try:
                found = self.run(model.up_to(step), step.outputs, interprets)
            except Refusal as refusal:
                return _fault_at(step, str(refusal), model)
            if step is not model.steps[-1] and difference(found, [v.data for v in step.outputs]):
                traced = self.trace(model.up_to(step), interprets)
                return traced if isinstance(traced, Fault) else {}
        return Fault(f"only with every value as an output: {whole}", model, model.results())


def _fault_at(step: Step, problem: str, model: Model) -> Fault:
    names = "+".join(operator_of(node) for node in step.nodes)
    return Fault(f"{names} in opset {model.opset}: {problem}", model.up_to(step), step.outputs)
