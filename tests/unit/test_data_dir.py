import shutil
import subprocess

import pytest

from freshdex.errors import ConfigError
from freshdex_cli.embedded.data_dir import DataDir


def test_leftover_children_are_ended_but_not_those_of_the_directory_that_was_copied(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as child:
        with DataDir.locked(tmp_path / "original") as directory:
            directory.note_child("sleeper", child.pid)
            sockets = directory.socket_folder()
            with DataDir.locked(shutil.copytree(directory.path, tmp_path / "copy", symlinks=True)):
                assert (child.poll(), sockets.exists()) == (None, True)
        assert (child.poll(), sockets.exists()) == (-9, False)


def test_a_folder_of_the_users_own_is_not_taken_over(tmp_path):
    (tmp_path / "postgres").mkdir()
    with pytest.raises(ConfigError, match="postgres is not freshdex's own"), DataDir.locked(tmp_path):
        pass
    assert [path.name for path in tmp_path.iterdir()] == ["postgres"]
