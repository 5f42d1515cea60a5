"""Small exports of each annotation tool, written as the tools write them."""

import base64
import io
import json
import zlib

import numpy as np
from PIL import Image

HEIGHT, WIDTH = 24, 32
TRIANGLE = [[3, 2], [20, 4], [6, 18]]


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def picture(path, size=(HEIGHT, WIDTH), turn=1):
    """Noise, so that no two are alike."""
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(zlib.crc32(str(path).encode())).integers(256, size=(*size, 3))
    exif = Image.Exif()
    exif[274] = turn
    Image.fromarray(noise.astype(np.uint8)).save(path, exif=exif)
    return path


def png(image, **options):
    image.save(stream := io.BytesIO(), "PNG", **options)
    return stream.getvalue()


def coco(pictures, **fields):
    """`pictures` has each one's pairs of a class and its points, its run lengths or `None`."""
    names = ["unused", *sorted({label for own in pictures.values() for label, _ in own})]
    notes = [
        {
            "image_id": n,
            "category_id": 10 * names.index(label),
            "bbox": [1, 1, 5, 5],
            "iscrowd": int(isinstance(outline, dict)),
            "segmentation": [np.ravel(outline).tolist()]
            if type(outline) is list
            else outline or [],
        }
        for n, own in enumerate(pictures.values())
        for label, outline in own
    ]
    size = {"height": HEIGHT, "width": WIDTH} | fields
    return {
        "images": [{"id": n, "file_name": name, **size} for n, name in enumerate(pictures)],
        "annotations": [{"id": n, **note} for n, note in enumerate(notes)],
        "categories": [{"id": 10 * n, "name": name} for n, name in enumerate(names)],
    }


def labelme(name, shapes, **fields):
    """`shapes` has a class, its points and perhaps more fields for each."""
    shapes = [
        {"label": label, "points": points, "shape_type": "polygon", **dict(*more)}
        for label, points, *more in shapes
    ]
    head = {"version": "5.5.0", "shapes": shapes, "imagePath": name, "imageData": None}
    return head | {"imageHeight": HEIGHT, "imageWidth": WIDTH} | fields


def supervisely_polygon(points, *holes):
    return {"geometryType": "polygon", "points": {"exterior": points, "interior": holes}}


def supervisely_bitmap(patch, left, top):
    image = Image.fromarray(patch.astype(np.uint8))
    image.putpalette([0, 0, 0, 255, 255, 255])
    data = base64.b64encode(zlib.compress(png(image, transparency=0))).decode()
    return {"geometryType": "bitmap", "bitmap": {"origin": [left, top], "data": data}}


def supervisely(shapes):
    objects = [
        {"classTitle": label, **(each if isinstance(each, dict) else supervisely_polygon(each))}
        for label, each in shapes
    ]
    return {"tags": [], "size": {"height": HEIGHT, "width": WIDTH}, "objects": objects}


def yolo(shapes):
    """Points are given in pixels, and put at those pixels' centres."""
    rows = ([n, *((np.array(points) + 0.5) / [WIDTH, HEIGHT]).ravel()] for n, points in shapes)
    return "".join(" ".join(f"{number:g}" for number in row) + "\n" for row in rows)


def cvat_polygon(points, **fields):
    text = ";".join(f"{x:.2f},{y:.2f}" for x, y in points)
    return "<polygon " + "".join(f'{k}="{v}" ' for k, v in fields.items()) + f'points="{text}"/>'


def cvat_image(name, body, size=(HEIGHT, WIDTH), **fields):
    more = "".join(f' {key}="{value}"' for key, value in ({"id": 0} | fields).items())
    return f'<image name="{name}" height="{size[0]}" width="{size[1]}"{more}>{body}</image>'


def cvat(body, meta=""):
    head = '<?xml version="1.0" encoding="utf-8"?>\n<annotations><version>1.1</version>'
    return f"{head}<meta>{meta}</meta>{body}</annotations>"


def cvat_task(frames, source="", size=(HEIGHT, WIDTH), **fields):
    fields |= {"size": len(frames), "mode": "interpolation", "source": source}
    fields |= {"start_frame": frames[0], "stop_frame": frames[-1]}
    fields["frame_filter"] = f"step={frames.step}"
    fields["original_size"] = f"<width>{size[1]}</width><height>{size[0]}</height>"
    return "<task>" + "".join(f"<{k}>{v}</{k}>" for k, v in fields.items()) + "</task>"


def write_export(root, format, videos=("video1", "video2", "video3"), frames=2):
    """A folder for each video, whose frames are named alike. In each, a square of `Hook` lies on
    one of `Iris`, and is further right in each video."""
    names = [f"frame_{n:03d}" for n in range(frames)]
    for place, video in enumerate(videos):
        shapes = [("Iris", square(2, 2, 18)), ("Hook", square(4 + 3 * place, 6, 5))]
        folder = root / video
        for name in names:
            picture(folder / ("img" if format == "supervisely" else "images") / f"{name}.png")
            if format == "labelme":
                write(folder / f"json/{name}.json", labelme(f"..\\images\\{name}.png", shapes))
            elif format == "supervisely":
                write(folder / f"ann/{name}.png.json", supervisely(shapes))
            elif format == "yolo":
                write(folder / f"labels/{name}.txt", yolo(enumerate(p for _, p in shapes)))
                write(root / "classes.txt", "Iris\nHook\n")
        if format == "coco":
            write(root / f"annotations/{video}.json", coco({f"{n}.png": shapes for n in names}))
        elif format == "cvat":
            body = "".join(cvat_polygon(points, label=label) for label, points in shapes)
            images = "".join(cvat_image(f"{name}.png", body) for name in names)
            write(folder / "annotations.xml", cvat(images))
    return root
