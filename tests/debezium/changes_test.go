package debezium_test

// commonTables are those of every source. The key of table keyed has these columns too, each with a default.
func commonTables(key ...column) []table {
	n := column{name: "n", declared: "integer"}
	keyed := table{name: "keyed", key: "id", columns: []column{n}}
	for _, c := range key {
		keyed.key, keyed.columns = keyed.key+", "+c.name, append(keyed.columns, c)
	}
	return []table{
		keyed,
		{name: "keyless", key: noKey, columns: []column{n}},
		{name: "emptied", columns: []column{n}},
		{name: "defaults", columns: []column{{name: "n", declared: "integer default 7", target: "integer"}}},
	}
}

var commonRows = []string{
	"insert into keyed (id, n) values ('kept', 0), ('updated', 0), ('deleted', 0), ('to move', 0), ('redated', 0), ('back again', 0)",
	"insert into keyless values ('kept', 0), ('updated', 0), ('deleted', 0), ('to move', 0)",
	"insert into emptied values ('before the snapshot', 0)",
	"insert into defaults values ('null', null), ('set to null', 1)",
}

var commonChanges = []string{
	"update keyed set n = 1 where id = 'updated'",
	"delete from keyed where id in ('deleted', 'back again')",
	"insert into keyed (id, n) values ('back again', 1), ('short-lived', 0)",
	"delete from keyed where id = 'short-lived'",
	"update keyed set id = 'moved' where id = 'to move'",
	"update keyed set day = '1969-12-31' where id = 'redated'",
	"begin", "update keyed set n = 2", "rollback",

	"update keyless set n = 1 where id = 'updated'",
	"delete from keyless where id = 'deleted'",
	"update keyless set id = 'moved' where id = 'to move'",

	"insert into emptied values ('before the truncate', 0)",
	"truncate table emptied",
	"insert into emptied values ('after the truncate', 0)",

	"update defaults set n = null where id = 'set to null'",
	"insert into defaults (id) values ('the default')",
}

// required has a column in which the connector can't send null for a value that it can't convert.
func required(declared, byDefault string) table {
	return table{name: "required", columns: []column{{name: "n", declared: declared + " not null default " + byDefault, target: declared}}}
}

func requiredRows(value, phase string) []string {
	return []string{
		"insert into required (id) values (" + quoted("the default in the "+phase) + ")",
		"insert into required values (" + quoted(value+" in the "+phase) + ", " + quoted(value) + ")",
	}
}
