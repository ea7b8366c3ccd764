import pytest

from tests.collector.bench import Bench


@pytest.fixture
def make_bench(store_url, monkeypatch):
    made = []

    def make(**settings):
        made.append(Bench(store_url, monkeypatch, **settings))
        return made[-1]

    yield make
    for bench in made:
        bench.store.close()


@pytest.fixture
def bench(make_bench):
    return make_bench()
