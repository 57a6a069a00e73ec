"""Damaged files, saves that stop halfway, and files that are not ours."""

import concurrent.futures
import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_array_equal

import opsmith
from opsmith import CheckError, Error, layers
from saved_nets import files_in, in_new_process, predict_from

FILES = ["program.pb", "weights.safetensors"]


def crc32c(data):
    """Bit by bit, from the definition."""
    state = 0xFFFFFFFF
    for byte in data:
        state ^= byte
        for _ in range(8):
            state = state >> 1 ^ 0x82F63B78 * (state & 1)
    return (state ^ 0xFFFFFFFF).to_bytes(4, "little")


def test_the_checksums_are_as_documented(saved):
    assert crc32c(b"123456789") == (0xE3069283).to_bytes(4, "little")
    program, weights = ((saved / name).read_bytes() for name in FILES)
    assert program[-4:] == crc32c(program[:-5])
    assert program[-9:-5] == crc32c(weights)


@pytest.mark.parametrize("name", FILES)
def test_any_cut_or_changed_byte_is_refused(saved, net, executor, name):
    whole = (saved / name).read_bytes()
    cut = [whole[:end] for end in range(len(whole))]
    changed = [start + bytes([whole[len(start)] ^ 1 << len(start) % 8]) for start in cut]
    net.train(executor, [7])
    before = net.predict(executor)
    with (saved / name).open("r+b", buffering=0) as file:
        for data in [*cut, *(start + whole[len(start) :] for start in changed), whole + b"\0"]:
            os.pwrite(file.fileno(), data, 0)
            file.truncate(len(data))
            with pytest.raises(Error, match=re.escape(f"{saved / name} is damaged")):
                opsmith.load_checkpoint(saved, net.program, executor, strict=False)
    with pytest.raises(Error, match="is damaged"):
        opsmith.load_model(saved, executor)
    assert_array_equal(net.predict(executor), before)


def test_the_weights_of_another_save_are_refused(saved, net, executor, tmp_path):
    net.train(executor, [7])
    opsmith.save_model(tmp_path / "later", net.program, executor, [net.logits])
    (tmp_path / "later" / FILES[1]).replace(saved / FILES[1])
    with pytest.raises(Error, match="is from another save"):
        predict_from(saved)
    with pytest.raises(Error, match=r"cannot open .*weights\.safetensors: No such file"):
        predict_from(tmp_path / "later")


def as_another_opsmith_would_write(folder, old, new):
    body = (folder / FILES[0]).read_bytes()[:-5]
    assert old in body
    body = body.replace(old, new)
    (folder / FILES[0]).write_bytes(body + b"\x7d" + crc32c(body))


def test_what_an_op_keeps_for_its_gradient_may_change(tmp_path, executor):
    with opsmith.Program() as program:
        x = layers.data("x", [None, 1])
        out = layers.batch_norm(x, eps=0)
        (slope,) = opsmith.gradients(layers.sum(out * x), [x])
    opsmith.save_model(tmp_path, program, executor, [out])
    as_another_opsmith_would_write(tmp_path, b"inverse_std", b"inverse_var")
    model = opsmith.load_model(tmp_path, executor)
    assert executor.run(model.program, {"x": [[5]]}, model.fetch) == [5]

    opsmith.save_model(tmp_path, program, executor, [slope], for_inference=False)
    as_another_opsmith_would_write(tmp_path, b"inverse_std", b"inverse_var")
    with pytest.raises(CheckError, match=r"cannot load .*batch_norm.*'inverse_var'"):
        opsmith.load_model(tmp_path, executor)


def test_a_newer_format_is_refused(saved):
    as_another_opsmith_would_write(saved, b"save\x10\x01", b"save\x10\x02")
    with pytest.raises(Error, match="is in format 2, but this opsmith reads format 1; upgrade"):
        predict_from(saved)


def test_a_path_that_holds_no_save(saved, tmp_path):
    for path, reason in [
        (tmp_path / "typo", "it does not exist"),
        (tmp_path, "it has no program.pb"),
        (saved / FILES[0], "a save is a folder, and that is a file"),
    ]:
        with pytest.raises(Error, match=re.escape(f"there is no save at {path}: {reason}")):
            predict_from(path)


