"""Check that Triton's private API is as we expect. If not, kernels use its public, slower launcher."""

import functools
import inspect
import os
import pkgutil

# A direct launch checks nothing, and a later release may specialise on more with the same signatures.
_NEWEST_KNOWN = (3, 9)
_LAUNCH = "self gridX gridY gridZ stream function"
_HOOKS = "kernel_metadata launch_metadata launch_enter_hook launch_exit_hook"
# For each function, the parameters that it may start with. An empty list is for what need only exist.
_CALLS = {
    "triton.backends.nvidia.driver:CudaLauncher.__call__": [f"{_LAUNCH} args", f"{_LAUNCH} {_HOOKS} args"],
    "triton.compiler:ASTSource": ["fn signature constexprs attrs"],
    "triton.runtime.jit:JITFunction.warmup": ["self args grid"],
    "triton.runtime.jit:KernelParam.annotation_type": [],
    "triton.runtime.jit:KernelParam.is_constexpr": [],
    "triton.runtime.jit:MockTensor": ["dtype"],
    "triton.runtime.jit:mangle_type": ["arg"],
    "triton.knobs:compilation.listener": [],
}


def public_route_was_chosen() -> bool:
    return os.environ.get("TRITONOPS_PUBLIC_LAUNCHES") == "1"


@functools.cache
def obstacle() -> str | None:
    """Why the private calls cannot be used, if they cannot. It imports Triton."""
    import triton

    if public_route_was_chosen():
        return "TRITONOPS_PUBLIC_LAUNCHES is set"
    if tuple(map(int, triton.__version__.split(".")[:2])) > _NEWEST_KNOWN:
        return f"Triton {triton.__version__} is newer than this release knows"
    for name, forms in _CALLS.items():
        try:
            found = pkgutil.resolve_name(name)
            parameters = " ".join([*inspect.signature(found).parameters, ""]) if forms else ""
        except (ImportError, AttributeError, TypeError, ValueError):
            return f"{name} is missing"
        if forms and not any(parameters.startswith(f"{form} ") for form in forms):
            return f"{name} has changed"
    return None
