"""Reading one table, stored in any number of Parquet and CSV files, across all ranks.

`table.open_table` finds the files and counts their rows. Each rank then reads its share of the
rows as `Batch`es, which convert columns on request and say where a bad value is.
"""
