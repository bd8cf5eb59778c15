"""Finds and opens the media files of one subset, without leaving the dataset unasked."""

from __future__ import annotations

import os
from collections import Counter
from functools import cached_property
from typing import Any

from framefeed.datasets.formats.datumaro.keys import KEY_FILE, Key
from framefeed.errors import AlteredDataError, DatasetError
from framefeed.sources import FileSource, Source

NOT_SAVED = "/NOT/A/REAL/PATH"


class MediaFiles:
    """`root` is the dataset's folder, and `elsewhere` another one in which media may lie."""

    def __init__(self, root: str, subset: str, elsewhere: str | None = None) -> None:
        self.root, self._subset, self._elsewhere = root, subset, elsewhere
        self.image_key: Key | None = None  # set if the files of image items are encrypted
        self.whole_videos: set[str] = set()  # their paths, as stored
        self._allowed = [os.path.join(os.path.realpath(at), "") for at in (root, elsewhere) if at]
        self._videos: dict[tuple[str, bool], str | None] = {}
        self._images = os.path.join(root, "images", subset, "")
        self._images_in_place = elsewhere is None and os.path.isdir(self._images)

    def image(self, stored: str) -> str | None:
        unusual = stored.startswith((".", "/")) or "/." in stored or "\\" in stored
        unusual = unusual or "images/" in stored or not stored.isprintable()
        if self._images_in_place and stored and not unusual and not self._may_be_legacy(stored):
            return self._images + stored  # without asking the disk about each of many images
        return self._find(stored, "images")

    def _may_be_legacy(self, stored: str) -> bool:
        """Whether the path could start from `images`, as in early releases, not from its subset."""
        return stored.partition("/")[0] in self._beside_subsets

    @cached_property
    def _beside_subsets(self) -> set[str]:
        return set(os.listdir(os.path.join(self.root, "images")))

    def related_image(self, stored: str, item_id: str) -> str | None:
        old = os.path.join("related_images", self._subset)  # release 1.1
        return self._find(stored, "images", old, os.path.join(old, item_id))

    def point_cloud(self, stored: str) -> str | None:
        return self._find(stored, "point_clouds")

    def video(self, stored: str, *, whole: bool = False) -> str | None:
        if (stored, whole) not in self._videos:
            path = self._find(stored, "videos")
            if whole and path and os.path.isabs(stored) and not os.path.lexists(path):
                path = self._copy_of(stored) or path
            self._videos[stored, whole] = path
        return self._videos[stored, whole]

    def _copy_of(self, source: str) -> str | None:
        """Release 1.7.0 stores a video's source, and keeps only one of several namesakes."""
        name = os.path.basename(source)
        copy = self._find(name, "videos")
        return copy if copy and self._name_counts[name] == 1 and os.path.lexists(copy) else None

    @cached_property
    def _name_counts(self) -> Counter[str]:
        return Counter(map(os.path.basename, self.whole_videos))

    def name_of(self, path: str) -> str:
        """What a copy of a file is best called: as here, subfolders included."""
        _, *below = os.path.relpath(path, self.root).split(os.sep)
        if path.startswith(os.path.join(self.root, "")) and below[:1] == [self._subset]:
            return "/".join(below[1:])
        return os.path.basename(path)

    def _find(self, stored: str, kind: str, *older_folders: str) -> str | None:
        """The first place at which some release would have put the file, or else the usual one."""
        if stored in ("", NOT_SAVED):
            return None
        if b"\0" in stored.encode():
            raise ValueError("a path holds a null character")
        stored = stored.replace("\\", "/")
        usual = f"{kind}/{self._subset}/"
        places = [os.path.join(self.root, folder, stored) for folder in (usual, kind)]
        places += [os.path.join(self.root, folder, stored) for folder in older_folders]
        if usual in stored and kind != "videos":  # release 1.1.0 stores the export's folder too
            places.append(os.path.join(self.root, usual, stored.rpartition(usual)[2]))
        if self._elsewhere is not None:
            places += [os.path.join(self._elsewhere, folder, stored) for folder in (usual, "")]
        places = [os.path.normpath(place) for place in places]
        # Even one that is refused later: a namesake must not stand in for the file that is meant.
        return next(filter(os.path.lexists, places), places[0])

    def checked(self, path: str) -> str:
        """`path`, if it stays within the dataset even when links are followed."""
        target = os.path.realpath(path)
        if not target.startswith(tuple(self._allowed)):
            raise DatasetError(
                f"{self.root}: the media file {target!r} lies outside the dataset. If you trust "
                "the dataset, name a folder that holds the file with root=."
            )
        if os.path.basename(target) == KEY_FILE:
            raise DatasetError(f"{path}: an item's media is the key file. Export the data again.")
        return path


class DecryptedSource(Source):
    """An encrypted file. Its plaintext is only ever in this process's memory."""

    encrypted = True

    def __init__(self, path: str, key: Key) -> None:
        self.name, self._key = path, key
        self._file = FileSource(path)
        self.identity = f"{self._file.identity}\0decrypted"
        self._plain: bytes | None = None

    def _data(self) -> bytes:
        if self._plain is None:
            self._plain = self._key.decrypt(self._file.read(0, self._file.size))
        if self._plain is None:
            raise AlteredDataError(
                f"{self.name}: the key is right, but this file was altered or replaced after the "
                "dataset was encrypted. Copy it again."
            )
        return self._plain

    @property
    def size(self) -> int:
        return len(self._data())

    @property
    def fingerprint(self) -> str:
        return self._file.fingerprint

    @property
    def version(self) -> str | None:
        return self._file.version

    def read(self, offset: int, length: int) -> bytes:
        return self._data()[offset : offset + length]

    def close(self) -> None:
        self._plain = None
        self._file.close()

    def __reduce__(self) -> tuple[Any, ...]:
        return DecryptedSource, (self.name, self._key)
