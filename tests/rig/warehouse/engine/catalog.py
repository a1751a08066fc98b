"""Tables as Snowflake describes them. DuckDB is told of no constraint: only NOT NULL and lengths are enforced."""

import uuid

from duckdb import DuckDBPyConnection
from sqlglot import exp

from dialect import DataType, Refusal, quote, translate, unsupported

RESERVED = {"CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP", "CURRENT_USER", "LOCALTIME", "LOCALTIMESTAMP"}


class Column:
    def __init__(self, node):
        self.name, self.type = node.name, DataType(node.kind)
        said = {type(constraint.kind): constraint.kind for constraint in node.constraints}
        self.primary = bool(said.pop(exp.PrimaryKeyColumnConstraint, None))
        self.unique = bool(said.pop(exp.UniqueColumnConstraint, None))
        self.not_null = bool(said.pop(exp.NotNullColumnConstraint, None))
        self.identity = bool(said.pop(exp.AutoIncrementColumnConstraint, None))
        self.default = said.pop(exp.DefaultColumnConstraint, None)
        self.computed = said.pop(exp.ComputedColumnConstraint, None)
        self.collation = said.pop(exp.CollateColumnConstraint, None)
        self.policy = said.pop(exp.CommentColumnConstraint, None)  # a comment stands for a masking policy
        if self.name in RESERVED:
            raise Refusal("002318", "42601", f"SQL compilation error: invalid column definition name '{self.name}' (ANSI reserved)")
        if said:
            raise unsupported(f"the stand-in lacks {node.sql()}")

    def definition(self, duck):
        sql = f"{quote(self.name)} {self.type.duck}"
        if self.identity:
            sequence = "s" + uuid.uuid4().hex
            duck.execute(f"create sequence {sequence}")
            return f"{sql} default nextval('{sequence}')"
        if self.computed:
            return f"{sql} as ({translate(self.computed.this, None)})"
        return f"{sql} default {translate(self.default.this, None)}" if self.default else sql

    def description(self):
        default = self.default.this.sql("snowflake") if self.default else None
        return {
            "name": self.name,
            "type": str(self.type) + (f" COLLATE {self.collation.this.sql()}" if self.collation else ""),
            "kind": "VIRTUAL" if self.computed else "COLUMN",
            "null?": "N" if self.not_null or self.primary else "Y",
            "default": "IDENTITY START 1 INCREMENT 1 NOORDER" if self.identity else default,
            "primary key": "Y" if self.primary else "N",
            "unique key": "Y" if self.unique else "N",
            "policy name": self.policy.name if self.policy and self.policy.name != "TAG" else None,
        }

    def hidden(self):
        """HIDE and TAG show NULL, where the table has an alias. TAG is a tag's policy, which DESCRIBE leaves out."""
        return bool(self.policy) and self.policy.name in ("HIDE", "TAG")

    def rules(self):
        """Yields the SQL that finds a broken rule, and its error."""
        if self.not_null or self.primary:
            yield f"{quote(self.name)} is null", ("100072", "22000", f"DML operation failed on column {self.name} with error: NULL result in a non-nullable column")
        if length := {"VARCHAR": "length", "BINARY": "octet_length"}.get(self.type.name):
            yield f"{length}({quote(self.name)}) > {self.type.sizes[0]}", ("100078", "22000", "String is too long and would be truncated")


class Table:
    def __init__(self, duck, schema, node, temporary):
        self.schema, self.name, self.temporary = schema, node.this.name, temporary
        self.sql = quote(self.name) if temporary else quote(schema, self.name)
        self.columns = [Column(entry) for entry in node.expressions if isinstance(entry, exp.ColumnDef)]
        self.stage, self.loaded, self.kind = None, set(), "TABLE"
        for entry in node.expressions:
            for name in [] if isinstance(entry, exp.ColumnDef) else entry.find_all(exp.Identifier):
                if not (column := self.column(name.name)):
                    raise unsupported(f"invalid identifier '{name.name}'")
                setattr(column, "primary" if isinstance(entry, exp.PrimaryKey) else "unique", True)
        definitions = ", ".join(column.definition(duck) for column in self.columns)
        duck.execute(f"create or replace {'temporary' * temporary} table {self.sql} ({definitions})")

    def column(self, name):
        return next((column for column in self.columns if column.name == name), None)

    def alter(self, duck, action):
        if isinstance(action, exp.Drop):
            duck.execute(f"alter table {self.sql} drop column {quote(action.this.name)}")
            self.columns.remove(self.column(action.this.name))
            return
        if isinstance(action, exp.AlterColumn) and action.args.get("comment"):
            self.column(action.name).policy = action.args["comment"]
            return
        if isinstance(action, exp.AlterColumn) and action.args.get("allow_null"):
            self.column(action.name).not_null = False
            return
        if isinstance(action, exp.AlterColumn) and action.args.get("dtype"):
            self.widen(duck, self.column(action.name), DataType(action.args["dtype"]))
            return
        if isinstance(action, exp.RenameColumn):
            duck.execute(f"alter table {self.sql} rename column {quote(action.this.name)} to {quote(action.args['to'].name)}")
            self.column(action.this.name).name = action.args["to"].name
            return
        if key := isinstance(action, exp.AddConstraint) and action.find(exp.PrimaryKey):
            for name in key.find_all(exp.Identifier):
                self.column(name.name).primary = True
            return
        if not isinstance(action, exp.ColumnDef):
            raise unsupported(f"cannot alter a table so: {action.sql()}")
        column = Column(action)
        if action.args.get("exists") and (column.default or column.identity or column.primary or column.unique):
            raise unsupported("IF NOT EXISTS can't go with a default or a key")
        if not (action.args.get("exists") and self.column(column.name)):
            duck.execute(f"alter table {self.sql} add column {column.definition(duck)}")
            self.columns.append(column)

    def widen(self, duck: DuckDBPyConnection, column: Column, wider: DataType) -> None:
        """Only a VARCHAR's length and a NUMBER's precision can grow."""
        old = column.type
        if wider.name != old.name or old.name not in ("VARCHAR", "NUMBER") or wider.sizes[0] < old.sizes[0] or wider.sizes[1:] != old.sizes[1:]:
            raise Refusal("002108", "22000", f"SQL compilation error: cannot change column {column.name} from type {old} to {wider}")
        duck.execute(f"alter table {self.sql} alter column {quote(column.name)} type {wider.duck}")
        column.type = wider

    def check(self, duck):
        rules = [rule for column in self.columns for rule in column.rules()]
        if not rules:
            return
        broken = duck.execute(f"select {', '.join(f'bool_or({sql})' for sql, _ in rules)} from {self.sql}").fetchone()
        for is_broken, (_, error) in zip(broken, rules):
            if is_broken:
                raise Refusal(*error)
