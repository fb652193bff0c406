from tests.local.real_model import llama  # noqa: F401
