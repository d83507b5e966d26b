"""Export a run, and check that ONNX Runtime gives what torch gives."""

from itertools import islice
from pathlib import Path

from safetensors.torch import save

from vla.export._precision import to_fp16, to_int8
from vla.export._probes import draw_probes
from vla.export.graphs import DecisionGraph, LanguageGraph, to_onnx
from vla.runtime.bundle import (
    LANGUAGE_GRAPH,
    POLICY_GRAPH,
    REFERENCES,
    WEIGHTS,
    Precision,
    check_replaceable,
    save_bundle,
)
from vla.runtime.devices import onnx_graph
from vla.runtime.references import BOUNDS, Parity, measure_parity, policy_inputs, record_references
from vla.train.runs import converted_data, load_run
from vla_safety.errors import InputError

_LARGEST = 2e9  # bytes; an ONNX file is one protobuf message
_REFERENCE_FRAMES = 16


def export(run: Path, folder: Path, precision: Precision = "fp32", data: Path | None = None) -> Parity:
    """Write the bundle only if parity holds. References and int8's calibration come from `data`.

    A run on users' datasets has its own frames, converted, and uses those.
    """
    check_replaceable(folder)
    data = converted_data(run) or data
    if precision != "fp32" and data is None:
        raise InputError(f"{precision} is checked on real frames; name a dataset with --data")
    model, vocabulary = load_run(run)
    if (size := sum(weight.nbytes for weight in model.parameters())) > _LARGEST:
        raise InputError(
            f"the model has {size / 1e9:.1f} GB of weights and a bundle holds {_LARGEST / 1e9} GB; "
            "keep fewer layers, or name smaller pretrained parts"
        )
    reader, decision, spec = LanguageGraph(model), DecisionGraph(model), model.spec
    language, probes = reader.run, draw_probes(spec, vocabulary, data)
    checks = list(islice(probes, _REFERENCE_FRAMES))

    graph = to_onnx(decision, policy_inputs(language, checks[0]))
    if precision == "fp16":
        graph = to_fp16(graph)
    elif precision == "int8":
        frames = 32 if model.frozen else 200  # to calibrate on
        graph = to_int8(
            graph,
            (policy_inputs(language, each) for each in islice(probes, frames)),
            bool(model.frozen),
        )
    files = {
        LANGUAGE_GRAPH: to_onnx(reader, {name: checks[0][name] for name in ("tokens", "ids")}),
        POLICY_GRAPH: graph,
        REFERENCES: record_references(language, decision.run, checks),
        WEIGHTS: save(model.learned()),
        **vocabulary.files,
    }
    parity = measure_parity(spec, onnx_graph(files[LANGUAGE_GRAPH]), onnx_graph(graph), files[REFERENCES])
    if not parity.within(BOUNDS[precision]):
        raise InputError(
            f"ONNX and torch disagree by {parity}, past {precision}'s bounds of {BOUNDS[precision]}, "
            "so nothing was written; try a higher --precision"
        )
    save_bundle(folder, spec, model.config.model_dump(mode="json"), precision, files)
    return parity
