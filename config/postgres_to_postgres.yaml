# Copies every table of a PostgreSQL database to another, and keeps the copy up to date.
# docs/runbook.md shows how to verify it and cut over to it.
input:
  postgres_cdc:
    dsn: ${SOURCE_DSN:postgres://localhost/shop}
    tables: [ "*.*" ]
    exclude_tables: [ "*._foz_*" ] # a source that is itself a replica has these

output:
  postgres:
    dsn: ${PG_DSN:postgres://localhost/replica}
    session_replication_role: replica # the changes already include what triggers and cascades did
