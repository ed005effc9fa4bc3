"""The review list: samples and people that are probably labeled wrongly."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from faceroll.domain import CollectionReference, Dismissal, Page, Person, Sample
from faceroll.errors import ServiceError
from faceroll.runtime.chips import try_decode_chip
from faceroll.runtime.gallery_cache import GalleryCache, GallerySnapshot
from faceroll.runtime.profiles import ProfileManager
from faceroll.runtime.worker_pool import WorkerPool
from faceroll.services.pagination import paginate_list
from faceroll.storage.session import Storage
from faceroll_core.imaging.pyramid import ImagePyramid
from faceroll_core.matching.review import Finding, FindingKind, audit_gallery, find_non_faces
from faceroll_core.model_registry import Profile

MAX_REVIEWED_SAMPLES = 20_000  # the latest; each is compared with every person among them
MAX_DETECTIONS_PER_REQUEST = 64  # each takes 2 to 9 ms
MAX_CACHED_DETECTIONS = 200_000
MIN_QUALITY_SCORE = 0.4
FINDING_KINDS: tuple[FindingKind, ...] = get_args(FindingKind)
PAIR_KINDS = ("same_person", "conflict")  # their finding ids hold two ids
# Dismissing either kind confirms that the sample shows its person.
CONFIRMING_KINDS = ("outlier", "conflict")


@dataclass(frozen=True)
class ReviewItem:
    id: str
    kind: FindingKind
    sample: Sample
    other_sample: Sample | None
    person: Person
    suggested_person: Person | None
    strength: float


class FaceChecker:
    """Runs the detector on the chips of samples enrolled with `face=whole`, which bypassed it."""

    def __init__(self, storage: Storage, profiles: ProfileManager) -> None:
        self._storage = storage
        self._profiles = profiles
        self._has_face: dict[tuple[str, str], bool] = {}  # by profile name and sample id

    def list_undetected_pks(self, profile: Profile, samples: Iterable[Sample]) -> list[int]:
        """Return the pks of the `samples` in which `check_samples` detected no face."""
        return [
            sample.pk
            for sample in samples
            if self._has_face.get((profile.name, sample.id)) is False
        ]

    def check_samples(self, profile: Profile, samples: Iterable[Sample]) -> None:
        """Check the first MAX_DETECTIONS_PER_REQUEST `samples` that have no cached result."""
        unchecked = [
            sample
            for sample in samples
            # The box of `face=whole` is the image's, so it starts at the origin.
            if sample.box.x == sample.box.y == 0 and (profile.name, sample.id) not in self._has_face
        ][:MAX_DETECTIONS_PER_REQUEST]
        if not unchecked:
            return
        if len(self._has_face) > MAX_CACHED_DETECTIONS:
            self._has_face.clear()
        with self._storage.read() as session:
            chips = session.samples.find_chips(sample.pk for sample in unchecked)
        pipeline = self._profiles.get_pipeline(profile)
        for sample in unchecked:
            if sample.pk in chips and (chip := try_decode_chip(chips[sample.pk])):
                image = ImagePyramid.from_pixels(chip.pixels)
                self._has_face[profile.name, sample.id] = bool(pipeline.detect_faces(image))


class ReviewService:
    def __init__(
        self,
        storage: Storage,
        galleries: GalleryCache,
        profiles: ProfileManager,
        workers: WorkerPool,
    ) -> None:
        self._storage = storage
        self._galleries = galleries
        self._workers = workers
        self._face_checker = FaceChecker(storage, profiles)

    async def list_findings(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[ReviewItem]:
        return await self._workers.run_low_priority(lambda: self._audit(reference, limit, cursor))

    def dismiss_finding(self, reference: CollectionReference, finding_id: str) -> None:
        kind, *ids = finding_id.split(".")
        if kind not in FINDING_KINDS or len(ids) != (2 if kind in PAIR_KINDS else 1):
            detail = "finding_id must be the `id` of an item of GET /v1/review."
            raise ServiceError("finding_not_found", detail)
        with self._storage.edit_collection(reference) as (session, collection):
            collection_pk = collection.pk
            session.audit.add("finding.dismissed", reference.actor, collection_pk)
            if kind == "same_person":
                person_pks = (session.people.get_by_id(collection_pk, id_).pk for id_ in ids)
                session.dismissals.add(collection_pk, Dismissal(kind, None, *sorted(person_pks)))
            else:
                for sample in [session.samples.get_by_id(collection_pk, id_) for id_ in ids]:
                    session.dismissals.add(collection_pk, Dismissal(kind, sample.pk))

    def _audit(
        self, reference: CollectionReference, limit: int, cursor: str | None
    ) -> Page[ReviewItem]:
        with self._storage.read() as session:
            collection = session.collections.get(reference)
            snapshot = self._galleries.get_snapshot(session, collection)
            latest_samples = session.samples.list_latest(collection.pk, MAX_REVIEWED_SAMPLES)
            dismissals = session.dismissals.list_all(collection.pk)
        findings = self._compute_findings(snapshot, latest_samples, dismissals)
        samples = {sample.pk: sample for sample in latest_samples}
        # A blurred or dark face also defeats the detector, so its quality advice takes precedence.
        poor_pks = {pk for pk, item in samples.items() if item.quality.score < MIN_QUALITY_SCORE}
        findings = [
            finding
            for finding in findings
            if finding.kind != "no_face" or finding.sample_id not in poor_pks
        ]
        findings += _find_poor_samples([samples[pk] for pk in poor_pks], findings)
        findings = [finding for finding in findings if not _is_dismissed(finding, dismissals)]
        page = paginate_list(findings, limit, cursor, _get_sort_key)
        with self._storage.read() as session:
            people = session.people.find_by_pks(
                {pk for finding in page.items for pk in _list_person_pks(finding)}
            )
        items = [
            _build_item(finding, samples, people)
            for finding in page.items
            # Omit what was deleted while the audit ran.
            if set(_list_sample_pks(finding)) <= samples.keys()
            and set(_list_person_pks(finding)) <= people.keys()
        ]
        return Page(items, page.total, page.next)

    def _compute_findings(
        self, snapshot: GallerySnapshot, samples: Sequence[Sample], dismissals: Set[Dismissal]
    ) -> list[Finding]:
        profile, checker = snapshot.profile, self._face_checker
        undetected_pks = checker.list_undetected_pks(profile, samples)
        findings = _audit_snapshot(snapshot, undetected_pks, dismissals)
        # People in findings come first: non-faces resemble each other, which suggests false merges.
        listed_pks = {pk for finding in findings for pk in _list_person_pks(finding)}
        checker.check_samples(
            profile, sorted(samples, key=lambda item: (item.person.pk not in listed_pks, -item.pk))
        )
        if (updated_pks := checker.list_undetected_pks(profile, samples)) != undetected_pks:
            return _audit_snapshot(snapshot, updated_pks, dismissals)
        return findings


def _audit_snapshot(
    snapshot: GallerySnapshot, undetected_pks: Sequence[int], dismissals: Set[Dismissal]
) -> list[Finding]:
    """Return the non-faces, and the findings among the other samples."""
    gallery = snapshot.gallery
    templates = gallery.get_samples(gallery.get_live_rows()[-MAX_REVIEWED_SAMPLES:])
    templates = replace(
        templates, embeddings=snapshot.profile.priors.normalize(templates.embeddings)
    )
    impostor_std = snapshot.matcher.calibration.impostor_std
    non_faces = [
        finding
        for finding in find_non_faces(templates, undetected_pks, impostor_std)
        if not _is_dismissed(finding, dismissals)
    ]
    if non_faces:
        templates = templates[~np.isin(templates.ids, [item.sample_id for item in non_faces])]
    return non_faces + audit_gallery(templates, impostor_std, snapshot.profile.priors.std)


def _find_poor_samples(samples: Iterable[Sample], findings: Sequence[Finding]) -> list[Finding]:
    listed_pks = {
        pk for item in findings if item.kind != "same_person" for pk in _list_sample_pks(item)
    }
    return [
        Finding("poor_photo", sample.pk, sample.person.pk, round(1 - sample.quality.score, 3))
        for sample in samples
        if sample.pk not in listed_pks
    ]


def _list_person_pks(finding: Finding) -> list[int]:
    return [pk for pk in (finding.label, finding.suggested_label) if pk is not None]


def _list_sample_pks(finding: Finding) -> list[int]:
    return [pk for pk in (finding.sample_id, finding.other_sample_id) if pk is not None]


def _get_sort_key(finding: Finding) -> str:
    """Return a key that, unlike an index, is stable when earlier findings are fixed."""
    return (
        f"{FINDING_KINDS.index(finding.kind)} {1 - finding.strength:.3f} "
        f"{finding.sample_id:020} {finding.suggested_label or 0:020}"
    )


def _is_dismissed(finding: Finding, dismissals: Set[Dismissal]) -> bool:
    if finding.kind == "same_person":
        return Dismissal(finding.kind, None, *sorted(_list_person_pks(finding))) in dismissals
    is_confirmable = finding.kind in (*CONFIRMING_KINDS, "no_face")
    kinds = (finding.kind, *(CONFIRMING_KINDS if is_confirmable else ()))
    return all(
        any(Dismissal(kind, pk) in dismissals for kind in kinds) for pk in _list_sample_pks(finding)
    )


def _build_item(
    finding: Finding, samples_by_pk: Mapping[int, Sample], people_by_pk: Mapping[int, Person]
) -> ReviewItem:
    people = [people_by_pk[pk] for pk in _list_person_pks(finding)]
    samples = [samples_by_pk[pk] for pk in _list_sample_pks(finding)]
    subjects: Sequence[Person | Sample] = people if finding.kind == "same_person" else samples
    return ReviewItem(
        id=".".join([finding.kind, *(subject.id for subject in subjects)]),
        kind=finding.kind,
        sample=samples[0],
        other_sample=samples[1] if len(samples) > 1 else None,
        person=people[0],
        suggested_person=people[1] if len(people) > 1 else None,
        strength=finding.strength,
    )
