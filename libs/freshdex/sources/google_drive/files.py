"""A file or folder as Drive describes it."""

import hashlib
from datetime import datetime

from freshdex.content.parse import is_supported, media_type_of
from freshdex.content.parsed import MARKDOWN, PLAIN
from freshdex.sources.google_drive.access import GoogleShape

ALL_DRIVES = {"supportsAllDrives": True}
"""Without it, whatever is in a shared drive is not found."""
FIELDS = "id,name,mimeType,version,trashed,parents,driveId,permissionIds,capabilities(canListChildren)"
DETAILED_FIELDS = f"{FIELDS},size,webViewLink,modifiedTime,description,lastModifyingUser(displayName)"

_NATIVE = "application/vnd.google-apps."
_OFFICE = "application/vnd.openxmlformats-officedocument"

EXPORTS = {
    f"{_NATIVE}document": (MARKDOWN, PLAIN),
    f"{_NATIVE}presentation": (f"{_OFFICE}.presentationml.presentation", PLAIN),
    f"{_NATIVE}spreadsheet": (f"{_OFFICE}.spreadsheetml.sheet",),  # CSV would hold the first sheet alone
}
"""The second is for a file whose images put the first over Google's limit."""


class _Capabilities(GoogleShape):
    can_list_children: bool = False


class _User(GoogleShape):
    display_name: str | None = None


class File(GoogleShape):
    id: str
    name: str
    mime_type: str
    version: str = ""
    trashed: bool = False
    parents: list[str] = []
    drive_id: str | None = None
    permission_ids: list[str] = []
    capabilities: _Capabilities = _Capabilities()
    size: int = 0
    web_view_link: str | None = None
    modified_time: datetime | None = None
    description: str | None = None
    last_modifying_user: _User = _User()

    @property
    def is_folder(self) -> bool:
        return self.mime_type == f"{_NATIVE}folder"

    @property
    def is_open_folder(self) -> bool:
        """A folder with limited access is still shown to those who may not look into it."""
        return self.is_folder and not self.trashed and self.capabilities.can_list_children

    @property
    def is_native(self) -> bool:
        return self.mime_type.startswith(_NATIVE)

    @property
    def media_type(self) -> str | None:
        """None if it cannot be read. Uploads often have a type that says less than their name."""
        if self.is_native:
            return EXPORTS[self.mime_type][0] if self.mime_type in EXPORTS else None
        if is_supported(self.mime_type) and self.mime_type != PLAIN:
            return self.mime_type
        return media_type_of(self.name) or (PLAIN if self.mime_type == PLAIN else None)

    def full_version(self, *, use_sharing: bool) -> str:
        """Drive's own need not rise when the file inherits other readers, and `use_sharing` changes them too."""
        return f"{self.version}-{short_hash(*sorted(self.permission_ids))}" if use_sharing else self.version


def short_hash(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
