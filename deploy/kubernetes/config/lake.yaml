# Writes a topic to a GCS bucket. It authenticates with Google's Application Default
# Credentials, such as GKE's Workload Identity.
shutdown_timeout: 60s

kafka_connections:
  - label: default
    seed_brokers: [ "${BROKERS}" ]
    tls: { enabled: true }
    sasl:
      - mechanism: SCRAM-SHA-512
        username: ${KAFKA_USER}
        password: |- # a block scalar, so that the password can contain quotes and #
          ${KAFKA_PASSWORD}

input:
  kafka_franz:
    topics: [ erp.orders ]
    consumer_group: orders-lake
    instance_id: ${POD_NAME}

output:
  gcs_roll:
    bucket: ${BUCKET}
    prefix: erp/orders/
    writer_id: ${POD_NAME} # after a crash, the pod recovers its own staged files, with no duplicates
