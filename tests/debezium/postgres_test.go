package debezium_test

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/foz-stream/foz/tests/rig"
)

// postgresTypes are in the source and in each replica.
const postgresTypes = `create extension hstore; create extension citext; create extension ltree; create extension cube;
	create type mood as enum ('sad', 'so, so'); create type pair as (n int, s text);
	create domain price as numeric(8,2); create domain day as date`

// of is a column whose values are strings of SQL, with | between them.
func of(declared, values string) column {
	c := column{declared: declared}
	for value := range strings.SplitSeq(values, "|") {
		c.values = append(c.values, quoted(value))
	}
	return c
}

func (c column) shownAs(show string) column {
	c.show = show
	return c
}

// asPrinted is for a type whose cast to text gives something else.
const asPrinted = "case when %[1]s is not null then format('%%s', %[1]s) end"

// asShape is for a type that Foz may create as jsonb, with the shape's text in it.
func asShape(declared, values string) column {
	return of(declared, values).shownAs("(to_jsonb(%s) #>> '{}')::" + declared + "::text")
}

var postgresKinds = kinds([]column{
	of("boolean", "t|f"),
	of("smallint", "-32768|32767"),
	of("integer", "-2147483648|2147483647"),
	of("bigint", "-9223372036854775808|9223372036854775807|9007199254740993"),
	of("oid", "0|4294967295"),
	of("real", "0.1|-0|1e-45|3.4028235e38|1.17549435e-38|6.0335274e25|NaN|Infinity|-Infinity"),
	of("double precision", "0.1|-0|5e-324|1.7976931348623157e308|2e23|2.82879384806159e17|NaN|Infinity|-Infinity"),
	of("numeric", "0|1.500|-0.000000000000000000000000000001|123456789012345678901234567890123456789012.5|NaN|Infinity|-Infinity"),
	of("numeric(20,4)", "0|-9999999999999999.9999|1.28|NaN"),
	of("numeric(5,0)", "-128|99999"),
	of("numeric(3,-2)", "12300|0"),
	of("numeric(2,5)", "0.00012"),
	of("money", "0|-1234.56|92233720368547758.07|-92233720368547758.08").shownAs("%s::numeric::text"),
	of("price", "12.30"),

	of("text", `|null| é😀 "q" \ '`),
	{name: "lines", declared: "text", values: []string{`chr(10) || chr(13) || chr(9) || chr(1) || chr(8232)`}},
	of("varchar(5)", "|ab  |ééééé"),
	of("char(5)", "|ab").shownAs(asPrinted),
	of(`"char"`, "a"),
	of("name", "Ab"),
	of("citext", "MiXed"),
	of("bytea", `|\x00ff|\x5c78`),
	of("uuid", "00000000-0000-0000-0000-000000000000|ffffffff-ffff-ffff-ffff-ffffffffffff"),
	of("json", `{"b": 1.10,  "a": 1e400}|{"a":1,"a":2}|null|"text"| [1] |"\u0000"`),
	of("jsonb", `{"a": [9007199254740993, 1.10]}|null|"text"|"[1]"|1|true`),
	of("xml", `<a b="c">é</a>|text`),
	of("mood", "so, so"),
	of("ltree", "a.b|"),
	of("hstore", `|a=>1, "b \" c"=>NULL`).shownAs("to_jsonb(%s)::text"),

	of("bit(1)", "0|1").shownAs("%s::int::text"),
	of("bit(10)", "0000000000|0100000010|1111111111"),
	of("bit(70)", "01"+strings.Repeat("0", 67)+"1"),
	of("varbit", "|0|1|101|00101"),
	of("varbit(10)", "101|0000000101|1000000001"),

	of("date", "2031-01-02|1969-12-31|0001-01-01|1582-10-10|0044-03-15 BC|4713-01-01 BC|10000-01-01|5874897-12-31|infinity|-infinity"),
	of("day", "2031-01-02"),
	of("time", "00:00|23:59:59.999999|24:00"),
	of("time(3)", "03:04:05.678|24:00"),
	of("timetz", "03:04:05.678901+00|03:04:05+05:30|24:00+00"),
	of("timestamp", "2031-01-02 03:04:05.678901|1969-12-31 23:59:59.999999|0001-01-01|1582-10-10|0044-03-15 12:00 BC|9999-12-31 23:59:59.999999|10000-01-01|294276-12-31 23:59:59.999999|infinity|-infinity"),
	of("timestamp(3)", "2031-01-02 03:04:05.678|1969-12-31 23:59:59.999|0044-03-15 12:00 BC|infinity|-infinity"),
	of("timestamptz", "2031-01-02 03:04:05.678901+05:30|1969-12-31 23:59:59.999999+00|0001-01-01 00:00+00|1582-10-10 00:00+00|0044-03-15 12:00+00 BC|10000-01-01 00:00+00|infinity|-infinity"),
	of("interval", "0|25:01:01.000001|-00:00:00.5|1 day|1 year 2 mons 3 days 04:05:06.78|-1 mon 1 day -00:00:01|178000000 years|2000000:00:00.000001"),

	of("inet", "192.168.0.1|10.0.0.1/8|::1").shownAs(asPrinted),
	of("cidr", "10.0.0.0/8"),
	of("macaddr", "08:00:2b:01:02:03"),
	of("macaddr8", "08:00:2b:01:02:03:04:05"),
	of("int4range", "[1,5)|empty|(,)"),
	of("int8range", "[1,9223372036854775807)"),
	of("numrange", "(1.10,2.5]"),
	of("daterange", "[2031-01-02,infinity)"),
	of("tsrange", "[2031-01-02 03:04:05.678901,)"),
	of("tstzrange", "[2031-01-02 03:04:05.678901+05:30,)"),
	of("int4multirange", "{[1,3),[5,7)}"),
	of("point", "(1.5,-2)|(0.1,1e300)|(NaN,Infinity)"),
	of("line", "{1,2,3}"),
	asShape("lseg", "[(0,0.1),(1e300,-1)]|[(NaN,0),(Infinity,-Infinity)]"),
	asShape("box", "(3,4),(1,2)|(0,0),(0,0)"),
	asShape("path", "[(0,0),(1,2)]|((0,0),(1,2),(3,0))|((0,0),(1,2),(0,0))|[(0,0),(1,2),(0,0)]|[(1,2)]"),
	asShape("polygon", "((0,0),(1,2),(3,0))|((0,0),(1,2),(3,0),(0,0))|((1,2))"),
	of("circle", "<(1,-2),0.1>"),
	of("tsvector", "a:1A b:2"),
	of("tsquery", "a & !b"),
	of("jsonpath", "$.a"),
	of("pg_lsn", "16/B374D848"),
	of("cube", "(1,2)"),
	of("pair", `(1,"a b")`),

	of("boolean[]", "{t,NULL,f}"),
	of("smallint[]", "{-32768}"),
	of("integer[]", "{}|{1,NULL}|{{1,2},{3,4}}|{{1,2}}|[0:1]={1,2}"),
	of("bigint[]", "{9007199254740993}"),
	of("oid[]", "{4294967295}"),
	of("real[]", "{0.1,NaN}"),
	of("double precision[]", "{0.1,-Infinity,NULL}"),
	of("numeric[]", "{1.50,NULL}|{NaN}"),
	of("numeric(6,2)[]", "{1.50,NULL}"),
	of("text[]", `{"","NULL",NULL,"a,\"b\\"}|{{a,b},{c,d}}|{{a}}`),
	of("varchar(5)[]", "{a}"),
	of("char(3)[]", "{a}"),
	of("bytea[]", `{"\\x00ff",NULL}`),
	of("uuid[]", "{ffffffff-ffff-ffff-ffff-ffffffffffff,NULL}|{{ffffffff-ffff-ffff-ffff-ffffffffffff}}"),
	of("json[]", `{"{\"b\":1,  \"a\":2}"}`),
	of("jsonb[]", `{"null",NULL,"[1]","\"a\""}|{{1},{2}}`),
	of("mood[]", `{sad,"so, so"}`),
	of("date[]", "{2031-01-02,NULL}|{0044-03-15 BC}|{infinity,-infinity}"),
	of("time[]", "{03:04:05.678901}"),
	of("timetz[]", "{03:04:05.678901+00}"),
	of("timestamp[]", "{2031-01-02 03:04:05.678901,NULL}|{infinity,-infinity}"),
	of("timestamptz[]", "{2031-01-02 03:04:05.678901+05:30}|{infinity,-infinity}"),
	of("interval[]", "{1 day}"),
	of("inet[]", "{10.0.0.1/8}"),
	of("int4range[]", `{"[1,5)"}`),
	of("bit(3)[]", "{010}"),
	of("money[]", "{1.50}"),
})

