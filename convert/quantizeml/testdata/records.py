"""Collects what the recorders of a model of QuantizeML hold."""

import numpy as np


def records(model):
    """Returns the shifts and the multipliers of the last recorded call, as LAYER.KIND."""
    found = {}
    for layer in model.layers:
        output, bias = getattr(layer, "out_quantizer", None), getattr(layer, "bias_quantizer", None)
        recorders = {"shift": output and output.shift, "bias_shift": bias and bias.shift}
        recorders |= {kind: getattr(layer, kind, None) for kind in ("a_shift", "b_shift")}
        found |= {f"{layer.name}.{kind}": np.ravel(r.value) for kind, r in recorders.items() if r}
        if hasattr(output, "qscales"):
            found[f"{layer.name}.multiplier"] = np.ravel(output.qscales.value.values)
    return found
