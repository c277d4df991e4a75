"""A network in eight bits. The result names no processor: ONNX Runtime picks its kernels when it loads it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import permutations
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, external_data_helper, helper, numpy_helper

from queryveil.errors import ModelError
from queryveil.models.encoders.bert import RUNTIMES_OWN, Builder, bert_graph
from queryveil.models.encoders.runtime import CODES, GRAPH, TOKENIZER, Network
from queryveil.models.int8 import to_int8
from queryveil.types import Matrix, Vector

_USUAL_CHANNELS = 0.97  # the share of a layer's inputs that are left as they are
_DAMPING = 0.6  # how much of the others' excess, in logarithm, moves into the weights
_MOST_INLINE = 2 * 10**9  # bytes of weights that an ONNX graph can hold in itself
_LEAST_TABLE_ROWS = 1024  # so the words' table, and not the positions'


def quantised(network: Network, samples: Sequence[Any]) -> Network:
    """`samples` are a few tokenized texts. Raises `ModelError` if the graph has no float32 weights to round."""
    model = onnx.load_from_string(network.files[GRAPH])
    model = _as_bert(model, network, samples) or model
    weights = _weights(model, network.files)

    def matrix(node: Any, kind: str, position: int) -> bool:
        return bool(node.op_type == kind and np.ndim(weights.get(node.input[position], 0)) == 2)

    inputs = list(dict.fromkeys(node.input[0] for node in model.graph.node if matrix(node, "MatMul", 1)))
    if not inputs:
        raise ModelError("the model's ONNX file has no float32 weights that can be put in eight bits")
    seen = _watch(model, inputs, network, samples)
    graph, biased = Builder("int8"), _biased(model.graph.node, weights)
    done = set()
    for node in model.graph.node:
        if matrix(node, "MatMul", 1):
            output, *bias = biased.get(node.output[0], node.output)
            x, excess = node.input[0], _excess(seen[node.input[0]])
            done.add(_multiply(graph, x, weights[node.input[1]], excess, bias, output))
        elif matrix(node, "Gather", 0) and _looks_up_words(node, weights[node.input[0]]):
            _look_up(graph, node, weights[node.input[0]])
        elif node.output[0] not in done:
            graph.nodes.append(node)

    used = {name for node in graph.nodes for name in node.input}
    kept = [
        numpy_helper.from_array(_array(tensor, network.files), tensor.name)
        for tensor in model.graph.initializer
        if tensor.name in used
    ]
    old, codes = model.graph, _moved_out([t for t in graph.constants if t.data_type == TensorProto.INT8])
    opsets = {opset.domain: opset.version for opset in model.opset_import} | {RUNTIMES_OWN: 1}
    model = helper.make_model(
        helper.make_graph(graph.nodes, old.name, old.input, old.output[:1], kept + graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in opsets.items()],
        ir_version=model.ir_version,
    )
    files = {GRAPH: model.SerializeToString(), TOKENIZER: network.files[TOKENIZER]}
    return Network(files, network.max_tokens, codes)


def _moved_out(tensors: Sequence[Any]) -> NDArray[np.uint8]:
    """The tensors' contents, end to end. Each is left pointing to its own."""
    codes = bytearray()
    for tensor in tensors:
        external_data_helper.set_external_data(tensor, CODES, len(codes), len(tensor.raw_data))
        codes += tensor.raw_data
        tensor.ClearField("raw_data")
    return np.frombuffer(codes, np.uint8)


def _biased(nodes: Sequence[Any], weights: Mapping[str, Matrix]) -> dict[str, tuple[str, Vector]]:
    """For each tensor whose only use is to have a bias added: the sum's name, and the bias."""
    uses = Counter(name for node in nodes for name in node.input)
    return {
        x: (node.output[0], weights[bias])
        for node in nodes
        if node.op_type == "Add"
        for x, bias in permutations(node.input)
        if uses[x] == 1 and np.ndim(weights.get(bias, 0)) == 1
    }


