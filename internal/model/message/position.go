package message

import (
	"strconv"
	"strings"
)

// Source is an ordered log of records, such as one Kafka partition.
type Source struct {
	// Name is the topic, or for a CDC input a name such as "slot foz_erp".
	Name string
	// ID tells it from an earlier source of the same name. It is empty where
	// that can't be known, and then nothing may be skipped as a duplicate.
	ID        string
	Partition int32
}

// Position is unique to a message, and the same when the message is replayed.
//
// A built-in processor that splits a message, such as unarchive, copies the position to each part.
type Position struct {
	Source Source
	// Epoch and Offset order the records, by Epoch first: a log that was truncated reuses offsets, under a later epoch.
	Epoch, Offset int64
	// Row counts the rows of a record that holds several.
	Row int64
	// Result says which of a function's results the message is: "" for an only
	// result, "2" for the third, "2.0" for the first that was made from that.
	Result string
	// Checksum tells the record from a different one at the same position, after the source was
	// restored from a backup. For a CDC input it identifies the transaction. 0 means unknown.
	Checksum uint32
}

// ResultOf is the position of result i of the n that a function made from p.
func (p Position) ResultOf(i, n int) Position {
	if n > 1 {
		p.Result = strings.TrimPrefix(p.Result+"."+strconv.Itoa(i), ".")
	}
	return p
}

// String names the position in logs and errors.
func (p Position) String() string {
	s := p.Source.String() + " offset " + strconv.FormatInt(p.Offset, 10)
	if p.Source.IsLog() {
		s = p.inLog()
	} else if p.Row > 0 {
		s += " row " + strconv.FormatInt(p.Row, 10)
	}
	if p.Result != "" {
		s += " result " + p.Result
	}
	return s
}

// String names the source in logs and errors.
func (s Source) String() string {
	if s.IsLog() {
		return s.Name
	}
	return "topic " + s.Name + " partition " + strconv.Itoa(int(s.Partition))
}
