"""The real allocators. Each scenario then runs with its verdict's advice followed, and passes."""

import os
import re
import signal

import pytest

from rigs import MIB, planted_gpu, program, wait_for
from rigs.gpu_bench import FIXED, setting_in


def test_a_test_that_needs_more_than_the_device_has(on_gpu):
    report = on_gpu.run("gpu/one_test_too_large.py", recording="gpu/one_test_too_large")
    assert (report.verdicts, report.contributors) == ([("gpu_oom", "test", "test_greedy")], ["test_greedy"])
    assert report.finding["advice"].startswith("Bring this test well under the ")
    assert on_gpu.is_cured("gpu/one_test_too_large.py")


def test_a_subtests_cache_starves_a_subprocess(on_gpu):
    report = on_gpu.run("gpu/cache_kept.py", recording="gpu/cache_kept")
    assert report.verdicts == [("gpu_oom", "cache", "test_victim")]
    assert report.contributors[0] == "TestConvolution::test_sizes"
    assert any("the subtest (size=0.7)" in line for line in report.finding["evidence"])
    assert report.finding["advice"].startswith("Call torch.cuda.empty_cache() at the start of this test")
    assert on_gpu.is_cured("gpu/cache_kept.py")


def test_small_tensors_pin_large_blocks(on_gpu):
    report = on_gpu.run("gpu/fragmented.py", recording="gpu/fragmented")
    assert (report.verdicts, report.contributors) == ([("gpu_oom", "fragmentation", "test_victim")], ["test_pins"])
    assert on_gpu.is_cured("gpu/fragmented.py", env=setting_in(report.finding["advice"]))


def test_a_global_keeps_tensors_and_thirty_tests_fail(on_gpu):
    report = on_gpu.run("gpu/earlier_test_leaks.py", recording="gpu/earlier_test_leaks")
    assert report.verdicts == [("gpu_oom", "leak", "test_victim[0]")]
    assert report.contributors == ["test_leaker", "test_keeps_a_little"]
    assert "29 later tests failed the same way: " in str(report.finding["evidence"])
    assert re.match(r"Free the .* that gpu/earlier_test_leaks.py::test_leaker leaves", report.finding["advice"])
    assert on_gpu.is_cured("gpu/earlier_test_leaks.py")


def test_a_traceback_keeps_tensors_but_only_until_it_is_collected(on_gpu):
    report = on_gpu.run("gpu/traceback_holds.py")
    assert report.verdicts == [
        ("gpu_oom", "leak", "test_victim"),
        ("gpu_oom", "test", "test_greedy_once_that_is_collected"),
    ]
    assert report.finding["advice"].startswith("Fix gpu/traceback_holds.py::test_wrong_answer first")
    assert on_gpu.is_cured("gpu/traceback_holds.py")


@pytest.mark.parametrize(
    ("cause", "test", "holder", "advice"),
    [
        ("fixture", "uses_a_fixture", "model", "Narrow fixture `model`"),
        (
            "background",
            "starts_a_server",
            "test_starts_a_server",
            "Make gpu/other_holders.py::test_starts_a_server stop",
        ),
    ],
)
def test_other_holders(on_gpu, cause, test, holder, advice):
    arguments = "gpu/other_holders.py", "-k", f"{test} or victim"
    report = on_gpu.run(*arguments, recording=f"gpu/other_holders-{cause}")
    assert (report.verdicts, report.contributors) == ([("gpu_oom", cause, "test_victim")], [holder])
    assert report.finding["advice"].startswith(advice)
    assert on_gpu.is_cured(*arguments)


def test_a_cap_that_a_test_did_not_restore(on_gpu):
    report = on_gpu.run("gpu/cap_lowered.py", recording="gpu/cap_lowered")
    assert (report.verdicts, report.contributors) == ([("gpu_oom", "cap", "test_victim")], ["test_lowers_the_cap"])
    assert "set_per_process_memory_fraction(1.0)" in report.finding["advice"]
    assert on_gpu.is_cured("gpu/cap_lowered.py")


def test_a_cap_from_the_environment_is_no_tests(on_gpu):
    env = {"PYTORCH_CUDA_ALLOC_CONF": "per_process_memory_fraction:0.25"}
    report = on_gpu.run("gpu/cap_lowered.py", "-k", "not lowers", env=env)
    assert report.verdicts == [("gpu_oom", "cap", "test_victim")]
    assert [each["type"] for each in report.finding["contributors"]] == ["harness"]


def check_workers(report):
    ((kind, cause, victim),) = report.verdicts
    assert (kind, cause) == ("gpu_oom", "parallelism")
    assert {victim, report.contributors[0].rstrip(")")} == {"test_model[0]", "test_model[1]"}


