"""A trial's TensorBoard event file.

TensorBoard's own writers keep a thread and an open file for each run, and compute checksums in pure Python.
A sweep has thousands of runs, so events are collected here and appended in one go.
"""

import struct
import textwrap
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import google_crc32c
import numpy as np
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import plugin_data_pb2

EVENTS = "events.out.tfevents.0.uat"
_MIXED = ("model.width",)
"""A number in one trial and a list in another. The HParams tab needs one type for each key."""


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _framed(event: Event) -> bytes:
    """An event in the TFRecord format."""
    content = event.SerializeToString()
    length = struct.pack("<Q", len(content))
    return length + _checksum(length) + content + _checksum(content)


class EventLog:
    def __init__(self, folder: Path, size: int = 0) -> None:
        """Keeps the first `size` bytes of an earlier file, and drops the rest."""
        self.path, self._pending = folder / EVENTS, list[bytes]()
        with self.path.open("ab") as file:
            self.size = size if file.tell() >= size else 0
            file.truncate(self.size)
        if not self.size:
            self._pending.append(_framed(Event(wall_time=time.time(), file_version="brain.Event:2")))

    def hparams(self, name: str, hparams: Mapping[str, str | float | bool]) -> None:
        """TensorBoard averages runs that have the same `name` into one row."""
        start = plugin_data_pb2.SessionStartInfo(group_name=name, start_time_secs=time.time())
        fields = {bool: "bool_value", str: "string_value"}
        for key, value in hparams.items():
            value = str(value) if key in _MIXED else value
            setattr(start.hparams[key], fields.get(type(value), "number_value"), value)
        self._add_for_hparams("session_start_info", start)

    def hparams_columns(self, examples: Mapping[str, object], metrics: Sequence[str]) -> None:
        """Set the columns of the HParams tab, and their order. `examples` has a value of each key."""
        kinds = {bool: "DATA_TYPE_BOOL", str: "DATA_TYPE_STRING"}
        types = {
            key: kinds.get(str if key in _MIXED else type(value), "DATA_TYPE_FLOAT64")
            for key, value in examples.items()
        }
        experiment = {
            "hparam_infos": [{"name": key, "type": kind} for key, kind in types.items()],
            "metric_infos": [{"name": {"tag": tag}} for tag in metrics],
        }
        self._add_for_hparams("experiment", experiment)

    def _add_for_hparams(self, field: str, value: Any) -> None:
        """As `hparams.metadata` builds it. Importing that takes longer than logging a thousand trials."""
        content = plugin_data_pb2.HParamsPluginData(**{field: value}).SerializeToString()
        self._add(0, tag=f"_hparams_/{field}", metadata={"plugin_data": {"plugin_name": "hparams", "content": content}})

    def scalars(self, tags: Sequence[str], points: Iterable[tuple[Any, float, Sequence[Any]]]) -> None:
        """Log a value for every tag at each (step, wall time, values)."""
        event = Event()
        slots = [event.summary.value.add(tag=tag) for tag in tags]
        for event.step, event.wall_time, values in points:
            for slot, value in zip(slots, values, strict=True):
                slot.simple_value = value
            self._pending.append(_framed(event))

    def histogram(self, tag: str, step: int, values: np.ndarray) -> None:
        values = values.astype(np.float64)
        counts, edges = np.histogram(values, bins=30)
        summary = {"min": values.min(), "max": values.max(), "num": values.size, "sum": values.sum()}
        buckets = {"bucket_limit": edges[1:].tolist(), "bucket": counts.tolist()}
        self._add(step, tag=tag, histo=summary | buckets | {"sum_squares": np.square(values).sum()})

    def image(self, tag: str, step: int, png: bytes) -> None:
        width, height = struct.unpack(">II", png[16:24])
        self._add(step, tag=tag, image={"width": width, "height": height, "encoded_image_string": png})

    def text(self, tag: str, text: str) -> None:
        """TensorBoard reads Markdown, in which an indented block stays as it is."""
        tensor = {"dtype": "DT_STRING", "string_val": [textwrap.indent(text, "    ", lambda line: True).encode()]}
        self._add(0, tag=tag, tensor=tensor, metadata={"plugin_data": {"plugin_name": "text"}})

    def bands(self, charts: Mapping[str, Sequence[str]]) -> None:
        """Lay out the Custom Scalars tab: each chart has the tags of a low end, a line and a high end."""
        from tensorboard.plugins.custom_scalar import layout_pb2
        from tensorboard.plugins.custom_scalar import metadata as about

        drawn = [
            {"title": title, "margin": {"series": [dict(zip(("lower", "value", "upper"), tags, strict=True))]}}
            for title, tags in charts.items()
        ]
        layout = layout_pb2.Layout(category=[{"title": "Median and band over seeds", "chart": drawn}])
        tensor = {"dtype": "DT_STRING", "string_val": [layout.SerializeToString()]}
        self._add(0, tag=about.CONFIG_SUMMARY_TAG, metadata=about.create_summary_metadata(), tensor=tensor)

    def flush(self) -> None:
        with self.path.open("r+b") as file:
            file.seek(self.size)  # not at the end, where a second process on this trial would double the curves
            self.size += file.write(b"".join(self._pending))
        self._pending = []

    def _add(self, step: int, **value: Any) -> None:
        summary = Summary(value=[Summary.Value(**value)])
        self._pending.append(_framed(Event(wall_time=time.time(), step=step, summary=summary)))


def without_hparams(events: bytes) -> bytes:
    """An event file that has no row in the HParams tab."""
    kept, start = [], 0
    while start < len(events):
        end = start + 16 + int.from_bytes(events[start : start + 8], "little")  # with its length and two checksums
        kept += [] if b"_hparams_/" in events[start:end] else [events[start:end]]
        start = end
    return b"".join(kept)
