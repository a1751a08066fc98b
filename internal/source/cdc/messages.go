package cdc

import (
	"context"
	"hash/crc32"

	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
)

// op is the value of header op.
type op string

const (
	opInsert   op = "c"
	opUpdate   op = "u"
	opDelete   op = "d"
	opRead     op = "r"
	opTruncate op = "t"
)

// tableChecksum identifies a source table. Table outputs store it.
func tableChecksum(name string) uint32 { return crc32.ChecksumIEEE([]byte(name)) }

func makeBatch(records []*record, input *message.Input, d message.Delivery) service.MessageBatch {
	batch := make(service.MessageBatch, len(records))
	carriers := make([]message.Carrier, len(records))
	var table *Table
	var checksum uint32
	for i, r := range records {
		if r.table != table {
			table, checksum = r.table, tableChecksum(r.table.String())
		}
		c := &carriers[i]
		c.Context = context.Background()
		o := &c.Origin
		o.Position, o.Serial, o.Input, o.Delivery = r.position, r.serial, input, d
		o.Time, o.Blank, o.Table = r.transaction.time, message.BlankOf(r.value), checksum
		if len(r.key) > 0 {
			o.Key = r.key
		}

		m := service.NewMessage(r.value).WithContext(c)
		m.MetaSetMut("op", string(r.op))
		m.MetaSetMut("schema", r.table.Schema)
		m.MetaSetMut("table", r.table.Table)
		m.MetaSetMut("lsn", r.transaction.lsn)
		m.MetaSetMut(message.MetaKey, string(r.key))
		if r.types != "" {
			m.MetaSetMut("types", r.types)
		}
		if r.unchanged != "" {
			m.MetaSetMut("unchanged", r.unchanged)
		}
		batch[i] = m
	}
	return batch
}
