"""Ready structured problems, with compiled searches."""

from hingebox.lazy import lazy_exports

_EXPORTS = {
    "Binary": ".multiclass",
    "Chain": ".chain",
    "Hierarchy": ".hierarchy",
    "LatentBinary": ".latent_binary",
    "Multiclass": ".multiclass",
    "Multilabel": ".multilabel",
    "overlap_loss": ".overlap",
}
__all__ = list(_EXPORTS)
__getattr__ = lazy_exports(__name__, _EXPORTS)
