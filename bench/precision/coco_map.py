"""Print a person detector's mAP over overlaps of 0.5 to 0.95, and at 0.5, by pycocotools.

Usage: coco_map.py COCO.zip ROWS.npz SIDE

ROWS.npz has an array for each picture, under its path in the archive. A row is a box's centre
and size in pixels of a SIDE x SIDE input, then its confidence and its class's score, from 0 to 100.
"""

import contextlib
import sys
import zipfile

import numpy as np
from pycocotools import mask
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

PERSON = 0
LEAST_SCORE, MOST_OVERLAP, MOST_BOXES = 0.001, 0.6, 100  # as YOLOv5 is validated, and as COCO counts


def from_corner(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]]).astype("float64")


def suppress(boxes: np.ndarray, scores: np.ndarray) -> list[int]:
    """Return the boxes that non-maximum suppression keeps."""
    rest = np.argsort(-scores, kind="stable")[: np.sum(scores > LEAST_SCORE)]
    kept: list[int] = []
    while len(rest) and len(kept) < MOST_BOXES:
        kept.append(rest[0])
        overlaps = mask.iou(boxes[rest], boxes[rest[:1]], [0])[:, 0]
        rest = rest[1:][overlaps[1:] <= MOST_OVERLAP]
    return kept


def main() -> None:
    archive, pictures, side = zipfile.ZipFile(sys.argv[1]), np.load(sys.argv[2]), int(sys.argv[3])
    people: list[dict] = []
    found = []
    for image, (path, rows) in enumerate(pictures.items()):
        text = archive.read(path.replace("/images/", "/labels/").replace(".jpg", ".txt"))
        labels = np.array(text.split(), "float64").reshape(-1, 5)
        common = {"image_id": image, "category_id": PERSON}
        for box in from_corner(labels[labels[:, 0] == PERSON, 1:] * side).tolist():
            people.append({**common, "id": len(people) + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
        boxes, scores = from_corner(rows[:, :4]), rows[:, 4] * rows[:, 5] / 100**2
        found += [{**common, "bbox": boxes[i].tolist(), "score": float(scores[i])} for i in suppress(boxes, scores)]

    with contextlib.redirect_stdout(sys.stderr):
        truth = COCO()
        images = [{"id": i} for i in range(len(pictures))]
        truth.dataset = {"info": {}, "images": images, "categories": [{"id": PERSON}], "annotations": people}
        truth.createIndex()
        scored = COCOeval(truth, truth.loadRes(found), "bbox")
        scored.evaluate()
        scored.accumulate()
        scored.summarize()
    print(*scored.stats[:2])


if __name__ == "__main__":
    main()