def test_workers_share_a_device(on_gpu):
    report = on_gpu.run("gpu/too_many_workers.py", "-n", "2", recording="gpu/too_many_workers")
    check_workers(report)
    assert ("1 other GPU stood idle" in report.finding["advice"]) == (len(report["gpus"]) == 2)
    assert on_gpu.is_cured(
        "gpu/too_many_workers.py", *re.search(r"Run with `(-n \d+)`", report.finding["advice"])[1].split(), env={}
    )


def test_fit_keeps_heavy_tests_apart(on_gpu):
    """Going by the run in which they met and were refused."""
    arguments = "gpu/heavy_and_light.py", "-n", "2"
    assert on_gpu.run(*arguments).verdicts[0][0] == "gpu_oom"
    report = on_gpu.run(*arguments, flags=["--fit", "auto"], recording="gpu/heavy_and_light")
    assert (report["job"]["status"], report.verdicts) == ("passed", [])
    capacity = f"{report['gpus'][0]['capacity_bytes'] // MIB}MiB"
    plan = on_gpu.civitals.json("plan", report["job"]["id"], "--gpu-memory", capacity)
    assert (plan["workers"], plan["limited_by"], plan["workers_with_fit"] > 1) == (1, "gpu_memory", True)


def check_leftover(bench, recording):
    first = bench.run("gpu/leftover_process.py::test_starts_a_server")
    assert (first.warnings, first.contributors) == ([("leak", "gpu_memory", None)], ["test_starts_a_server"])
    report = bench.run("gpu/leftover_process.py::test_victim", recording=recording)
    assert report.verdicts == [("gpu_oom", "neighbour", "test_victim")]
    assert report.finding["contributors"][0]["type"] == "job"
    assert report.contributors == ["test_starts_a_server)"]
    assert any(f"in job {first['job']['id']}, which had ended" in line for line in report.finding["evidence"])
    (holder,) = [each for gpu in report["gpus"] for each in gpu["held_at_start"] if each["job_id"]]
    assert report.finding["advice"].startswith(f"End pid {holder['pid']}, ")
    return holder["pid"]


def test_a_process_of_an_earlier_job(on_gpu):
    pid = check_leftover(on_gpu, "gpu/leftover_process")
    os.kill(pid, signal.SIGKILL)
    assert on_gpu.is_cured("gpu/leftover_process.py::test_victim", env={})


def test_jax_preallocates(on_gpu):
    report = on_gpu.run("gpu/jax_preallocates.py", recording="gpu/jax_preallocates")
    assert (report.verdicts, report.contributors) == ([("gpu_oom", "cache", "test_victim")], ["JAX's memory pool"])
    assert on_gpu.is_cured("gpu/jax_preallocates.py", env=setting_in(report.finding["advice"]))


def test_a_test_passes_only_after_a_flush(on_gpu):
    report = on_gpu.run("gpu/allocator_retries.py", recording="gpu/allocator_retries")
    assert (report.verdicts, report.warnings) == ([], [("allocator_pressure", "retries", "test_needs_a_flush")])
    assert report.finding["advice"].startswith("Call torch.cuda.empty_cache()")
    assert on_gpu.run("gpu/allocator_retries.py", env=FIXED)["findings"] == []


def test_one_illegal_access_fails_every_later_test(on_gpu):
    report = on_gpu.run("gpu/kernel_faults.py", recording="gpu/kernel_faults")
    assert (report.verdicts, report.warnings) == ([("gpu_fault", "context", "test_bad_index")], [])
    assert "250 later tests failed the same way: " in str(report.finding["evidence"])
    assert on_gpu.is_cured("gpu/kernel_faults.py", "--deselect", report.finding["victim"])


