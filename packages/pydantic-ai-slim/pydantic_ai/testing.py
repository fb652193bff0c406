"""What tests of agents need, in one place."""

from .agent import capture_run_messages
from .models import override_allow_model_requests
from .models.function import AgentInfo, FunctionModel
from .models.test import TestModel

__all__ = ['AgentInfo', 'FunctionModel', 'TestModel', 'capture_run_messages', 'override_allow_model_requests']
