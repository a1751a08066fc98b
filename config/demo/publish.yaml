# Publishes 4,000 sample change events for three tables, as a SQL Server CDC input would.
http:
  enabled: false

input:
  generate:
    count: 4000
    batch_size: 500
    interval: ""
    mapping: |
      let n = counter()
      let at = (1893456000 + $n * 61).ts_format("2006-01-02T15:04:05.0000000", "UTC")
      let order = 9007199254740000 + ($n - 501) % 2000

      let event = match {
        $n <= 400 => {
          "table": "Customers", "op": "r", "id": $n,
          "types": """{"Id":"int","Name":"nvarchar(100)","Guid":"uniqueidentifier","Active":"bit"}""",
          "row": {"Id": $n, "Name": ["Conceição", "João", "Zoë", "O'Neil"].index($n % 4) + " " + $n.string(), "Guid": uuid_v4().uppercase(), "Active": $n % 7 != 0},
        }
        $n <= 500 => {
          "table": "Products", "op": "r", "id": $n - 400,
          "types": """{"Id":"int","Sku":"char(8)","Price":"money","Photo":"varbinary(max)"}""",
          "row": {"Id": $n - 400, "Sku": "SKU%05d".format($n - 400), "Price": "%d.9900".format($n % 90), "Photo": "P%d".format($n).encode("base64")},
        }
        $n <= 3700 => {
          "table": "Orders", "op": if $n <= 2500 { "c" } else { "u" }, "id": $order,
          "types": """{"Id":"bigint","CustomerId":"int","Status":"varchar(10)","Total":"decimal(18,2)","ChangedAt":"datetime2(7)"}""",
          "row": {"Id": $order, "CustomerId": $order % 400 + 1, "Status": if $n <= 2500 { "placed" } else { "shipped" }, "Total": "%d.%02d".format($order % 900, $order % 100), "ChangedAt": $at},
        }
        _ => {"table": "Orders", "op": "d", "id": $order, "types": "", "row": ""}
      }

      meta op = $event.op
      meta schema = "dbo"
      meta table = $event.table
      meta types = if $event.types != "" { $event.types }
      meta kafka_key = {"Id": $event.id}.string()
      root = $event.row

output:
  kafka_franz:
    seed_brokers: [ "${BROKERS:localhost:9092}" ]
    topic: erp.changes
