import csv
import io
import itertools
import re

from hypothesis import example, given, settings
from hypothesis import strategies as st

from xgbctl.tables.formats import csv_records


def parse(data):
    return [row for row in csv.reader(io.StringIO(data.decode(), newline="")) if row]


@settings(max_examples=1000)
@given(st.text('a,"\n\r', max_size=40), st.sets(st.integers(0, 10)))
@example('5\'10",a\n"x\n""y""\n",b\n', {0, 1, 2})
def test_blocks_hold_whole_records_wherever_the_file_is_cut(text, cuts):
    data = text.encode()
    lines = [match.end() for match in re.finditer(b"\n", data)]
    edges = sorted({0, len(data), *(end for place, end in enumerate(lines) if place in cuts)})
    stretches = [csv_records.scan(data[a:b], a, ",") for a, b in itertools.pairwise(edges)]
    blocks, ends_quoted = csv_records.chain(stretches, 0)

    # A record added to a file that ends inside quotes is swallowed by them.
    assert ends_quoted == (parse(data + b"\nend")[-1] != ["end"])
    parts = [parse(data[block.start : block.stop]) for block in blocks]
    assert [len(part) for part in parts] == [block.rows for block in blocks]
    whole = parse(data)
    assert list(itertools.chain(*parts)) == (whole[:-1] if ends_quoted else whole)
