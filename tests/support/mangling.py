"""Seeded damage to a file's bytes, for fuzzing parsers."""

SPLINTERS = (*(bytes([byte]) for byte in b"\0\xff\n\r\"',;#<>&\\-. "), b"9" * 30, b"/*", "²٣".encode())


def mangle(rng, data):
    """Return `data` with up to three stretches removed, repeated or overwritten."""
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(data))
        end = start + rng.choice((0, 1, 4, 40, len(data)))
        filling = rng.choice((b"", data[start:end] * 2, rng.randbytes(3), rng.choice(SPLINTERS)))
        data = data[:start] + filling + data[end:]
    return data
