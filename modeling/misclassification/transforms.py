"""From the sampler's free variables to coefficients, on PyTensor or NumPy as in `likelihood`."""

from typing import Any

from idtrail.modeling.misclassification.likelihood import PROCESS_AXES


def to_coefficients(xp: Any, effect: Any, log_scale: Any, gamma: Any, prior: Any) -> dict[str, Any]:
    """Each coefficient is a mean plus a weighted sum of a few effects. `prior` is a `Prior`'s arrays."""
    scaled = effect * xp.exp((1 - prior["centring"]) * log_scale[..., prior["scale_index"]])
    effects = xp.concatenate([scaled, prior["is_relative"] * log_gamma(xp, gamma, prior["knee"])[0]], axis=-1)
    return {
        process: prior[f"{process}_mean"]
        + (prior[f"{process}_weight"] * effects[..., prior[f"{process}_index"]]).sum(axis=-1 - axes)
        for process, axes in PROCESS_AXES.items()
    }


def log_gamma(xp: Any, free: Any, knee: Any) -> tuple[Any, Any]:
    """The log of a gamma variate, and its derivative in `free`.

    With an uncertain shape, the log has a left tail as heavy as a Cauchy's. Below the knee the map runs
    away fast enough to make that tail normal in `free`; above it, it is a shift.
    """
    depth = xp.softplus(-free)
    stretch = xp.exp(depth**2 / 2)
    return knee + free + 1 - stretch, 1 + stretch * depth * (1 - xp.exp(-depth))
