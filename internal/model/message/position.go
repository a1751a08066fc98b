package message

import (
	"strconv"
	"strings"
)

// Source is an ordered log of records, such as one Kafka partition.
type Source struct {
	// Name is what people call it: the topic, or for a database's log, say, "slot foz_erp".
	Name string
	// ID tells it from an earlier source of the same name. It is empty where
	// that can't be known, and then nothing may be skipped as a duplicate.
	ID        string
	Partition int32
}

// Position is unique to a message, and the same when the message is replayed.
//
// A stock processor that makes several messages of one, such as unarchive,
// copies the position to each of them.
type Position struct {
	Source Source
	// Epoch and Offset are the record's place, ordered by Epoch first: a log
	// that lost its tail uses offsets again, under a later epoch.
	Epoch, Offset int64
	// Row counts the rows of a record that holds several.
	Row int64
	// Result says which of a function's results the message is: "" for an only
	// result, "2" for the third, "2.0" for the first that was made from that.
	Result string
	// Checksum tells the record from another that has come to have its place, after the
	// source was put back to an earlier copy. In a log it is of the transaction. 0 is unknown.
	Checksum uint32
}

// ResultOf is the position of result i of the n that a function made from p.
func (p Position) ResultOf(i, n int) Position {
	if n > 1 {
		p.Result = strings.TrimPrefix(p.Result+"."+strconv.Itoa(i), ".")
	}
	return p
}

// String names the position for people.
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

// String names the source for people.
func (s Source) String() string {
	if s.IsLog() {
		return s.Name
	}
	return "topic " + s.Name + " partition " + strconv.Itoa(int(s.Partition))
}
