import csv
import io
import json
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from fastlin.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out)))

    def refuses(self, *words):
        assert (self.status, self.out, self.err.count("\n")) == (2, "", 1), self
        assert all(word in self.err for word in words), self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Outcome(status, *capsys.readouterr())

    return run


@pytest.fixture
def shop():
    rng, rows = np.random.default_rng(1), 150
    table = pd.DataFrame(
        {
            "weight": rng.normal(50, 10, rows).round(2),
            "length": rng.normal(0, 3000, rows).round(1),
            "colour": rng.choice(["red", "green", "blue"], rows),
        }
    )
    table["price"] = (2 * table.weight + 30 * (table.colour == "red") + rng.normal(0, 4, rows)).round(2)
    table["sold"] = np.where(table.length + rng.normal(0, 900, rows) > 0, "yes", "no")
    return table
