package sqlserver

import (
	"context"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	_ "github.com/redpanda-data/benthos/v4/public/components/pure"
	"github.com/redpanda-data/benthos/v4/public/service"

	"github.com/foz-stream/foz/internal/model/message"
	_ "github.com/foz-stream/foz/outputs/postgres"
	"github.com/foz-stream/foz/tests/rig"
)

// sample is a value as T-SQL writes it, as go-mssqldb's types.go decodes it, as
// an event has it, and as PostgreSQL prints it from a column that Foz made.
type sample struct {
	typ, literal string
	driver       any
	event, kept  string
}

func utc(year, month, day, hour, minute, second, nano int) time.Time {
	return time.Date(year, time.Month(month), day, hour, minute, second, nano, time.UTC)
}

var samples = []sample{
	{"bit", "1", true, `true`, "t"},
	{"tinyint", "255", int64(255), `255`, "255"},
	{"smallint", "-32768", int64(-32768), `-32768`, "-32768"},
	{"bigint", "9223372036854775807", int64(math.MaxInt64), `9223372036854775807`, "9223372036854775807"},
	{"decimal(38,10)", "-1234567890123456789012345678.0000000010", []byte("-1234567890123456789012345678.0000000010"), `"-1234567890123456789012345678.0000000010"`, "-1234567890123456789012345678.0000000010"},
	{"numeric(5,0)", "7", []byte("7"), `"7"`, "7"},
	{"money", "922337203685477.5807", []byte("922337203685477.5807"), `"922337203685477.5807"`, "922337203685477.5807"},
	{"smallmoney", "-0.05", []byte("-0.0500"), `"-0.0500"`, "-0.0500"},
	{"real", "0.1", float64(float32(0.1)), `0.1`, "0.1"},
	{"float", "1.7976931348623157e308", math.MaxFloat64, `1.7976931348623157e+308`, "1.7976931348623157e+308"},
	{"date", "'0001-01-01'", utc(1, 1, 1, 0, 0, 0, 0), `"0001-01-01"`, "0001-01-01"},
	{"time(7)", "'23:59:59.9999999'", utc(1, 1, 1, 23, 59, 59, 999999900), `"23:59:59.9999999"`, "23:59:59.999999"},
	{"smalldatetime", "'2079-06-06T23:59:00'", utc(2079, 6, 6, 23, 59, 0, 0), `"2079-06-06T23:59:00"`, "2079-06-06 23:59:00"},
	{"datetime", "'1753-01-01T00:00:00.997'", utc(1753, 1, 1, 0, 0, 0, 997e6), `"1753-01-01T00:00:00.997"`, "1753-01-01 00:00:00.997"},
	{"datetime2(7)", "'9999-12-31T23:59:59.9999999'", utc(9999, 12, 31, 23, 59, 59, 999999900), `"9999-12-31T23:59:59.9999999"`, "9999-12-31 23:59:59.999999"},
	{"datetimeoffset(3)", "'2031-01-02T03:04:05.060-03:30'", time.Date(2031, 1, 2, 3, 4, 5, 6e7, time.FixedZone("", -210*60)), `"2031-01-02T03:04:05.06-03:30"`, "2031-01-02 06:34:05.06+00"},
	{"char(3)", "'a'", "a  ", `"a  "`, "a  "},
	{"varchar(9)", "''", "", `""`, ""},
	{"nvarchar(2)", "N'😀'", "😀", `"😀"`, "😀"},
	{"nvarchar(max)", `N'"\'`, `"\`, `"\"\\"`, `"\`},
	{"text", "'t'", "t", `"t"`, "t"},
	{"xml", "'<a/>'", "<a/>", `"<a/>"`, "<a/>"},
	{"binary(2)", "0x00ff", []byte{0, 255}, `"AP8="`, `\x00ff`},
	{"varbinary(max)", "0x", []byte{}, `""`, `\x`},
	{"image", "0x01", []byte{1}, `"AQ=="`, `\x01`},
	{"hierarchyid", "'/1/'", []byte{0x58}, `"WA=="`, `\x58`},
	{
		"uniqueidentifier", "'00112233-4455-6677-8899-AABBCCDDEEFF'", []byte("\x33\x22\x11\x00\x55\x44\x77\x66\x88\x99\xaa\xbb\xcc\xdd\xee\xff"),
		`"00112233-4455-6677-8899-aabbccddeeff"`, "00112233-4455-6677-8899-aabbccddeeff",
	},
}

func TestTypesReachPostgreSQL(t *testing.T) {
	b, columns, first, second := newBed(t), []string{"id int key"}, id(1), id(2)
	var fields, kept []string
	for i, s := range samples {
		name := fmt.Sprint("c", i)
		first[name], second[name] = s, s
		columns, fields, kept = append(columns, name+" "+s.typ), append(fields, `"`+name+`":`+s.event), append(kept, s.kept)
	}
	b.follow("a", columns...)
	b.commit(insert("a", first))
	foz := b.start("a")
	foz.want(`r a {"id":1} {"id":1,` + strings.Join(fields, ",") + "}")
	b.commit(insert("a", second))
	foz.want(`c a {"id":2} {"id":2,` + strings.Join(fields, ",") + "}")
	if read, streamed := message.Meta(foz.seen[0], "types"), message.Meta(foz.seen[1], "types"); read != streamed {
		t.Errorf("the snapshot has types %s, and the change %s", read, streamed)
	}

	db, builder := rig.NewDatabase(t), service.NewStreamBuilder()
	send, err := builder.AddBatchProducerFunc()
	rig.Check(t, err)
	rig.Check(t, builder.AddOutputYAML(fmt.Sprintf("postgres: {dsn: %q, on_error: reject}", db.DSN)))
	stream, err := builder.Build()
	rig.Check(t, err)
	go func() { _ = stream.Run(context.Background()) }() // a failure fails send
	defer func() { rig.Check(t, stream.StopWithin(rig.Patience)) }()
	rig.Check(t, send(t.Context(), foz.seen))
	rig.Check(t, db.Has("select * from dbo.a order by id", "1|"+strings.Join(kept, "|"), "2|"+strings.Join(kept, "|")))
}