// large has a value of each type that is long enough to be stored apart from its row.
var large = []column{
	{name: "n", declared: "integer", values: []string{"0"}},
	{name: "words", declared: "text", values: []string{"repeat('ab', 2000)"}},
	{name: "label", declared: "varchar(5000)", values: []string{"repeat('ab', 2000)"}},
	{name: "caseless", declared: "citext", values: []string{"repeat('Ab', 2000)"}},
	{name: "blob", declared: "bytea", values: []string{"repeat('ab', 2000)::bytea"}},
	{name: "doc", declared: "jsonb", values: []string{"to_jsonb(array_fill(1, '{2000}'))"}},
	{name: "plain_doc", declared: "json", values: []string{"to_jsonb(array_fill(1, '{2000}'))::json"}},
	{name: "page", declared: "xml", values: []string{"repeat('<a/>', 1000)::xml"}},
	{name: "pairs", declared: "hstore", values: []string{"hstore('a', repeat('ab', 2000))"}, show: "to_jsonb(%s)::text"},
	{name: "digits", declared: "numeric", values: []string{"repeat('12', 4000)::numeric"}},
	{name: "lexemes", declared: "tsvector", values: []string{"(select string_agg('w' || n, ' ') from generate_series(1, 900) n)::tsvector"}},
	largeArray("texts", "text", "'a'"),
	largeArray("flags", "boolean", "true"),
	largeArray("smallints", "smallint", "1"),
	largeArray("integers", "integer", "1"),
	largeArray("bigints", "bigint", "1"),
	largeArray("doubles", "double precision", "1.5"),
	largeArray("numerics", "numeric", "1.5"),
	largeArray("uuids", "uuid", "'ffffffff-ffff-ffff-ffff-ffffffffffff'"),
	largeArray("docs", "jsonb", "'1'"),
	largeArray("blobs", "bytea", "'a'"),
	largeArray("days", "date", "'2031-01-02'"),
	largeArray("instants", "timestamptz", "'2031-01-02'"),
	largeArray("moods", "mood", "'sad'"),
}

