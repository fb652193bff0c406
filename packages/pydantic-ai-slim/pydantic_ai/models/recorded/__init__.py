"""Record a model's replies on disk, and replay them offline and free."""

from ._model import RecordedModel, RecordingMode, RecordingNotFound

__all__ = ['RecordedModel', 'RecordingMode', 'RecordingNotFound']
