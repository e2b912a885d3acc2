"""Small images, sounds and PDFs, made up on the spot."""

import base64
import hashlib
import io
import json
import wave


def png(size=(64, 48), colour="red"):
    from PIL import Image

    Image.new("RGB", size, colour).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


def drawn(body):
    """An image route's reply, in a colour that depends on all of the request."""
    colour = tuple(hashlib.sha256(json.dumps(body, sort_keys=True).encode()).digest()[:3])
    return {"data": [{"b64_json": base64.b64encode(png((256, 256), colour)).decode()}]}


def wav(tenths=10):
    with wave.open(buffer := io.BytesIO(), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(b"\1\0" * 800 * tenths)
    return buffer.getvalue()


def pdf(pages):
    """A page for each text, which must have no brackets. An empty one stands for a scanned page."""
    lines = ("".join(f"({line})' " for line in text.splitlines()) for text in pages)
    return drawn_pdf([f"BT /F 9 Tf 11 TL 20 780 Td {each}ET" for each in lines])


def drawn_pdf(pages, entries=""):
    """A page for each content stream. `entries` go into each page's dictionary."""
    kids = " ".join(f"{4 + 2 * index} 0 R" for index in range(len(pages)))
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        f"<</Type/Pages/Count {len(pages)}/Kids[{kids}]>>",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    for drawing in pages:
        objects += [
            f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 800]/Resources<</Font<</F 3 0 R>>>>{entries}/Contents {len(objects) + 2} 0 R>>",
            f"<</Length {len(drawing)}>>stream\n{drawing}\nendstream",
        ]
    body, places = "%PDF-1.4\n", []
    for number, content in enumerate(objects, 1):
        places.append(f"{len(body):010} 00000 n \n")
        body += f"{number} 0 obj\n{content}\nendobj\n"
    table = f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n{''.join(places)}"
    return (
        f"{body}{table}trailer<</Size {len(objects) + 1}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF".encode()
    )
