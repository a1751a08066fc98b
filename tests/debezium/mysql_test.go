package debezium_test

import (
	"context"
	"database/sql"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"

	_ "github.com/go-sql-driver/mysql" // the driver of sql.Open

	"github.com/foz-stream/foz/tests/rig"
)

// into is a column of MySQL, with a type of PostgreSQL that holds its values. They are SQL, with | between them.
func into(declared, target, values string) column {
	return column{declared: declared, target: target, values: strings.Split(values, "|")}
}

func (c column) readAs(read string) column {
	c.read = read
	return c
}

func (c column) named(name string) column {
	c.name = name
	return c
}

const (
	hexBytes = `concat('\x', hex(%s))`
	// A FLOAT prints only six digits.
	allDigits = "cast(%s as double)"
	// Foz makes a document of a shape's SRID and well-known binary.
	shapeDocument = `if(%[1]s is null, null, json_object('srid', nullif(st_srid(%[1]s), 0), 'wkb', replace(to_base64(substring(%[1]s, 5)), char(10 using ascii), '')))`
	shape         = "(%s - 'x' - 'y' - 'extensions')::text"
)

var mysqlKinds = kinds([]column{
	into("boolean", "smallint", "true|false|2|-128"),
	into("tinyint", "smallint", "-128|127"),
	into("tinyint unsigned", "smallint", "0|255"),
	into("smallint", "smallint", "-32768|32767"),
	into("smallint unsigned", "integer", "65535"),
	into("mediumint", "integer", "-8388608|8388607"),
	into("mediumint unsigned", "integer", "16777215"),
	into("int", "integer", "-2147483648|2147483647"),
	into("int unsigned", "bigint", "4294967295"),
	into("bigint", "bigint", "-9223372036854775808|9223372036854775807"),
	into("bigint unsigned", "numeric(20)", "9223372036854775807|9223372036854775808|18446744073709551615"),
	into("decimal(65,30)", "numeric(65,30)", "0|-"+strings.Repeat("9", 35)+"."+strings.Repeat("9", 30)),
	into("decimal", "numeric(10)", "-128|9999999999"),
	into("decimal(6,2) unsigned", "numeric(6,2)", "9999.99"),
	into("float", "real", "0.5|0.1|1.2345678|16777216|3.4e38|1e-45").readAs(allDigits).shownAs("%s::real::text"),
	into("double", "double precision", "0.1|5e-324|1.7976931348623157e308|2e23|0.30000000000000004"),

	into("bit(1)", "boolean", "0|1").readAs("%s + 0"),
	into("bit(10)", "bit(10)", "0|258|1023").readAs("lpad(bin(%s), 10, '0')"),
	into("bit(64)", "bit(64)", "1|18446744073709551615").readAs("lpad(bin(%s), 64, '0')"),

	into("char(5)", "text", "''|'ab '"),
	into("varchar(20)", "text", `''|'null'|' é😀 "q" \ '' '|char(10, 13, 9, 1)|char(97, 0)`),
	into("varchar(5) charset latin1", "text", "'é€'"),
	into("varchar(5) charset utf16", "text", "'é😀'"),
	into("varchar(5) charset sjis", "text", "'日本'"),
	into("tinytext", "text", "'é'"),
	into("text", "text", "repeat('é', 30000)"),
	into("mediumtext", "text", "'é'"),
	into("longtext", "text", "'é'"),
	into("binary(4)", "bytea", "x'00ff0102'|x'01'|x''").readAs(hexBytes),
	into("varbinary(4)", "bytea", "x''|x'ff00'").readAs(hexBytes),
	into("tinyblob", "bytea", "x'00ff'").readAs(hexBytes),
	into("blob", "bytea", "repeat(x'00ff', 30000)").readAs(hexBytes),
	into("mediumblob", "bytea", "x'00ff'").readAs(hexBytes),
	into("longblob", "bytea", "x'00ff'").readAs(hexBytes),
	into("enum('a','b,c','é')", "text", "'a'|'b,c'|'é'").named("an_enum"),
	into("set('a','b','é')", "text", "''|'a,é'").named("a_set"),
	into("json", "jsonb", `'{"a": [9007199254740993, 18446744073709551615, 0.1, "é\n"]}'|'null'|'"text"'|'1.0'|'1e300'|'{}'|`+
		`json_array(1.10)|json_array(date '2031-01-02')|json_array(timestamp '2031-01-02 03:04:05.6')|json_array(x'00ff')`).shownAs("%s::jsonb::text"),

	into("date", "date", "'2031-01-02'|'1969-12-31'|'1000-01-01'|'1582-10-10'|'0001-01-01'|'0069-01-01'|'9999-12-31'|'0000-00-00'|'2031-00-00'"),
	into("time", "time", "'00:00:00'|'23:59:59'|'24:00:00'"),
	into("time(3)", "time(3)", "'03:04:05.678'"),
	into("time(6)", "interval", "'03:04:05.678901'|'838:59:59'|'-838:59:59'|'-00:00:00.000001'|'-01:02:03.5'").shownAs("%s::interval::text"),
	into("datetime", "timestamp(0)", "'2031-01-02 03:04:05'|'1000-01-01'|'1582-10-10'|'0001-01-01'|'9999-12-31 23:59:59'|'0000-00-00'"),
	into("datetime(3)", "timestamp(3)", "'1969-12-31 23:59:59.999'"),
	into("datetime(6)", "timestamp", "'1969-12-31 23:59:59.999999'|'9999-12-31 23:59:59.999999'"),
	into("timestamp", "timestamptz", "'1970-01-01 00:00:01'|'2038-01-19 03:14:07'|'0000-00-00'"),
	into("timestamp(6)", "timestamptz", "'2031-01-02 03:04:05.678901'"),
	into("year", "integer", "1901|2155|0"),

	into("geometry", "jsonb", "st_geomfromtext('LINESTRING(0 0, 1.5 2)')|st_geomfromtext('POINT(1 2)', 3857)").readAs(shapeDocument).shownAs(shape),
	into("point", "jsonb", "point(1.5, -2)").readAs(shapeDocument).shownAs(shape),
	into("polygon", "jsonb", "st_geomfromtext('POLYGON((0 0, 1 1, 1 0, 0 0))')").readAs(shapeDocument).shownAs(shape),
	into("vector(3)", "real[]", "string_to_vector('[0.1, -2, 3e10]')").readAs("replace(replace(vector_to_string(%s), '[', '{'), ']', '}')"),
})

