"""Runs in Datumaro's environment: does the jobs on standard input, and prints what it read."""

import json
import sys
import traceback
from pathlib import Path

import datumaro as dm
import numpy as np
from datumaro.components import annotation as kinds
from datumaro.components.media import Image, MediaElement, PointCloud, Video, VideoFrame

from interop import content

SHAPES = {"points": kinds.Points, "polygon": kinds.Polygon, "polyline": kinds.PolyLine}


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
    if kind == "cuboid_2d":
        return kinds.Cuboid2D(list(zip(points[::2], points[1::2], strict=True)), **options)
    if kind in SHAPES:
        return SHAPES[kind](points, **options)
    return {"label": kinds.Label, "caption": kinds.Caption, "cuboid_3d": kinds.Cuboid3d}[kind](
        **options
    )


def build_media(form, folder):
    if form is None:
        return None
    if form["kind"] == "point_cloud":
        images = [build_media(each, folder) for each in form["extra_images"]]
        return PointCloud.from_file(f"{folder}/scan.pcd", extra_images=images)
    path = f"{folder}/{form['file']}"
    if form["kind"] == "image":
        return Image.from_file(path)
    if form["kind"] == "video_frame":
        return VideoFrame(Video(path), form["index"])
    return Video(path, **{key: form[key] for key in ("step", "start_frame", "end_frame")})


def build_categories():
    given = content.CATEGORIES
    labels = kinds.LabelCategories(attributes=set(given["label"]["attributes"]))
    for label in given["label"]["labels"]:
        labels.add(label["name"], label["parent"], set(label["attributes"]))
    for group in given["label"]["label_groups"]:
        labels.add_label_group(group["name"], group["labels"], kinds.GroupType.INCLUSIVE)
    colours = {c["label_id"]: (c["r"], c["g"], c["b"]) for c in given["mask"]["colormap"]}
    points = kinds.PointsCategories()
    for each in given["points"]["items"]:
        points.add(each["label_id"], each["labels"], each["joints"], each["positions"])
    types = dm.AnnotationType
    return {types.label: labels, types.mask: kinds.MaskCategories(colours), types.points: points}


def export(path, form, key, name, media):
    items = [
        dm.DatasetItem(
            each["id"],
            subset=each["subset"],
            attributes=each["attributes"],
            media=build_media(each["media"], media),
            annotations=list(map(build_annotation, each["annotations"])),
        )
        for each in content.ORDINARY[name]
    ]
    dataset = dm.Dataset.from_iterable(
        items,
        infos=content.INFOS,
        categories=build_categories(),
        media_type=PointCloud if name == "clouds" else MediaElement,
    )
    dataset.export(path, form, save_media=True, **({"encryption_key": key} if key else {}))
    Path(path, "secret_key.txt").unlink(missing_ok=True)


def describe_annotation(annotation):
    kind = annotation.type.name
    form = {key: getattr(annotation, key) for key in ("id", "group", "object_id", "attributes")}
    form |= {
        key: getattr(annotation, key)
        for key in ("label", "z_order", "caption")
        if hasattr(annotation, key)
    }
    if kind == "mask":
        form["rows"] = ["".join(map(str, row)) for row in annotation.image.astype(int)]
    elif kind == "cuboid_3d":
        form |= {key: list(getattr(annotation, key)) for key in ("position", "rotation", "scale")}
    elif hasattr(annotation, "points"):
        form["points"] = np.ravel(annotation.points).tolist()
    if kind == "points":
        form["visibility"] = [each.value for each in annotation.visibility]
    return {"type": kind} | form


def describe_media(media):
    if isinstance(media, VideoFrame):
        shows = [content.number_shown(media.data)]
        return {"kind": "video_frame", "index": media.index, "shows": shows}
    if isinstance(media, Image):
        return {"kind": "image", "shows": [content.number_shown(media.data)]}
    if isinstance(media, Video):
        form = {key: getattr(media, f"_{key}") for key in ("step", "start_frame", "end_frame")}
        return {"kind": "video", "shows": [content.number_shown(f.data) for f in media]} | form
    if isinstance(media, PointCloud):
        images = list(map(describe_media, media.extra_images))
        return {"kind": "point_cloud", "text": media.data.decode(), "extra_images": images}
    return media


def read(path, form, key):
    dataset = dm.Dataset.import_from(path, form, **({"encryption_key": key} if key else {}))
    items = [
        {
            "id": item.id,
            "subset": item.subset,
            "attributes": item.attributes,
            "media": describe_media(item.media),
            "annotations": list(map(describe_annotation, item.annotations)),
        }
        for item in sorted(dataset, key=lambda item: item.subset)
    ]
    if dataset.categories() != build_categories():
        raise ValueError(f"other categories: {dataset.categories()}")
    return {"infos": dataset.infos(), "items": items}


def main():
    results = []
    for job in json.load(sys.stdin):
        try:
            results.append({"read": read, "export": export}[job.pop("do")](**job))
        except Exception:
            results.append(traceback.format_exc())
    json.dump({"version": dm.__version__, "results": results}, sys.stdout)


if __name__ == "__main__":
    main()
