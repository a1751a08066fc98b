# Writes invoices to a Windows share without their card numbers, with one directory
# for each month in local time.
http:
  address: ${HTTP_ADDRESS:127.0.0.1:4195}

input:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topics: [ erp.invoices ]
    consumer_group: finance-share

pipeline:
  processors:
    - mapping: root = if content() == "" { deleted() } else { this.without("card") }

output:
  smb_roll:
    address: ${SMB_ADDRESS:localhost:445}
    share: finance
    directory: invoices
    domain: ${SMB_DOMAIN:ERP}
    user: ${SMB_USER:foz}
    password: ${SMB_PASSWORD:}
    require_encryption: true
    timezone: America/Sao_Paulo
    name_template: '{{ now | date "2006-01" }}/invoices_{{ now | date "2006-01-02_150405" }}.ndjson'
