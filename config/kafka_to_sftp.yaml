# Uploads shipped orders to a partner's SFTP server, with one file for each burst of orders.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topics: [ shop.orders ]
    consumer_group: partner-drop

pipeline:
  processors:
    - mapping: root = if content() == "" || this.status != "shipped" { deleted() }

output:
  sftp_roll:
    address: ${SFTP_ADDRESS:localhost:22}
    user: ${SFTP_USER:foz}
    private_key_file: ${SFTP_KEY_FILE:id_ed25519}
    known_hosts_file: ${SFTP_KNOWN_HOSTS:known_hosts}
    directory: inbox
    prefix: shipped_
    compression: gzip
    roll_idle: 60s
