"""Labels and shapes, with Datumaro's names. Coordinates are pixels from the top left corner."""

from framefeed.annotations.json_form import from_json, to_json
from framefeed.annotations.kinds import (
    Annotation,
    AnnotationType,
    Bbox,
    Caption,
    Cuboid2D,
    Cuboid3d,
    Ellipse,
    FrameAnnotations,
    Label,
    Mask,
    Points,
    Polygon,
    PolyLine,
    RotatedBbox,
    Skeleton,
    Timeline,
    UnknownAnnotation,
)
from framefeed.annotations.placement import Placement
