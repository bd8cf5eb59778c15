"""The numbers and byte layouts of the binary format."""

from __future__ import annotations

from struct import Struct

from framefeed.annotations import kinds

SIGNATURE = b"signature:datumaro_binary"
NO_LABEL = 2**31 - 1
NO_END = 2**32 - 1
UNKNOWN_SIZE = (-1583, -1597)

LABEL, MASK, POINTS, POLYGON, POLYLINE, BBOX, CAPTION, CUBOID_3D = range(1, 9)
ELLIPSE, CUBOID_2D, CUBOID_2D_BEFORE_1_12 = 11, 15, 16
CLASSES: dict[int, type[kinds.Annotation]] = {
    LABEL: kinds.Label,
    MASK: kinds.Mask,
    POINTS: kinds.Points,
    POLYGON: kinds.Polygon,
    POLYLINE: kinds.PolyLine,
    BBOX: kinds.Bbox,
    CAPTION: kinds.Caption,
    CUBOID_3D: kinds.Cuboid3d,
    ELLIPSE: kinds.Ellipse,
    CUBOID_2D_BEFORE_1_12: kinds.Cuboid2D,
    CUBOID_2D: kinds.Cuboid2D,
}
FLOAT_COUNTS = {BBOX: 4, ELLIPSE: 4, CUBOID_2D: 16, CUBOID_2D_BEFORE_1_12: 16, CUBOID_3D: 9}

U32 = Struct("<I")
TWO_U32 = Struct("<II")
I32 = Struct("<i")
SIZE = Struct("<ii")
CLIP = Struct("<III")  # step, start, end
START = Struct("<BqqiI")  # type, id, group, object id, length of the attributes
START_BEFORE_1_5 = Struct("<BqqI")  # without the object id
SHAPE = Struct("<iiI")  # label, z order, count of floats
BOX = Struct("<iiI4f")
MASK_START = Struct("<iiiiI")  # label, z order, height, width, length of the text
CUBOID = Struct("<iI9f")
