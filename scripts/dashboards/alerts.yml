# Alerts on the metrics of `tapstat serve`. alerts.test.yml has their cases.
groups:
  - name: tapvm
    rules:
      # A tracer that comes or goes moves frames out of compiled code by design.
      - alert: TapvmDeoptimizationStorm
        expr: >
          sum without (reason)
          (rate(tapvm_deoptimizations_total{reason!="instrumentation changed"}[5m])) > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.module }} on {{ $labels.instance }} keeps leaving compiled code"
          description: No tracer is the cause. `tapstat jit` shows the functions and the reasons.

      - alert: TapvmMemoryNearLimit
        expr: tapvm_memory_fullest_ratio > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.module }} on {{ $labels.instance }} has
            {{ $value | humanizePercentage }} of the memory that it may have
          description: Linear memory never shrinks. `tapstat memory` shows who grows it.

      # increase() cannot see a series' first value, and a module may fail before its first scrape.
      - alert: TapvmCompileFailures
        expr: >
          increase(tapvm_compilations_total{outcome="failed"}[15m]) > 0
          or (
            (tapvm_compilations_total{outcome="failed"} > 0
              unless last_over_time(tapvm_compilations_total{outcome="failed"}[1h] offset 15m))
            and on (job, instance) up offset 15m == 1
          )
        labels:
          severity: warning
        annotations:
          summary: "Functions of {{ $labels.module }} on {{ $labels.instance }} cannot be compiled"
          description: They stay in the interpreter. `tapstat jit` shows the reason of each failure.

      - alert: TapvmTrapRate
        expr: sum without (reason) (rate(tapvm_traps_total[5m])) > 0.1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: >-
            {{ $labels.module }} on {{ $labels.instance }} traps
            {{ $value | printf "%.1f" }} times a second
          description: The reason label of tapvm_traps_total says how; the trap probe says where.

      # A brief VM's series starts at 1, which increase() cannot see. The time of the exit needs no
      # earlier sample, so it also works just after Prometheus or the exporter has started.
      - alert: TapvmGuestFailed
        expr: >
          time() - (
            tapvm_last_exit_timestamp_seconds{cause!~"exit|signal"}
            or tapvm_last_exit_timestamp_seconds{cause="exit", code!="0"}
          ) < 600
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.module }} on {{ $labels.instance }} ended with {{ $labels.cause }},
            code {{ $labels.code }}
          description: Go exits with code 2 after a panic. `tapstat traps` shows the next one's stack.

      # Programs meet ENOENT, EAGAIN and EBADF in their usual work. These mean trouble on the host.
      - alert: TapvmHostcallErrors
        expr: >
          increase(tapvm_hostcall_errors_total{error=~"EIO|ENOSPC|EDQUOT|EMFILE|ENFILE|ENOMEM"}[15m]) > 0
          or (
            (tapvm_hostcall_errors_total{error=~"EIO|ENOSPC|EDQUOT|EMFILE|ENFILE|ENOMEM"}
              unless last_over_time(tapvm_hostcall_errors_total[1h] offset 15m))
            and on (job, instance) up offset 15m == 1
          )
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.import }} fails with {{ $labels.error }} in {{ $labels.module }} on
            {{ $labels.instance }}
          description: "`tapstat hostcalls` shows the calls and their callers."

      # A thread that is blocked for long may just be waiting for work.
      - alert: TapvmThreadStuck
        expr: tapvm_thread_longest_state_seconds{state="running"} > 300
        labels:
          severity: warning
        annotations:
          summary: >-
            A thread of {{ $labels.module }} on {{ $labels.instance }} has run for
            {{ $value | humanizeDuration }} with no host call
          description: "`tapstat stacks` shows where it is."

      - alert: TapvmSlowCalls
        expr: histogram_quantile(0.99, rate(tapvm_call_duration_seconds_bucket[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.function }} of {{ $labels.module }} on {{ $labels.instance }} is slow"
          description: Over 1% of its calls take over a second. `tapstat calls --min 1s` shows them.

      - alert: TapstatLostEvents
        expr: increase(tapstat_lost_events_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} has lost events"
          description: Its metrics leave them out. Check that it gets enough CPU and memory.

      - alert: TapstatAttachErrors
        expr: increase(tapstat_attach_errors_total[1h]) > 0
        labels:
          severity: warning
        annotations:
          summary: "The exporter on {{ $labels.instance }} could not attach to a VM"
          description: That VM is in no metric. The exporter's log has the cause.

      # TapstatAttachErrors ends after an hour, and misses what failed before the first scrape.
      - alert: TapstatSkippedProcesses
        expr: tapstat_skipped_processes > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            The exporter on {{ $labels.instance }} leaves out {{ $value }} processes:
            {{ $labels.reason }}
          description: A VM among them is in no metric. The exporter's log has the cause.
