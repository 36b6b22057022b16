# For `promtool test rules`. An agent shows a finding for an hour; `_x4` is a machine that has not reported yet.
rule_files: [../../deploy/prometheus/rules.yml]
tests:
  - name: the first OOM that a new runner ever has fires once, for 15 minutes
    interval: 1m
    input_series:
      - series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="oom_kill", cause="leak", severity="error", victim="t.py::small", contributor="t.py::big", run_url="https://ci.example/1"}'
        values: _x4 100x60 stale
      - series: 'civitals_finding_timestamp_seconds{instance="a", kind="gpu_oom", cause="test", severity="warning", victim="t.py::caught_it"}'
        values: 0x60
    alert_rule_test:
      - {alertname: CivitalsOutOfMemory, eval_time: 3m}
      - alertname: CivitalsOutOfMemory
        eval_time: 4m
        exp_alerts: &oom
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: oom_kill, cause: leak, severity: warning, victim: "t.py::small", contributor: "t.py::big", run_url: "https://ci.example/1"}
            exp_annotations:
              summary: t.py::small ran out of memory
              description: "oom_kill/leak in unit. Look first at: t.py::big. On a, run: civitals report j1 or see https://ci.example/1"
              runbook: docs/alerts.md#civitalsoutofmemory
      - {alertname: CivitalsOutOfMemory, eval_time: 18m, exp_alerts: *oom}
      - {alertname: CivitalsOutOfMemory, eval_time: 20m}
      - {alertname: CivitalsOutOfMemory, eval_time: 70m}

  - name: so does one that was pushed once, between two evaluations, by a runner that then left
    interval: 1s
    input_series:
      - series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="gpu_oom", cause="unknown", severity="error"}'
        values: _x70 60 stale
    alert_rule_test:
      - alertname: CivitalsOutOfMemory
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: gpu_oom, cause: unknown, severity: warning}
            exp_annotations:
              summary: unit ran out of GPU memory
              description: "gpu_oom/unknown in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsoutofmemory

  - name: a finding does not fire again when its agent comes back
    interval: 1m
    input_series:
      - series: 'civitals_finding_timestamp_seconds{instance="a", kind="oom_kill", cause="test", severity="error"}'
        values: 0x5 stale _x30 0x20
    promql_expr_test:
      - {expr: "civitals:finding_timestamp_seconds:new15m", eval_time: 40m}

  - name: a hang fires however it was stopped, and a plain cancel does not
    interval: 1m
    input_series:
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", severity="error", kind="timeout", cause="busy", victim="t.py::loop"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j2", severity="error", kind="interrupted", cause="blocked", victim="t.py::lock"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j3", severity="error", kind="interrupted", cause="progressing"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j4", severity="error", kind="timeout", cause="progressing", victim="t.py::innocent", contributor="t.py::slow"}', values: "0"}
    alert_rule_test:
      - alertname: CivitalsJobHung
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: timeout, cause: busy, severity: warning, victim: "t.py::loop"}
            exp_annotations:
              summary: t.py::loop was busy when the job was stopped
              description: "timeout/busy in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsjobhung
          - exp_labels: {instance: a, job_name: unit, job_id: j2, kind: interrupted, cause: blocked, severity: warning, victim: "t.py::lock"}
            exp_annotations:
              summary: t.py::lock was blocked when the job was stopped
              description: "interrupted/blocked in unit. On a, run: civitals report j2"
              runbook: docs/alerts.md#civitalsjobhung
      - alertname: CivitalsJobTooLong
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j4, kind: timeout, cause: progressing, severity: warning, victim: "t.py::innocent", contributor: "t.py::slow"}
            exp_annotations:
              summary: unit reached its time limit
              description: "timeout/progressing in unit. Look first at: t.py::slow. On a, run: civitals report j4"
              runbook: docs/alerts.md#civitalsjobtoolong

  - name: the other findings, one of them both as an error and as a warning
    interval: 1m
    input_series:
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="runner_lost", cause="memory", victim="t.py::x"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="gpu_fault", cause="xid", victim="t.py::x", severity="error"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="gpu_fault", cause="xid", victim="t.py::x", severity="warning"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="allocator_pressure", cause="retries", victim="t.py::x"}', values: "0"}
      - {series: 'civitals_finding_timestamp_seconds{instance="a", job_name="unit", job_id="j1", kind="near_limit", cause="memory", victim="t.py::x"}', values: "0"}
    alert_rule_test:
      - alertname: CivitalsRunnerLost
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: runner_lost, cause: memory, severity: warning, victim: "t.py::x"}
            exp_annotations:
              summary: a went down during t.py::x
              description: "runner_lost/memory in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsrunnerlost
      - alertname: CivitalsGpuFault
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: gpu_fault, cause: xid, severity: warning, victim: "t.py::x"}
            exp_annotations:
              summary: A GPU fault hit t.py::x
              description: "gpu_fault/xid in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsgpufault
      - alertname: CivitalsAllocatorPressure
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: allocator_pressure, cause: retries, severity: info, victim: "t.py::x"}
            exp_annotations:
              summary: The GPU allocator was under pressure in t.py::x
              description: "allocator_pressure/retries in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsallocatorpressure
      - alertname: CivitalsNearLimit
        eval_time: 1m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, job_id: j1, kind: near_limit, cause: memory, severity: info, victim: "t.py::x"}
            exp_annotations:
              summary: unit came near its memory limit in t.py::x
              description: "near_limit/memory in unit. On a, run: civitals report j1"
              runbook: docs/alerts.md#civitalsnearlimit

  - name: a stall is one alert, on the test if there is one
    interval: 1m
    input_series:
      - {series: 'civitals_test_stalled_seconds{instance="a", job_name="unit", test="t.py::x", cause="busy", location="t.py:1"}', values: 0+60x7 stale}
      - {series: 'civitals_test_stalled_seconds{instance="a", job_name="unit", test="t.py::x", cause="blocked", location="t.py:2"}', values: _x8 480+60x9}
      - {series: 'civitals_job_stalled_seconds{instance="a", job_name="unit"}', values: 0+60x17}
      - {series: 'civitals_job_stalled_seconds{instance="a", job_name="build"}', values: 0+60x17}
    alert_rule_test:
      - {alertname: CivitalsTestStalled, eval_time: 5m}
      - alertname: CivitalsTestStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, job_name: unit, test: "t.py::x", severity: warning}
            exp_annotations:
              summary: t.py::x has been stuck for 11m 0s
              description: In unit. On a, civitals report has the stack.
              runbook: docs/alerts.md#civitalsteststalled
      - alertname: CivitalsJobStalled
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, job_name: build, severity: warning}
            exp_annotations:
              summary: build has used no CPU for 11m 0s
              description: In build. On a, civitals report has the stack.
              runbook: docs/alerts.md#civitalsjobstalled

  - name: a GPU that is held or lost; a display server's share is let be
    interval: 1m
    input_series:
      - {series: 'civitals_gpu_memory_outside_jobs_bytes{instance="a", uuid="GPU-0"}', values: 4294967296x20}
      - {series: 'civitals_gpu_memory_outside_jobs_bytes{instance="a", uuid="GPU-1"}', values: 100000000x20}
      - {series: 'civitals_gpu_memory_capacity_bytes{instance="a", uuid="GPU-0"}', values: 17179869184x20}
      - {series: 'civitals_gpu_memory_capacity_bytes{instance="a", uuid="GPU-1"}', values: 17179869184x20}
      - {series: 'civitals_gpu_up{instance="a", uuid="GPU-0"}', values: 1x20}
      - {series: 'civitals_gpu_up{instance="a", uuid="GPU-1"}', values: 1 1 0}
    alert_rule_test:
      - {alertname: CivitalsGpuHeldWithNoJob, eval_time: 9m}
      - alertname: CivitalsGpuHeldWithNoJob
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, uuid: GPU-0, severity: warning}
            exp_annotations:
              summary: Processes of no job hold 4GiB of GPU-0 on a
              runbook: docs/alerts.md#civitalsgpuheldwithnojob
      - alertname: CivitalsGpuLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, uuid: GPU-1, severity: critical}
            exp_annotations:
              summary: The driver on a has lost GPU-1
              runbook: docs/alerts.md#civitalsgpulost

  - name: an agent that is down, has vanished or is blind; one that said goodbye or has no GPU is none of those
    interval: 1m
    input_series:
      - {series: 'up{job="civitals", instance="a"}', values: 0x20}
      - {series: 'up{job="node", instance="a"}', values: 0x20}
      - {series: 'civitals_agent_push_expected{instance="killed"}', values: 1 1}
      - {series: 'civitals_agent_push_expected{instance="left"}', values: 1 0 stale}
      - {series: 'civitals_agent_push_expected{instance="here"}', values: 1x20}
      - {series: 'civitals_agent_source_up{instance="a", source="amd"}', values: 0x20}
      - {series: 'civitals_agent_source_up{instance="a", source="kernel_log"}', values: 0x20}
      - {series: 'civitals_agent_source_up{instance="a", source="nvidia"}', values: 1 0x20}
      - {series: 'civitals_agent_source_up{instance="b", source="processes"}', values: 0x20}
    alert_rule_test:
      - {alertname: CivitalsAgentDown, eval_time: 4m}
      - alertname: CivitalsAgentDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, job: civitals, severity: warning}
            exp_annotations: {summary: The agent on a does not answer, runbook: "docs/alerts.md#civitalsagentdown"}
      - {alertname: CivitalsAgentVanished, eval_time: 5m}
      - alertname: CivitalsAgentVanished
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: killed, severity: warning}
            exp_annotations:
              summary: The agent on killed stopped pushing without a last word
              runbook: docs/alerts.md#civitalsagentvanished
      - alertname: CivitalsAgentBlind
        eval_time: 11m
        exp_alerts:
          - exp_labels: {instance: a, source: nvidia, severity: warning}
            exp_annotations: {summary: "The agent on a can't read nvidia", runbook: "docs/alerts.md#civitalsagentblind"}
          - exp_labels: {instance: b, source: processes, severity: warning}
            exp_annotations: {summary: "The agent on b can't read processes", runbook: "docs/alerts.md#civitalsagentblind"}

  - name: an OOM kill of no job, for 15 minutes; not a job's own, nor a restart of the daemon
    interval: 1m
    input_series:
      - {series: 'civitals_host_unclaimed_oom_kills_total{instance="a"}', values: 0x4 1x30}
      - {series: 'civitals_host_unclaimed_oom_kills_total{instance="restarted"}', values: 2x4 0x30}
      - {series: 'civitals_host_unclaimed_oom_kills_total{instance="claimed"}', values: 0x35}
      - {series: 'civitals_host_oom_kills_total{instance="claimed"}', values: 0x4 1x30}
    alert_rule_test:
      - {alertname: CivitalsUnclaimedOomKill, eval_time: 4m}
      - alertname: CivitalsUnclaimedOomKill
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A process of no job was killed for memory on a
              description: "It may have failed a job whose verdict says nothing of it. On a, run: journalctl -u civitals"
              runbook: docs/alerts.md#civitalsunclaimedoomkill
      - {alertname: CivitalsUnclaimedOomKill, eval_time: 20m}

  - name: trends over machines
    interval: 1m
    input_series:
      - {series: 'civitals_findings_total{instance="a", kind="oom_kill", cause="leak"}', values: 0x29 1x30}
      - {series: 'civitals_findings_total{instance="b", kind="oom_kill", cause="leak"}', values: 0x39 2x20}
      - {series: 'civitals_job_peak_memory_bytes{instance="a", job_name="unit"}', values: 10 90 stale}
      - {series: 'civitals_job_memory_limit_bytes{instance="a", job_name="unit"}', values: 100 100 stale}
      - {series: 'civitals_test_peak_memory_bytes{instance="a", job_name="unit", test="x"}', values: 5 stale}
      - {series: 'civitals_test_peak_memory_bytes{instance="b", job_name="unit", test="x"}', values: 7 stale}
      - {series: 'civitals_test_duration_seconds{instance="a", job_name="unit", test="x"}', values: 3 stale}
    promql_expr_test:
      - expr: round(kind_cause:civitals_findings:increase1h)
        eval_time: 60m
        exp_samples: [{labels: '{kind="oom_kill", cause="leak"}', value: 3}]
      - expr: job_name:civitals_job_memory:max_ratio5m
        eval_time: 3m
        exp_samples: [{labels: 'job_name:civitals_job_memory:max_ratio5m{job_name="unit"}', value: 0.9}]
      - expr: test:civitals_test_peak_memory_bytes:max5m
        eval_time: 3m
        exp_samples: [{labels: 'test:civitals_test_peak_memory_bytes:max5m{job_name="unit", test="x"}', value: 7}]
      - expr: test:civitals_test_duration_seconds:max5m
        eval_time: 3m
        exp_samples: [{labels: 'test:civitals_test_duration_seconds:max5m{job_name="unit", test="x"}', value: 3}]