@pytest.mark.slow
class TestOnlyAFakeCanShow:
    def test_a_planted_cause_among_decoys(self, civitals):
        assert planted_gpu.judge(civitals, seed=2) == "right"

    def test_the_device_disappears(self, on_fake, fake_gpu):
        on_fake.write("""
            import os, time, pytest, torch
            from gpu_props import *

            def test_fails_anyway():
                tensor(0.1)
                be_seen()
                assert False

            def test_running():
                open("running", "w").close()
                while not os.path.exists(os.environ["FAKE_GPU"] + "/lost-0"):
                    time.sleep(0.05)
                torch.cuda.synchronize()

            @pytest.mark.parametrize("case", range(20))
            def test_later(case):
                torch.cuda.synchronize()
        """)
        job = on_fake.start(cwd=on_fake.civitals.folder)
        wait_for((on_fake.civitals.folder / "running").exists)
        fake_gpu.xid(0, 79)
        fake_gpu.flag("lost-0")
        report = on_fake.civitals.finish(job).report
        assert report.verdicts == [("gpu_fault", "device_lost", "test_running")]
        assert (report.contributors, report.finding["evidence"]) == ([], ["20 later tests failed too"])
        assert "Xid 79" in report.finding["summary"]

    def test_another_workers_idle_cache(self, on_fake):
        suite = """
            import os, time, torch
            from gpu_props import *

            def wait_for(name):
                while not os.path.exists(name + str(FIXED)):
                    time.sleep(0.05)

            class TestOneWorker:
                def test_large(self):
                    tensor(0.7)
                    if FIXED:
                        torch.cuda.empty_cache()
                def test_small(self):
                    tensor(0.02)
                    open("cached" + str(FIXED), "w").close()
                    wait_for("tried")

            class TestTheOther:
                def test_victim(self):
                    wait_for("cached")
                    try:
                        tensor(0.3)
                    finally:
                        open("tried" + str(FIXED), "w").close()
        """
        report = on_fake.suite(suite, "-n", "2", "--dist", "loadscope")
        assert report.verdicts == [("gpu_oom", "cache", "TestTheOther::test_victim")]
        assert "empty_cache() after test_it.py::TestOneWorker::test_large" in report.finding["advice"]
        assert on_fake.suite(suite, "-n", "2", "--dist", "loadscope", env=FIXED)["job"]["status"] == "passed"

    def test_a_childs_fault_does_not_hide_the_workers_own(self, on_fake):
        report = on_fake.suite("""
            import subprocess, torch
            from gpu_props import *
            FAULT = "raw(0.1); be_seen(); ctypes.CDLL('libcuda.so.1').fake_gpu_illegal_access(); raw(0.1)"
            def test_child(): subprocess.run(child(FAULT), check=True)
            def test_passes(): tensor(0.1)
            def test_own(): break_the_context()
            def test_later(): torch.cuda.synchronize()
        """)
        assert report.verdicts == [("gpu_fault", "context", "test_child"), ("gpu_fault", "context", "test_own")]

    def test_a_fault_that_shows_only_in_the_next_test(self, on_fake):
        report = on_fake.suite("""
            import ctypes, time, torch
            from gpu_props import *
            def test_first(): tensor(0.1)
            def test_launches():
                be_seen()
                ctypes.CDLL("libcuda.so.1").fake_gpu_illegal_access()
                be_seen()
            def test_synchronises(): torch.cuda.synchronize()
        """)
        assert report.verdicts == [("gpu_fault", "context", "test_synchronises")]
        assert report.finding["advice"].startswith("To pass today, skip test_it.py::test_launches.")

    @pytest.mark.parametrize("flag", ["host-pids", "zero-process-memory", "no-process-memory", "mig-0"])
    def test_workers_where_the_driver_withholds_or_renumbers(self, on_fake, fake_gpu, flag):
        fake_gpu.flag(flag)
        check_workers(on_fake.run("gpu/too_many_workers.py", "-n", "2"))

    @pytest.mark.parametrize("flag", ["host-pids", "unified-0", "no-driver"])
    def test_a_leak_is_never_taken_for_a_neighbour(self, on_fake, fake_gpu, flag):
        fake_gpu.flag(flag)
        report = on_fake.run("gpu/earlier_test_leaks.py")
        assert (report.verdicts, report.contributors[0]) == ([("gpu_oom", "leak", "test_victim[0]")], "test_leaker")
        assert "neighbour" not in report.finding["shares"]

    def test_a_container_cannot_see_who_held_the_device_before_it(self, on_fake):
        on_fake.run("gpu/leftover_process.py::test_starts_a_server")
        on_fake.wrapper = [program("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc"]
        report = on_fake.run("gpu/leftover_process.py::test_victim")
        assert report.verdicts == [("gpu_oom", "neighbour", "test_victim")]
        assert report.finding["contributors"][0]["amount"] == 714 * MIB

    def test_a_daemon_outside_a_container_knows_its_workers(self, on_fake):
        on_fake.civitals.daemon()
        on_fake.wrapper = [program("unshare"), "--map-root-user", "--pid", "--fork", "--mount-proc"]
        report = on_fake.run("gpu/too_many_workers.py", "-n", "2")
        check_workers(report)
        assert max(each["gpu_peak_bytes"] for each in report["tests"]) == 662 * MIB

    def test_amd_gives_the_same_verdicts(self, on_fake, fake_gpu):
        with fake_gpu.as_amd() as classes:
            mount = f'mount --bind {classes} /sys/class && exec "$@"'
            on_fake.wrapper = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", mount, "-"]
            check_workers(on_fake.run("gpu/too_many_workers.py", "-n", "2"))
            assert on_fake.run("gpu/cache_kept.py").verdicts == [("gpu_oom", "cache", "test_victim")]
            check_leftover(on_fake, "gpu/leftover_process-amd")