func largeArray(name, item, value string) column {
	return column{name: name, declared: item + "[]", values: []string{"array_fill(" + value + "::" + item + ", '{2500}')"}}
}

// largeChanges gives a table rows with all the large values, and then updates that leave those alone.
func largeChanges(table string) (rows, changes []string) {
	var names, values []string
	for _, c := range large {
		names, values = append(names, c.name), append(values, c.values[0])
		if c.name != "n" { // or the server would compress it, and keep it in the row
			rows = append(rows, "alter table "+table+" alter "+c.name+" set storage external")
		}
	}
	rows = append(rows, "insert into "+table+" (id, "+strings.Join(names, ", ")+") select unnest('{updated,cleared}'::text[]), "+strings.Join(values, ", "),
		"insert into "+table+" (id, words) values ('to move', repeat('ab', 2000))")
	return rows, []string{
		"update " + table + " set n = 1 where id = 'updated'",
		"update " + table + " set (" + strings.Join(names, ", ") + ") = (" + strings.Repeat("null, ", len(names)-1) + "null) where id = 'cleared'",
		"update " + table + " set id = 'moved' where id = 'to move'",
	}
}

func emptyPostgres(t *testing.T) *source {
	t.Helper()
	db := rig.NewSource(t)
	host, port, _ := net.SplitHostPort(db.Server.Address)
	return &source{
		Querier: db.Querier, kind: "PostgreSQL", schema: "public", prefix: rig.Name("erp"), id: "text", list: postgresList, text: "%s::text",
		connection: map[string]string{
			"connector.class": "io.debezium.connector.postgresql.PostgresConnector", "plugin.name": "pgoutput", "slot.name": db.Name,
			"database.hostname": host, "database.port": port, "database.user": "postgres", "database.dbname": db.Name,
		},
	}
}

func fullPostgres(t *testing.T) *source {
	t.Helper()
	s := emptyPostgres(t)
	s.Exec(t, postgresTypes)
	s.create(t, commonTables(
		column{name: "day", declared: "date default '2031-01-02'"},
		column{name: "at", declared: "timestamptz default '2031-01-02 03:04:05.678901+00'"},
		column{name: "amount", declared: "numeric(6,2) default 1.5"},
		column{name: "ratio", declared: "numeric default 0.1"},
		column{name: "token", declared: "uuid default 'ffffffff-ffff-ffff-ffff-ffffffffffff'"},
		column{name: "hash", declared: `bytea default '\x00ff'`},
	)...)
	s.create(t, required("numeric(5,2)", "1.5"), postgresKinds, table{name: "large", columns: large}, table{name: "large_full", columns: large})
	s.Exec(t, "alter table keyless replica identity full; alter table large_full replica identity full")
	largeRows, largeUpdates := largeChanges("large")
	fullRows, fullUpdates := largeChanges("large_full")
	s.rows = slices.Concat(commonRows, requiredRows("NaN", "snapshot"), postgresKinds.inserts(), largeRows, fullRows)
	s.changes = slices.Concat(commonChanges, requiredRows("NaN", "stream"), []string{"delete from kinds"}, postgresKinds.inserts(), largeUpdates, fullUpdates)
	return s
}
