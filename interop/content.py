"""Invented datasets as plain values: what both libraries must write and read.

Each picture is one flat grey, which stands for a number. `shows` lists those of an item's media.
"""

KEY = "datum-" + "A" * 43 + "="  # for tests only
SIZE = (16, 24)
FRAMES = 12
VIDEOS = {"day/street.mp4": 0, "night/street.mp4": 12, "yard.mp4": 6}  # the number of frame 0
IMAGES = {"one.png": 1, "two.png": 2}
CLOUD = "# .PCD v0.7\nFIELDS x y z\nPOINTS 1\nDATA ascii\n1 2 3\n"


def grey(number):
    return 20 + 9 * number


def number_shown(picture):
    return round((float(picture.mean()) - 20) / 9)


INFOS = {"task": "tracking", "città": {"ratio": 0.1, "none": None}}
CATEGORIES = {
    "label": {
        "labels": [
            {"name": "car", "parent": "vehicle", "attributes": ["age", "colour"]},
            {"name": "猫", "parent": "", "attributes": []},
        ],
        "label_groups": [{"name": "all", "group_type": "inclusive", "labels": ["car", "猫"]}],
        "attributes": ["occluded"],
    },
    "mask": {"colormap": [{"label_id": n, "r": 255, "g": n, "b": 3} for n in range(2)]},
    "points": {
        "items": [
            {"label_id": 1, "labels": ["a", "b"], "joints": [[1, 2]], "positions": [0, 0, 1, 0.5]}
        ]
    },
}


def _annotation(kind, number=0, **fields):
    return {"type": kind, "id": number, "group": 0, "object_id": -1, "attributes": {}} | fields


def _shape(kind, points, **fields):
    return _annotation(kind, **{"label": 0, "z_order": 0, "points": points} | fields)


def _box(frame):
    attributes = {"keyframe": frame == 0, "colour": "grün"}
    return _shape("bbox", [frame + 0.5, 2, frame + 8, 9.25], object_id=7, attributes=attributes)


def _item(name, subset, media, annotations=(), **attributes):
    form = {"id": name, "subset": subset, "attributes": attributes, "media": media}
    return form | {"annotations": list(annotations)}


def _frame(name, subset, video, index):
    media = {"kind": "video_frame", "file": video, "index": index, "shows": [VIDEOS[video] + index]}
    return _item(name, subset, media, [_box(index)], frame=index)


def _clip(name, video, step, start, end):
    frames = range(start, FRAMES if end is None else end + 1, step)
    media = {"kind": "video", "file": video, "step": step, "start_frame": start, "end_frame": end}
    media["shows"] = [VIDEOS[video] + index for index in frames]
    return _item(name, "train", media, [_annotation("label", label=1)])


def _image(file):
    return {"kind": "image", "file": file, "shows": [IMAGES[file]]}


_ROWS = ["".join("01"[(3 < x < 21 and y % 5 > 1) or x == y] for x in range(24)) for y in range(16)]
_CUBOID = _annotation(
    "cuboid_3d", label=0, position=[1.11, 2, 3], rotation=[0.1, 0.2, -1.57], scale=[4, 5, 6.5]
)
_EVERY_TYPE = [
    _annotation("label", 2**40, label=1, group=-3, attributes={"list": [1, 2.5, None, "x"]}),
    _annotation("mask", 2, label=None, z_order=-1, object_id=4, rows=_ROWS),
    _shape("points", [1, 2, 3.5, 4.25, 0, 0], visibility=[2, 1, 0], label=1),
    _shape("polygon", [0, 0, 10.25, 0.5, 5.5, 8], z_order=3),
    _shape("polyline", [0.25, 0.75, 11, 7], label=None),
    _box(0),
    _annotation("caption", caption='a red car\nand a "quote"'),
    _CUBOID,
    _shape("ellipse", [1, 2, 9.5, 6.5]),
    _shape("cuboid_2d", [1, 1, 5, 1, 5, 5, 1, 5, 2.125, 2, 6, 2, 6, 6, 2, 7]),
]
_CLOUD = {"kind": "point_cloud", "text": CLOUD, "extra_images": [_image(name) for name in IMAGES]}

# Datumaro writes these faithfully.
ORDINARY = {
    "mixed": [
        _item("dir/every", "train", _image("one.png"), _EVERY_TYPE),
        _frame("late", "train", "day/street.mp4", 11),
        _frame("early", "train", "day/street.mp4", 0),
        _clip("strided", "yard.mp4", 3, 2, 9),
        _clip("whole", "yard.mp4", 1, 0, None),
        _item("nothing", "train", None),
        _frame("early", "検証", "yard.mp4", 3),
    ],
    "clouds": [_item("scan", "default", _CLOUD, [_CUBOID])],
}
# We write these from plain samples. Datumaro's own export would lose part of the first two.
AWKWARD = {
    "namesakes": [
        _frame("day", "train", "day/street.mp4", 5),
        _frame("night", "train", "night/street.mp4", 5),
        _item("a/b", "train", _image("one.png")),
        _item("a_b", "train", _image("two.png")),
    ],
    "first_frame": [_clip("first", "yard.mp4", 1, 0, 0)],
    "many_blobs": [
        _item(f"{n}", "train", _image("one.png"), [_box(0)], text="x" * 50_000) for n in range(50)
    ],
}


def as_read(items):
    """What a reader must report: the items less the names of their source files."""
    if isinstance(items, dict):
        return {key: as_read(value) for key, value in items.items() if key != "file"}
    return [as_read(each) for each in items] if isinstance(items, list) else items
