"""Swaps this library's RMSNorm and SwiGLU into a pretrained Llama model, and compares the two.

Needs `pip install torch transformers`. The model is downloaded on the first run.
"""

from __future__ import annotations

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer
from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

import opsmith

ops = opsmith.build(Path(__file__).parent).torch

TEXT = (
    "A tensor op is twenty lines of mathematics inside hundreds of lines of glue: a schema, "
    "checks, a shape rule, a gradient, bindings, tests and docs. "
)
TOLERANCE = 1e-4
"""For float32 logits, as a share of the largest. The two models round in different places."""


class RMSNorm(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, old: Any) -> None:
        super().__init__()
        self.weight, self.eps = old.weight, old.variance_epsilon

    def forward(self, x: Any) -> Any:
        return ops.rms_norm(x, self.weight, self.eps)


class SwiGLU(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, old: Any) -> None:
        super().__init__()
        self.gate_proj, self.up_proj, self.down_proj = old.gate_proj, old.up_proj, old.down_proj

    def forward(self, x: Any) -> Any:
        return self.down_proj(ops.swiglu(self.gate_proj(x), self.up_proj(x)))


def swapped(model: Any) -> Any:
    """A model with our modules in place of Llama's. The two share their weights."""
    ours = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    replacements = {LlamaRMSNorm: RMSNorm, LlamaMLP: SwiGLU}
    for name, module in list(ours.named_modules()):
        if type(module) in replacements:
            ours.set_submodule(name, replacements[type(module)](module))
    return ours


def median_times(work: Callable[[Any], Any], models: list[Any], repeats: int) -> list[float]:
    """In milliseconds. The models take turns, so that a change in load meets them all alike."""
    times: list[list[float]] = [[] for _ in models]
    for _ in range(1 + repeats):
        for model, own in zip(models, times, strict=True):
            start = time.perf_counter()
            work(model)
            own.append(1e3 * (time.perf_counter() - start))
    return [statistics.median(own[1:]) for own in times]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--tokens", type=int, default=256, help="the length of the prompt")
    parser.add_argument("--new-tokens", type=int, default=32, help="how many to generate")
    parser.add_argument("--repeats", type=int, default=7, help="of each timing; 0 for none")
    options = parser.parse_args()

    tokenizer = AutoTokenizer.from_pretrained(options.model)
    before = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    after = swapped(before)
    norms, blocks = (sum(type(m) is kind for m in after.modules()) for kind in (RMSNorm, SwiGLU))
    if not norms or before.config.hidden_act != "silu":
        parser.error(f"{options.model} is not a Llama model with SiLU")
    print(f"{options.model}: swapped {norms} RMSNorm and {blocks} SwiGLU modules")
    prompt = torch.tensor([(tokenizer(TEXT).input_ids * options.tokens)[: options.tokens]])
    question = tokenizer("The capital of France is", return_tensors="pt")

    @torch.inference_mode()  # type: ignore[untyped-decorator]
    def logits(model: Any) -> Any:
        return model(prompt, use_cache=False).logits

    def generate(model: Any) -> Any:
        count = options.new_tokens
        return model.generate(
            **question, min_new_tokens=count, max_new_tokens=count, do_sample=False
        )

    def gradients(model: Any) -> Any:
        loss = model(prompt, labels=prompt, use_cache=False).loss
        return torch.autograd.grad(loss, list(model.parameters()))

    expected, actual = logits(before), logits(after)
    difference, largest = (actual - expected).abs().max(), expected.abs().max()
    print(f"Logits differ by at most {difference:.1e}; the largest is {largest:.1f}")
    texts = [tokenizer.decode(generate(model)[0]) for model in (before, after)]
    print(f"Before: {texts[0]!r}\nAfter:  {texts[1]!r}")
    if not difference <= TOLERANCE * largest:
        print("The logits disagree")
        return 1
    print("The logits agree")

    works = {
        f"Forward, {options.tokens} tokens": logits,
        f"Generate {options.new_tokens} tokens": generate,
        f"Forward and backward, {options.tokens} tokens": gradients,
    }
    for name, work in works.items() if options.repeats else ():
        old, new = median_times(work, [before, after], options.repeats)
        print(f"{name}: {old:.0f} ms before, {new:.0f} ms after ({old / new:.2f}x)")
    return 0


if __name__ == "__main__":
    sys.exit(main())
