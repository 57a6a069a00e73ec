"""The project's benchmarks cover every built-in op, and run through. No time is judged here."""

import importlib
import json
import math
import subprocess
import sys
from xml.etree import ElementTree

import opsmith.ops
import pytest

from helpers import ROOT, run_python
from opsmith.bench.rows import Row

BENCHMARKS = ROOT / "benchmarks"


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def script(name, *arguments, status=0):
    command = [sys.executable, BENCHMARKS / name, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def smallest_of_each_op(cases):
    cases = [case for case in cases if case.group != "formulas"]
    cases.sort(key=lambda case: -sum(map(math.prod, case.shapes)) - len(case.name))
    return {(case.op, case.with_backward): case for case in cases}.values()


@pytest.mark.parametrize("seed", [None, 1])
def test_every_op_has_three_sizes_each_way(module, seed):
    cases = module("cases")
    # A grad op is timed in the backward cases of its op.
    ops = [
        name.removeprefix("opsmith.")
        for name in opsmith._core.op_types()
        if name.startswith("opsmith.")
    ]
    forms = {(op, both): set() for op in ops if not op.endswith("_grad") for both in (False, True)}
    for case in cases.all_cases(seed):
        if case.group in ("kernels", "loops"):
            forms[case.op, case.with_backward].add(case.shapes or case.name)
    lacking = [
        f"{op}{' + backward' * backward}"
        for (op, backward), sizes in forms.items()
        if len(sizes) < 3 and not (backward and op in cases.FORWARD_ONLY)
    ]
    assert lacking == [], "add these to benchmarks/cases.py, and to the peers' tables"


def test_a_seed_draws_other_sizes_that_the_ops_take(module):
    all_cases = module("cases").all_cases
    tuned = {case.name for case in all_cases()}
    assert all_cases(1) == all_cases(1) != all_cases(2)
    for seed in range(1, 30):
        drawn = all_cases(seed)
        assert sum(case.name in tuned for case in drawn) < 0.1 * len(drawn)
        for case in drawn:
            if case.op == "rotary":
                assert case.shapes[0][-1] == 2 * case.shapes[1][-1]
            assert case.op != "geglu" or case.shapes[0][-1] % 2 == 0


def test_the_smallest_case_of_each_op_agrees_with_pytorch(module):
    pytest.importorskip("torch")
    for case in smallest_of_each_op(module("cases").all_cases(seed=1)):
        others = ["opsmith.program", "opsmith.torch"] * (case.group == "kernels")
        ours, *theirs = (
            case.agreement.fingerprints(case.prepare(engine)())
            for engine in ("opsmith", "torch", *others)
        )
        assert ours, case.name
        assert [case.agreement.difference(ours, each) for each in theirs] == [None] * len(theirs), (
            case.name
        )
        if case.with_backward:
            sizes = map(math.prod, case.call().chosen(case.shapes))
            assert [each.size for each in ours] == list(sizes), case.name


@pytest.mark.parametrize(
    ("name", "traffic", "flops"),
    [
        ("add 16384", 3 * 4 * 16384, 0),
        ("add 16384 + backward", 6 * 4 * 16384, 0),
        ("sgd 16384", 3 * 4 * 16384 + 4, 0),
        ("embedding 64, 256×256", 4 * 64 * 256, 0),  # noqa: RUF001
        ("matmul 64×64 + backward", 6 * 4 * 64**2, 6 * 64**3),  # noqa: RUF001
        ("conv2d 4×8×16×16, 8×8×3×3 padding=1", 4 * (2 * 8192 + 576), 2 * 8192 * 72),  # noqa: RUF001
    ],
)
def test_the_cost_of_a_case(module, name, traffic, flops):
    (case,) = (case for case in module("cases").all_cases() if case.name == name)
    assert case.cost() == (traffic, flops)


def test_a_kernel_at_its_limit_meets_its_target_whatever_its_ratio(module):
    def row(name, ours, limit):
        values = {"opsmith": ours, "torch": 8, "onnxruntime": 4}
        return Row("kernels", name, "opsmith", ["torch", "onnxruntime"], 0.9, "µs", values, limit)

    rows = [row("fast", 1, 0.1), row("at the limit", 16, 14), row("slow", 8, 6)]
    scores = {score.title: score for score in module("scores").scores(rows)}
    assert scores["Built-in kernels, against torch"].ratio == pytest.approx(4 ** (1 / 3))
    worst = scores["Worst kernel or loop, against torch and onnxruntime"]
    assert (worst.ratio, worst.note) == (0.5, "slow; 1 of 3 rows miss")

    chart = ElementTree.fromstring(module("chart").draw(list(scores.values()), "<a & b>"))
    assert [bar.get("class") for bar in chart.iterfind("{*}rect")] == [None, "missed", "missed"]
    assert chart.findall("{*}text")[-1].text == "<a & b>"


def test_a_run_is_saved_and_can_be_merged_with_others(tmp_path):
    for package in ("torch", "jax", "onnxruntime"):
        pytest.importorskip(package)
    first, second = tmp_path / "first.jsonl", tmp_path / "second.jsonl"
    script("run.py", "calls", "-k", "add 4 through PyTorch", "--check", "--output", first)
    rows = [json.loads(line) for line in first.read_text().splitlines()[1:]]
    assert [(row["target"], *row["values"]) for row in rows] == [
        (target, "opsmith.torch", "custom_op", "torch") for target in (2, 1.3)
    ]
    machine = first.read_text().splitlines()[0]
    second.write_text(f'{machine}\n{json.dumps(rows[0] | {"errors": {"torch": "oh"}})}\n{{"sec')
    merged = tmp_path / "merged.jsonl"
    text = script("run.py", "--report", first, second, "--output", merged, status=1)
    assert "FAILED add 4 through PyTorch, in torch: oh" in text
    assert "PyTorch + backward, against custom_op" in merged.with_suffix(".svg").read_text()


def test_the_gpu_benchmark_can_be_rehearsed(module):
    pytest.importorskip("torch")
    pattern = "^calls|^training mlp|^kernels (relu|matmul|dropout|sum) "
    text = script("gpu.py", "--rehearse", pattern)
    assert "opsmith.torch" in text
    assert text.count("\n25 rows, 0 failures") == 1


@pytest.mark.slow
def test_the_whole_gpu_benchmark_can_be_rehearsed():
    script("gpu.py", "--rehearse", "--eager")
    assert "torch.compile" in script("gpu.py", "--rehearse", "^formulas soft_cap")


@pytest.mark.slow
@pytest.mark.parametrize(
    "section",
    ["calls", "training", "memory", "loops", "kernels", "formulas", "edit", "scale", "drawn"],
)
def test_each_section_runs_and_the_engines_agree(section, tmp_path):
    script("run.py", section, "--check", "--output", tmp_path / "rows.jsonl")


@pytest.mark.slow
def test_memory_stays_flat_over_100_000_steps_with_changing_batch_sizes(module):
    code = "import scale; print(*scale.resident_over_steps(100_000))"
    early, last = map(int, run_python(code, cwd=BENCHMARKS).split())
    assert last - early < module("scale").SLACK_KIB
