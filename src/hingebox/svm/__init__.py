"""Structural and latent support vector machines, and the solver that trains every detector."""

from hingebox.lazy import lazy_exports

_EXPORTS = {
    "Block": ".blocks",
    "Layout": ".blocks",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
