"""msgspec's complaints about JSON, in words that say what to mend."""

import re
from collections.abc import Iterable

from neartime.model.errors import suggest

# What decoding bad JSON can raise. msgspec's own errors are of the first kind.
JSON_ERRORS = (ValueError, RecursionError)


def describe_json_error(error: Exception, known_keys: Iterable[str] = ()) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    problem = str(error).replace("`$.", "`").replace(" - at ", " at ")
    if unknown := re.match(r"Object contains unknown field `(.*?)`(.*)", problem, re.DOTALL):
        key = unknown[1][:80]
        return f"unknown key {key!r}{unknown[2][:80]}. {suggest(key, known_keys)}"
    return problem.replace("Object missing required field", "missing the key")[:300]
