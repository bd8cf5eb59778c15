"""framefeed's side: `content` to samples, and samples back to the same plain values."""

import av
import numpy as np
from PIL import Image

import framefeed as ff
from framefeed import annotations as kinds
from interop import content

SHAPES = {
    "points": kinds.Points,
    "polygon": kinds.Polygon,
    "polyline": kinds.PolyLine,
    "cuboid_2d": kinds.Cuboid2D,
}
_FIELDS = ("id", "group", "object_id", "attributes", "label", "z_order", "caption", "points")
_FIELDS += ("visibility", "position", "rotation", "scale")


def write_media(folder):
    def picture(number):
        return np.full((*content.SIZE, 3), content.grey(number), np.uint8)

    for name, first in content.VIDEOS.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with av.open(folder / name, "w") as file:
            stream = file.add_stream("libx264", 25, {"qp": "4", "bf": "2"})
            stream.height, stream.width = content.SIZE
            for index in range(content.FRAMES):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(picture(first + index))))
            file.mux(stream.encode(None))
    for name, number in content.IMAGES.items():
        Image.fromarray(picture(number)).save(folder / name)
    (folder / "scan.pcd").write_text(content.CLOUD)
    return folder


def build_annotation(form):
    options = dict(form)
    kind, points = options.pop("type"), options.pop("points", None)
    if kind == "mask":
        return kinds.Mask(np.array([list(row) for row in options.pop("rows")]) == "1", **options)
    if kind == "bbox":
        x1, y1, x2, y2 = points
        return kinds.Bbox(x1, y1, x2 - x1, y2 - y1, **options)
    if kind == "ellipse":
        return kinds.Ellipse(*points, **options)
    if kind in SHAPES:
        return SHAPES[kind](points, **options)
    others = {"label": kinds.Label, "caption": kinds.Caption, "cuboid_3d": kinds.Cuboid3d}
    return others[kind](**options)


def build_subsets(items, folder):
    """Plain samples by subset, for items that are images, frames or clips without a step."""
    subsets = {}
    for item in items:
        media, options = item["media"], {}
        if media["kind"] == "video_frame":
            options["anchor"] = media["index"]
        elif media["kind"] == "video":
            options["frame_range"] = media["start_frame"], media["end_frame"] + 1
        annotations = list(map(build_annotation, item["annotations"]))
        options |= {"key": item["id"], "fields": item["attributes"], "annotations": annotations}
        subsets.setdefault(item["subset"], []).append(ff.Sample(folder / media["file"], **options))
    return subsets


def describe_annotation(annotation):
    form = {key: getattr(annotation, key) for key in _FIELDS if hasattr(annotation, key)}
    if annotation.type == "mask":
        form["rows"] = ["".join(map(str, row)) for row in annotation.image.astype(int)]
    return {"type": annotation.type.name} | form


def describe_media(media, sample=None):
    if media is None:
        return None
    form = {"kind": media.kind}
    if media.kind == "point_cloud":
        images = list(map(describe_media, media.extra_images))
        return form | {"text": media.read_bytes().decode(), "extra_images": images}
    if sample is None:
        with media.open() as video:
            frames = video[:]
    else:
        frames = next(iter(ff.Loader([sample], workers=0))).frames[0]
    keys = ("index", "step", "start_frame", "end_frame")
    form |= {key: getattr(media, key) for key in keys if hasattr(media, key)}
    return form | {"shows": list(map(content.number_shown, frames))}


def describe(dataset):
    return [
        {
            "id": sample.key,
            "subset": sample.subset,
            "attributes": sample.fields,
            "media": describe_media(sample.media, sample),
            "annotations": list(map(describe_annotation, sample.annotations)),
        }
        for sample in dataset
    ]
