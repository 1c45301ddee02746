"""Structural and latent support vector machines, and the solver that trains every detector."""

from hingebox.lazy import lazy_exports

_EXPORTS = {
    "Block": ".blocks",
    "ChiSquared": ".kernels",
    "GapWarning": ".estimator",
    "Intersection": ".kernels",
    "JointKernel": ".kernels",
    "Kernel": ".kernels",
    "LatentProblem": ".problem",
    "LatentSVM": ".latent",
    "Layout": ".blocks",
    "Linear": ".kernels",
    "Polynomial": ".kernels",
    "Problem": ".problem",
    "ProductKernel": ".kernels",
    "RBF": ".kernels",
    "StructuredSVM": ".estimator",
    "check_problem": ".checking",
    "choose_C": ".selection",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