func emptyMySQL(t *testing.T) *source {
	t.Helper()
	address, name := rig.MySQL(t), rig.Name("shop")
	host, port, _ := net.SplitHostPort(address)
	s := &source{
		Querier: openMySQL(t, address), kind: "MySQL", schema: name, prefix: rig.Name("erp"),
		id: "varchar(200) collate utf8mb4_0900_bin", list: "json_array(%s)", text: "cast(%s as char)",
		connection: map[string]string{
			"connector.class": "io.debezium.connector.mysql.MySqlConnector", "database.server.id": strconv.Itoa(2 + rand.IntN(1<<30)),
			"database.hostname": host, "database.port": port, "database.user": "root", "database.include.list": name,
			"schema.history.internal.kafka.bootstrap.servers": rig.NewKafka(t).Address, "schema.history.internal.kafka.topic": name,
		},
	}
	// This mode takes zero dates, as older schemas have them.
	s.run(t, "set sql_mode = 'NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES', time_zone = '+00:00'", "create database "+name, "use "+name)
	return s
}

func fullMySQL(t *testing.T) *source {
	t.Helper()
	s := emptyMySQL(t)
	s.create(t, commonTables(
		column{name: "day", declared: "date default '2031-01-02'"},
		column{name: "at", declared: "datetime(6) default '2031-01-02 03:04:05.678901'", target: "timestamp"},
		column{name: "amount", declared: "decimal(6,2) default 1.5"},
		column{name: "hash", declared: "varbinary(4) default 'ab'", target: "bytea", read: hexBytes},
	)...)
	s.create(t, required("date", "'2031-01-02'"), mysqlKinds)
	s.rows = slices.Concat(commonRows, requiredRows("0000-00-00", "snapshot"), mysqlKinds.inserts())
	s.changes = slices.Concat(commonChanges, requiredRows("0000-00-00", "stream"), []string{"delete from kinds"}, mysqlKinds.inserts(), []string{
		"update kinds set id = concat(id, ', moved') where a_text is not null or a_blob is not null",
	})
	return s
}

// openMySQL gives one session, for queries of one column.
func openMySQL(t *testing.T, address string) rig.Querier {
	t.Helper()
	db, err := sql.Open("mysql", "root@tcp("+address+")/")
	rig.Check(t, err)
	t.Cleanup(func() { _ = db.Close() })
	session, err := db.Conn(t.Context())
	rig.Check(t, err)
	t.Cleanup(func() { _ = session.Close() })
	return func(query string) (lines []string, err error) {
		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		found, err := session.QueryContext(ctx, query)
		if err != nil {
			return nil, err
		}
		defer found.Close()
		for found.Next() {
			var line string
			if err := found.Scan(&line); err != nil {
				return nil, err
			}
			lines = append(lines, line)
		}
		return lines, found.Err()
	}
}
