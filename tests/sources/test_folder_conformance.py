import pytest

from freshdex.sources.folder import FolderSettings, FolderSource
from freshdex.testing.conformance import SourceConformance


class Folder:
    def __init__(self, root):
        self.root = root
        self.source = FolderSource(FolderSettings(path=root))

    async def put(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        return name

    async def delete(self, doc_id):
        (self.root / doc_id).unlink()

    async def cut_off(self):
        self.root.rename(self.root.with_suffix(".away"))


class TestFolder(SourceConformance):
    @pytest.fixture
    def subject(self, tmp_path):
        return Folder(tmp_path)
