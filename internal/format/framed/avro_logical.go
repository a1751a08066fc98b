package framed

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/foz-stream/foz/internal/model/change"
)

// avroLogical is a logical type: its type in a types header, its name in Kafka Connect, and how to write its text from a number or from bytes.
type avroLogical struct {
	column, connect string
	ofNumber        func(dst []byte, n int64) []byte
	ofBytes         func(dst, data []byte, scale int) ([]byte, error)
}

// avroLogicalKey has the size of a fixed type that must have one.
type avroLogicalKey struct {
	name string
	kind avroKind
	size int
}

const connectTypes = "org.apache.kafka.connect.data."

var avroDecimal = &avroLogical{connect: connectTypes + "Decimal", ofBytes: change.AppendUnscaled}

var avroLogicals = map[avroLogicalKey]*avroLogical{
	{"big-decimal", avroBytes, 0}: {column: "numeric", ofBytes: appendBigDecimal},
	{"uuid", avroString, 0}:       {column: "uuid"},
	{"uuid", avroFixed, 16}:       {column: "uuid", ofBytes: appendUUID},
	{"duration", avroFixed, 12}:   {column: "interval", ofBytes: appendDuration},

	{"date", avroInt, 0}:         {column: "date", connect: connectTypes + "Date", ofNumber: appendDate},
	{"time-millis", avroInt, 0}:  {column: "time(3)", connect: connectTypes + "Time", ofNumber: clock(time.Millisecond)},
	{"time-micros", avroLong, 0}: {column: "time(6)", connect: "io.debezium.time.MicroTime", ofNumber: clock(time.Microsecond)},

	{"timestamp-millis", avroLong, 0}:       {column: "timestamp(3) with time zone", connect: connectTypes + "Timestamp", ofNumber: instant(time.Millisecond, change.TimestampTZLayout)},
	{"timestamp-micros", avroLong, 0}:       {column: "timestamp(6) with time zone", connect: "io.debezium.time.MicroTimestamp", ofNumber: instant(time.Microsecond, change.TimestampTZLayout)},
	{"timestamp-nanos", avroLong, 0}:        {column: "timestamp(9) with time zone", ofNumber: instant(time.Nanosecond, change.TimestampTZLayout)},
	{"local-timestamp-millis", avroLong, 0}: {column: "timestamp(3)", ofNumber: instant(time.Millisecond, change.TimestampLayout)},
	{"local-timestamp-micros", avroLong, 0}: {column: "timestamp(6)", ofNumber: instant(time.Microsecond, change.TimestampLayout)},
	{"local-timestamp-nanos", avroLong, 0}:  {column: "timestamp(9)", ofNumber: instant(time.Nanosecond, change.TimestampLayout)},
}

// setLogical takes a decimal's scale even if Avro calls it invalid, as the bytes alone would mean nothing.
func (t *avroType) setLogical() {
	name, _ := t.LogicalType.(string)
	if t.logical = avroLogicals[avroLogicalKey{name, t.kind, t.Size}]; name != "decimal" || t.kind != avroBytes && t.kind != avroFixed {
		return
	}
	var text string
	if unmarshal(t.Scale, &text) != nil { // some write it as a string
		text = string(t.Scale)
	}
	if scale, err := strconv.ParseInt(text, 10, 32); err == nil || t.Scale == nil {
		t.logical, t.scale = avroDecimal, int(scale)
	}
}

func appendDate(dst []byte, days int64) []byte {
	return change.AppendTime(dst, time.Unix(days*24*60*60, 0), change.DateLayout)
}

func clock(unit time.Duration) func([]byte, int64) []byte {
	return func(dst []byte, n int64) []byte { return change.AppendTicks(dst, n, unit) }
}

func instant(unit time.Duration, layout string) func([]byte, int64) []byte {
	return func(dst []byte, n int64) []byte { return change.AppendTime(dst, change.FromTicks(n, unit), layout) }
}

func appendUUID(dst, data []byte, _ int) ([]byte, error) {
	return append(dst, uuid.UUID(data).String()...), nil
}

func appendDuration(dst, data []byte, _ int) ([]byte, error) {
	millis := binary.LittleEndian.Uint32(data[8:])
	return fmt.Appendf(dst, "P%dM%dDT%d.%03dS", binary.LittleEndian.Uint32(data), binary.LittleEndian.Uint32(data[4:]), millis/1000, millis%1000), nil
}

// appendBigDecimal reads bytes that hold Avro of their own: the unscaled value, and the scale.
func appendBigDecimal(dst, data []byte, _ int) ([]byte, error) {
	r := avroReader{data: data}
	unscaled, scale := r.take(r.long()), r.long()
	if r.short || len(r.data) > 0 || scale != int64(int32(scale)) {
		return nil, errors.New("is not a big-decimal")
	}
	return change.AppendUnscaled(dst, unscaled, int(scale))
}
