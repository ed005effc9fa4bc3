"""GILTSA coordinates are computed when read, since each refit would change every stored one."""

from collections.abc import Sequence
from dataclasses import replace

from faceroll.domain import Collection, Sample
from faceroll.runtime.gallery_cache import GalleryCache
from faceroll.storage.session import Session


def add_coordinates(
    session: Session, galleries: GalleryCache, collection: Collection, samples: Sequence[Sample]
) -> list[Sample]:
    """Set `manifold` on each sample, if the collection has a manifold."""
    snapshot = galleries.find_snapshot(session, collection)
    if snapshot is None or snapshot.manifold is None or not samples:
        return list(samples)
    templates = session.embeddings.load(snapshot.profile.extractor, [s.pk for s in samples])
    points = snapshot.compute_manifold_coordinates(templates.embeddings)
    points_by_pk = dict(zip(templates.ids.tolist(), points, strict=True))
    return [replace(sample, manifold=points_by_pk.get(sample.pk)) for sample in samples]
