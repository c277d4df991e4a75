"""The `--device` argument. Importing this module needs no torch."""

from typing import Any

from queryveil.errors import InputError, one_line, require


def torch_device(name: str) -> Any:
    """The torch device called `name` ("cpu", "cuda", "cuda:1", "mps"), once a tensor has been there and back."""
    torch = require("torch", "train", "training")
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:  # torch raises each, by backend
        raise InputError(f"device {name!r} cannot be used here: {one_line(error, 120)}") from None
    return device
