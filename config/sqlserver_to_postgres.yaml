# Applies SQL Server's changes to a PostgreSQL replica, through a Go function and without Kafka.
input:
  sqlserver_cdc:
    dsn: ${SQLSERVER_DSN:sqlserver://localhost?database=erp}
    tables: [ dbo.Customers, dbo.Orders ]
    checkpoint_cache: checkpoints

pipeline:
  processors:
    - go_function:
        file: functions/add_source/process.go

output:
  postgres:
    dsn: ${PG_DSN:postgres://localhost/replica}
    schema: erp

cache_resources:
  - label: checkpoints
    file:
      directory: ${CHECKPOINTS:/var/lib/foz}
