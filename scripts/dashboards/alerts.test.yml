# Cases for `promtool test rules`. Each alert has one where it fires, and near misses.
rule_files:
  - alerts.yml

tests:
  - name: a storm fires unless it is a tracer's, slow or short
    interval: 1m
    input_series:
      - series: tapvm_deoptimizations_total{instance="a", module="storm", reason="better code"}
        values: 0+1200x30
      - series: tapvm_deoptimizations_total{instance="a", module="traced", reason="instrumentation changed"}
        values: 0+60000x30
      - series: tapvm_deoptimizations_total{instance="a", module="slow", reason="better code"}
        values: 0+540x30
      - series: tapvm_deoptimizations_total{instance="a", module="short", reason="better code"}
        values: 0x17 50000x12
    alert_rule_test:
      - alertname: TapvmDeoptimizationStorm
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, module: storm}
            exp_annotations:
              summary: storm on a keeps leaving compiled code
              description: No tracer is the cause. `tapstat jit` shows the functions and the reasons.

  - name: memory fires above nine tenths of the limit
    interval: 1m
    input_series:
      - series: tapvm_memory_fullest_ratio{instance="a", module="full"}
        values: 0.95x10
      - series: tapvm_memory_fullest_ratio{instance="a", module="roomy"}
        values: 0.89x10
    alert_rule_test:
      - alertname: TapvmMemoryNearLimit
        eval_time: 4m
      - alertname: TapvmMemoryNearLimit
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, module: full}
            exp_annotations:
              summary: full on a has 95% of the memory that it may have
              description: Linear memory never shrinks. `tapstat memory` shows who grows it.

  - name: one failed compilation fires for a while, also before the module's first scrape
    interval: 1m
    input_series:
      - series: up{job="tapvm", instance="a"}
        values: 1x60
      - series: tapvm_compilations_total{job="tapvm", instance="a", module="later", outcome="failed"}
        values: 0x19 1x40
      - series: tapvm_compilations_total{job="tapvm", instance="a", module="new", outcome="failed"}
        values: _x20 1x40
      - series: tapvm_compilations_total{job="tapvm", instance="a", module="old", outcome="failed"}
        values: 3x60
      - series: tapvm_compilations_total{job="tapvm", instance="a", module="fine", outcome="done"}
        values: 0+5x60
    alert_rule_test:
      - alertname: TapvmCompileFailures
        eval_time: 5m
      - alertname: TapvmCompileFailures
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning, job: tapvm, instance: a, module: later, outcome: failed}
            exp_annotations:
              summary: Functions of later on a cannot be compiled
              description: They stay in the interpreter. `tapstat jit` shows the reason of each failure.
          - exp_labels: {severity: warning, job: tapvm, instance: a, module: new, outcome: failed}
            exp_annotations:
              summary: Functions of new on a cannot be compiled
              description: They stay in the interpreter. `tapstat jit` shows the reason of each failure.
      - alertname: TapvmCompileFailures
        eval_time: 40m

  - name: traps of all reasons add up to a rate
    interval: 1m
    input_series:
      - series: tapvm_traps_total{instance="a", module="broken", reason="unreachable"}
        values: 0+6x20
      - series: tapvm_traps_total{instance="a", module="broken", reason="integer overflow"}
        values: 0+6x20
      - series: tapvm_traps_total{instance="a", module="rare", reason="unreachable"}
        values: 0+1x20
    alert_rule_test:
      - alertname: TapvmTrapRate
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, module: broken}
            exp_annotations:
              summary: broken on a traps 0.2 times a second
              description: The reason label of tapvm_traps_total says how; the trap probe says where.

  - name: new losses and attach errors fire, and old ones or a restart do not
    interval: 1m
    input_series:
      - series: tapstat_lost_events_total{instance="a"}
        values: 0x4 7x5
      - series: tapstat_lost_events_total{instance="restarted"}
        values: 9x4 0x5
      - series: tapstat_attach_errors_total{instance="a"}
        values: 0x4 1x5
      - series: tapstat_attach_errors_total{instance="restarted"}
        values: 2x4 0x5
    alert_rule_test:
      - alertname: TapstatLostEvents
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The exporter on a has lost events
              description: Its metrics leave them out. Check that it gets enough CPU and memory.
      - alertname: TapstatAttachErrors
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: The exporter on a could not attach to a VM
              description: That VM is in no metric. The exporter's log has the cause.

  - name: processes that stay left out fire, and a brief failure does not
    interval: 1m
    input_series:
      - series: tapstat_skipped_processes{instance="a", reason="denied"}
        values: 3x20
      - series: tapstat_skipped_processes{instance="a", reason="stalled"}
        values: 0x12 1x7
    alert_rule_test:
      - alertname: TapstatSkippedProcesses
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: denied}
            exp_annotations:
              summary: "The exporter on a leaves out 3 processes: denied"
              description: A VM among them is in no metric. The exporter's log has the cause.

  - name: the first failure of a series fires for ten minutes, and a clean end or a signal does not
    interval: 1m
    input_series:
      - series: tapvm_last_exit_timestamp_seconds{instance="a", module="m", cause="exit", code="2"}
        values: _x3 170x20
      - series: tapvm_last_exit_timestamp_seconds{instance="a", module="m", cause="exit", code="0"}
        values: 0+60x23
      - series: tapvm_last_exit_timestamp_seconds{instance="a", module="m", cause="signal", code="0"}
        values: 0+60x23
    alert_rule_test:
      - alertname: TapvmGuestFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, module: m, cause: exit, code: "2"}
            exp_annotations:
              summary: m on a ended with exit, code 2
              description: Go exits with code 2 after a panic. `tapstat traps` shows the next one's stack.
      - alertname: TapvmGuestFailed
        eval_time: 13m

  - name: a full disk fires at its first error, and a missing file does not
    interval: 1m
    input_series:
      - series: up{job="tapvm", instance="a"}
        values: 1x40
      - series: tapvm_hostcall_errors_total{job="tapvm", instance="a", module="m", import="fd_write", error="ENOSPC"}
        values: _x20 1x20
      - series: tapvm_hostcall_errors_total{job="tapvm", instance="a", module="m", import="path_open", error="ENOENT"}
        values: 0+100x40
    alert_rule_test:
      - alertname: TapvmHostcallErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: tapvm, instance: a, module: m, import: fd_write, error: ENOSPC}
            exp_annotations:
              summary: fd_write fails with ENOSPC in m on a
              description: "`tapstat hostcalls` shows the calls and their callers."
      - alertname: TapvmHostcallErrors
        eval_time: 38m

  - name: a thread that spins fires, and one that waits does not
    interval: 1m
    input_series:
      - series: tapvm_thread_longest_state_seconds{instance="a", module="m", state="running"}
        values: 0+60x10
      - series: tapvm_thread_longest_state_seconds{instance="a", module="m", state="blocked"}
        values: 0+60x10
    alert_rule_test:
      - alertname: TapvmThreadStuck
        eval_time: 4m
      - alertname: TapvmThreadStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, module: m, state: running}
            exp_annotations:
              summary: A thread of m on a has run for 6m 0s with no host call
              description: "`tapstat stacks` shows where it is."

  - name: a function with 5% of slow calls fires, and one with none does not
    interval: 1m
    input_series:
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="slow", le="1"}
        values: 0+95x20
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="slow", le="3"}
        values: 0+100x20
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="slow", le="+Inf"}
        values: 0+100x20
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="quick", le="1"}
        values: 0+100x20
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="quick", le="3"}
        values: 0+100x20
      - series: tapvm_call_duration_seconds_bucket{instance="a", module="m", function="quick", le="+Inf"}
        values: 0+100x20
    alert_rule_test:
      - alertname: TapvmSlowCalls
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, module: m, function: slow}
            exp_annotations:
              summary: slow of m on a is slow
              description: Over 1% of its calls take over a second. `tapstat calls --min 1s` shows them.
