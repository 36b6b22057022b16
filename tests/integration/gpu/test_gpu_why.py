"""`civitals why` with PyTorch's real allocator."""

import pytest

from rigs import SCENARIOS
from rigs.gpu_bench import FIXED
from rigs.why import Why


@pytest.mark.parametrize(
    ("scenario", "function", "holder"),
    [
        ("earlier_test_leaks", "test_leaker", "earlier_test_leaks.MODELS[1]"),
        ("one_test_too_large", "test_greedy", None),
    ],
)
def test_the_line_the_holder_and_the_fix(on_gpu, scenario, function, holder):
    report, why = on_gpu.run(f"gpu/{scenario}.py"), Why(on_gpu.civitals, on_gpu.python)
    result = why.ask(more=[f"gpu/{scenario}.py"], cwd=SCENARIOS)
    site = result.answer["sites"][0]
    assert (result.code, site["file"], site["function"]) == (1, "gpu_props.py", "of_bytes")
    assert site["stack"][-1].endswith(function)
    assert site["amount"] == pytest.approx(sum(each["amount"] for each in report.finding["contributors"]), rel=0.01)
    assert [each["path"] for each in result.answer["holders"]] == [holder] * bool(holder)
    assert why.ask(more=[f"gpu/{scenario}.py"], cwd=SCENARIOS, env=FIXED).code == 0
