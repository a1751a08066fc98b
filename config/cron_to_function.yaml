# Calls a function at the start of every minute, and prints what it returns: an
# export job for each shop. Runs that are missed while Foz is down are skipped.
#
#   SCHEDULE='@every 2s' foz run config/cron_to_function.yaml
http:
  enabled: false

input:
  generate:
    interval: "${SCHEDULE:TZ=UTC * * * * *}"
    mapping: root = now()

pipeline:
  processors:
    - label: plan_exports
      go_function:
        file: functions/plan_exports/process.go

output:
  stdout: {}
