"""AG-UI 1.0, the protocol of CopilotKit and `@ag-ui/client`."""

from ._adapter import AGUIAdapter
from ._events import AGUIEventStream

__all__ = ['AGUIAdapter', 'AGUIEventStream']
