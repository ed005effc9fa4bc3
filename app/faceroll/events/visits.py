"""Groups the faces that one source sees into events, one for each visit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Self

from faceroll.domain import Collection, Event, EventFace, Person
from faceroll.storage.session import Session
from faceroll_core.arrays import FloatArray
from faceroll_core.imaging.alignment import encode_chip
from faceroll_core.liveness.decision import allows_match, is_spoof
from faceroll_core.matching.decision import Decision, IdentificationDecision
from faceroll_core.model_registry import Profile
from faceroll_core.pipeline import EncodedChip, FaceObservation

VISIT_GAP = timedelta(seconds=60)
# An event takes the most definite decision of its frames.
DECISION_RANKS: dict[Decision, int] = {"uncertain": 0, "unknown": 1, "match": 2}
MAX_APPEARANCES = 4  # embeddings kept in memory for each open event


@dataclass(frozen=True)
class Sighting:
    observation: FaceObservation
    decision: Decision
    candidate_pk: int | None  # the best candidate, unless the decision is `unknown`
    score: float | None

    @classmethod
    def from_decision(cls, observation: FaceObservation, ranking: IdentificationDecision) -> Self:
        candidate_pk = None if ranking.decision == "unknown" else ranking.labels[0]
        return cls(observation, ranking.decision, candidate_pk, next(iter(ranking.scores), None))


@dataclass(frozen=True)
class Frame:
    """The faces of one request."""

    collection_pk: int
    source: str
    time: datetime
    profile: Profile
    min_similarity: float  # of two normalized embeddings of one face
    sightings: Sequence[Sighting]


@dataclass(frozen=True)
class _Appearance:
    end_time: datetime  # by the wall clock: a video's frames are in the past
    fingerprint: str
    embeddings: tuple[FloatArray, ...]  # normalized, oldest first
    rank: tuple[bool, float]  # of the best face so far


class VisitTracker:
    """A stranger's embeddings stay in memory until VISIT_GAP after their last frame."""

    def __init__(self) -> None:
        self._appearances: dict[int, _Appearance] = {}

    def forget_closed_events(self, now: datetime) -> None:
        items = self._appearances.items()
        self._appearances = {pk: item for pk, item in items if item.end_time > now - VISIT_GAP}

    def forget_all_events(self) -> None:
        """Call it after a rollback, which frees pks for other events."""
        self._appearances = {}

    def store_frame(self, session: Session, collection: Collection, frame: Frame) -> None:
        open_events = session.events.list_open(collection.pk, frame.source, frame.time - VISIT_GAP)
        # A video's frame may precede events that are already stored.
        open_events = [event for event in open_events if event.time < frame.time + VISIT_GAP]
        self._load_appearances(session, frame, open_events)
        people = session.people.find_by_pks(
            s.candidate_pk for s in frame.sightings if s.candidate_pk
        )
        unnamed_events = []
        for sighting in sorted(frame.sightings, key=lambda item: -DECISION_RANKS[item.decision]):
            person = people.get(sighting.candidate_pk or 0)
            if sighting.candidate_pk and person is None:
                continue  # erased since the request
            embedding = frame.profile.priors.normalize(sighting.observation.embedding[None])[0]
            # A spoof of someone who is really there is another visit.
            similar_events = [
                e for e in open_events if e.is_spoof == is_spoof(sighting.observation.liveness)
            ]
            previous = self._select_event(frame, sighting, embedding, similar_events)
            if previous:
                open_events.remove(previous)  # two faces of one frame are two visits
            event = _store_event(session, frame, sighting, person, previous)
            self._update_face(session, collection, frame, sighting, event, embedding)
            if not event.person:
                unnamed_events.append(event)
        if len(unnamed_events) > 1:
            session.unknowns.separate_concurrent_faces(unnamed_events)

    def _load_appearances(self, session: Session, frame: Frame, events: Sequence[Event]) -> None:
        """Load the faces of events that another process, or an earlier one, opened."""
        end_times = {
            e.pk: e.end_time for e in events if e.has_image and e.pk not in self._appearances
        }
        for pk, face in session.events.find_faces(end_times).items():
            if face.fingerprint == frame.profile.extractor.fingerprint:
                embedding = frame.profile.priors.normalize(face.embedding[None])[0]
                is_match = any(event.pk == pk and event.person for event in events)
                rank = is_match, _measure_face(face)
                self._appearances[pk] = _Appearance(
                    end_times[pk], face.fingerprint, (embedding,), rank
                )

    def _select_event(
        self, frame: Frame, sighting: Sighting, embedding: FloatArray, events: Sequence[Event]
    ) -> Event | None:
        """Return the candidate's open event, else the one whose face is the most similar."""
        own_event = next(
            (e for e in events if e.person and e.person.pk == sighting.candidate_pk), None
        )
        if own_event and sighting.decision == "match":
            return own_event

        def compute_similarity(event: Event) -> float:
            appearance = self._appearances.get(event.pk)
            if appearance is None or appearance.fingerprint != frame.profile.extractor.fingerprint:
                return -1.0
            return max(float(embedding @ other) for other in appearance.embeddings)

        # A match never joins another person's event.
        eligible_events = [e for e in events if not (e.person and sighting.decision == "match")]
        best_event = max(eligible_events, key=compute_similarity, default=None)
        if best_event and compute_similarity(best_event) >= frame.min_similarity:
            return best_event
        return own_event

    def _update_face(
        self,
        session: Session,
        collection: Collection,
        frame: Frame,
        sighting: Sighting,
        event: Event,
        embedding: FloatArray,
    ) -> None:
        observation, fingerprint = sighting.observation, frame.profile.extractor.fingerprint
        is_match = sighting.decision == "match"
        if event.person and not is_match:
            return  # it may be someone else, so it is neither shown nor compared with
        rank, known = (is_match, _measure_face(observation)), self._appearances.get(event.pk)
        # Without a stored face, a spoof reaches neither the inbox nor an enrollment.
        may_store = is_match or (collection.settings.unknown_retention_days and not event.is_spoof)
        if may_store and (known is None or rank > known.rank):
            chip = EncodedChip(
                encode_chip(observation.chip), observation.chip.landmarks, frame.profile.name
            )
            face = EventFace(
                observation.face.box, observation.quality, chip, fingerprint, observation.embedding
            )
            session.events.set_face(event.pk, face)
        earlier = known.embeddings if known and known.fingerprint == fingerprint else ()
        embeddings = (*earlier, embedding)[-MAX_APPEARANCES:]
        best_rank = max(rank, known.rank) if known else rank
        self._appearances[event.pk] = _Appearance(
            max(event.end_time, datetime.now(UTC)), fingerprint, embeddings, best_rank
        )


