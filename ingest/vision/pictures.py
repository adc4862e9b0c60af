"""What a backbone is shown: a square of pixels, from a photo's file or drawn."""

import io
import warnings
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

SIDE = 224
# Both families of backbone are evaluated on this much of the shorter side.
CROP = 0.875
MAX_PIXELS = 25_000_000
_FORMATS = ("JPEG", "PNG", "GIF", "WEBP")


def decode(content: bytes) -> NDArray[np.uint8] | str:
    """The middle of a photo, upright, as [row, column, colour]; or else what is wrong with the file."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image: Image.Image = Image.open(io.BytesIO(content), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            return "oversized"
        image.draft("RGB", (round(SIDE / CROP),) * 2)
        ImageOps.exif_transpose(image, in_place=True)
        image = image.convert("RGB")
    except Image.DecompressionBombError:
        return "oversized"
    except Exception:  # Pillow's decoders raise errors of many kinds.
        return "corrupt"
    x, y, half = image.width / 2, image.height / 2, CROP * min(image.size) / 2
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BICUBIC, (x - half, y - half, x + half, y + half)))


def drawn_pictures(seeds: Iterable[int]) -> NDArray[np.uint8]:
    """Overlapping ellipses of every size. Such "dead leaves" have much the same statistics as photos."""
    pictures = []
    for seed in seeds:
        # This generator's numbers are the same in every version of NumPy.
        random = np.random.RandomState(seed)
        canvas = Image.new("RGB", (2 * SIDE, 2 * SIDE))
        draw, tint, saturation = ImageDraw.Draw(canvas), random.uniform(80, 170, 3), random.uniform(10, 50)
        for radius in np.sort(3 + SIDE * random.uniform(size=600) ** 6)[::-1]:
            centre, reach = random.uniform(0, 2 * SIDE, 2), radius * random.uniform(0.2, 1, 2)
            colour = np.clip(tint + random.normal(0, 55) + random.normal(0, saturation, 3), 0, 255)
            draw.ellipse([*(centre - reach), *(centre + reach)], fill=tuple(colour.astype(int)))
        pictures.append(np.asarray(canvas.resize((SIDE, SIDE), Image.Resampling.BICUBIC)))
    return np.stack(pictures)
