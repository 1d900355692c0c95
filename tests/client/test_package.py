import pytest

import context_broker
import context_broker_client
from tests.support.installed_client import SOURCES, install, run_first_example


def test_it_has_the_brokers_version():
    assert context_broker_client.__version__ == context_broker.__version__


@pytest.mark.parametrize("source", SOURCES)
def test_it_installs_alone_in_under_25_mb_and_works(broker, tmp_path, source):
    environment = install(source, tmp_path)
    files = [each for each in environment.glob("lib/**/*") if each.is_file()]
    assert sum(each.stat().st_size for each in files) < 25_000_000
    assert not [each for each in files if "context_broker" in each.parts]
    assert "I moved to Lisbon in May." in run_first_example(environment, broker.url)
    assert broker.call("conv_search", user_id="dara")["conversations"][0]["total_messages"] == 1
