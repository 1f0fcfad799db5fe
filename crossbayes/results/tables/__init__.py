"""Each kind of result as tables with one observation a row, for pandas and for CSV files."""
