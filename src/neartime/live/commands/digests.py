"""Short names for plain values. Receipts and the store hold them, so they must never change."""

import hashlib
import json


def digest_of(*values: object) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]