def _multiply(
    graph: Builder, x: str, weights: Matrix, excess: Vector, bias: list[Vector], output: str
) -> str:
    """The input is rounded as it arrives, on one scale for the whole text."""
    if excess.max() > 1:
        x, weights = graph.add("Mul", x, 1 / excess), weights * excess[:, None]
    # Without VNNI, neighbouring products are added in sixteen bits. They overflow unless the sum of each two
    # neighbouring weights also fits in eight.
    codes, steps = to_int8(weights, np.abs(np.vstack([weights, weights[1:] + weights[:-1]])).max(axis=0))
    return graph.add("DynamicQuantizeMatMul", x, codes, steps, "", *bias, output=output, domain=RUNTIMES_OWN)


def _excess(seen: Sequence[Matrix]) -> Vector:
    """What to divide each channel by. A few are twenty times the rest, and would leave them a dozen levels.

    The divisors are powers of two, which cost no precision and come out the same on any processor.
    """
    peaks = np.max([np.abs(values).reshape(-1, values.shape[-1]).max(axis=0) for values in seen], axis=0)
    ratios = np.maximum(1, peaks / max(np.quantile(peaks, _USUAL_CHANNELS), 1e-3))
    return np.asarray(2 ** np.round(_DAMPING * np.log2(ratios)), dtype=np.float32)


def _looks_up_words(node: Any, table: Matrix) -> bool:
    return len(table) >= _LEAST_TABLE_ROWS and not any(attribute.i for attribute in node.attribute)


def _look_up(graph: Builder, node: Any, table: Matrix) -> None:
    codes, steps = (graph.add("Gather", part, node.input[1]) for part in to_int8(table))
    graph.add("Mul", graph.add("Cast", codes, to=TensorProto.FLOAT), steps, output=node.output[0])


def _as_bert(model: Any, network: Network, samples: Sequence[Any]) -> Any:
    """The short form of `model`, if that gives the same output. Otherwise it is no plain BERT: None."""
    weights, nodes = _weights(model, network.files), model.graph.node
    if sum(matrix.nbytes for matrix in weights.values()) > _MOST_INLINE:
        return None
    softmax = [node.output[0] for node in nodes if node.op_type == "Softmax"][:1]
    users = [node for node in nodes if node.op_type != "Identity"]
    with suppress(ModelError):
        for (attention,) in _watch(model, softmax, network, samples[:1]).values():
            in_order = [weights[name] for node in users for name in node.input if name in weights]
            if short := bert_graph(in_order, heads=attention.shape[1]):
                other = Network(network.files | {GRAPH: short.SerializeToString()}, network.max_tokens)
                pairs = [(other.outputs(sample)[0], network.outputs(sample)[0]) for sample in samples]
                if all(a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-4) for a, b in pairs):
                    return short
    return None


def _watch(model: Any, names: list[str], network: Network, samples: Sequence[Any]) -> dict[str, list[Matrix]]:
    """The values that these tensors take for each sample."""
    outputs, count = model.graph.output, len(model.graph.output)
    outputs.extend(map(helper.make_empty_tensor_value_info, names))
    watched = Network(network.files | {GRAPH: model.SerializeToString()}, network.max_tokens)
    del outputs[count:]
    values = [watched.outputs(sample)[count:] for sample in samples]
    return {name: [some[number] for some in values] for number, name in enumerate(names)}


def _weights(model: Any, files: Mapping[str, bytes]) -> dict[str, Matrix]:
    floats = (t for t in model.graph.initializer if t.data_type == TensorProto.FLOAT and t.dims)
    weights = {tensor.name: _array(tensor, files) for tensor in floats}
    aliases = (node for node in model.graph.node if node.op_type == "Identity" and node.input[0] in weights)
    return weights | {node.output[0]: weights[node.input[0]] for node in aliases}


def _array(tensor: Any, files: Mapping[str, bytes]) -> NDArray[Any]:
    if tensor.data_location != TensorProto.EXTERNAL:
        return np.asarray(numpy_helper.to_array(tensor))
    where = {entry.key: entry.value for entry in tensor.external_data}
    kind, size = helper.tensor_dtype_to_np_dtype(tensor.data_type), int(np.prod(tensor.dims))
    return np.frombuffer(files[where["location"]], kind, size, int(where.get("offset", 0))).reshape(
        tensor.dims
    )
