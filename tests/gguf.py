"""Small GGUF files: a header, and one tensor."""

import struct


def _packed(value):
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    if isinstance(value, list):
        kinds, items = zip(*map(_packed, value), strict=True)
        return 9, struct.pack("<IQ", kinds[0], len(items)) + b"".join(items)
    return (7, struct.pack("<?", value)) if isinstance(value, bool) else (4, struct.pack("<I", value))


def header(architecture="llama", **more):
    """SmolLM2-135M's shape. A key's dots are written as two underscores."""
    own = {
        "block_count": 30,
        "embedding_length": 576,
        "attention__head_count": 9,
        "attention__head_count_kv": 3,
    }
    named = {f"{architecture}.{key.replace('__', '.')}": value for key, value in (own | more).items()}
    return {"general.architecture": architecture, **named}


def write(path, values=None, weights=b"w" * 4096):
    values = (values or header()) | {"tokenizer.ggml.tokens": ["a"] * 2000}
    data = b"GGUF" + struct.pack("<IQQ", 3, 1, len(values))
    for key, value in values.items():
        kind, packed = _packed(value)
        data += _packed(key)[1] + struct.pack("<I", kind) + packed
    path.write_bytes(data + _packed("output")[1] + struct.pack("<IQIQ", 1, 8, 0, 2048) + weights)
    return path
