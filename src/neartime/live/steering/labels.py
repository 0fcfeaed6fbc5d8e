"""How a `target` block reaches the scheduler: a label on each of its graphs, then its end."""

from typing import Final

from msgspec import DecodeError, Struct, json

from neartime.model.targets import Target

BLOCK_TOPIC: Final = "neartime-block-ended"  # of a Dask event: [client, block, count of graphs]
_PREFIX: Final = "neartime-"


class Label(Struct, frozen=True, array_like=True):
    block: str = ""  # empty for a graph that is a job by itself
    name: str = ""
    job_class: str = ""
    targets: tuple[Target, ...] = ()

    def as_stimulus(self) -> str:
        """Dask hands a graph's stimulus id to plugins. Annotations would change how it fuses."""
        return _PREFIX + json.encode(self).decode()

    @classmethod
    def of_stimulus(cls, stimulus_id: str) -> "Label":
        try:
            return json.decode(stimulus_id.removeprefix(_PREFIX), type=cls)
        except DecodeError:
            return cls()
