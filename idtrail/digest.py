"""Short fingerprints of plain values."""

import hashlib

import msgspec


def digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="sorted", enc_hook=str)).hexdigest()[:16]
