"""Figures, images and image files as a PNG or JPEG that is upright, opaque and of a size that models take."""

import io
import warnings
from dataclasses import replace
from typing import Any

from lemon_widgets.attachments.content import stored
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.messages import Attachment

try:
    from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError
except ImportError:
    raise missing_extra("media", "Attaching an image") from None

LONGEST_SIDE = 1024
MAX_PIXELS = 64_000_000
MAX_SCANNED_PAGES = 8
# Pillow reads many more, some of them by starting other programs.
_FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "TIFF")
# Qwen's vision models, which are among the dearest, spend a token on each square of 28 by 28 pixels.
_PIXELS_PER_TOKEN = 28 * 28
_LEAST_TOKENS = 256


def images_from_bytes(name: str, data: bytes) -> list[Attachment]:
    """The frames of a TIFF are pages. Those of any other format are an animation, or another view."""
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        with warnings.catch_warnings(action="error", category=UserWarning):  # a TIFF that is cut only warns
            pages = getattr(image, "n_frames", 1)
        for frame in (pages - 1, 0) if image.format == "GIF" else ():  # to find one that is cut
            image.seek(frame)
            image.load()
        if image.format != "TIFF" or pages == 1:
            return [image_attachment(name, image, data)]
        if pages > MAX_SCANNED_PAGES:
            raise LemonError(
                f"{name} has {pages:,} pages, and the limit for images is {MAX_SCANNED_PAGES}. Split it."
            )
        frames = enumerate(ImageSequence.Iterator(image), 1)
        return [image_attachment(f"{name}, page {number}", page.copy(), data) for number, page in frames]
    except Image.DecompressionBombError:
        raise LemonError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels. Scale it down.") from None
    except UnidentifiedImageError:
        raise LemonError(
            f"{name} is damaged, or is not an image in one of these formats: {', '.join(_FORMATS)}."
        ) from None


def figure_attachment(name: str, figure: Any) -> Attachment:
    buffer = io.BytesIO()
    dots = min(100, LONGEST_SIDE / max(figure.get_size_inches()))
    figure.savefig(buffer, format="png", dpi=dots, bbox_inches="tight")
    return image_attachment(name, Image.open(buffer))


def image_attachment(name: str, image: Image.Image, source: bytes = b"") -> Attachment:
    """Replay knows it by `source`, or else by its pixels, because encoders differ between versions."""
    if not 0 < image.width * image.height <= MAX_PIXELS:
        raise LemonError(
            f"{name} has {image.width:,} × {image.height:,} pixels. An image may have 1 to {MAX_PIXELS:,}."
        )
    kind, frames = "JPEG" if image.format in ("JPEG", "MPO") else "PNG", getattr(image, "n_frames", 1)
    flat = _opaque(ImageOps.exif_transpose(image) or image)
    width, height = flat.size
    source = source or f"{flat.size}".encode() + flat.tobytes()
    flat.thumbnail((LONGEST_SIDE, LONGEST_SIDE), Image.Resampling.LANCZOS)
    flat.save(buffer := io.BytesIO(), kind, quality=90)
    about = f"image, {flat.width} × {flat.height}"
    about += f", scaled down from {width} × {height}" if flat.size != (width, height) else ""
    about += f", one of {frames:,} frames" if frames > 1 and kind == "PNG" else ""
    tokens = max(flat.width * flat.height // _PIXELS_PER_TOKEN, _LEAST_TOKENS)
    made = stored(
        name, "image", about, f"image/{kind.lower()}", buffer.getvalue(), source=source, tokens=tokens
    )
    return (
        replace(made, lacks=f"{frames - 1:,} of its {frames:,} frames")
        if frames > 1 and kind == "PNG"
        else made
    )


def _opaque(image: Image.Image) -> Image.Image:
    """A new image on white, with no metadata. Servers drop the alpha, which hides black lines on a clear ground."""
    if image.mode.startswith(("I", "F")):  # a plain conversion would make all above 255 white
        image = image.convert("F")
        low, high = map(float, image.getextrema())  # type: ignore[arg-type]
        image = image.point(lambda value: (value - low) * (255 / ((high - low) or 1))).convert("L")
    ground, coloured = Image.new("RGB", image.size, "white"), image.convert("RGBA")
    ground.paste(coloured, mask=coloured)
    return ground