def _measure_face(face: FaceObservation | EventFace) -> float:
    """Rank faces by quality, and those of equal quality by size."""
    return face.quality.score + 1e-5 * face.quality.size


def _store_event(
    session: Session,
    frame: Frame,
    sighting: Sighting,
    person: Person | None,
    previous: Event | None,
) -> Event:
    """Create or extend the event, and queue a notification if its decision is new."""
    is_match = sighting.decision == "match"
    event = Event(
        pk=previous.pk if previous else 0,
        id=previous.id if previous else "",
        collection_pk=frame.collection_pk,
        time=min(previous.time, frame.time) if previous else frame.time,
        end_time=max(previous.end_time, frame.time) if previous else frame.time,
        source=frame.source,
        decision=sighting.decision,
        person=person if is_match else None,
        candidate_pk=None
        if is_match
        else sighting.candidate_pk or (previous.candidate_pk if previous else None),
        score=sighting.score,
        liveness=sighting.observation.liveness,
    )
    if previous and DECISION_RANKS[sighting.decision] <= DECISION_RANKS[previous.decision]:
        score = previous.score
        if sighting.decision == previous.decision and score is not None:
            score = max(score, sighting.score or 0)
        is_now_live = sighting.decision == previous.decision and allows_match(
            "require_live", event.liveness
        )
        candidate_pk = None if previous.person else event.candidate_pk
        event = replace(
            previous,
            time=event.time,
            end_time=event.end_time,
            score=score,
            candidate_pk=candidate_pk,
            liveness=event.liveness if is_now_live else previous.liveness,
        )
    if previous:
        session.events.save(event)
    else:
        pk, event_id = session.events.add(event)
        event = replace(event, pk=pk, id=event_id)
    if previous is None or event.decision != previous.decision:
        session.outbox.add(event.notification_type, event)
    return event