def test_nothing_but_a_save_is_overwritten_or_deleted(saved, net, executor, tmp_path):
    def save(path):
        opsmith.save_model(path, net.program, executor, [net.logits])

    mine = {"notes.txt": b"1", ".opsmith-notes.partial": b"2", ".opsmith-1.pending": b"3"}
    for name, data in mine.items():
        (saved / name).write_bytes(data)
    with pytest.raises(CheckError, match="is a file, so it is not overwritten"):
        save(saved / "notes.txt")
    with pytest.raises(Error, match=r"cannot save to .*: Not a directory"):
        save(saved / "notes.txt" / "model")
    (tmp_path / "link").symlink_to(saved)
    save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert {name: data for name, data in files_in(saved).items() if name not in FILES} == mine

    for name, data in [(FILES[1], safetensors.numpy.save({"w": np.ones(9)})), (FILES[0], b"\n")]:
        (saved / name).write_bytes(data)
        before = files_in(saved)
        with pytest.raises(CheckError, match=f"{name} is not recognisable as part of a save"):
            save(saved)
        assert files_in(saved) == before


STOP_AT_EACH_CALL = """
import ctypes, json, os, pathlib, shutil, sys
import opsmith
from saved_nets import Classifier, files_in, predict_from

root, kill = pathlib.Path(sys.argv[1]), sys.argv[2] == "kill"
fail_after = ctypes.CDLL(os.environ["LD_PRELOAD"]).fail_after
nets = {"old": Classifier(0, 5), "new": Classifier(1, 6), "newer": Classifier(2, 7)}
executors = {name: opsmith.Executor("cpu") for name in nets}
labels = {net.predict(executors[name]).tobytes(): name for name, net in nets.items()}

def save(path, name):
    opsmith.save_model(path, nets[name].program, executors[name], [nets[name].logits])

def stopped(path, name, calls):
    if (child := os.fork()) != 0:
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, -9 if kill else 28), status
        return status != 0
    fail_after(calls, kill)
    try:
        save(path, name)
    except opsmith.Error as error:
        os._exit(28 if "No space left on device" in str(error) and str(path) in str(error) else 1)
    os._exit(0)

found = []
for calls in range(100):
    path = root / str(calls)
    save(path, "old")
    if not stopped(path, "new", calls):
        break
    found.append(labels[predict_from(path).tobytes()])
    assert kill or not list(path.glob("*.partial"))
    # A second stop, on top of what the first one left, must lose nothing either.
    assert stopped(path, "newer", max(calls - 2, 0))
    assert labels[predict_from(path).tobytes()] in (found[-1], "newer")
    save(path, "newer")
    assert sorted(files_in(path)) == ["program.pb", "weights.safetensors"]
    assert labels[predict_from(path).tobytes()] == "newer"
print(json.dumps(found))
"""


@pytest.mark.parametrize("fault", ["kill", "full disk"])
def test_a_save_that_stops_anywhere_leaves_one_whole_save(tmp_path, fault):
    source, library = Path(__file__).with_name("faults.cc"), tmp_path / "faults.so"
    compiler = os.environ.get("CXX", "c++")
    subprocess.run([compiler, "-shared", "-fPIC", source, "-o", library, "-ldl"], check=True)
    found = json.loads(in_new_process(STOP_AT_EACH_CALL, tmp_path, fault, LD_PRELOAD=str(library)))
    # Six writes and a sync for the weights, two calls for the program, two for each renaming.
    assert found == ["old"] * 12 + ["new"] * 3


def test_saves_and_loads_of_one_folder_take_turns(saved, net, executor):
    others = [executor, opsmith.Executor("cpu")]
    expected = {net.predict(other).tobytes() for other in others}

    def work(turn):
        opsmith.save_model(saved, net.program, others[turn % 2], [net.logits])
        return predict_from(saved).tobytes()

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(24))) <= expected
    assert sorted(files_in(saved)) == FILES
