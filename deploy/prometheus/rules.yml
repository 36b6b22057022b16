# docs/alerts.md is the runbook. tests/data/rules_test.yml has a case for each rule.
groups:
  # One group, so that the alerts see the recording rule's result of the same evaluation.
  - name: civitals-findings
    rules:
      # Those published in the last 15 minutes. Unlike increase(), this names the test and needs no earlier zero.
      - record: civitals:finding_timestamp_seconds:new15m
        expr: |
          last_over_time(civitals_finding_timestamp_seconds[15m])
          unless last_over_time(civitals_finding_timestamp_seconds[1h] offset 15m)

      - alert: CivitalsOutOfMemory
        expr: civitals:finding_timestamp_seconds:new15m{severity="error", kind=~"oom_kill|alloc_failure|gpu_oom"}
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.victim $labels.job_name }} ran out of {{ if eq $labels.kind "gpu_oom" }}GPU {{ end }}memory'
          description: &finding >-
            {{ $labels.kind }}/{{ $labels.cause }} in {{ $labels.job_name }}.
            {{- with $labels.contributor }} Look first at: {{ . }}.{{ end }}
            On {{ $labels.instance }}, run: civitals report {{ $labels.job_id }}
            {{- with $labels.run_url }} or see {{ . }}{{ end }}
          runbook: docs/alerts.md#civitalsoutofmemory

      - alert: CivitalsJobHung
        expr: civitals:finding_timestamp_seconds:new15m{severity="error", kind=~"timeout|interrupted", cause=~"blocked|busy|starved"}
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.victim $labels.job_name }} was {{ $labels.cause }} when the job was stopped'
          description: *finding
          runbook: docs/alerts.md#civitalsjobhung

      - alert: CivitalsJobTooLong
        expr: civitals:finding_timestamp_seconds:new15m{severity="error", kind="timeout", cause=~"progressing|unknown"}
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job_name }} reached its time limit'
          description: *finding
          runbook: docs/alerts.md#civitalsjobtoolong

      - alert: CivitalsRunnerLost
        expr: max without (severity) (civitals:finding_timestamp_seconds:new15m{kind="runner_lost"})
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.instance }} went down during {{ or $labels.victim $labels.job_name }}'
          description: *finding
          runbook: docs/alerts.md#civitalsrunnerlost

      - alert: CivitalsGpuFault
        expr: max without (severity) (civitals:finding_timestamp_seconds:new15m{kind="gpu_fault"})
        labels: {severity: warning}
        annotations:
          summary: 'A GPU fault hit {{ or $labels.victim $labels.job_name }}'
          description: *finding
          runbook: docs/alerts.md#civitalsgpufault

      - alert: CivitalsAllocatorPressure
        expr: civitals:finding_timestamp_seconds:new15m{kind="allocator_pressure"}
        labels: {severity: info}
        annotations:
          summary: 'The GPU allocator was under pressure in {{ or $labels.victim $labels.contributor $labels.job_name }}'
          description: *finding
          runbook: docs/alerts.md#civitalsallocatorpressure

      - alert: CivitalsNearLimit
        expr: civitals:finding_timestamp_seconds:new15m{kind="near_limit"}
        labels: {severity: info}
        annotations:
          summary: '{{ $labels.job_name }} came near its {{ $labels.cause }} limit{{ with $labels.victim }} in {{ . }}{{ end }}'
          description: *finding
          runbook: docs/alerts.md#civitalsnearlimit

  - name: civitals-now
    rules:
      # Without the cause and the line, which change while a test is stuck and would start a new alert each time.
      - alert: CivitalsTestStalled
        expr: max without (cause, location) (civitals_test_stalled_seconds) > 300
        labels: {severity: warning}
        annotations:
          summary: '{{ or $labels.test $labels.job_name }} has been stuck for {{ $value | humanizeDuration }}'
          description: &stall 'In {{ $labels.job_name }}. On {{ $labels.instance }}, civitals report has the stack.'
          runbook: docs/alerts.md#civitalsteststalled

      - alert: CivitalsJobStalled
        expr: |
          civitals_job_stalled_seconds > 600
          unless on (instance, repository, job_name, runner, slot) civitals_test_stalled_seconds
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.job_name }} has used no CPU for {{ $value | humanizeDuration }}'
          description: *stall
          runbook: docs/alerts.md#civitalsjobstalled

      # From the counter, since the series that names the process needs the kernel log.
      - alert: CivitalsUnclaimedOomKill
        expr: increase(civitals_host_unclaimed_oom_kills_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: 'A process of no job was killed for memory on {{ $labels.instance }}'
          description: 'It may have failed a job whose verdict says nothing of it. On {{ $labels.instance }}, run: journalctl -u civitals'
          runbook: docs/alerts.md#civitalsunclaimedoomkill

      - alert: CivitalsGpuHeldWithNoJob
        expr: civitals_gpu_memory_outside_jobs_bytes > 0.05 * civitals_gpu_memory_capacity_bytes
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'Processes of no job hold {{ $value | humanize1024 }}B of {{ $labels.uuid }} on {{ $labels.instance }}'
          runbook: docs/alerts.md#civitalsgpuheldwithnojob

      - alert: CivitalsGpuLost
        expr: civitals_gpu_up == 0
        labels: {severity: critical}
        annotations:
          summary: 'The driver on {{ $labels.instance }} has lost {{ $labels.uuid }}'
          runbook: docs/alerts.md#civitalsgpulost

      - alert: CivitalsAgentDown
        expr: up{job="civitals"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: 'The agent on {{ $labels.instance }} does not answer'
          runbook: docs/alerts.md#civitalsagentdown

      - alert: CivitalsAgentVanished
        expr: last_over_time(civitals_agent_push_expected[20m]) == 1 unless last_over_time(civitals_agent_push_expected[5m])
        labels: {severity: warning}
        annotations:
          summary: 'The agent on {{ $labels.instance }} stopped pushing without a last word'
          runbook: docs/alerts.md#civitalsagentvanished

      # A machine with no GPU of a make has that source down from the start.
      - alert: CivitalsAgentBlind
        expr: |
          civitals_agent_source_up{source=~"processes|host|cgroup|marks|discovery|spool"} == 0
          or civitals_agent_source_up{source=~"nvidia|amd"} == 0
          and max_over_time(civitals_agent_source_up{source=~"nvidia|amd"}[6h]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: 'The agent on {{ $labels.instance }} can''t read {{ $labels.source }}'
          runbook: docs/alerts.md#civitalsagentblind

  # Without the machine, so that these are cheap to graph over weeks.
  - name: civitals-trends
    rules:
      - record: kind_cause:civitals_findings:increase1h
        expr: sum by (kind, cause) (increase(civitals_findings_total[1h]))

      - record: job_name:civitals_job_memory:max_ratio5m
        expr: |
          max by (repository, job_name) (
            max_over_time(civitals_job_peak_memory_bytes[5m]) / max_over_time(civitals_job_memory_limit_bytes[5m])
          )

      - record: test:civitals_test_peak_memory_bytes:max5m
        expr: max by (repository, job_name, test) (max_over_time(civitals_test_peak_memory_bytes[5m]))

      - record: test:civitals_test_duration_seconds:max5m
        expr: max by (repository, job_name, test) (max_over_time(civitals_test_duration_seconds[5m]))
