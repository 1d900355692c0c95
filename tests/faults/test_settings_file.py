"""A settings file that is read in the middle of being rewritten."""

import os

from context_broker.runtime.settings_source import SettingsFile
from tests.support.broker import eventually


def test_a_file_that_is_empty_before_its_time_changes_is_no_return_to_the_defaults(tmp_path):
    (path := tmp_path / "config.yml").write_text("log_level: INFO")
    read = SettingsFile(path)
    assert read() == b"log_level: INFO"
    path.write_text("")
    os.utime(path, (0, 0))
    assert read() == b"log_level: INFO"
    eventually(lambda: read() == b"")
