"""Prints records that Confluent's serializers have made, as JSON lines. The argument is a registry's URL."""

import base64
import datetime
import json
import sys
import uuid
from decimal import Decimal
from typing import Any

import httpx
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.confluent.types import decimal_pb2  # noqa: F401
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf import timestamp_pb2, wrappers_pb2  # noqa: F401
from google.type import date_pb2  # noqa: F401

client = SchemaRegistryClient({"url": sys.argv[1]})
TOTAL = Decimal("-12345678901234567890.123456789")
AT = datetime.datetime(1969, 12, 31, 23, 59, 59, 999999, datetime.timezone.utc)


def in_header(payload: bytes, context: SerializationContext, schema_id: Any) -> bytes:
    """The stand-in, unlike Confluent's registry, gives no GUID when a schema is registered."""
    schema_id.guid = uuid.UUID(httpx.get(f"{sys.argv[1]}/schemas/ids/{schema_id.id}", trust_env=False).json()["guid"])
    return header_schema_id_serializer(payload, context, schema_id)


IN_HEADER = {"schema.id.serializer": in_header}


def emit(table: str, key: tuple[Any, Any], value: tuple[Any, Any]) -> None:
    headers: list[tuple[str, bytes]] = [("table", table.encode())]
    parts = [serialize(data, SerializationContext(table, field, headers)) for (serialize, data), field in ((key, MessageField.KEY), (value, MessageField.VALUE))]
    record = {"Key": parts[0], "Value": parts[1], "Headers": [{"Key": name, "Value": text} for name, text in headers]}
    print(json.dumps(record, default=lambda data: base64.b64encode(data).decode()))


def referring(name: str, inner: dict[str, Any], outer: dict[str, Any], kind: str) -> Schema:
    client.register_schema(kind + name, Schema(json.dumps(inner), kind))
    return Schema(json.dumps(outer), kind, [SchemaReference(name, kind + name, 1)])


def record(name: str, **fields: Any) -> dict[str, Any]:
    return {"type": "record", "name": name, "namespace": "shop", "fields": [{"name": n, "type": t} for n, t in fields.items()]}


def logical(base: str, name: str, **more: int) -> dict[str, Any]:
    return {"type": base, "logicalType": name, **more}


avro = referring("shop.Place", record("Place", city="string"), record(
    "Order", id="long", total=logical("bytes", "decimal", precision=29, scale=9), at=["null", logical("long", "timestamp-micros")],
    due=logical("int", "date"), ref=logical("string", "uuid"), ratio="float", blob="bytes", place="Place",
    tags={"type": "array", "items": "string"}, either=["null", "long", "string"], state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
), "AVRO")
for n, conf in enumerate(({}, IN_HEADER)):
    row = {
        "id": 2**53 + 1 + n, "total": TOTAL, "at": AT, "due": datetime.date(2031, 1, 2), "ref": uuid.UUID(int=1), "ratio": 0.1, "blob": b"\0\xff",
        "place": {"city": "Évora"}, "tags": ["a", '"'], "either": 2**63 - 1, "state": "PAID",
    }
    key = AvroSerializer(client, json.dumps(record("Key", id="long")), conf=conf)
    emit("avro", (key, row), (AvroSerializer(client, avro, conf=conf), row))
emit("avro", (key, row | {"id": 1}), (AvroSerializer(client, avro), row | {"id": 1}))
emit("avro", (key, {"id": 1}), (AvroSerializer(client, avro), None))

pool = descriptor_pool.Default()
decimal_file = pool.FindMessageTypeByName("confluent.type.Decimal").file.name
for text in (
    """name: "place.proto" package: "shop" syntax: "proto3" message_type { name: "Place" field { name: "city" number: 1 type: TYPE_STRING label: LABEL_OPTIONAL } }""",
    """name: "order.proto" package: "shop" syntax: "proto3"
    dependency: ["place.proto", "DECIMAL", "google/type/date.proto", "google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto"]
    message_type { name: "Key" field { name: "id" number: 1 type: TYPE_UINT64 label: LABEL_OPTIONAL } }
    message_type { name: "Outer" nested_type { name: "Order"
      field { name: "id" number: 1 type: TYPE_UINT64 label: LABEL_OPTIONAL }
      field { name: "total" number: 2 type_name: ".confluent.type.Decimal" label: LABEL_OPTIONAL }
      field { name: "at" number: 3 type_name: ".google.protobuf.Timestamp" label: LABEL_OPTIONAL }
      field { name: "due" number: 4 type_name: ".google.type.Date" label: LABEL_OPTIONAL }
      field { name: "place" number: 5 type_name: ".shop.Place" label: LABEL_OPTIONAL }
      field { name: "counts" number: 6 type: TYPE_SINT32 label: LABEL_REPEATED }
      field { name: "zero" number: 7 type: TYPE_INT32 label: LABEL_OPTIONAL }
      field { name: "unset" number: 8 type_name: ".google.protobuf.Int64Value" label: LABEL_OPTIONAL }
    } }""",
):
    pool.AddSerializedFile(text_format.Parse(text.replace("DECIMAL", decimal_file), descriptor_pb2.FileDescriptorProto()).SerializeToString())
Key, Order = (message_factory.GetMessageClass(pool.FindMessageTypeByName("shop." + name)) for name in ("Key", "Outer.Order"))
for n, conf in enumerate(({}, IN_HEADER)):
    order = Order(
        id=2**64 - 2 + n, total={"value": (-12345678901234567890123456789).to_bytes(13, "big", signed=True), "scale": 9},
        at={"seconds": -1, "nanos": 999999000}, due={"year": 2031, "month": 1, "day": 2}, place={"city": "Évora"}, counts=[-1, 2],
    )
    emit("protobuf", (ProtobufSerializer(Key, client, conf), Key(id=order.id)), (ProtobufSerializer(Order, client, conf), order))

properties = {"id": {"type": "integer"}, "at": {"$ref": "time.json"}, "note": {"oneOf": [{"type": "null"}, {"type": "string"}]}, "ratio": {"type": ["number", "null"]}}
schema = referring("time.json", {"type": "string", "format": "date-time"}, {"title": "Order", "type": "object", "properties": properties}, "JSON")
for n, conf in enumerate(({}, IN_HEADER)):
    row = {"id": 2**53 + 1 + n, "at": AT.isoformat(), "note": None, "ratio": 0.1}
    key = JSONSerializer(json.dumps({"title": "Key", "type": "object"}), client, conf=conf)
    emit("json", (key, {"id": row["id"]}), (JSONSerializer(schema, client, conf=conf), row))
