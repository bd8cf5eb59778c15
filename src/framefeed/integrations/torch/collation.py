"""Lets PyTorch's default collation take annotations, and fields that only some samples have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch.utils.data._utils.collate import collate, default_collate_fn_map

from framefeed.annotations import Annotation


class _WholeList(list[Any]):
    pass


class _WholeTuple(tuple[Any, ...]):
    pass


class _WholeDict(dict[Any, Any]):
    pass


_WHOLE: dict[type, type] = {list: _WholeList, tuple: _WholeTuple, dict: _WholeDict}
_PLAIN = {whole: plain for plain, whole in _WHOLE.items()}


def kept_whole(annotations: Any) -> Any:
    """An equal value that collates to a list by sample. Others' objects collate as they would."""
    leaves = _leaves(annotations)
    if leaves and not any(isinstance(leaf, Annotation) for leaf in leaves):
        return annotations
    whole = _WHOLE.get(type(annotations))
    return annotations if whole is None else whole(annotations)


def _leaves(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for each in value for leaf in _leaves(each)]
    return [value]


def _collate(batch: Sequence[Any], **_: Any) -> list[Any]:
    return [_PLAIN[type(each)](each) if type(each) in _PLAIN else each for each in batch]


class SampleFields(dict[str, Any]):
    """A sample's fields. One that some samples lack collates to a list, with None for those."""


def _collate_fields(batch: Sequence[Any], **options: Any) -> dict[str, Any]:
    names = dict.fromkeys(name for each in batch for name in each)
    shared = {name for name in names if all(name in each for each in batch)}
    columns = {name: [each.get(name) for each in batch] for name in names}
    return columns | {name: collate(columns[name], **options) for name in shared}


default_collate_fn_map[SampleFields] = _collate_fields
default_collate_fn_map.update(dict.fromkeys(_PLAIN, _collate))
