"""Statements and transactions, by Snowflake's rules."""

import re
import threading

import duckdb
from sqlglot import exp

import results
import stage
from catalog import Table
from dialect import Refusal, parse, quote, translate, unsupported


class Database:
    def __init__(self):
        # It must never go looking for an extension.
        self.duck = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
        self.duck.execute(f"set global timezone = 'UTC'; create schema {quote('PUBLIC')}")
        self.schemas = {"PUBLIC": {}, "INFORMATION_SCHEMA": {}}
        # One statement runs at a time. One session writes, where Snowflake locks table by table.
        self.turn, self.writer = threading.Condition(), None


class Session:
    def __init__(self, database, parameters, folder):
        self.db, self.duck, self.folder = database, database.duck.cursor(), folder
        self.parameters = {"autocommit": "true", "lock_timeout": "43200"} | {name.lower(): str(value).lower() for name, value in parameters.items()}
        self.temporary, self.closed = {}, False
        # The open transaction's changes, or None. DuckDB can't undo one alone, so they are made again.
        self.changes, self.begun = None, False

    def run(self, text):
        tree = parse(text)
        if not (handler := getattr(self, "on_" + tree.key, None)):
            raise unsupported(f"the stand-in lacks {tree.key}")
        with self.db.turn:
            self.check_open()
            try:
                return handler(tree) or results.records([{"status": "Statement executed successfully."}])
            except (Refusal, duckdb.Error) as error:
                self.restart()  # a failed statement leaves the transaction open
                if isinstance(error, duckdb.DataError):
                    raise Refusal("100038", "22018", str(error)) from None
                raise error if isinstance(error, Refusal) else unsupported(error) from None
            finally:
                if self.changes is None or self.parameters["autocommit"] == "true" and not self.begun:
                    self.end("commit")

    def abort(self, close):
        with self.db.turn:
            self.closed |= close
            self.end("rollback")

    def check_open(self):
        if self.closed:
            raise Refusal("390111", "08001", "Session no longer exists. New login required to access the service.")

    def end(self, how):
        if self.changes is not None:
            self.duck.execute(how)
        self.changes, self.begun = None, False
        if self.db.writer is self:
            self.db.writer = None
        self.db.turn.notify_all()

    def begin(self):
        if self.changes is None:
            self.duck.begin()
            self.changes = []

    def restart(self):
        if self.changes is not None:
            self.duck.execute("rollback; begin")
            for change in self.changes:
                change()

    def lock(self):
        if self.db.writer is self:
            return
        if not self.db.turn.wait_for(lambda: self.closed or not self.db.writer, int(self.parameters["lock_timeout"])):
            raise Refusal("000625", "57014", "Statement has been aborted, as the lock has not yet been released")
        self.check_open()
        self.db.writer = self
        self.restart()  # to see what was committed meanwhile

    def change(self, table, make):
        self.begin()
        if not table.temporary:
            self.lock()
        count = make()
        table.check(self.duck)
        self.changes.append(make)
        return count

    def define(self):
        self.end("commit")  # DDL does
        self.lock()

    def schema(self, name):
        if name not in self.db.schemas:
            raise Refusal("002003", "02000", f"SQL compilation error: Schema '{name}' does not exist or not authorized.")
        return self.db.schemas[name]

    def table(self, node):
        schema = node.db or "PUBLIC"
        if table := self.temporary.get((schema, node.name)) or self.schema(schema).get(node.name):
            return table
        raise Refusal("002003", "42S02", f"SQL compilation error: Object '{node.name}' does not exist or not authorized.")

    def on_transaction(self, _):
        self.begin()
        self.begun = True

    def on_commit(self, _):
        self.end("commit")

    def on_rollback(self, _):
        self.end("rollback")

    def on_select(self, tree):
        return results.of(self.duck.sql(translate(tree, self.table)))

    def on_insert(self, tree):
        table, sql = self.table(tree.this.find(exp.Table)), translate(tree, self.table)
        return results.count(self.change(table, lambda: self.duck.execute(sql).fetchone()[0]))

    on_update = on_delete = on_insert

    def on_merge(self, tree):
        self.lock()
        target, source, on = tree.this, tree.args["using"], tree.args["on"]
        twice = exp.select("1").from_(target).join(source, on=on).having("count(*) > 1").limit(1)
        twice = twice.group_by(exp.Anonymous(this="abs", expressions=[exp.Var(this=quote(target.alias_or_name) + ".rowid")]))
        if self.duck.execute(translate(twice, self.table)).fetchone():
            raise Refusal("100090", "42P18", "Duplicate row detected during DML action")
        return self.on_insert(tree)

    def on_put(self, tree):
        return stage.put(tree, self.table(stage.owner(tree.args["target"].name)), self.folder)

    def on_copy(self, tree):
        table = self.table(tree.this)
        if self.table(stage.owner(tree.args["files"][0].name)) is not table:
            raise unsupported("a table's stage loads only that table")
        if (rows := stage.read(tree, table)) is None:
            return results.records([{"status": "Copy executed with 0 files processed."}])
        alone = self.changes is None  # only DML opens a transaction, and the documentation doesn't list COPY as that
        self.change(table, lambda: self.duck.register("staged", rows).execute(f"insert into {table.sql} from staged"))
        if alone:
            self.end("commit")
        return results.records([{"status": "LOADED", "rows_parsed": str(len(rows)), "rows_loaded": str(len(rows))}])

    def on_create(self, tree):
        if tree.kind == "SCHEMA":
            self.define()
            if not (tree.args.get("exists") and tree.this.db in self.db.schemas):
                self.duck.execute(f"create schema {quote(tree.this.db)}")
                self.db.schemas[tree.this.db] = {}
            return
        if query := tree.expression:
            if query.args["where"].this != exp.false():
                raise unsupported("the stand-in creates only an empty table from a query")
            source = self.table(query.find(exp.Table))
            columns = ", ".join(f"{quote(column.name)} {source.column(column.name).type}" for column in query.expressions)
            tree = parse(f"create table {tree.this.sql('snowflake')} ({columns})")
        schema, name = tree.this.this.db or "PUBLIC", tree.this.this.name
        tables = self.schema(schema)
        if tree.find(exp.TemporaryProperty):
            self.end("commit")
            self.temporary[schema, name] = Table(self.duck, schema, tree.this, True)
            return
        self.define()
        if name not in tables or tree.args.get("replace"):
            tables[name] = Table(self.duck, schema, tree.this, False)
            if tree.find(exp.TransientProperty):
                tables[name].kind = "TRANSIENT"
        elif not tree.args.get("exists"):
            raise Refusal("002002", "42710", f"SQL compilation error: Object '{name}' already exists.")

    def on_alter(self, tree):
        self.define()
        for action in tree.actions:
            self.table(tree.this).alter(self.duck, action)

    def on_drop(self, tree):
        self.define()
        if tree.kind == "SCHEMA":
            self.duck.execute(f"drop schema if exists {quote(tree.this.name)} cascade")
            self.db.schemas.pop(tree.this.name, None)
        else:
            table = self.table(tree.this)
            self.duck.execute(f"drop table {table.sql}")
            del self.schema(table.schema)[table.name]

    def on_describe(self, tree):
        return results.records([column.description() for column in self.table(tree.this).columns])

    def on_show(self, tree):
        names = self.db.schemas if tree.name == "SCHEMAS" else self.schema(tree.args["scope"].name)
        pattern = "".join({"%": ".*", "_": "."}.get(c, re.escape(c)) for c in tree.args["like"].name)

        def row(name):
            return {"name": name} if tree.name == "SCHEMAS" else {"name": name, "kind": "TABLE" if tree.args.get("terse") else names[name].kind}

        return results.records([row(name) for name in names if re.fullmatch(pattern, name, re.I | re.S)])
