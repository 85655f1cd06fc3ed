"""The file formats. To add one, write a `Format` and put it in `table.FORMATS`."""
