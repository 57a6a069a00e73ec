import pytest

from helpers import ROOT, run_python


@pytest.mark.slow
def test_a_pretrained_model_gives_the_same_logits_with_our_ops():
    pytest.importorskip("transformers")
    code = "import runpy, sys; runpy.run_path(sys.argv.pop(1), run_name='__main__')"
    options = ["--tokens", 16, "--new-tokens", 2, "--repeats", 1]
    output = run_python(code, ROOT / "examples/llm/smollm.py", *options)
    assert "swapped 61 RMSNorm and 30 SwiGLU modules" in output
    assert "The logits agree" in output
    assert output.count(" ms after ") == 3
