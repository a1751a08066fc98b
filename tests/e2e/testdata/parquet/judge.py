"""Prints, as JSON, what DuckDB reads in each Parquet file named.

It fails unless pyarrow reads the same, and the statistics bound the values.
"""

import json
import sys

import duckdb
import pyarrow.compute as pc
import pyarrow.parquet as pq

db = duckdb.connect(config={"autoinstall_known_extensions": False})
db.execute("set TimeZone = 'UTC'")


def as_text(source):
    return db.execute(f"select cast(columns(*) as varchar) from {source}").fetchall()


def judge(path):
    source = "read_parquet('%s', hive_partitioning = false)" % path.replace("'", "''")
    described, rows = db.execute(f"describe from {source}").fetchall(), as_text(source)
    file = pq.ParquetFile(path)
    db.register("arrow", file.read())
    assert as_text("arrow") == rows, f"{path}: pyarrow reads other values"

    unbounded = set()
    for g in range(file.num_row_groups):
        for c, values in enumerate(file.read_row_group(g).columns):
            stats = file.metadata.row_group(g).column(c).statistics
            assert stats.null_count == values.null_count, f"{path}: null count of column {c}"
            if not stats.has_min_max:
                if values.null_count < len(values):
                    unbounded.add(file.schema.names[c])
                continue
            bounds = pc.min_max(values)
            if str(values.type) == "timestamp[ns]":  # Python's times stop at microseconds
                assert (stats.min_raw, stats.max_raw) == (bounds["min"].value, bounds["max"].value)
            else:
                assert (stats.min, stats.max) == (bounds["min"].as_py(), bounds["max"].as_py()), f"{path}: bounds of column {c}"

    last = file.metadata.row_group(file.num_row_groups - 1)
    assert not any(s.descending or s.nulls_first for s in last.sorting_columns)
    return {
        "names": [d[0] for d in described],
        "types": [d[1] for d in described],
        "rows": rows,
        "sorted": [file.schema.names[s.column_index] for s in last.sorting_columns],
        "compression": last.column(0).compression,
        "groups": file.num_row_groups,
        "unbounded": sorted(unbounded),
    }


json.dump([judge(path) for path in sys.argv[1:]], sys.stdout)
