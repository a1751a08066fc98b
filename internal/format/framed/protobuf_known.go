package framed

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/foz-stream/foz/internal/model/change"
)

// knownMessage is a message that stands for one value: its type in a types header, and how to write its text from its fields, in order.
type knownMessage struct {
	column string
	text   func(dst []byte, fields []protoreflect.Value) ([]byte, error)
}

var errRange = errors.New("is out of its type's range")

var knownMessages = map[protoreflect.FullName]knownMessage{
	"google.protobuf.Timestamp": {"timestamp(9) with time zone", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		if seconds, nanos := f[0].Int(), f[1].Int(); seconds > -1<<40 && seconds < 1<<40 && nanos >= 0 && nanos < 1e9 {
			return change.AppendTime(dst, time.Unix(seconds, nanos), change.TimestampTZLayout), nil
		}
		return nil, errRange
	}},
	"google.protobuf.Duration": {"interval", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		if seconds, nanos := f[0].Int(), f[1].Int(); seconds > -1<<40 && nanos > -1e9 && nanos < 1e9 && (seconds >= 0 && nanos >= 0 || seconds <= 0 && nanos <= 0) {
			return change.AppendClock(dst, seconds < 0 || nanos < 0, uint64(max(seconds, -seconds)), uint64(max(nanos, -nanos))), nil
		}
		return nil, errRange
	}},
	// An output refuses a date with a part that is 0, or a time that is none.
	"google.type.Date": {"date", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		return fmt.Appendf(dst, "%04d-%02d-%02d", f[0].Int(), f[1].Int(), f[2].Int()), nil
	}},
	"google.type.TimeOfDay": {"time(9)", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		if h, m, s, nanos := uint64(f[0].Int()), uint64(f[1].Int()), uint64(f[2].Int()), uint64(f[3].Int()); h <= 24 && m < 60 && s <= 60 && nanos < 1e9 {
			return change.AppendClock(dst, false, h*3600+m*60+s, nanos), nil
		}
		return nil, errRange
	}},
	"google.type.Decimal": {"numeric", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		return append(dst, f[0].String()...), nil
	}},
	"confluent.type.Decimal": {"numeric", func(dst []byte, f []protoreflect.Value) ([]byte, error) {
		unscaled := f[0].Bytes()
		if len(unscaled) == 0 {
			unscaled = []byte{0}
		}
		return change.AppendUnscaled(dst, unscaled, int(f[2].Int()))
	}},
}

// isBuiltIn is false for a message of a registry's own schema, which may have a known name and other fields.
func isBuiltIn(m protoreflect.MessageDescriptor) bool {
	path := m.ParentFile().Path()
	_, err := protoregistry.GlobalFiles.FindFileByPath(path)
	return err == nil && strings.HasPrefix(path, "google/") || confluentFiles[path] != ""
}

func knownMessageOf(m protoreflect.MessageDescriptor) (knownMessage, bool) {
	known, ok := knownMessages[m.FullName()]
	return known, ok && isBuiltIn(m)
}

// wrapped is the field that stands for a whole message, or nil.
func wrapped(m protoreflect.MessageDescriptor) protoreflect.FieldDescriptor {
	if m.ParentFile().Path() == "google/protobuf/wrappers.proto" {
		return m.Fields().Get(0)
	}
	return nil
}
