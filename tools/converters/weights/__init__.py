"""Reads tensors from torch and safetensors files, one at a time and without torch."""

from ct2serve.converters.weights.safetensors import read_safetensors
from ct2serve.converters.weights.tensor import Array, Tensor, TensorTable
from ct2serve.converters.weights.torch_file import read_torch
from ct2serve.converters.weights.unpickle import StandIn

__all__ = ["Array", "StandIn", "Tensor", "TensorTable", "read_safetensors", "read_torch"]
